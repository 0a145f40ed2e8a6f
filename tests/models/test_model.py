import math

import numpy as np
import pandas as pd
import pytest
from random_tables import random_table
from scipy import integrate, stats

import qqw_bayes as qb
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.priors import Prior

SCIPY_PRIORS = {
    "normal(0.2, 0.1)": stats.norm(0.2, 0.1),
    "lognormal(-1, 0.5)": stats.lognorm(0.5, scale=math.exp(-1)),
    "beta(2, 5)": stats.beta(2, 5),
    "gamma(3, 4)": stats.gamma(3, scale=1 / 4),
    "exponential(2)": stats.expon(scale=1 / 2),
    "uniform(0, 2)": stats.uniform(0, 2),
}


@pytest.mark.parametrize("text", SCIPY_PRIORS)
def test_priors_match_scipy_and_are_cut_to_the_bounds(text):
    expected, x = SCIPY_PRIORS[text], np.array([0.1, 0.6])
    assert Prior.parse(text).log_density(x) == pytest.approx(expected.logpdf(x))
    parameter = Parameter("p", lower=0, upper=0.8, given_prior=Prior.parse(text))
    low, high = expected.cdf([0, 0.8])
    mass = integrate.quad(lambda z: math.exp(parameter.log_prior(np.array(z))), -30, 30)[0]
    assert mass == pytest.approx(high - low, rel=1e-6)
    quantiles = parameter.constrain(parameter.prior_quantile(x))
    assert quantiles == pytest.approx(expected.ppf(low + x * (high - low)), rel=1e-3)


@pytest.mark.parametrize("bounds", [(-math.inf, math.inf), (1, math.inf), (-math.inf, 2), (-1, 3)])
def test_links_invert_and_have_the_stated_slope(bounds):
    parameter, z = Parameter("p", "", *bounds), np.linspace(-4, 4, 9)
    assert parameter.unconstrain(parameter.constrain(z)) == pytest.approx(z)
    slope = (parameter.constrain(z + 1e-6) - parameter.constrain(z - 1e-6)) / 2e-6
    assert np.exp(parameter.log_slope(z)) == pytest.approx(slope, rel=1e-6)


def test_names_are_canonical():
    assert qb.Model(" RW + bias+gain").name == "rw+gain+bias"
    assert qb.Model("qqw", preset="published").name == "qqw+iid+logit"
    assert "logit" in qb.Model("kalman").options - qb.Model("kalman+probability").options


def test_matching_parameters_have_matching_default_priors():
    rates = [("rw", "alpha"), ("rw_asym", "alpha_neg"), ("qqw", "a"), ("qqw", "b"), ("linear", "b")]
    assert len({qb.Model(rule).parameters[name].prior for rule, name in rates}) == 1


def test_priors_and_bounds_are_data_of_a_group_and_text_of_one_subject():
    model = qb.Model("qqw", priors={"a": "beta(2, 2)"}, bounds={"b": (0, 2)})
    assert model.stan_code() == qb.Model("qqw").stan_code()
    assert "a ~ beta(2, 2);" in model.stan_code("none")
    assert "real<lower=0, upper=2> b;" in model.stan_code("none")


@pytest.mark.parametrize(
    ("name", "task", "settings", "message"),
    [
        ("qqww", "report", {}, "Did you mean 'qqw'"),
        ("rw+kernel", "report", {}, "no option 'kernel' in the report task"),
        ("wsls", "two_step", {}, "no rule 'wsls'"),
        ("wsls+lapse", "bandit", {}, "takes no options"),
        ("rw+logit+probability", "report", {}, "two scales"),
        ("rw", "report", {"priors": {"alhpa": "beta(1, 1)"}}, "Did you mean 'alpha'"),
        ("rw", "report", {"priors": {"alpha": "beta(1)"}}, "Cannot read the prior"),
        ("rw", "report", {"priors": {"alpha": "normal(0, -1)"}}, "sd must be finite and above 0"),
        ("rw", "report", {"priors": {"alpha": "uniform(2, 3)"}}, "no weight"),
        ("rw", "report", {"priors": "published"}, 'preset="published"'),
        ("rw", "report", {"bounds": {"sigma": (-1, 1)}}, "must rise and lie within"),
        ("rw", "report", {"fixed": {"q0": 2}}, "defined from 0 to 1"),
        ("rw", "bandit", {"priors": {"q0": "beta(2, 2)"}}, "Add free="),
        ("rw", "bandit", {"by": "stake"}, "by takes a dict"),
        ("rw", "bandit", {"free": True}, "free takes a list"),
        ("rw", "bandit", {"fixed": {"alpha": "0.3"}}, "one number only"),
        ("rw", "bandit", {"bounds": {"beta": 20}}, "a pair"),
        (
            "rw",
            "bandit",
            {"preset": "published", "bounds": {"alpha": (0, 2)}},
            "beyond what its prior",
        ),
        ("rw", "bandit", {"burn_in": 3}, "belongs to the two_step task"),
        ("rw", "two_step", {"transition": 0.3}, "above 0.5"),
    ],
)
def test_bad_models_are_refused_with_the_cause(name, task, settings, message):
    with pytest.raises(qb.QqwError, match=message):
        qb.Model(name, task, **settings)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"alpha": 0.1}, "No value is given for beta"),
        ({"alpha": 0.1, "beta": 1, "gamma": 2}, "no parameter 'gamma'"),
        ({"alpha": [0.1, 0.2], "beta": 1}, "2 values for 3 subjects"),
        ({"alpha": {"s0": 0.1}, "beta": 1}, 'nan for subject "s1"'),
    ],
)
def test_bad_values_are_refused_with_the_cause(values, message):
    with pytest.raises(qb.QqwError, match=message):
        qb.log_likelihood(random_table("bandit"), "rw", values)


