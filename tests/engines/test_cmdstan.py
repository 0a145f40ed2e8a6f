import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cmdstanpy
import numpy as np
import pytest
from random_tables import random_table

import qqw_bayes as qb
from qqw_bayes.engines import cmdstan as engine
from qqw_bayes.models.rules import STAN_MODELS

pytestmark = pytest.mark.filterwarnings("ignore::qqw_bayes.ConvergenceWarning")


@pytest.fixture(scope="module")
def table():
    return qb.simulate("rw", "bandit", subjects=4, trials=40, seed=1)


@pytest.mark.filterwarnings("ignore:.*scores minus infinity")
@pytest.mark.slow
def test_scores_and_optima_agree_with_the_embedded_engine_from_a_cache_with_spaces(
    cmdstan, table, tmp_path, monkeypatch
):
    """One rule serves for all, since each program takes a build. It diverges above a = 2."""
    monkeypatch.setenv("QQW_CACHE", str(tmp_path / "my cache"))
    rule, engines = "a*(r - Q)", ("cmdstan", "embedded")
    for method, columns in {"map": ["a", "beta", "log_lik"], "mle": ["log_lik"]}.items():
        fits = [qb.fit(table, rule, method, engine=name, seed=1) for name in engines]
        np.testing.assert_allclose(*(fit.subjects[columns] for fit in fits), atol=1e-3)
    assert fits[0].versions["engine"].startswith("CmdStan 2.")

    values = fits[0].subjects[["a", "beta"]].assign(a=[0.3, 30, 0.6, 9], beta=2)
    theirs, ours = (qb.log_likelihood(table, rule, values, engine=name) for name in engines)
    assert np.isneginf(theirs).tolist() == [False, True, False, True]
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=1e-9)


@pytest.mark.parametrize("pooling", ["hierarchical", "none"])
@pytest.mark.slow
def test_sampling_agrees_with_the_embedded_engine(cmdstan, pooling):
    table, other = (qb.simulate("rw", "bandit", subjects=3, trials=20, seed=k) for k in (1, 2))
    quick = {"chains": 2, "draws": 300, "warmup": 150}
    theirs = qb.fit(table, "rw", pooling=pooling, engine="cmdstan", seed=1, **quick)

    def distance(table):
        ours = qb.fit(table, "rw", pooling=pooling, seed=1, budget=1).draws.z
        difference = theirs.draws.z.mean(axis=(0, 1)) - ours.mean(axis=(0, 1))
        return np.abs(difference / ours.std(axis=(0, 1))).max()

    assert distance(table) < 0.35 < distance(other)
    assert theirs.idata.sample_stats["diverging"].shape[:2] == (2, 300)


def test_without_cmdstan_one_short_message_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.delenv("CMDSTAN", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(qb.QqwError, match=r"^CmdStan is not installed.*conda-forge") as caught:
        qb.fit(random_table("report"), "rw", engine="cmdstan")
    assert len(str(caught.value)) < 200


@pytest.fixture
def compiler(monkeypatch, tmp_path):
    """A stand-in for the C++ build that records its calls, and fails on request."""
    calls = []

    def build(source, **options):
        calls.append(source)
        built = Path(source).with_suffix("")
        built.write_text("half")
        time.sleep(0.2)
        if "interrupt" in Path(source).read_text():
            raise KeyboardInterrupt
        built.write_text("whole")
        return str(built)

    monkeypatch.setattr(cmdstanpy, "compile_stan_file", build)
    monkeypatch.setattr(cmdstanpy, "cmdstan_path", lambda: str(tmp_path))
    monkeypatch.setattr(engine, "version", lambda: "CmdStan 2.39")
    monkeypatch.setenv("QQW_CACHE", str(tmp_path / "cache"))
    return calls


def test_two_fits_that_need_one_program_compile_it_once(compiler):
    with ThreadPoolExecutor(2) as pool:
        contents = list(
            pool.map(lambda code: engine.executable(code).read_text(), ["model {}"] * 2)
        )
    assert contents == ["whole"] * 2 and len(compiler) == 1
    assert engine.executable("model { }") != engine.executable("model {}")


def test_an_interrupted_build_leaves_nothing_that_could_be_run(compiler):
    with pytest.raises(KeyboardInterrupt):
        engine.executable("// interrupt")
    assert [path for path in engine.cache_folder().iterdir() if path.suffix != ".lock"] == []


def test_a_cache_that_cannot_be_written_is_named(compiler, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("QQW_CACHE", str(tmp_path / "file"))
    with pytest.raises(qb.QqwError, match="Set QQW_CACHE"):
        engine.executable("model {}")


def test_nothing_is_written_where_the_package_is_installed(compiler, table):
    """So an install folder may be read-only. Python skips its own bytecode cache there."""
    folders = [Path(qb.__file__).parent, Path(str(STAN_MODELS))]

    def contents():
        paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
        return {path: path.stat().st_mtime_ns for path in paths if "__pycache__" not in path.parts}

    before = contents()
    built = engine.executable(qb.fit(table, "rw", "mle").model.stan_code())
    assert built.exists() and contents() == before
