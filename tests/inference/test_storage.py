import hashlib
import json
from contextlib import contextmanager
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from random_tables import random_table

import qqw_bayes as qb
from qqw_bayes.inference import netcdf
from qqw_bayes.models.tasks.two_step import TwoStepTask

pytestmark = pytest.mark.filterwarnings("ignore::qqw_bayes.ConvergenceWarning")

FORMAT_1 = Path(__file__).parent / "format_1"
QUICK = {"draws": 30, "warmup": 50, "chains": 2, "budget": 1}


def odd_table(task):
    table = random_table(task, lengths=(70, 9, 9, 9, 9, 9))
    ids = dict(
        zip(table["subject"].unique(), ["007", "7", "NA", "Zoë", "=1+1", "a/b"], strict=True)
    )
    site = np.where(table["trial"] % 2, "a/b", "<c>")
    return table.assign(
        subject=table["subject"].map(ids), site=site, remark=["x", None] * 57 + ["y"]
    )


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "a folder" / "fit.nc"
    qb.fit(odd_table("bandit"), "rw", "mle", seed=1).save(path)
    return path


@pytest.mark.parametrize(
    ("task", "model", "settings"),
    [
        ("report", "qqw", {"method": "map", "preset": "published"}),
        ("bandit", "wsls", {"method": "mle", "by": {"epsilon": "site"}}),
        ("bandit", "rw", {"formulas": {"alpha": "~ site"}, "correlated": True, **QUICK}),
        ("bandit", "[a*r - b*Q^3]+bias", {"pooling": "none", "sampler": "nuts", **QUICK}),
        (
            "two_step",
            "rw",
            {"priors": {"alpha": "beta(2, 2)"}, "fixed": {"beta2": np.float32(2)}, **QUICK},
        ),
    ],
)
def test_a_fit_comes_back_whole(tmp_path, task, model, settings):
    fit = qb.fit(odd_table(task), model, seed=3, **settings)
    fit.save(tmp_path / "fit.nc")
    loaded = qb.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.trials.table, fit.trials.table)
    pd.testing.assert_frame_equal(loaded.subjects, fit.subjects)
    pd.testing.assert_frame_equal(loaded.diagnostics, fit.diagnostics)
    # Given whole trees, xarray's check uses an attribute that xarray has deprecated.
    assert loaded.idata.groups == fit.idata.groups
    for name, group in fit.idata.children.items():
        xr.testing.assert_allclose(loaded.idata[name].to_dataset(), group.to_dataset())
    assert loaded.model.parameters == fit.model.parameters
    assert (loaded.seed, loaded.versions, repr(loaded)) == (3, fit.versions, repr(fit))


