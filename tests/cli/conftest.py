import pytest

import qqw_bayes as qb


@pytest.fixture
def choices(qqw):
    table = qb.simulate("rw", "bandit", subjects=5, trials=30, seed=1)
    table.assign(half=table["trial"] > 15).to_csv("choices.csv", index=False)
    return table
