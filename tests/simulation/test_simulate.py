import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import qqw_bayes as qb
from qqw_bayes.models.tasks import TASKS
from qqw_bayes.simulation.borrowing import BorrowedOutcomes
from qqw_bayes.simulation.environments import Bandit, Reports, TwoStep
from qqw_bayes.simulation.simulate import simulate_trials


def test_the_value_sequence_of_wilson_and_collins():
    design = pd.DataFrame({"subject": 1, "choice": 1, "outcome": [1, 1, 1, 1, 1, 0, 1, 0]})
    values = {"alpha": 0.2, "beta": 0, "q0": 0, "bias": 1000}
    table = qb.simulate("rw+bias", environment=design, parameters=values, seed=1)
    expected = [0.2, 0.36, 0.488, 0.5904, 0.67232, 0.537856, 0.6302848, 0.50422784]
    np.testing.assert_allclose(table["value"] + table["value_change"], expected, atol=1e-12)


def test_bandit_against_a_scalar_oracle():
    world = Bandit([0.3, 0.5, 0.6], noise=0.3, scale=10)
    values = {"a": 0.3, "b": 0.5, "beta": 0.4, "kernel_rate": 0.2, "kernel_weight": 0.7}
    table = qb.simulate("qqw+kernel", environment=world, parameters=values, subjects=1, seed=1)
    q, trace = [5.0] * 3, [0.0] * 3
    for row in table.itertuples():
        weights = [math.exp(0.4 * q[k] + 0.7 * trace[k]) for k in range(3)]
        c = row.choice - 1
        assert row.choice_probability == pytest.approx(weights[c] / sum(weights))
        assert (row.value_2, row.prediction_error) == pytest.approx((q[1], row.outcome - q[c]))
        q[c] += 0.3 * row.outcome - min(q[c], 0.5 * q[c] ** 2 / 10)
        trace = [old + 0.2 * ((k == c) - old) for k, old in enumerate(trace)]


def test_two_step_against_a_scalar_oracle():
    values = {"alpha": 0.4, "eligibility": 0.6, "beta_mb": 4, "beta_mf": 2, "beta2": 3}
    table = qb.simulate(
        "rw", "two_step", parameters=values | {"stickiness": 0.5}, subjects=1, seed=1
    )
    q1, q2, last = [0.5, 0.5], [[0.5, 0.5], [0.5, 0.5]], None
    for row in table.itertuples():
        c, s, e = row.choice1 - 1, row.state2 - 1, row.choice2 - 1
        planned = [0.7 * max(q2[j]) + 0.3 * max(q2[1 - j]) for j in (0, 1)]
        weights = [math.exp(4 * planned[j] + 2 * q1[j] + 0.5 * (j == last)) for j in (0, 1)]
        assert row.choice_probability1 == pytest.approx(weights[c] / sum(weights))
        assert row.choice_probability2 == pytest.approx(
            1 / (1 + math.exp(3 * (q2[s][1 - e] - q2[s][e])))
        )
        first, second = q2[s][e] - q1[c], row.outcome - q2[s][e]
        assert (row.prediction_error1, row.prediction_error2) == pytest.approx((first, second))
        q1[c] += 0.4 * (first + 0.6 * second)
        q2[s][e] += 0.4 * second
        last = c


def test_reports_follow_the_rule_with_autocorrelated_noise_across_gaps():
    values = {"a": 0.05, "b": 0.1, "q0": 0.5, "sigma": 0.02, "autocorrelation": 0.6}
    world = Reports(0.5, unreported=range(3, 60, 3))
    table = qb.simulate(
        "qqw", environment=world, parameters=values, subjects=60, trials=60, rounded=False, seed=1
    )
    surprises = []
    for _, rows in table.groupby("subject"):
        q, error, gap = 0.5, 0, math.inf
        for outcome, report in zip(rows["outcome"], rows["report"], strict=True):
            q, gap = q + 0.05 * outcome - 0.1 * q * q, gap + 1
            if not math.isnan(report):
                carry = 0.6**gap
                surprises.append((report - q - carry * error) / (0.02 * math.sqrt(1 - carry**2)))
                error, gap = report - q, 0
    assert len(surprises) == 60 * 41
    assert stats.kstest(surprises, "norm").pvalue > 0.01
    assert np.std(surprises) == pytest.approx(1, abs=0.04)


def test_rounding_and_the_ends_of_the_slider():
    wide = {"parameters": {"sigma": 0.5}, "seed": 1}
    rounded = qb.simulate("rw", **wide)["report"]
    assert rounded.between(0, 1).all() and (rounded == rounded.round(2)).all()
    exact = qb.simulate("rw", rounded=False, **wide)["report"]
    assert (exact == 0).any() and not exact.between(0, 0.005, "neither").any()
    assert simulate_trials("rw+iid", rounded=False, **wide).table["report"].max() > 1
    assert qb.simulate("rw+iid", rounded=False, **wide)["report"].max() == 1


