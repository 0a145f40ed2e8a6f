"""Every part on simulated stand-ins. It is one test, so that parallel workers do not each fit."""

import math
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import qqw_bayes as qb
from qqw_bayes.plots.reproduction import FIGURES
from qqw_bayes.reproduction.result import CSV_FILES

pytestmark = pytest.mark.slow


def test_a_whole_reproduction(stand_ins, unoptimised, tmp_path):
    result = qb.reproduce(tmp_path, cores=1, progress=False)
    saved = {
        (x.dataset, x.model, x.method): tmp_path / x.file
        for x in result.fits[result.fits["variant"] == ""].itertuples()
    }
    check_verdicts_follow_the_data(result)
    check_bic_of_reports(result, saved)
    check_formulas_of_table_1(result, saved)
    check_hierarchical_leads(result, saved)
    check_page_and_files(result, tmp_path)
    again = qb.reproduce(tmp_path, progress=False)
    pd.testing.assert_frame_equal(again.verdicts, result.verdicts)
    assert again.remarks == result.remarks


def check_verdicts_follow_the_data(result):
    """These learners are quadratic, so the fair verdicts are not those of the real studies."""
    fair = result.verdicts[result.verdicts["method"].str.startswith("fair")]
    for claim in ("The reports support", "lowest summed BIC", "lower summed BIC than rw"):
        assert fair.loc[fair["claim"].str.contains(claim), "answer"].tolist() == ["yes", "yes"]
    weights = result.tables["equations"]["figures"].set_index("figure")["fair_default"]
    assert weights[["weight of r", "weight of Q^2"]].tolist() == pytest.approx(
        [0.3, -0.4], abs=0.02
    )
    exponent = result.tables["exponent"]["figures"].set_index("figure").loc["mean exponent"]
    assert exponent["fair_iid"] == pytest.approx(2, abs=0.15) and exponent["article"] == 1.43
    distances = result.tables["changes"]["distances"].set_index(["method", "model"])["distance"]
    assert distances["fair_iid", "qqw"] < distances["fair_iid", "rw"] / 2
    shown = result.tables["one_subject"]["trials"].query("method == 'fair_iid' and model == 'qqw'")
    assert (shown["expected"] - shown["report"]).std() == pytest.approx(0.02, abs=0.01)


def check_bic_of_reports(result, saved):
    fit = qb.load(saved["study2", "qqw+iid+logit", "map"])
    assert set(fit.subjects["n_obs"]) == {39}
    row = result.tables["bic"]["models"].set_index(["method", "model"]).loc["published_method"]
    expected = 8 * 4 * math.log(100) - 2 * fit.subjects["log_lik"].sum()
    assert row.loc["qqw", "bic"] == pytest.approx(expected)
    assert row.loc["rw", "qqw_lead"] == pytest.approx(row.loc["rw", "bic"] - expected)


def check_formulas_of_table_1(result, saved):
    figures = result.tables["table1"]["figures"].set_index(["figure", "dataset"]).loc["original"]
    kool, bandit, decker = (
        qb.load(saved[dataset, model, "map"]).subjects
        for dataset, model in zip(
            figures.index, ["rw+weighted+side", "rw_asym+kernel", "rw"], strict=True
        )
    )
    log_prior = (
        stats.beta(1.1, 1.1).logpdf(decker[["alpha", "eligibility"]]).sum()
        + stats.gamma(3).logpdf(decker[["beta_mb", "beta_mf", "beta2"]]).sum()
        + stats.norm(0, 10).logpdf(decker["stickiness"]).sum()
    )
    assert figures["published_method"].tolist() == pytest.approx(
        [
            -2 * kool["log_lik"].mean() + 7 * np.log(200),
            -2 * bandit["log_lik"].sum(),
            -2 * (decker["log_lik"].sum() + log_prior) + 4 * 6 * np.log(189),
        ]
    )
    fair = -2 * bandit["log_lik"].sum() + 4 * 5 * np.log(24)
    assert figures.loc["lefebvre2017_exp1", "fair_map"] == pytest.approx(fair)


def check_hierarchical_leads(result, saved):
    models = result.tables["loo_reports"]["models"].set_index(["method", "criterion", "model"])
    assert set(models.index.unique("criterion")) == {"elpd_loo_subject", "elpd_loo", "elpd_waic"}
    assert (models.xs("rw", level="model")["qqw_lead"] > 100).all()
    assert qb.load(saved["study2", "qqw+iid", "mcmc"]).pooling == "hierarchical"
    # Eighty draws cannot pass the diagnostics, so even that lead gets no verdict.
    verdicts = result.verdicts[result.verdicts["part"].str.startswith("loo")]
    assert set(verdicts["answer"]) == {"unclear"}
    assert verdicts["evidence"].str.contains("NOT CONVERGED").all()


def check_page_and_files(result, folder):
    page = qb.report(result, folder).read_text("utf-8")
    assert page.count("<img") == len(FIGURES)
    assert "six parameters" in page and "NOT CONVERGED" in page
    assert not re.search(r"have not been run|\bnan\b", re.sub(r'src="[^"]*"', "", page))
    result.to_csv(folder / "tables")
    assert sorted(path.name for path in folder.glob("tables/[!.]*")) == sorted(CSV_FILES)
