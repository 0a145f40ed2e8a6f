"""Fits that release 0.1.0 saved keep their meaning.

Every expected value is what that release gave; format_1/freeze.py says how. Never regenerate them.
"""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import qqw_bayes as qb

pytestmark = pytest.mark.usefixtures("unoptimised")

FOLDER = Path(__file__).parent / "format_1"
FROZEN = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))}
SAMPLED = [name for name, frozen in FROZEN.items() if frozen["method"] == "mcmc"]
OPTIMISED = [name for name in FROZEN if name not in SAMPLED]
HIERARCHICAL = [name for name in SAMPLED if FROZEN[name]["pooling"] == "hierarchical"]
# Where a table's column holds the value that a choice task starts from.
FIRST_VALUE = {"bandit": "value", "two_step": "value1"}


@pytest.mark.parametrize(
    ("name", "correlated"), [("two_step_group", False), ("bandit_nuts_group", True)]
)
def test_a_group_is_correlated_only_if_it_was(name, correlated):
    assert opened(name).problem.design.correlated == correlated


@cache
def opened(name):
    return qb.load(FOLDER / f"{name}.nc")


def assert_same(actual, expected, label=""):
    """A blank is null in the files, and must be blank here too."""
    actual, expected = np.asarray(actual, dtype=float), np.array(expected, dtype=float)
    assert actual.shape == expected.shape, label
    assert_allclose(actual, expected, rtol=1e-7, atol=1e-8, err_msg=label)


def assert_columns(table, frozen, names):
    table = table.reset_index()
    for name in names:
        if isinstance(frozen[name][0], str):
            assert table[name].tolist() == frozen[name]
        else:
            assert_same(table[name], frozen[name], name)


def test_no_frozen_fit_is_lost():
    assert (len(OPTIMISED), len(SAMPLED)) == (49, 12)


@pytest.mark.parametrize("name", FROZEN)
def test_the_model_keeps_its_bounds_and_priors(name):
    fit, frozen = opened(name), FROZEN[name]
    about = fit.model.name, fit.model.task, fit.method, fit.pooling, fit.trials.outcome_scale
    assert about == tuple(
        frozen[k] for k in ("model", "task", "method", "pooling", "outcome_scale")
    )
    assert list(fit.model.parameters) == list(frozen["parameters"])
    for parameter, was in zip(
        fit.model.parameters.values(), frozen["parameters"].values(), strict=True
    ):
        assert (parameter.name in fit.model.free) == (was["fixed"] is None)
        if was["fixed"] is None:
            bounds = [b if np.isfinite(b) else None for b in (parameter.lower, parameter.upper)]
            assert (bounds, parameter.above) == (was["bounds"], was["above"])
            for prior, key in (parameter.prior, "prior"), (parameter.spread.prior, "spread_prior"):
                assert [prior.family, *prior.arguments] == pytest.approx(was[key])


@pytest.mark.parametrize("name", FROZEN)
def test_the_draws_and_their_log_priors_are_the_same(name):
    """The log priors also hold the defaults that follow the outcome scale, and effects' priors."""
    idata, frozen = opened(name).idata, FROZEN[name]
    for group in {"posterior", "log_prior"} & set(frozen):
        assert set(idata[group].data_vars) == set(frozen[group])
        for variable, draws in frozen[group].items():
            assert_same(idata[group][variable], draws, variable)


@pytest.mark.parametrize("name", OPTIMISED)
def test_the_table_of_optima_is_the_same(name):
    frozen = FROZEN[name]["tables"]["subjects"]
    assert_columns(opened(name).subjects, frozen, frozen)


@pytest.mark.parametrize("name", SAMPLED)
def test_subjects_keep_their_intervals(name):
    frozen = FROZEN[name]["tables"]["subjects"]
    ends = [f"{c}_{end}" for c in FROZEN[name]["coefficients"] for end in ("lower", "upper")]
    assert_columns(opened(name).subjects, frozen, ["subject", "n_obs", *ends])


@pytest.mark.parametrize("name", HIERARCHICAL)
def test_the_tables_of_a_group_keep_their_rows_and_intervals(name):
    fit = opened(name)
    kept = {"parameter", "term", "other", "sessions", "contrast", "lower", "upper", "p_direction"}
    for title, frozen in FROZEN[name]["tables"].items():
        if title != "subjects":
            table = fit.contrasts() if title == "contrasts" else getattr(fit, title)
            assert_columns(table, frozen, kept & set(frozen))


@pytest.mark.parametrize("name", FROZEN)
def test_the_same_values_have_the_same_likelihood(name):
    fit, frozen = opened(name), FROZEN[name]
    scored = frozen["log_likelihood"]
    chain, draw = scored["chain_and_draw"][-1]
    values = {c: frozen["posterior"][c][chain][draw] for c in frozen["coefficients"]}
    totals = pd.Series(scored["terms"][-1]).groupby(scored["subject"], sort=False).sum()
    values = pd.DataFrame(values, index=totals.index.rename("subject"), dtype=float)
    assert_same(qb.log_likelihood(fit.trials, fit.model, values), totals)


@pytest.mark.parametrize("name", SAMPLED)
def test_each_trial_keeps_its_likelihood(name):
    scored = FROZEN[name]["log_likelihood"]
    terms = replace(opened(name)).add_log_likelihood()["log_likelihood"]["response"]
    assert terms["row"].to_numpy().tolist() == scored["row"]
    for (chain, draw), expected in zip(scored["chain_and_draw"], scored["terms"], strict=True):
        assert_same(terms.sel(chain=chain, draw=draw), expected)


@pytest.mark.parametrize("name", FROZEN)
def test_values_start_and_move_as_they_did(name):
    fit, frozen = opened(name), FROZEN[name]
    regressors = qb.regressors(fit).rename_axis("row")
    expected = dict(frozen["regressors"])
    if "expected_report" in expected:  # That release let it pass the ends of the slider.
        expected["expected_report"] = np.array(expected["expected_report"], float).clip(0, 1)
    assert_columns(regressors, expected, expected)
    if frozen["start"] is not None and frozen["task"] in FIRST_VALUE:
        assert_same(regressors[FIRST_VALUE[frozen["task"]]].dropna().iloc[0], frozen["start"])
