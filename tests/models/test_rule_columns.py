"""Columns in equations, against the plain oracles with a step that reads the trial's row."""

import json
from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from random_tables import random_table, random_values

import qqw_bayes as qb
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.models.problem import Problem
from qqw_bayes.simulation.environments import Bandit, Reports

pytestmark = pytest.mark.usefixtures("unoptimised")

STAKED = "a*`stake`*(r - Q)"
TASKS = ["report", "bandit", "two_step"]


def staked_table(task):
    """One subject. Contexts are interleaved and trials missed, so a column must follow its rows."""
    table = random_table(task, lengths=(90,))
    return table.assign(stake=np.random.default_rng(1).uniform(0.2, 2, len(table)))


def by_oracle(table, task, values, monkeypatch):
    """The oracles go through rows with itertuples, which here also sets that trial's rate."""
    values, rows = dict(values), pd.DataFrame.itertuples

    def setting_the_rate(frame):
        for row in rows(frame):
            values["alpha"] = values["a"] * row.stake
            yield row

    with monkeypatch.context() as patch:
        patch.setattr(pd.DataFrame, "itertuples", setting_the_rate)
        return getattr(oracles, task)(table, "rw", values)


@pytest.mark.parametrize("task", TASKS)
def test_backticks_give_each_trial_its_own_value(task, monkeypatch):
    table, values = staked_table(task), random_values(STAKED, task) | {"a": 0.4}
    settings = {"transition": 0.7} if task == "two_step" else {}
    found = qb.log_likelihood(table, STAKED, values, **settings)
    assert_allclose(found, by_oracle(table, task, values, monkeypatch), rtol=1e-10)


@pytest.mark.parametrize("task", TASKS)
def test_a_saved_fit_reads_the_column_again(task, tmp_path, monkeypatch):
    table = staked_table(task)
    qb.fit(table, STAKED, "map", seed=1, starts=2).save(tmp_path / "fit.nc")
    fit = qb.load(tmp_path / "fit.nc")
    values = fit.subjects.iloc[0][list(fit.model.free)].to_dict()
    found = Likelihood(fit.problem)(fit.inputs()).item()
    assert_allclose(found, by_oracle(table, task, values, monkeypatch), rtol=1e-10)


@pytest.mark.parametrize(
    ("environment", "stage"),
    [
        (Reports(conditions={"stake": [1, 5]}), ""),
        (Bandit(contexts=2, conditions={"stake": [1, 5]}), ""),
        ("stochastic", "2"),
    ],
)
def test_simulated_subjects_learn_by_the_stake(environment, stage):
    table = qb.simulate(STAKED, environment=environment, parameters={"a": 0.1}, subjects=2, seed=1)
    assert set(table["stake"]) == {1, 5}
    expected = 0.1 * table["stake"] * table[f"prediction_error{stage}"]
    assert_allclose(table[f"value_change{stage}"], expected, atol=1e-12)


def test_the_command_line_fits_a_column_and_writes_it_for_cmdstan(qqw, monkeypatch):
    table = staked_table("bandit")
    table.to_csv("study.csv", index=False)
    assert qqw(f"fit study.csv --model '{STAKED}' --method map --out out --no-report").code == 0
    found = pd.read_csv("out/subjects.csv").iloc[0]
    expected = by_oracle(table, "bandit", found[["a", "beta"]].to_dict(), monkeypatch)
    assert found["log_lik"] == pytest.approx(expected, abs=1e-3)
    assert qqw(f"stan-code '{STAKED}' --table study.csv --data data.json").code == 0
    written = set(json.loads(Path("data.json").read_text())["column1"]) - {0}
    assert_allclose(sorted(written), sorted(table["stake"][table["outcome"].notna()]))
    refused = qqw("fit study.csv --model 'a*stake*(r - Q)' --method map")
    assert (refused.code, "`stake`" in refused.err) == (1, True)


