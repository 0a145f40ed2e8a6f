"""Simulating a user's program: what follows from its choices, and what cannot be drawn."""

import numpy as np
import pandas as pd
import pytest
from own_programs import DATA, LEARN, PARAMETERS, SCORE, STYLES, chances, looping, study
from scipy import stats

import qqw_bayes as qb

pytestmark = pytest.mark.usefixtures("unoptimised")

POINT = {"alpha": 0.3, "beta": 2.5}
TIMED = """data { int N; array[N] int<lower=1, upper=2> choice; vector[N] rt; vector[N] ease; }
parameters { real v; real<lower=0> a; real<lower=0, upper=min(rt)> delay; }
model { for (t in 1:N) {
  if (choice[t] == 1) rt[t] ~ wiener(a, delay, 0.4, v * ease[t]);
  else rt[t] ~ wiener(a, delay, 0.6, -v * ease[t]); } }"""


def test_outcomes_are_borrowed_for_the_option_and_the_cue_and_never_replayed(saved):
    table = study(8).assign(cue=lambda x: 1 + x["trial"] % 2)
    table["reward"] = (table["choice"] == table["cue"]) * 1
    head = DATA.replace("}", "array[N] int cue; }") + PARAMETERS
    path = saved(looping(SCORE.replace("* Q", "* Q * cue[t]") + LEARN, head=head))
    drawn = qb.simulate(path, environment=table, parameters={"alpha": 0.3, "beta": 0.1}, seed=1)
    assert (drawn["choice"] != table["choice"]).mean() > 0.3
    assert (drawn["reward"] == (drawn["choice"] == drawn["cue"])).all()


def test_it_asks_which_of_several_columns_depend_on_the_choice(saved):
    head = DATA.replace("}", "vector[N] stake; }") + PARAMETERS
    path = saved(looping(SCORE + LEARN.replace("alpha", "alpha * stake[t]"), head=head))
    table = study().assign(stake=np.random.default_rng(0).random(120))
    with pytest.raises(qb.QqwError, match=r"reward, stake.*outcomes="):
        qb.simulate(path, environment=table, seed=1)
    drawn = qb.simulate(path, environment=table, outcomes=["reward"], parameters=POINT, seed=1)
    assert drawn["stake"].equals(table["stake"])
    assert not drawn["reward"].equals(table["reward"])


def test_a_column_of_the_last_choice_is_not_replayed(saved):
    head = DATA.replace("}", "array[N] int last; }") + PARAMETERS
    path = saved(looping("Q[last[t]] += 0.1;" + SCORE + LEARN, head=head))
    table = study().assign(last=lambda x: x["choice"].shift(fill_value=1))
    with pytest.raises(qb.QqwError, match=r"choice\[t - 1\]"):
        qb.simulate(path, environment=table, seed=1)


def test_a_formula_that_is_no_log_probability_is_not_drawn_from(saved):
    path = saved(looping("target += beta * Q[choice[t]];\n" + LEARN))
    with pytest.raises(qb.QqwError, match=r"line 8.*sum to 2"):
        qb.simulate(path, seed=1)


@pytest.mark.parametrize(
    "scoring",
    [
        "y[t] - 0.3 ~ lognormal(mu, 0.5); mu += alpha * (log(y[t] - 0.3) - mu);",
        "real gap = log(y[t] - 0.3) - mu; mu += alpha * gap; gap ~ normal(0, 0.5);",
    ],
)
def test_a_continuous_response_is_drawn_through_what_was_done_to_it(saved, scoring):
    code = f"""data {{ int N; vector[N] y; }} parameters {{ real<lower=0, upper=1> alpha; }}
        model {{ real mu = 0; for (t in 1:N) {{ {scoring} }} }}"""
    drawn = qb.simulate(saved(code), subjects=1, trials=400, parameters={"alpha": 0.1}, seed=1)
    mu, gaps = 0, []
    for y in np.log(drawn["y"] - 0.3):
        gaps.append(y - mu)
        mu += 0.1 * gaps[-1]
    assert stats.kstest(gaps, stats.norm(0, 0.5).cdf).pvalue > 0.01


def test_a_truncated_response_is_drawn_within_its_range(saved):
    code = """data { int N; vector[N] y; } parameters { real mu; }
        model { for (t in 1:N) y[t] ~ normal(mu, 4) T[0, 6]; }"""
    drawn = qb.simulate(saved(code), subjects=1, trials=500, parameters={"mu": 0}, seed=1)
    assert stats.kstest(drawn["y"], stats.truncnorm(0, 1.5, 0, 4).cdf).pvalue > 0.01


