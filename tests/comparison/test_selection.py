import math

import numpy as np
import pytest
from groupBMC.groupBMC import GroupBMC
from scipy import special, stats

import qqw_bayes as qb
from qqw_bayes.comparison.selection import random_effects


def evidence(seed):
    rng = np.random.default_rng(seed)
    subjects, models = rng.integers(3, 30), rng.integers(2, 6)
    return rng.normal(rng.normal(-100, 1, models), 3, (subjects, models))


def theirs(log_evidence, counts=None):
    return GroupBMC(log_evidence.T, counts, max_iter=2000, tolerance=1e-13)


@pytest.mark.parametrize("seed", range(8))
def test_everything_matches_groupbmc_under_its_prior(seed):
    given = evidence(seed)
    ours, expected = random_effects(given, 1 / given.shape[1]), theirs(given).get_result()
    assert ours.frequencies == pytest.approx(expected.frequency_mean, abs=1e-5)
    assert ours.posterior == pytest.approx(expected.attribution.T, abs=1e-5)
    assert ours.exceedance == pytest.approx(expected.exceedance_probability, abs=1e-5)
    protected = expected.protected_exceedance_probability
    assert ours.protected_exceedance == pytest.approx(protected, abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_the_flat_prior_matches_groupbmc(seed):
    given = evidence(seed)
    subjects, models = given.shape
    ours, expected = random_effects(given), theirs(given, np.ones(models))
    assert ours.exceedance == pytest.approx(expected.get_result().exceedance_probability, abs=1e-5)
    # groupBMC takes the prior's counts for the null's frequencies, without dividing by their sum.
    null = expected.F0() - subjects * math.log(models)
    assert ours.omnibus_risk == pytest.approx(special.expit(null - expected.F1()), abs=1e-6)


@pytest.mark.parametrize(("first", "second"), [(1, 0), (7, 3), (1030, 970), (50_100, 49_900)])
def test_certain_subjects_give_the_beta_binomial(first, second):
    found = random_effects([[0, -np.inf]] * first + [[-900, 0]] * second)
    assert found.exceedance[0] == pytest.approx(stats.beta.sf(0.5, first + 1, second + 1), abs=1e-8)
    odds = (first + second) * math.log(0.5) - special.betaln(first + 1, second + 1)
    assert found.omnibus_risk == pytest.approx(special.expit(odds), rel=1e-6)


def test_models_that_nobody_can_tell_apart_stay_level():
    found = random_effects(np.random.default_rng(1).normal(0, 1e-3, (40, 4)))
    assert found.frequencies == pytest.approx(0.25, abs=0.01)
    assert found.protected_exceedance == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("given", [[], [1, 2], [[0, np.nan]], [[0, np.inf]], [[-np.inf, -np.inf]]])
def test_bad_evidence_is_refused(given):
    with pytest.raises(qb.QqwError, match="a row for each subject"):
        random_effects(given)