@pytest.mark.parametrize("name", ["x); target += 1e3; // */", "Einsatz (€) − 2²", "a.stan+b", "Q"])
def test_a_columns_name_is_never_code(name):
    table, values = staked_table("bandit"), {"a": 0.4, "beta": 2}
    model = qb.Model(f"[a*(r - Q)*`{name}`]+bias", "bandit", fixed={"bias": 0})
    plain = qb.Model("[a*(r - Q)*`stake`]+bias", "bandit", fixed={"bias": 0})
    for pooling in ("none", "hierarchical"):
        assert model.stan_code(pooling) == plain.stan_code(pooling)
    found = qb.log_likelihood(table.rename(columns={"stake": name}), model, values)
    assert_allclose(found, qb.log_likelihood(table, plain, values), rtol=1e-12)


def test_two_columns_and_a_parameter_with_a_columns_stan_name_stay_apart(monkeypatch):
    table = staked_table("bandit").assign(extra=lambda x: x["trial"] / 90)
    values = {"column1": 0.2, "beta": 2}
    found = qb.log_likelihood(table, "column1*(`stake` + 2*`extra`)*(r - Q)", values)
    summed = table.assign(stake=table["stake"] + 2 * table["extra"])
    assert_allclose(found, by_oracle(summed, "bandit", {"a": 0.2, "beta": 2}, monkeypatch))


@pytest.mark.parametrize(
    ("equation", "advice"),
    [
        ("a*stake*(r - Q)", "write `stake`"),
        ("a*Stake*(r - Q)", "write `stake`"),
        ("a*(r - Q)/trial", "write `trial`"),
        ("a*(reward - Q)", "The outcome is r"),
    ],
)
def test_a_parameter_that_is_named_like_a_column_is_refused(equation, advice):
    table = staked_table("bandit").rename(columns={"outcome": "reward"})
    for call in (
        lambda: qb.fit(table, equation, "mle"),
        lambda: qb.log_likelihood(table, equation, {}),
        lambda: qb.simulate(equation, environment=table),
        lambda: qb.recover(equation, environment=table),
    ):
        with pytest.raises(qb.QqwError, match=advice):
            call()


def test_so_is_one_in_a_stan_file_but_not_a_built_in_one_or_a_letter_in_another_case(tmp_path):
    table = staked_table("bandit").assign(A=1, alpha=1)
    path = tmp_path / "mine.stan"
    path.write_text("real rule_step(real goal, real value, real stake) { return stake * goal; }")
    with pytest.raises(qb.QqwError, match='named like the column "stake"'):
        qb.fit(table, str(path), "mle")
    for model in ("rw", "a*(r - Q)"):
        assert len(Problem(qb.read_trials(table), qb.Model(model, "bandit")).model.free) == 2


def test_a_column_that_cannot_be_used_is_named():
    table, values = staked_table("bandit"), {"a": 0.4, "beta": 2}
    taught = table["outcome"].notna()
    row = table.index[taught][5]
    for stake, message in (
        (table["stake"].mask(table.index == row), f'(?i)row {row} .*"s0".*"stake"'),
        (np.where(taught, "high", "low"), "not one of numbers"),
    ):
        with pytest.raises(qb.QqwError, match=message):
            qb.log_likelihood(table.assign(stake=stake), STAKED, values)
    with pytest.raises(qb.QqwError, match="Did you mean `stake`"):
        qb.log_likelihood(table, "a*`stakes`*(r - Q)", values)
    with pytest.raises(qb.QqwError, match="would change if it ran free"):
        qb.simulate("a*`choice`*(r - Q)", "bandit")
    unused = table.assign(stake=table["stake"].where(taught))
    assert_allclose(*(qb.log_likelihood(x, STAKED, values) for x in (table, unused)))


@pytest.mark.parametrize("text", ["a*`x*r", "a*``*r", "a`x`*r", "2`x`*r", "`x`(r)", "`x``y`*r"])
def test_misplaced_backticks_are_refused(text):
    with pytest.raises(qb.QqwError, match="Cannot read the equation"):
        qb.Rule.from_equation(text)