def test_choices_and_outcomes_occur_at_their_probabilities():
    world = Bandit([[0.1, 0.5, 0.9], [0.6, 0.3, 0.7]], reverse_every=10)
    table = qb.simulate("rw", environment=world, subjects=200, seed=1)
    for k in (1, 2, 3):
        chosen, p = table["choice"] == k, table[f"probability_{k}"]
        assert abs(((chosen - p) * p).sum()) < 4 * np.sqrt((p**3 * (1 - p)).sum())
        paid = table[chosen].groupby(f"mean_{k}")["outcome"].mean()
        np.testing.assert_allclose(paid, paid.index, atol=0.05)
    first = table.query("subject == '1' and context == 1")["mean_1"]
    assert first.tolist() == [0.1] * 10 + [0.9] * 10 + [0.1] * 10 + [0.9] * 10 + [0.1] * 10


@pytest.mark.parametrize("transition", [None, 0.9])
def test_two_step_design(transition):
    table = qb.simulate("rw", "two_step", subjects=100, transition=transition, seed=1)
    assert (table["choice1"] == table["state2"]).mean() == pytest.approx(
        transition or 0.7, abs=0.02
    )
    means = table.filter(like="mean_").to_numpy()
    assert means.min() >= 0.25 and means.max() <= 0.75
    chosen = means[np.arange(len(table)), 2 * table["state2"] + table["choice2"] - 3]
    assert np.polyfit(chosen, table["outcome"], 1)[0] == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(("name", "outside"), [("study1", 0.036), ("study2", 0.274)])
def test_walks_leave_the_middle_as_often_as_in_the_studies(name, outside):
    table = qb.simulate("rw", environment=name, subjects=1000, trials=105, seed=1)
    assert 1 - table["rate"].between(0.1, 0.9).mean() == pytest.approx(outside, abs=0.02)
    assert set(table["trial"][table["report"].isna()]) == {2, 22, 42, 62, 82}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("model", "world"), [("rw", Bandit(options=3, drift=0.1)), ("rw+weighted", TwoStep(True))]
)
def test_no_overflow_at_a_beta_of_1000(model, world):
    table = simulate_trials(model, environment=world, parameters={"beta": 1000}, seed=1).table
    assert np.isfinite(table.select_dtypes("number")).all(axis=None)
    assert table.filter(like="choice_probability").mean().min() > 0.9


def test_a_file_keeps_the_truth_and_the_scale_even_if_the_top_is_out_of_reach(tmp_path):
    world = Bandit([0.3, 0.4], noise=0.05, scale=100, conditions={"cue": ["x", "y"]})
    table = qb.simulate("qqw", environment=world, subjects=3, seed=1, by={"a": "cue"})
    table.to_csv(tmp_path / "simulated.csv", index=False)
    trials = qb.read_trials(tmp_path / "simulated.csv")
    truth, settings = qb.true_parameters(pd.read_csv(tmp_path / "simulated.csv")), {"a": "cue"}
    assert trials.outcome_scale == 100 and list(truth) == ["a[cue=x]", "a[cue=y]", "b", "beta"]
    total = qb.log_likelihood(trials, "qqw", truth, by=settings).sum()
    assert total == pytest.approx(np.log(table["choice_probability"]).sum())


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_table_keeps_an_option_that_nobody_chose():
    table = qb.simulate("rw+bias", environment=Bandit(options=3), parameters={"bias": 1000}, seed=1)
    assert set(table["choice"]) == {1}
    assert qb.read_trials(table).options == ("1", "2", "3")


def test_a_table_that_hides_its_outcomes_says_how_to_read_it():
    """Two amounts, -1 and 1, would be read as 0 and 1."""
    with pytest.warns(UserWarning, match="outcome_scale=1, signed_outcomes=True"):
        table = qb.simulate("rw", environment=Bandit([-1, 1], noise=0), seed=1)
    read = qb.read_trials(table, options=[1, 2], outcome_scale=1, signed_outcomes=True)
    total = qb.log_likelihood(read, "rw", qb.true_parameters(table)).sum()
    assert total == pytest.approx(np.log(table["choice_probability"]).sum())


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"alpha": [0.1, 1.5]}, {"1": 0.1, "2": 1.5}),
        ({"alpha": pd.Series({"b": 0.1, "a": 0.2})}, {"b": 0.1, "a": 0.2}),
        (pd.DataFrame({"alpha": [0.1, 0.2], "bic": 3}), {"1": 0.1, "2": 0.2}),
        (pd.DataFrame({"subject": [7, 3], "alpha": [0.1, 0.2]}), {"7": 0.1, "3": 0.2}),
    ],
)
def test_forms_of_parameters(parameters, expected):
    table = qb.simulate("rw", trials=3, parameters=parameters)
    assert qb.true_parameters(table)["alpha"].to_dict() == expected


