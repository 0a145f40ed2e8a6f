"""Seeded programs against stanli. QQW_PROGRAMS sets how many there are."""

import os
from functools import cache

import joined_programs
import numpy as np
import pytest
from random_programs import random_data, random_program

import qqw_bayes as qb
from qqw_bayes.engines.kernel import CHAIN_LANES, LANES, machine, study
from qqw_bayes.language.parse import parse_program
from qqw_bayes.models.program import likelihood_code, recipe_of

# More than one batch of lanes, and not a whole number of them.
POINTS = np.random.default_rng(0).normal(size=(LANES + 3, 3))
CHECKED = [0, 5, 15, 18]


@cache
def by_stanli(seed):
    case = random_program(seed), random_data(seed), dict(zip("abc", POINTS[CHECKED].T, strict=True))
    return joined_programs.log_likelihoods([case], joined_programs.by_stanli)[0]


@pytest.mark.parametrize("seed", range(int(os.environ.get("QQW_PROGRAMS", "8"))))
def test_lanes_match_stanli_and_never_touch_each_other(processor, one_subject, seed):
    kernel = one_subject(random_program(seed), random_data(seed))
    totals = kernel.totals(POINTS[..., None])[:, 0]
    assert np.isfinite(totals).all()
    np.testing.assert_allclose(totals[CHECKED], by_stanli(seed), rtol=0, atol=1e-9)

    spoilt, lanes = POINTS.copy(), [1, 7, 15, 17]
    spoilt[lanes, 0] = np.nan, np.inf, -np.inf, np.nan
    spoilt[lanes[:2], 1:] = np.inf, np.nan
    totals[lanes] = -np.inf
    # A loop ends with its last lane, which moves the trial at which products are rounded.
    np.testing.assert_allclose(kernel.totals(spoilt[..., None])[:, 0], totals, rtol=0, atol=1e-12)


def test_the_samplers_lanes_match_stanli(processor, one_subject):
    kernel = one_subject(random_program(0), random_data(0), lanes=CHAIN_LANES)
    totals = kernel.totals(POINTS[..., None])[CHECKED, 0]
    np.testing.assert_allclose(totals, by_stanli(0), rtol=0, atol=1e-9)


@pytest.mark.parametrize(("width", "pointwise"), [(LANES, False), (1, True)])
def test_the_code_compiles_for_64_bit_arm(width, pointwise):
    arm = machine.target_machine("aarch64-unknown-linux-gnu")
    report = likelihood_code(recipe_of(qb.Model("qqw_free_exponent"), None))
    for code in (random_program(0), report):
        text = study.emit(parse_program(code), {}, width, pointwise).text
        built = arm.emit_object(machine.optimised(text, arm))
        # An ELF file names its processor in bytes 18 and 19, and 183 is AArch64.
        assert built[:4] == b"\x7fELF" and built[18] == 183
