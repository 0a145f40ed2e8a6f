import pytest

import qqw_bayes as qb


@pytest.fixture(scope="session")
def two_models():
    """A small study of a learner and a rival that often passes for it."""
    return qb.recover(["rw", "wsls"], "bandit", subjects=40, trials=80, cores=1, seed=1)