def test_results_are_not_replaced_without_force(saved):
    fit, before = qb.load(saved), saved.read_bytes()
    with pytest.raises(qb.QqwError, match="force"):
        fit.save(saved)
    assert saved.read_bytes() == before
    fit.save(saved, force=True)
    assert [path.name for path in saved.parent.glob("[!.]*")] == ["fit.nc"]


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b"a,b\n1,2"]
)
def test_a_damaged_file_is_named_as_such(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(qb.QqwError, match="damaged"):
        qb.load(saved)


def test_a_flipped_bit_among_the_estimates_is_noticed(saved):
    content, estimate = bytearray(saved.read_bytes()), qb.load(saved).subjects["log_lik"].iloc[0]
    content[content.index(np.float64(estimate).tobytes()) + 5] ^= 1
    saved.write_bytes(content)
    with pytest.raises(qb.QqwError, match="damaged"):
        qb.load(saved)


@contextmanager
def edited(path):
    """Change a file, and seal it again as docs/file-format.md describes."""
    content = path.read_bytes()
    path.write_bytes(content[:-64])
    with h5py.File(path, "r+") as file:
        yield file
    body = path.read_bytes() + content[-64:-32]
    path.write_bytes(body + hashlib.sha256(body).digest())


def test_damage_anywhere_is_found_before_hdf5_reads_the_file(saved, monkeypatch):
    content = saved.read_bytes()
    monkeypatch.setattr(netcdf, "from_bytes", lambda _: pytest.fail("it was parsed"))
    for place in [*range(0, len(content), len(content) // 150), len(content) - 40]:
        for damage in (bytes([content[place] ^ 1]), b"\xfe" * 600):
            saved.write_bytes(content[:place] + damage + content[place + len(damage) :])
            with pytest.raises(qb.QqwError, match="damaged"):
                qb.load(saved)


def test_arviz_opens_the_file_whose_axes_are_all_labelled(tmp_path):
    table = qb.simulate("rw", "bandit", subjects=5, trials=30, seed=1)
    quick = {"draws": 20, "warmup": 50, "budget": 1}
    with pytest.warns(qb.ConvergenceWarning):
        fit = qb.fit(table, "rw", correlated=True, seed=1, **quick)
    fit.save(tmp_path / "fit.nc")
    tree = xr.load_datatree(tmp_path / "fit.nc")
    assert all(set(node.dims) <= set(node.coords) for node in tree.subtree)
    assert tree.attrs["program"] == fit.model.stan_code("none")
    assert az.summary(tree, var_names="alpha_median").index.tolist() == ["alpha_median"]


@pytest.mark.parametrize("name", ["two_step_within", "two_step_group"])
def test_a_fit_keeps_its_meaning_if_a_models_parameters_are_reordered(name, tmp_path, monkeypatch):
    def tables(path):
        fit = qb.load(path)
        effects = fit.effects.set_index(["parameter", "term"])
        return pd.concat([fit.group, effects]).select_dtypes(float).rename(index=str).sort_index()

    expected = tables(FORMAT_1 / f"{name}.nc")
    qb.load(FORMAT_1 / f"{name}.nc").save(tmp_path / "fit.nc")
    declared = TwoStepTask.parameters
    monkeypatch.setattr(TwoStepTask, "parameters", lambda *given: declared(*given)[::-1])
    for path in (FORMAT_1 / f"{name}.nc", tmp_path / "fit.nc"):
        assert qb.load(path).model.free[1] == "stickiness"
        pd.testing.assert_frame_equal(tables(path), expected)


def test_a_newer_format_asks_for_an_update(saved):
    with edited(saved) as file:
        file.attrs["qqw_format"] = 3
    with pytest.raises(qb.QqwError, match="format 3, from a newer"):
        qb.load(saved)


def test_loading_runs_nothing_from_the_file(saved, tmp_path):
    witness = tmp_path / "ran"
    with edited(saved) as file:
        model = json.loads(file.attrs["model"])
        model["settings"]["formulas"] = {"alpha": f"~ open({str(witness)!r}, 'w')"}
        file.attrs["model"] = json.dumps(model)
    with pytest.raises(qb.QqwError, match="is not a column"):
        qb.load(saved)
    assert not witness.exists()


@pytest.mark.parametrize("name", ["mle", "hierarchical"])
def test_files_of_format_1_open_whole(name):
    """These fits of simulated data must open in every later release. Never regenerate them."""
    fit = qb.load(FORMAT_1 / f"{name}.nc")
    expected = pd.read_csv(FORMAT_1 / f"{name}.csv", dtype={"subject": str}, index_col="subject")
    numbers = expected.filter(regex="^(?!on_bound)").select_dtypes(float)
    found = fit.subjects
    if name == "hierarchical":  # the file has posterior means, and the table medians
        means = fit.idata["posterior"].to_dataset()[list(fit.model.free)].mean(["chain", "draw"])
        found = found.assign(**{k: mean.to_numpy() for k, mean in means.items()})
    pd.testing.assert_frame_equal(found[numbers.columns], numbers)
    assert (fit.model.name, fit.seed, len(fit.trials.table)) == ("qqw", 1, 120)
    if name == "mle":
        rescored = qb.log_likelihood(fit.trials, fit.model, fit.subjects)
        assert rescored.tolist() == pytest.approx(expected["log_lik"].tolist())
    else:
        assert str(fit.model.parameters["a"].prior) == "beta(2, 5)"
        assert list(fit.group.index) == ["a", "b", "q0", "sigma", "autocorrelation"]
