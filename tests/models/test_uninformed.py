"""Without second-stage choices, a two-step model has no beta2."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import qqw_bayes as qb
from qqw_bayes.models.tasks.two_step import TwoStepTask

pytestmark = pytest.mark.usefixtures("unoptimised")

QUICK = {"seed": 1, "starts": 2, "cores": 1, "progress": False}
FIRST_STAGE = ("alpha", "eligibility", "beta_mb", "beta_mf", "stickiness")


@pytest.fixture(scope="module")
def table():
    return qb.simulate("rw", environment="deterministic", subjects=3, trials=50, seed=1)


def test_it_is_not_drawn_estimated_counted_or_saved(table, tmp_path):
    fit = qb.fit(table, "rw", "map", priors={"beta2": "gamma(3, 1)"}, **QUICK)
    fit.save(tmp_path / "fit.nc")
    assert fit.model.free == qb.load(tmp_path / "fit.nc").model.free == FIRST_STAGE
    assert any("beta2" in note for note in fit.notes)
    assert "true_beta2" not in table and "beta2" not in fit.subjects
    np.testing.assert_allclose(fit.subjects["bic"] + 2 * fit.subjects["log_lik"], 5 * np.log(50))
    values = dict(fit.subjects[[*FIRST_STAGE]].items()) | {"beta2": 3}
    np.testing.assert_allclose(qb.log_likelihood(table, "rw", values), fit.subjects["log_lik"])


def test_a_fit_that_was_saved_with_it_keeps_it(table, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(TwoStepTask, "uninformed")
        fit = qb.fit(table, "rw", "map", **QUICK)
        fit.save(tmp_path / "fit.nc")
    assert "beta2" in fit.subjects
    pd.testing.assert_frame_equal(qb.load(tmp_path / "fit.nc").subjects, fit.subjects)


def test_it_comes_back_with_its_settings_for_second_stage_choices(table):
    once = qb.read_trials(table, quiet=True)
    twice = replace(once, table=once.table.assign(choice2=1.0))
    model = qb.Model("rw", "two_step", by={"beta2": "state2"})
    without = model.settled_for(once)
    assert not without.by
    again = without.settled_for(twice)
    assert (again.parameters, again.by) == (model.parameters, model.by)
    with pytest.raises(qb.QqwError, match="choice2"):
        qb.log_likelihood(twice, without, dict.fromkeys(FIRST_STAGE, 0.5))


def test_a_population_may_still_describe_it():
    def simulated(**more):
        population = {"alpha": 0.4, **more}
        return qb.simulate(
            "rw", environment="deterministic", subjects=2, population=population, seed=1
        )

    pd.testing.assert_frame_equal(simulated(beta2=3, beta2_spread=0.2), simulated())
