"""A program's fit: compared, checked, saved, reported, and made on the command line."""

import numpy as np
import pandas as pd
import pytest
from own_programs import STYLES, study

import qqw_bayes as qb
from qqw_bayes.engines import embedded
from qqw_bayes.engines.kernel import Kernel

SAME = {"fixed": {"q0": 0}, "priors": {"alpha": "beta(2, 2)", "beta": "gamma(4, 1)"}}
ZERO_OR_ONE = (
    STYLES["tilde"].replace("<lower=1, upper=2>", "").replace("choice[t]", "(choice[t] + 1)")
)


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "<b>mine.stan"
    path.write_text(
        "// <script>alert(1)</script>\n" + ZERO_OR_ONE.replace("gamma(4, 1)", "weibull(2, 4)")
    )
    return qb.fit(study(6).assign(choice=lambda x: x["choice"] - 1), path, seed=1)


def test_it_is_compared_with_a_built_in_on_the_same_responses(saved):
    table = study(6).assign(choice=lambda x: x["choice"] - 1)
    fits = [qb.fit(table, saved(ZERO_OR_ONE), seed=1), qb.fit(table, "rw", seed=1, **SAME)]
    result = qb.compare(fits)
    for criterion, within in (("bic", 1e-3), ("elpd_loo", 0.4), ("elpd_loo_subject", 0.5)):
        assert np.ptp(result[criterion]) < within


def test_other_responses_are_not_compared(saved):
    table, path = study(), saved(STYLES["tilde"])
    ours = qb.fit(table, path, "mle")
    for other in (table.iloc[1:], table.assign(choice=np.roll(table["choice"], 1))):
        with pytest.raises(qb.QqwError, match="same responses"):
            qb.compare(ours, qb.fit(other, "random", "mle"))


def test_a_saved_fit_comes_back_without_running_its_program(fit, tmp_path, monkeypatch):
    fit.save(tmp_path / "fit.nc")
    with monkeypatch.context() as patch:
        patch.delattr(Kernel, "_run")
        patch.delattr(embedded, "log_densities")
        loaded = qb.load(tmp_path / "fit.nc")
    assert loaded.model.parameters == fit.model.parameters
    assert loaded.notes == fit.notes
    pd.testing.assert_frame_equal(loaded.subjects, fit.subjects)
    pd.testing.assert_frame_equal(qb.predictive(loaded), qb.predictive(fit))


def test_its_checks_cover_data_that_it_made(fit):
    checks = qb.predictive(fit, interval=0.99)
    assert checks["observed"].between(checks["lower"], checks["upper"]).mean() > 0.9
    stay = checks[checks["check"].str.contains("same")]
    assert stay["predicted"].iloc[0] > stay["predicted"].iloc[1] + 0.2
    assert "beta" in qb.prior_predictive(fit.trials, fit.model, draws=20, seed=1).summary.index


def test_the_report_shows_the_program_as_text(fit, tmp_path):
    qb.report(fit, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<b>mine" not in page
    assert "left out here" not in page


def test_the_command_line_simulates_fits_and_compares(saved, tmp_path, qqw):
    path, table = saved(STYLES["our names"]), str(tmp_path / "study.csv")
    data = ["--data", "k=2", "--data", "z=0.5"]

    def run(*words):
        result = qqw("", *map(str, words))
        assert result.code == 0, result.err
        return result.out

    run("simulate", "--model", path, *data, "--subjects", 4, "--out", table, "--seed", 1)
    pd.read_csv(table).rename(columns={"choice": "key"}).to_csv(table, index=False)
    common = [
        *data,
        "--column",
        "choice=key",
        "--method",
        "mle",
        "--fix",
        "alpha=0.3",
        "--no-report",
    ]
    run("fit", table, "--model", path, *common, "--out", tmp_path / "one")
    run(
        "compare",
        table,
        "--model",
        path,
        "--model",
        "rw",
        "--fix",
        "q0=0",
        *common,
        "--out",
        tmp_path / "two",
    )
    bic = pd.read_csv(tmp_path / "two" / "comparison.csv")["bic"]
    np.testing.assert_allclose(bic, pd.read_csv(tmp_path / "one" / "subjects.csv")["bic"].sum())
    code = run(
        "stan-code",
        path,
        *data,
        "--table",
        table,
        "--column",
        "choice=key",
        "--data",
        tmp_path / "data.json",
    )
    assert "subject_lp" in code
    assert (tmp_path / "data.json").exists()
