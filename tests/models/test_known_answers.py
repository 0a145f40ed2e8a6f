"""Log-likelihoods against values from independent implementations, in the shared references."""

import json

import pytest
from published_models import choice_model, choice_values, report_case

import qqw_bayes as qb


def cases(shared, name):
    return json.loads((shared / "reference" / name).read_text())["cases"]


def test_every_report_case(shared):
    trials = qb.read_trials(shared / "data/tidy/study2.csv")
    listed = cases(shared, "report_cases.json")
    assert len(listed) == 54
    for case in listed:
        scored = qb.log_likelihood(trials.select([case["subject"]]), *report_case(case))
        assert scored.item() == pytest.approx(case["log_lik"], abs=1e-9), case


def test_default_report_noise(shared):
    values = {"a": 0.2, "b": 0.3, "q0": 0.5, "sigma": 0.2, "autocorrelation": 0.5}
    scored = qb.log_likelihood(shared / "data/tidy/study2.csv", "qqw", values)
    expected = [58.81676586, -214.62797425, -124.12528788]
    assert scored[["1", "28", "100"]].tolist() == pytest.approx(
        expected, abs=5e-9
    )  # They have eight decimals.


def test_every_choice_case_of_the_delta_and_guarded_rules(shared):
    listed = [c for c in cases(shared, "choice_cases.json") if c["rule"] != "qqw_literal"]
    assert len(listed) == 58
    tables = {c["dataset"]: None for c in listed}
    tables = {name: qb.read_trials(shared / f"data/tidy/{name}.csv") for name in tables}
    for case in listed:
        guarded = "qqw_free_exponent" if "p" in case["params"] else "qqw"
        name, settings = choice_model(case["dataset"], "rw" if case["rule"] == "delta" else guarded)
        trials = tables[case["dataset"]].select([case["subject"]])
        scored = qb.log_likelihood(trials, name, choice_values(case["params"]), **settings)
        assert scored.item() == pytest.approx(case["loglik"], abs=1e-9), case
