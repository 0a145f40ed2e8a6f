"""Tables of made-up posteriors, whose quantiles have closed forms."""

import numpy as np
import pytest
from prior_fits import study
from scipy import optimize, special, stats

import qqw_bayes as qb
from qqw_bayes.inference.draws import Draws
from qqw_bayes.inference.group import GroupState
from qqw_bayes.models.problem import Problem

SHARES = np.random.default_rng(1).permutation((np.arange(4000) + 0.5) / 4000)
NORMAL = stats.norm.ppf(SHARES).reshape(4, 1000, 1)


def made_up(table, model, location, spread, **settings):
    """The group is known almost exactly, and each subject's posterior is the group."""
    trials = qb.read_trials(table, quiet=True)
    problem = Problem(trials, qb.Model(model, trials.task, correlated=False, **settings))
    effect = location + 1e-6 * NORMAL * np.ones(len(problem.design.effects))
    z = (effect[..., : len(spread)] + NORMAL * spread)[..., None] + np.zeros(len(problem.subjects))
    draws = Draws(z, GroupState(effect, spread + 1e-6 * NORMAL, None))
    return qb.Fit(problem, draws, "mcmc", "hierarchical", "embedded", 1, {"sampler": "blocked"})


@pytest.fixture(scope="module")
def skewed():
    """A beta with a median of 0.9 has a mean of 81 and an SD of 7,300."""
    return made_up(study(4), "rw", np.array([-1, np.log(0.9)]), np.array([2.0, 3.0]))


def test_a_subject_s_estimate_is_the_median(skewed):
    assert skewed.subjects["beta"].tolist() == pytest.approx([0.9] * 4, rel=1e-4)
    assert skewed.subjects["alpha"].tolist() == pytest.approx([special.expit(-1)] * 4, rel=1e-4)


def test_the_group_has_quantiles_on_the_natural_scale_and_names_any_other(skewed):
    columns, shares = ["subjects_lower", "median", "subjects_upper"], [0.05, 0.5, 0.95]
    beta, alpha = stats.lognorm.ppf(shares, 3, scale=0.9), stats.norm.ppf(shares, -1, 2)
    assert skewed.group.loc["beta", columns].tolist() == pytest.approx(beta, rel=1e-4)
    assert skewed.group.loc["alpha", columns].tolist() == pytest.approx(special.expit(alpha), 1e-4)
    assert skewed.group["spread"].tolist() == pytest.approx([2, 3])
    assert skewed.group["spread_scale"].tolist() == ["logit", "log"]
    header = next(line for line in repr(skewed).splitlines() if "subjects_lower" in line).split()
    assert header[:5] == ["median", "lower", "upper", "subjects_lower", "subjects_upper"]
    assert not {"mean", "sd", "between_sd", "spread"} & set(header)


def test_a_slope_says_that_it_is_on_the_link_scale():
    table = study(4)
    fit = made_up(table, "rw", 0.0, np.ones(3), formulas={"alpha": "~ stake"})
    assert fit.group["scale"].to_dict() == {
        "alpha": "natural",
        "alpha:stake": "logit",
        "beta": "natural",
    }
    assert set(fit.effects["scale"]) == set(fit.subjects["alpha:stake_scale"]) == {"logit"}
    assert qb.plot.subjects(fit).axes[1].get_ylabel() == "alpha:stake, logit scale"
    assert np.isfinite(qb.log_likelihood(table, fit.model, fit.subjects)).all()
    assert len(qb.simulate(fit.model, environment=table, parameters=fit.subjects, seed=1)) == 120


def test_the_range_of_a_parameter_with_a_floor_includes_the_floor():
    """Under the preset, b is a plus an excess. Its distribution function is a convolution."""
    table = qb.simulate("qqw", "report", subjects=3, trials=10, seed=1)
    free = qb.Model("qqw", "report", preset="published").free
    fit = made_up(table, "qqw", -1.0, np.ones(len(free)), preset="published")
    a, excess = (
        fit.model.parameters[name].constrain(np.sort(NORMAL.ravel()) - 1) for name in ("a", "b")
    )

    def below(x):
        return np.searchsorted(excess, x - a).mean() / len(excess)

    expected = [optimize.brentq(lambda x, p=p: below(x) - p, 0, 100) for p in (0.05, 0.95)]
    found = fit.group.loc["b", ["subjects_lower", "subjects_upper"]]
    assert found.tolist() == pytest.approx(expected, rel=0.02)


def test_a_long_interval_does_not_flatten_the_plot(skewed):
    alpha, beta = qb.plot.subjects(skewed).axes
    assert alpha.get_yscale() == "linear" and beta.get_yscale() != "linear"