def test_a_rule_that_diverges_scores_minus_infinity_and_says_so():
    with pytest.warns(RuntimeWarning, match="s0.*diverges"):
        scored = qb.log_likelihood(random_table("bandit"), "rw", {"alpha": 1e30, "beta": 1})
    assert scored["s0"] == -np.inf


def test_the_published_constraint_gives_way_to_the_users_own_settings():
    table, published = random_table("report"), {"method": "map", "preset": "published", "seed": 1}
    assert (qb.fit(table, "qqw", bounds={"b": (0, 0.01)}, **published).subjects["b"] <= 0.01).all()
    assert (qb.fit(table, "qqw", fixed={"a": 0.9}, **published).subjects["b"] >= 0.9).all()


def test_values_may_come_by_row_as_a_series_or_from_a_fit_with_unmet_conditions():
    table = random_table("bandit", lengths=(70, 20, 20))
    table["subject"] = table["subject"].map({"s0": 2, "s1": 1, "s2": 0})
    listed = {"alpha": [0.1, 0.3, 0.9], "beta": 3.0}
    expected = qb.log_likelihood(table, "rw", listed)
    assert qb.log_likelihood(table, "rw", pd.DataFrame(listed)).equals(expected)
    assert (
        qb.log_likelihood(table, "rw", pd.Series({"alpha": 0.1, "beta": 3}))["2"] == expected["2"]
    )
    fit = qb.fit(table, "rw", "mle", by={"alpha": "block"}, seed=1)
    rescored = qb.log_likelihood(table, fit.model, fit.subjects)
    assert rescored.tolist() == pytest.approx(fit.subjects["log_lik"].tolist())
    with pytest.raises(qb.QqwError, match="No value is given for alpha:stake"):
        qb.log_likelihood(table, "rw", listed, formulas={"alpha": "~ stake"})


def test_losses_alone_have_wins_too_and_the_starting_value_is_stated():
    table = random_table("bandit")
    table["outcome"] = np.random.default_rng(0).choice([0, 2, 8, 10], len(table))
    losses = table.assign(outcome=table["outcome"] - 10)
    scores = [qb.log_likelihood(t, "wsls", {"epsilon": 0.3}) for t in (table, losses)]
    assert scores[0].equals(scores[1])
    assert "Values start at -5, which is q0 = -0.5" in repr(qb.fit(losses, "rw", "mle", seed=1))


@pytest.mark.parametrize(
    ("name", "settings", "highest"),
    [
        ("rw+logit", {}, 0.995),
        ("rw+logit", {"bounds": {"q0": (0, 1)}}, 1),
        ("rw+probability", {}, 1),
    ],
)
def test_log_odds_start_short_of_certainty_unless_the_bounds_allow_it(name, settings, highest):
    table = pd.DataFrame({"subject": "A", "outcome": [0, 1] * 10, "report": 1.0})
    fixed = {"alpha": 0.2, "sigma": 0.1}
    fit = qb.fit(table, name + "+iid", "mle", fixed=fixed, seed=1, **settings)
    assert fit.subjects.loc["A", "q0"] == pytest.approx(highest, abs=5e-4)


def test_an_option_of_the_reader_is_sent_to_the_reader():
    table = qb.simulate("rw", "bandit", subjects=2, trials=10, seed=1)
    with pytest.raises(qb.QqwError, match="read_trials"):
        qb.fit(table.rename(columns={"choice": "left?"}), "rw", columns={"choice": "left?"})
    assert qb.fit(table, "rw", "mle", options=["bias"], seed=1).model.name == "rw+bias"


def test_what_is_no_model_is_refused_by_its_type():
    table = qb.simulate("rw", "bandit", subjects=1, seed=1)
    with pytest.raises(qb.QqwError, match=r"not a Fit\b.*fit\.model"):
        qb.simulate(qb.fit(table, "rw", "mle"))
