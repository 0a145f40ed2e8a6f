"""One rule tells a simulated table from a real one."""

import pytest

import qqw_bayes as qb
from qqw_bayes.data.simulated import is_simulated


@pytest.mark.parametrize(
    ("model", "task"), [("rw", "report"), ("rw", "bandit"), ("rw", "two_step"), ("gng_m1", None)]
)
def test_every_kind_of_simulation_is_recognised(model, task):
    table = qb.simulate(model, task, subjects=2, trials=20, seed=1)
    assert is_simulated(table.columns)
    assert not is_simulated(table.columns.drop(table.filter(regex="probability|expected").columns))


def test_a_real_table_keeps_its_own_true_columns_and_a_simulated_one_does_not():
    simulated = qb.simulate("rw", "bandit", subjects=2, trials=20, seed=1)
    real = simulated.loc[:, :"outcome"].assign(true_rate=0.8, outcome_probability=0.8)
    assert not is_simulated(real.columns)
    assert (qb.simulate("wsls", environment=real, seed=1)["true_rate"] == 0.8).all()
    assert not {"true_alpha", "value"} & set(qb.simulate("wsls", environment=simulated, seed=1))
