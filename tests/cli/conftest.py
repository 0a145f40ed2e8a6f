from pathlib import Path

import pytest

import qqw_bayes as qb


@pytest.fixture(scope="session")
def simulated_choices():
    table = qb.simulate("rw", "bandit", subjects=5, trials=30, seed=1)
    return table, table.assign(half=table["trial"] > 15).to_csv(index=False).encode()


@pytest.fixture
def choices(qqw, simulated_choices):
    table, saved = simulated_choices
    Path("choices.csv").write_bytes(saved)
    return table.copy()
