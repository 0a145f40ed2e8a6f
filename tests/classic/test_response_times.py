import numpy as np
import pytest
from oracles import wiener
from scipy import integrate, stats

import qqw_bayes as qb

TRUTH = {"alpha": 0.3, "beta": 2.0, "separation": 1.6, "delay": 0.35}


@pytest.fixture(scope="module")
def table():
    return qb.simulate("rw+ddm", "bandit", subjects=2, trials=400, parameters=TRUTH, seed=1)


def estimates(table, model="rw+ddm"):
    return qb.fit(table, model, "map", seed=1, cores=1, progress=False).subjects[[*TRUTH]]


def test_simulated_choices_and_times_follow_the_density():
    model = qb.Model("rw+bias+ddm", "bandit", fixed={"beta": 0, "alpha": 0.1, "lapse": 0})
    values = {"bias": 0.8, "separation": 1.6, "delay": 0.35}
    table = qb.simulate(model, subjects=20, trials=500, parameters=values, seed=2)
    times = np.linspace(0.01, 12, 3000)
    for choice, drift in ((1, 0.8), (2, -0.8)):
        density = [wiener(time, 1.6, drift) for time in times]
        mass = integrate.cumulative_trapezoid(density, times, initial=0)
        own = table.loc[table["choice"] == choice, "rt"] - 0.35
        assert stats.binomtest(len(own), len(table), mass[-1]).pvalue > 0.001
        assert stats.kstest(np.interp(own, times, mass / mass[-1]), "uniform").pvalue > 0.001


def test_one_anticipation_hardly_moves_the_estimates(table):
    early = table.assign(rt=table["rt"].mask(table["trial"] == 50, 0.03))
    np.testing.assert_allclose(estimates(early), estimates(table), rtol=0.05)
    np.testing.assert_allclose(estimates(early)["delay"], TRUTH["delay"], atol=0.03)


def test_milliseconds_under_another_name_give_the_same_likelihood(table):
    typed = table.drop(columns="rt").assign(**{"Reaction Time": 1000 * table["rt"]})
    found, expected = (qb.log_likelihood(x, "rw+ddm", TRUTH) for x in (typed, table))
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(("factor", "cause"), [(60, "seconds"), (-1, "above 0")])
def test_times_of_unclear_meaning_are_refused(table, factor, cause):
    with pytest.raises(qb.QqwError, match=cause):
        estimates(table.assign(rt=factor * table["rt"]))


def test_a_model_of_choices_is_not_compared_with_one_of_times(table):
    fits = [qb.fit(table, x, "map", seed=1, cores=1, progress=False) for x in ("rw+ddm", "rw")]
    assert "rt by quantile" in " ".join(qb.predictive(fits[0], draws=5, seed=1)["check"].unique())
    with pytest.raises(qb.QqwError, match="response times"):
        qb.compare(fits)
