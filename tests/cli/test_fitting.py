import os
from pathlib import Path

import pandas as pd
import pytest

import qqw_bayes as qb

QUICK = "--method mle --starts 4 --seed 1 --no-report"
TWO = f"compare choices.csv --model rw --model random {QUICK}"

pytestmark = pytest.mark.usefixtures("choices")


def files(folder):
    return sorted(
        p.relative_to(folder).as_posix() for p in Path(folder).rglob("[!.]*") if p.is_file()
    )


def fail_on(monkeypatch, name, error):
    real = qb.fit

    def fit(trials, model, **how):
        if model.name == name:
            raise error
        return real(trials, model, **how)

    monkeypatch.setattr(qb, "fit", fit, raising=False)


def test_fit_writes_what_python_computes(qqw):
    ran = qqw(f"fit choices.csv --model rw {QUICK} --out result")
    assert ran.code == 0 and "Converged" in ran.out and "Read choices.csv" in ran.err
    assert files("result") == ["fit.nc", "subjects.csv"]
    expected = qb.fit("choices.csv", "rw", "mle", starts=4, seed=1).subjects
    written = pd.read_csv("result/subjects.csv")
    assert list(written)[:6] == ["subject", "alpha", "beta", "n_obs", "log_lik", "bic"]
    assert written["alpha"].tolist() == pytest.approx(expected["alpha"].tolist())


def test_an_unconverged_fit_is_written_loudly_and_force_leaves_nothing_stale(qqw):
    ran = qqw("fit choices.csv --model random --draws 20 --warmup 50 --budget 1 --out result")
    assert ran.code == 0 and "NOT CONVERGED" in ran.out
    assert "NOT CONVERGED" in ran.err.splitlines()[-2]
    assert files("result") == ["fit.nc", "group.csv", "report.html", "subjects.csv"]
    assert "NOT CONVERGED" in Path("result/report.html").read_text("utf-8")

    before = Path("result/fit.nc").read_bytes()
    refused = qqw(f"fit choices.csv --model rw {QUICK} --out result")
    assert refused.code == 1 and "--force" in refused.err and "Fitted" not in refused.err
    assert Path("result/fit.nc").read_bytes() == before
    Path("result/mine.txt").touch()
    assert qqw(f"fit choices.csv --model rw {QUICK} --out result --force").code == 0
    assert files("result") == ["fit.nc", "mine.txt", "subjects.csv"]


def test_reader_options_and_settings_reach_the_fit(qqw, choices):
    keys = choices["choice"].map({1: "z", 2: "m"}).mask(choices["trial"] == 3, "late")
    odd = choices[["subject", "trial", "outcome"]].assign(key=keys, cue=choices["trial"] % 2)
    odd.to_csv("odd.csv", sep=";", index=False)
    ran = qqw(
        "fit odd.csv --model rw+kernel --method map --starts 2 --out result --no-report --column "
        "choice=key --missing late --options z,m --where trial<=20 --prior alpha=beta(2,2) "
        "--bound beta=1, --fix kernel_rate=0.5 --free q0 --by kernel_weight=cue"
    )
    assert ran.code == 0, ran.err
    fit = qb.load("result")
    parameters = fit.model.parameters
    assert fit.trials.options == ("z", "m") and set(fit.subjects["n_obs"]) == {19}
    assert str(parameters["alpha"].prior) == "beta(2, 2)" and parameters["beta"].lower == 1
    assert parameters["kernel_rate"].value == 0.5
    assert {"q0", "kernel_weight[cue=1]"} <= set(fit.subjects)


def test_compare_without_a_folder_only_prints(qqw):
    ran = qqw(TWO)
    assert ran.code == 0 and "By BIC" in ran.out and files(".") == ["choices.csv"]


