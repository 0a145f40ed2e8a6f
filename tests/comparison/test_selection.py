import itertools
import math

import numpy as np
import pytest
from scipy import special, stats

import qqw_bayes as qb
from qqw_bayes.comparison.selection import random_effects

# Four or so Monte Carlo errors of 20,000 particles.
CLOSE = 0.01


def calibrated(rng, frequencies, subjects, separation):
    """True log likelihoods: a unit normal in each model's direction, shifted in the subject's."""
    followed = rng.choice(len(frequencies), subjects, p=frequencies)
    seen = rng.normal(size=(subjects, len(frequencies)))
    return separation * (seen + separation * np.eye(len(frequencies))[followed])


@pytest.mark.parametrize(("subjects", "separation"), [(20, 0.3), (40, 1), (30, 4), (400, 0.2)])
def test_two_models_match_quadrature(subjects, separation):
    given = calibrated(np.random.default_rng(1), [0.7, 0.3], subjects, separation)
    share = (np.arange(4000) + 0.5) / 4000
    joint = np.exp(given)[:, :, None] * [share, 1 - share]
    log_density = np.log(joint.sum(axis=1)).sum(axis=0)
    mass = special.softmax(log_density)
    odds = np.log(np.exp(given).mean(axis=1)).sum() - special.logsumexp(log_density, b=1 / 4000)

    found = random_effects(given)
    assert found.frequencies[0] == pytest.approx(mass @ share, abs=CLOSE)
    ends = np.interp([0.05, 0.95], mass.cumsum(), share)
    assert [found.lower[0], found.upper[0]] == pytest.approx(ends, abs=CLOSE)
    assert found.exceedance[0] == pytest.approx(mass[share > 0.5].sum(), abs=CLOSE)
    assert found.omnibus_risk == pytest.approx(special.expit(odds), abs=CLOSE)
    assert found.posterior == pytest.approx(joint / joint.sum(1, keepdims=True) @ mass, abs=CLOSE)


@pytest.mark.parametrize("prior", [0.05, 1 / 4, 1, 5])
def test_four_models_match_a_sum_over_every_assignment(prior):
    rng = np.random.default_rng(2)
    given = np.vstack([calibrated(rng, [0.5, 0.3, 0.1, 0.1], 6, 1.5), [-99, 0, -99, -99]])
    ways = np.array(list(itertools.product(range(4), repeat=7)))
    follows = np.eye(4)[ways]
    counts = follows.sum(axis=1)
    log_mass = stats.dirichlet_multinomial.logpmf(counts, [prior] * 4, 7)
    log_mass += special.gammaln(counts + 1).sum(axis=1) - math.lgamma(8)
    log_mass += given[np.arange(7), ways].sum(axis=1)
    mass = special.softmax(log_mass)
    drawn = rng.gamma(prior + counts[rng.choice(len(ways), 400_000, p=mass)])
    drawn /= drawn.sum(axis=1, keepdims=True)
    risk = special.expit(np.log(np.exp(given).mean(axis=1)).sum() - special.logsumexp(log_mass))
    exceedance = np.bincount(drawn.argmax(axis=1)) / len(drawn)

    found = random_effects(given, prior)
    assert found.frequencies == pytest.approx(drawn.mean(axis=0), abs=CLOSE)
    assert found.upper == pytest.approx(np.quantile(drawn, 0.95, axis=0), abs=CLOSE)
    assert found.omnibus_risk == pytest.approx(risk, abs=CLOSE)
    protected = (1 - risk) * exceedance + risk / 4
    assert found.protected_exceedance == pytest.approx(protected, abs=CLOSE)
    assert found.posterior == pytest.approx(np.tensordot(mass, follows, 1), abs=CLOSE)


def test_nine_intervals_in_ten_cover_the_truth():
    rng, covered = np.random.default_rng(3), 0
    for _ in range(200):
        truth = rng.dirichlet(np.ones(3))
        found = random_effects(calibrated(rng, truth, 30, 0.5), particles=500)
        covered += found.lower[0] < truth[0] < found.upper[0]
    assert stats.binomtest(int(covered), 200, 0.9).pvalue > 0.01


def test_the_order_of_subjects_and_models_changes_nothing():
    given, order = calibrated(np.random.default_rng(4), [0.5, 0.3, 0.2], 20, 1), [2, 0, 1]
    found, shuffled = random_effects(given).of(order), random_effects(given[::-1, order])
    assert shuffled.lower == pytest.approx(found.lower, abs=1e-9)
    assert shuffled.posterior[::-1] == pytest.approx(found.posterior, abs=1e-9)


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
    # The posterior is the prior, under which one share of four is beta(1, 3).
    assert found.upper == pytest.approx(stats.beta.ppf(0.95, 1, 3), abs=CLOSE)
    assert found.omnibus_risk == pytest.approx(0.5, abs=CLOSE)


@pytest.mark.parametrize("given", [[], [1, 2], [[0, np.nan]], [[0, np.inf]], [[-np.inf, -np.inf]]])
def test_bad_evidence_is_refused(given):
    with pytest.raises(qb.QqwError, match="a row for each subject"):
        random_effects(given)