def test_a_continuous_response_under_a_formula_is_refused_with_the_way_out(saved):
    code = """data { int N; vector[N] y; } parameters { real mu; }
        model { for (t in 1:N) target += -square(y[t] - mu); }"""
    with pytest.raises(qb.QqwError, match=r"line 2.*y\[t\] ~"):
        qb.simulate(saved(code))


def test_a_diffusion_draws_the_choice_with_its_time(saved):
    """The share and the mean time at a bound have closed forms (Bogacz et al. 2006)."""
    table = pd.DataFrame({"subject": "A", "choice": [1, 2] * 3000, "rt": 2.0, "ease": 2.0})
    drawn = qb.simulate(
        saved(TIMED), environment=table, parameters={"v": 0.4, "a": 1.5, "delay": 0.3}, seed=1
    )
    upper = np.expm1(-2 * 0.8 * 1.5 * 0.4) / np.expm1(-2 * 0.8 * 1.5)
    assert stats.binomtest(int((drawn["choice"] == 1).sum()), 6000, upper).pvalue > 0.01
    assert stats.ttest_1samp(drawn["rt"], 0.3 + 1.5 * (upper - 0.4) / 0.8).pvalue > 0.01
    fit = qb.fit(drawn, saved(TIMED), "mle", seed=1)
    assert fit.subjects["n_obs"].item() == 6000
    np.testing.assert_allclose(
        fit.subjects[["v", "a", "delay"]].iloc[0], [0.4, 1.5, 0.3], rtol=0.07
    )


@pytest.mark.parametrize("style", ["tilde", "removed syntax"])
def test_any_variable_of_the_trial_is_a_regressor(saved, style):
    code = (
        STYLES[style]
        .replace("(reward[t] - Q[choice[t]])", "error")
        .replace("Q[choice[t]] +=", "real error = reward[t] - Q[choice[t]]; Q[choice[t]] +=")
    )
    table = study()
    fit = qb.fit(table, saved(code), "mle", fixed={"alpha": 0.3}, seed=1)
    found = qb.regressors(fit)
    np.testing.assert_allclose(
        1 / (1 + np.exp(found["Q_1"] - found["Q_2"])), chances(table, 0.3, 1)
    )
    if style == "tilde":
        chosen = found["Q_1"].where(table["choice"] == 1, found["Q_2"])
        np.testing.assert_allclose(found["error"], table["reward"] - chosen)


@pytest.mark.parametrize(
    ("name", "task"), [("qqw+kernel", "bandit"), ("rw_decay", "report"), ("rw", "two_step")]
)
def test_a_built_in_program_comes_back_as_a_file(saved, name, task):
    world = {"bandit": qb.environments.Bandit(contexts=2, blocks=2)}.get(task)
    table = qb.simulate(name, task, subjects=4, trials=60, environment=world, seed=1)
    truth, response = (
        qb.true_parameters(table),
        {"report": "report", "bandit": "choice"}.get(task, "choice1"),
    )
    table.loc[[5, 6, 70, 130], [response, *["outcome"] * (task != "report")]] = np.nan
    trials = qb.read_trials(table, quiet=True)
    path = saved(qb.Model(name, task).stan_code("none"))
    pd.testing.assert_series_equal(
        *(qb.log_likelihood(trials.table, x, truth) for x in (name, path))
    )
    ours, theirs = (qb.simulate(x, environment=trials.table, seed=2) for x in (name, path))
    columns = [response, "outcome", *ours.filter(like="true_")]
    pd.testing.assert_frame_equal(ours[columns], theirs[columns])
    assert theirs[response].isna().sum() == 4


def test_a_built_in_program_is_not_used_on_a_design_that_it_ignores(saved):
    path = saved(qb.Model("rw", "bandit").stan_code("none"))
    table = study().assign(forced=lambda x: x["trial"] % 9 == 0)
    with pytest.raises(qb.QqwError, match="forced"):
        qb.fit(table, path, "mle")


def test_a_program_is_recovered_beside_a_built_in(saved):
    path = saved(STYLES["shifted choice"])
    ranges = {"alpha": (0.1, 0.8), "beta": (2, 8)}
    alone = qb.recover(path, parameters=ranges, subjects=60, trials=300, method="map", seed=1)
    assert (alone.parameters["correlation"] > 0.8).all()
    both = qb.recover([path, "random"], "bandit", subjects=30, seed=1)
    assert (np.diag(both.confusion[["mine.stan", "random"]]) > 0.7).all()