def test_compare_writes_each_fit_and_compares_them_again_when_saved(qqw):
    assert qqw(f"{TWO} --out all", "--model", "a*r - b*Q/2").code == 0
    folders = ("a_r_-_b_Q_2", "random", "rw")
    each = [f"{folder}/{name}" for folder in folders for name in ("fit.nc", "subjects.csv")]
    assert set(files("all")) == {*each, "comparison.csv", "selection.csv", "evidence.csv"}
    table = pd.read_csv("all/comparison.csv", index_col="model")
    assert table.loc["rw", "bic"] == pytest.approx(pd.read_csv("all/rw/subjects.csv")["bic"].sum())
    assert qqw("compare all/rw all/random/fit.nc --out again --no-report").code == 0
    again = pd.read_csv("again/comparison.csv", index_col="model")["bic"]
    assert again.tolist() == pytest.approx(table["bic"][again.index].tolist())
    assert "as they are" in qqw("compare all/rw all/random --fix beta=2").err


def test_per_subject_fits_are_also_selected_among_and_hierarchical_ones_are_not(qqw):
    assert "protected exceedance" in qqw(f"{TWO} --out all").out.replace("\n", " ")
    expected = qb.select(qb.load("all/rw"), qb.load("all/random"))
    table = pd.read_csv("all/selection.csv", index_col="model")
    assert table["frequency"].to_dict() == pytest.approx(expected.table["frequency"].to_dict())
    written = pd.read_csv("all/evidence.csv").pivot(index="subject", columns="model")
    assert written["mcse"]["rw"].tolist() == pytest.approx(expected.subjects["mcse"]["rw"].tolist())

    short = "--draws 20 --warmup 50 --budget 1 --seed 1 --no-report --out all --force"
    ran = qqw(f"compare choices.csv --model rw --model random {short}")
    assert "subject LOO" in ran.out and not {"selection.csv", "evidence.csv"} & set(files("all"))
    assert list(pd.read_csv("all/comparison.csv"))[:2] == ["model", "elpd_loo_subject"]


def test_a_setting_applies_to_the_models_that_estimate_its_parameter(qqw):
    ran = qqw(f"{TWO} --model rw_decay --bound alpha=0,0.2 --fix beta=3 --out all")
    assert ran.code == 0 and "--bound alpha applies to rw only" in ran.err
    plain, decaying = (qb.load(f"all/{name}").model.parameters for name in ("rw", "rw_decay"))
    assert plain["alpha"].upper == 0.2 and decaying["alpha"].value == 1
    assert plain["beta"].value == decaying["beta"].value == 3


@pytest.mark.parametrize(
    ("further", "message"),
    [
        ("--fix alpah=1", "no parameter 'alpah' for --fix in rw or random. Did you mean 'alpha'"),
        ("--bound q0=0,1", "needs --free q0"),
        ("--bound beta=3", "Write it like --bound beta=0,20"),
        ("--fix beta=[red]x", "Cannot read --fix beta=[red]x."),
        ("--fix beta=1 --fix beta=2", "given twice"),
        ("--model RW", "names rw twice"),
        ("--model qqw --free q0", "qqw is not identified"),
        ("--prior p_first=beta(2,2)", "Maximum likelihood uses no priors"),
        ("--method bayes", "no method 'bayes'"),
        ("--out choices.csv", "is a file"),
        ("--burn-in 0", "belongs to the two_step task"),
    ],
)
def test_mistakes_are_found_before_any_fit(qqw, further, message):
    ran = qqw(f"{TWO} {further}")
    assert ran.code == 1 and message in ran.err and "Fitted" not in ran.err and not ran.out


def test_scales_are_checked_before_any_fit(qqw):
    qb.simulate("rw", subjects=2, trials=9, seed=1).assign(report=1.0).to_csv("r.csv", index=False)
    ran = qqw("compare r.csv --model rw --model rw+iid")
    assert ran.code == 1 and "not on one scale" in ran.err and "Fitted" not in ran.err


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt(), 130), (qb.QqwError("No."), 1)])
def test_a_finished_fit_outlives_a_later_failure(qqw, monkeypatch, error, code):
    fail_on(monkeypatch, "random", error)
    ran = qqw(f"{TWO} --out all")
    assert ran.code == code and "kept in all: rw" in ran.err and "Traceback" not in ran.err
    assert files("all") == ["rw/fit.nc", "rw/subjects.csv"]


def test_estimates_are_shown_even_if_they_cannot_be_saved(qqw, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    ran = qqw(f"fit choices.csv --model random {QUICK} --out result")
    assert ran.code == 1 and "No space left" in ran.err and "p_first" in ran.out
    assert files("result") == []
