from pathlib import Path

import pandas as pd
import pytest

import qqw_bayes as qb

QUICK = "--model random --draws 20 --warmup 50 --budget 1 --seed 1"
FORMULA = """--formula 'p_first=~ C(arm, "b") + age'"""


@pytest.fixture(autouse=True)
def study(qqw):
    ran = qqw(
        f"simulate --task bandit --model random --subjects 8 --trials 20 --seed 1 {FORMULA} "
        "--covariate arm=a,b --covariate 'age=uniform(8,25)' --population p_first=0.5 "
        "--population p_first:arm=a=2 --population p_first_spread=0 --out study.csv"
    )
    assert ran.code == 0
    table = pd.read_csv("study.csv")
    table.assign(block=1 + (table["trial"] > 10)).to_csv("study.csv", index=False)
    return table


def test_a_study_is_simulated_with_its_effects_and_fitted_with_their_priors(qqw, study):
    truth = study.groupby("arm")["true_p_first"].mean()
    assert truth.tolist() == pytest.approx([0.731059, 0.268941], abs=1e-6)
    prior = "--prior 'p_first:arm=a=normal(-3, 0.001)'"
    ran = qqw(f"fit study.csv {QUICK} {FORMULA} {prior} --by p_first=block --out result")
    assert ran.code == 1 and "both by= and a formula" in ran.err
    assert qqw(f"fit study.csv {QUICK} {FORMULA} {prior} --out result").code == 0
    effects = pd.read_csv("result/effects.csv").set_index("term")
    assert effects.loc["arm=a", "mean"] == pytest.approx(-3, abs=0.01)
    assert not effects["converged"].any()
    contrasts = pd.read_csv("result/contrasts.csv")
    assert contrasts["mean"].tolist() == pytest.approx(qb.load("result").contrasts()["mean"])
    page = Path("result/report.html").read_text("utf-8")
    assert "arm: a - b" in page and "normal(-3, 0.001)" in page


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ("--retest block", "reliability"),
        ("--by p_first=block", "correlations"),
    ],
)
@pytest.mark.slow
def test_correlations_are_written_and_removed_when_stale(qqw, options, name):
    assert qqw(f"fit study.csv {QUICK} {options} --out result").code == 0
    written = pd.read_csv(f"result/{name}.csv")
    assert written["mean"].item() == pytest.approx(getattr(qb.load("result"), name)["mean"].item())
    assert f"{name.capitalize()}</h2>" in Path("result/report.html").read_text("utf-8")
    qqw("fit study.csv --model random --method mle --no-report --force --out result")
    assert sorted(path.name for path in Path("result").glob("[!.]*")) == ["fit.nc", "subjects.csv"]


def test_correlations_can_be_turned_off(qqw):
    line = f"fit study.csv {QUICK} --by p_first=block --uncorrelated --no-report --out result"
    assert qqw(line).code == 0
    assert qb.load("result").correlations is None and not Path("result/correlations.csv").exists()
    assert "lkj" in qqw("stan-code rw").out and "lkj" not in qqw("stan-code rw --uncorrelated").out
    refused = qqw("fit study.csv --model rw --method mle --correlated")
    assert refused.code == 1 and "need a hierarchical fit" in refused.err


def test_a_formula_on_the_command_line_runs_no_code(qqw):
    ran = qqw(f"""fit study.csv {QUICK} --formula 'p_first=~ C(arm, open("ran", "w"))'""")
    assert ran.code == 1 and "is not a column" in ran.err and not Path("ran").exists()