def two_outcomes(declared, learning):
    return looping(SCORE + learning, head=DATA.replace("vector[N] reward;", declared) + PARAMETERS)


@pytest.mark.parametrize("in_a_table", [True, False])
def test_a_forgone_outcome_is_what_the_other_option_paid(saved, in_a_table):
    learning = LEARN + "Q[3 - choice[t]] += alpha * (forgone[t] - Q[3 - choice[t]]);"
    path = saved(two_outcomes("vector[N] reward; vector[N] forgone;", learning))
    table, (left, right) = study(), np.random.default_rng(0).random((2, 120))
    first = table["choice"] == 1
    table = table.assign(reward=np.where(first, left, right), forgone=np.where(first, right, left))
    world = table.assign(left=left, right=right) if in_a_table else None
    drawn = qb.simulate(path, environment=world, parameters=POINT, seed=1)
    paid = drawn[["left", "right"] if in_a_table else ["reward_1", "reward_2"]].to_numpy()
    paid = np.where(drawn[["choice"]] == 1, paid, paid[:, ::-1])
    np.testing.assert_array_equal(drawn[["reward", "forgone"]], paid)


def test_several_outcomes_are_borrowed_from_one_trial(saved, capsys):
    learning = LEARN.replace("reward[t]", "gain[t] - loss[t]")
    path = saved(two_outcomes("array[N] int gain; vector[N] loss;", learning))
    table = study().rename(columns={"reward": "gain"}).assign(loss=lambda x: (1 - x["gain"]) / 2)
    drawn = qb.simulate(path, environment=table, parameters=POINT, seed=1)
    assert (drawn["gain"] != table["gain"]).any()
    assert (drawn["gain"] + 2 * drawn["loss"] == 1).all()
    assert "gain_original" not in drawn
    assert "stanli" not in capsys.readouterr().err


def test_the_chosen_stimulus_follows_the_drawn_side(saved):
    code = f"""data {{ int N; array[N] int left; array[N] int right; array[N] int choice;
        array[N] int picked; vector[N] reward; }} {PARAMETERS}
        model {{ vector[4] Q = rep_vector(0, 4); for (t in 1:N) {{
          choice[t] ~ categorical_logit(beta * [Q[left[t]], Q[right[t]]]');
          Q[picked[t]] += alpha * (reward[t] - Q[picked[t]]); }} }}"""

    def picked(table):
        return table["left"].where(table["choice"] == 1, table["right"])

    left, right = np.random.default_rng(0).integers([1, 3], [3, 5], (120, 2)).T
    table = study().assign(left=left, right=right, picked=picked)
    with pytest.raises(qb.QqwError, match=r'"picked" follows from choice.*outcomes='):
        qb.simulate(saved(code), environment=table, seed=1)
    drawn = qb.simulate(saved(code), environment=table, outcomes=["picked", "reward"], seed=1)
    assert (drawn["picked"] == picked(drawn)).all()


def test_a_column_made_from_the_last_choice_and_reward_is_not_replayed(saved):
    head = DATA.replace("}", "vector[N] pull; }") + PARAMETERS
    path = saved(looping("Q[1] += pull[t] / 9;" + SCORE + LEARN, head=head))
    table = study()
    table["pull"] = ((3 - 2 * table["choice"]) * (2 * table["reward"] - 1)).shift(fill_value=0)
    with pytest.raises(qb.QqwError, match=r"choice\[t - 1\] and reward\[t - 1\]"):
        qb.simulate(path, environment=table, seed=1)


def test_outcomes_are_borrowed_within_each_of_many_cues(saved):
    head = DATA.replace("}", "array[N] int cue; }") + PARAMETERS
    path = saved(looping(SCORE.replace("* Q", "* Q / cue[t]") + LEARN, head=head))
    table = study(16, 160).assign(cue=lambda x: 1 + x["trial"] % 40, reward=lambda x: x["cue"] % 3)
    drawn = qb.simulate(path, environment=table, parameters=POINT, seed=1)
    assert (drawn["reward"] == table["reward"]).all()


def test_a_second_coding_of_the_choice_is_not_replayed(saved):
    head = DATA.replace("}", "array[N] int second; }") + PARAMETERS
    scoring = "if (choice[t] > 0) second[t] ~ bernoulli_logit(beta * (Q[2] - Q[1]));"
    table = study().assign(second=lambda x: x["choice"] - 1)
    with pytest.raises(qb.QqwError, match=r'"choice" follows from second'):
        qb.simulate(saved(looping(scoring + LEARN, head=head)), environment=table, seed=1)