def test_drawn_parameters_are_typical_bounded_and_repeatable():
    table = qb.simulate("rw", "bandit", subjects=500, trials=2, bounds={"beta": (2, 4)}, seed=1)
    truth = qb.true_parameters(table)
    assert truth["alpha"].median() == pytest.approx(0.25, abs=0.02)
    assert truth["beta"].between(2, 4).all()
    floored = qb.true_parameters(qb.simulate("qqw", trials=2, preset="published", seed=1))
    assert (floored["b"] > floored["a"]).all()
    assert qb.simulate("rw", seed=1).equals(qb.simulate("rw", seed=1))
    assert not qb.simulate("rw", seed=1).equals(qb.simulate("rw", seed=2))


def test_a_design_keeps_covariates_but_not_an_earlier_simulation():
    design = qb.simulate("rw", "bandit", subjects=2, trials=9, seed=1).assign(age=30)
    table = qb.simulate("wsls", environment=design, seed=1)
    assert list(qb.true_parameters(table)) == ["epsilon"] and "value" not in table
    own = design[["subject", "choice", "outcome", "age"]].assign(value=7)
    table = qb.simulate("rw", environment=own, seed=1)
    assert (table["age"] == 30).all() and (table["value_original"] == 7).all()


@pytest.mark.parametrize(("reverse_every", "local"), [(None, False), (30, True)])
def test_borrowed_outcomes_follow_the_options_true_means(reverse_every, local):
    world = Bandit([0.1, 0.9], reverse_every=reverse_every)
    trials = simulate_trials("random", environment=world, subjects=30, trials=120, seed=1)
    table = trials.table
    trials = replace(trials, table=table.drop(columns=["mean_1", "mean_2"]))
    borrowed = BorrowedOutcomes(trials, TASKS["bandit"].arms(trials))
    rows, chosen = np.arange(len(table)), table[["choice"]].to_numpy(int) - 1
    rng = np.random.default_rng(0)
    np.testing.assert_array_equal(borrowed(rows, chosen, rng)[:, 0], table["outcome"])
    means = np.where(chosen[:, 0], table["mean_1"], table["mean_2"])
    drawn = pd.Series(borrowed(rows, 1 - chosen, rng)[:, 0]).groupby(means).mean()
    np.testing.assert_allclose(drawn, [0.1, 0.9], atol=0.15 if local else 0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"subjects": 0}, "subjects must be a whole number"),
        ({"trials": 2.5}, "trials must be a whole number"),
        ({"seed": -1}, "seed must be"),
        ({"environment": "study3"}, "no environment 'study3'"),
        ({"task": "report", "environment": Bandit()}, "of the bandit task"),
        ({"parameters": {"alhpa": 0.1}}, "Did you mean 'alpha'"),
        ({"parameters": {"alpha": "fast"}}, "must be a number"),
        ({"parameters": {"sigma": -1}}, "finite value from 0"),
        ({"subjects": 3, "parameters": {"alpha": [0.1, 0.2]}}, "2 values for 3 subjects"),
        ({"task": "bandit", "parameters": {"alpha": 1e40}}, "diverges for subject"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(qb.QqwError, match=message):
        qb.simulate("rw", **arguments)


@pytest.mark.parametrize(
    "settings",
    [
        {"means": [0.5]},
        {"means": [2, 0]},
        {"means": [0, 1], "options": 3},
        {"scale": 9},
        {"blocks": 0},
    ],
)
def test_bad_bandits(settings):
    with pytest.raises(qb.QqwError):
        Bandit(**settings)


def test_parameters_are_drawn_from_given_priors_within_bounds():
    def truth(**settings):
        table = qb.simulate("rw", "bandit", subjects=1000, trials=2, seed=1, **settings)
        return qb.true_parameters(table)

    drawn = truth(priors={"alpha": "beta(8, 2)", "beta": "normal(5, 2)"}, bounds={"beta": (3, 9)})
    assert stats.kstest(drawn["alpha"], stats.beta(8, 2).cdf).pvalue > 0.001
    assert stats.kstest(drawn["beta"], stats.truncnorm(-1, 2, 5, 2).cdf).pvalue > 0.001
    drawn = truth(priors={"beta": "normal(7, 0.01)", "beta_spread": "normal(0.2, 0.001)"})
    logs = np.log(drawn["beta"])
    np.testing.assert_allclose([logs.mean(), logs.std()], [math.log(7), 0.2], atol=0.025)
    for settings in ({"priors": {"beta": "gamma(3, 1)"}}, {"bounds": {"beta": (0, 4)}}):
        with pytest.raises(qb.QqwError, match=r"(?i)remove"):
            truth(parameters={"beta": 5}, **settings)


def test_true_parameters_are_read_from_a_file(tmp_path):
    table = qb.simulate("rw", "bandit", subjects=["007", "NA"], trials=5, seed=1)
    table.to_csv(tmp_path / "study.csv", index=False)
    for source in (tmp_path / "study.csv", str(tmp_path / "study.csv"), qb.read_trials(table)):
        pd.testing.assert_frame_equal(qb.true_parameters(source), qb.true_parameters(table))
