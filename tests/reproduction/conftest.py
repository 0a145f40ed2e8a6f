"""Small simulated stand-ins for the published datasets, and short fits of them."""

from functools import cache, partial

import pytest

import qqw_bayes as qb
from qqw_bayes.reproduction import article, equations, hierarchical, workspace
from qqw_bayes.simulation.environments import TwoStep

FAMILIES = {name: family for name, (family, *_) in article.TABLE_1.items()}
ONE_OF_EACH = ["kool2017_exp2", "lefebvre2017_exp1", "decker2016"]


@cache
def stand_in(name, **_):
    """In the reports, clearly quadratic learners. In the choices, the original models' own."""
    if family := FAMILIES.get(name):
        world = TwoStep(stakes=True) if family.by else None
        model = family.model(family.original)
        table = qb.simulate(model, environment=world, subjects=4, trials=24, seed=1)
    else:
        values = {"a": 0.3, "b": 0.4, "sigma": 0.02, "autocorrelation": 0}
        table = qb.simulate("qqw", subjects=8, trials=40, parameters=values, seed=1)
    return qb.read_trials(table, quiet=True)


@pytest.fixture
def stand_ins(monkeypatch):
    short = {"starts": 4, "chains": 2, "draws": 40, "warmup": 50, "budget": 1}
    monkeypatch.setattr(workspace.datasets, "load", stand_in)
    monkeypatch.setattr(workspace, "fit", partial(qb.fit, **short))
    monkeypatch.setattr(equations, "_SIMULATED_STUDIES", 2)
    monkeypatch.setattr(equations, "_DRAWS", 10)
    monkeypatch.setattr(hierarchical, "REPORT_MODELS", ("qqw", "rw", "rw_asym"))
    monkeypatch.setattr(hierarchical, "BANDITS", ONE_OF_EACH[1:2])
    monkeypatch.setattr(article, "STUDIES", ("study2",))
    monkeypatch.setattr(article, "TABLE_1", {name: article.TABLE_1[name] for name in ONE_OF_EACH})
