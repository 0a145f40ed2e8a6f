"""The command line gives what the library does."""

import sys
from pathlib import Path

import pandas as pd
import pytest

import qqw_bayes as qb

LINE = "recover --task bandit --seed 1 --cores 1"


def test_two_models_give_the_tables_and_the_page(qqw, two_models):
    line = f"{LINE} --model rw --model wsls --subjects 40 --trials 80 --out found"
    run = qqw(line)
    assert run.code == 0 and run.out.strip() == repr(two_models)
    confusion = pd.read_csv("found/confusion.csv", index_col="simulated")
    pd.testing.assert_frame_equal(confusion, two_models.confusion)
    pd.testing.assert_frame_equal(pd.read_csv("found/parameters.csv"), two_models.parameters)
    assert two_models.conclusion[0] in Path("found/report.html").read_text()

    Path("found/report.html").write_text("annotated")
    assert "nothing was replaced" in qqw(line).err
    other = qqw(line, "--starts", "9")
    assert other.code == 1 and "different study" in other.err
    assert Path("found/report.html").read_text() == "annotated"


def test_true_values_come_from_options_a_table_or_a_fit(qqw):
    def truth(*options):
        run = qqw(f"{LINE} --model rw --trials 9 --no-report --force --out x", *options)
        assert run.code == 0, run.err
        return pd.read_csv("x/estimates.csv").groupby("parameter")["true"].agg(list)

    drawn = truth("--subjects", "5", "--parameter", "alpha=0.1,0.2", "--parameter", "beta=4")
    assert drawn["beta"] == [4] * 5 and 0.1 < min(drawn["alpha"]) < max(drawn["alpha"]) < 0.2
    Path("truth.csv").write_text("alpha,beta\n0.1,2\n0.3,4\n")
    assert truth("--truth", "truth.csv").to_dict() == {"alpha": [0.1, 0.3], "beta": [2, 4]}
    fit = qb.fit(qb.simulate("rw", "bandit", subjects=3, trials=30, seed=1), "rw", "map", seed=1)
    fit.save("fit.nc")
    assert truth("--truth", "fit.nc")["alpha"] == pytest.approx(fit.subjects["alpha"].tolist())
    assert not Path("x/confusion.csv").exists() and not Path("x/report.html").exists()


def test_a_real_table_is_read_with_the_readers_options(qqw):
    table = qb.simulate("wsls", "bandit", subjects=["x", "y"], trials=12, seed=1)
    table.rename(columns={"choice": "pick"}).to_csv("real.csv", index=False)
    run = qqw(
        f"{LINE} --model wsls --environment real.csv --column choice=pick --no-report --out x"
    )
    assert run.code == 0 and pd.read_csv("x/estimates.csv")["subject"].tolist() == ["x", "y"]


def test_a_grid_gives_power_and_its_page(qqw):
    run = qqw(
        f"{LINE} --model wsls --subjects 6,10 --trials 10 --trials 20 --replications 2 --out x",
        *("--covariate", "arm=a,b", "--formula", "epsilon=~ arm"),
        *("--population", "epsilon:arm=b=2"),
    )
    power = pd.read_csv("x/power.csv")
    assert run.code == 0 and (power["true"] == 2).all()
    assert power[["n_subjects", "n_trials"]].to_numpy().tolist() == [
        [6, 10],
        [6, 20],
        [10, 10],
        [10, 20],
    ]
    assert "<h2>Design</h2>" in Path("x/report.html").read_text()


def test_calibration_writes_its_ranks_and_verdict(qqw):
    run = qqw(f"{LINE} --model wsls --calibrate --pooling none --subjects 20 --trials 9 --out x")
    assert run.code == 0 and "Passed" in run.out
    assert (
        len(pd.read_csv("x/ranks.csv")) == 40 and pd.read_csv("x/calibration.csv")["passed"].all()
    )
    assert "Säilynoja et al. (2022)" in Path("x/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--subjects many", "--subjects"),
        ("--parameter alpha=0,x", "--parameter alpha=0,1"),
        ("--parameter alpha=0.1 --truth t.csv", "--truth and --parameter"),
        ("--truth absent.csv", "absent.csv"),
        ("--calibrate --method mle", "MCMC"),
        ("--calibrate --model qqw", "one model"),
        ("--missing 9", "--environment"),
    ],
)
def test_a_bad_line_is_refused(qqw, options, message):
    run = qqw(f"{LINE} --model rw --out x {options}")
    assert run.code == 1 and message in run.err and not Path("x").exists()


def test_a_scheduler_without_dask_names_the_extra(qqw, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    run = qqw(f"{LINE} --model rw --scheduler unused")
    assert run.code == 1 and "qqw-bayes[dask]" in run.err
