"""hBayesDM's own log-likelihoods, and those of the shared oracle for the other classic models."""

import json

import numpy as np
import pandas as pd
import pytest

import qqw_bayes as qb
from qqw_bayes.models.classic.aliases import ALIASES

pytestmark = pytest.mark.usefixtures("unoptimised")

# These are a rule or an option here, with other names for their parameters.
OTHERWISE = {
    "forgetting": ("rw+forgetting", {"phi": "forgetting_rate"}),
    "pearce_hall": ("pearce_hall", {"v0": "q0", "a0": "associability0"}),
}
# hBayesDM's alt_gamma has a bug. test_options.py holds ours to an oracle.
NAMES = [name for name in [*ALIASES, *OTHERWISE] if name != "alt_gamma"]


@pytest.fixture(scope="module")
def known(shared):
    return json.loads((shared / "reference" / "classic_cases.json").read_text())


def test_every_case_has_a_model(known):
    assert {case["model"] for case in known["cases"]} == {*NAMES, "alt_gamma"}


@pytest.mark.parametrize("name", NAMES)
def test_a_model_gives_the_known_answers(known, name):
    model, ours = OTHERWISE.get(name, (name, {}))
    # Without input_first, hBayesDM scores each response with a belief that is one trial old.
    cases = [
        x for x in known["cases"] if x["model"] == name and x["settings"].get("input_first", True)
    ]
    assert len(cases) == 2
    table = pd.DataFrame(known["tables"][cases[0]["table"]])
    for case in cases:
        values = {ours.get(k, k): x for k, x in case["parameters"].items()}
        found = qb.log_likelihood(table, model, values)
        np.testing.assert_allclose(found, case["log_likelihood"], rtol=0, atol=case["tolerance"])
