"""Damaged programs give a QqwError or Stan's answer. QQW_MUTANTS sets how many there are."""

import os
import random
import re
from contextlib import suppress

import numpy as np
import pytest
from random_programs import random_data, random_program

from qqw_bayes.engines import embedded, rehearsal
from qqw_bayes.engines.interpreted import Interpreted
from qqw_bayes.engines.kernel import Kernel
from qqw_bayes.errors import QqwError
from qqw_bayes.language import printing
from qqw_bayes.language.modernise import modernise
from qqw_bayes.language.parse import parse_program

SEEDS = range(*map(int, os.environ.get("QQW_MUTANTS", "12").split(":")))
POINTS = np.random.default_rng(0).normal(size=(3, 3, 1))
_TOKEN = re.compile(r"\w+|\s+|.")
_STRAY = [
    *"(){}[]<>;,|'\"#\\~:?=.-^!\0é\n",
    *("/*", "//", "<-", "T[0,]", "1e999", "2i", "1.", "while (1)", "else", "real", "array", "[2]"),
    *("target", "return", "normal_log(", "if_else(", "fabs(", "data", "tuple(", "profile", "void"),
]
_TYPED = """data { int n_trials; vector[n_trials] x; array[n_trials] int y; }
parameters { real a; real b; real c; }
model {
  real r = 0.2;
  vector[3] v = [0.1, b, -0.3]';
  matrix[3, 3] m = rep_matrix(v, 3) + c;
  for (t in 1:n_trials) { %s }
  target += r + sum(v) + sum(m);
}"""
# A slot is a capital letter. Once the depth is used up, it takes one of its first three forms.
_FORMS = {
    "I": ["y[t]", "2", "(1 + (a > x[t]))", "min(3, max(1, I + I - 2))", "(I % 3 + 1)"],
    "R": [
        *("a", "r", "x[t]", "V[I]", "M[I, I]", "(V' * V)", "sum(M)", "to_vector(M)[I + I]", "I"),
        *("log_sum_exp(R, R)", "size(M[:I])", "rows(V')", "(R > R ? R : R)", "(R - R)"),
        *("cumulative_sum(V[I:])[1]", "append_row(V, R)[I + 1]", "inv_Phi(inv_logit(R))"),
    ],
    "V": [
        *("v", "x[1:3]", "one_hot_vector(3, y[t])", "(M * V)", "(V' * M)'", "col(M, I)", "M[I]'"),
        *("append_row(V[2:], R)", "append_col(R, V[:2]')'", "V[{I, I, I}]", "(R * V)", "M[, I]"),
    ],
    "M": [
        *("m", "m'", "rep_matrix(x[t], 3, 3)", "(V * V')", "(M * M)", "rep_matrix(V', 3)"),
        *("append_col(V, M[, 2:])", "append_row(M[{I, I}], V')", "(M .* M)"),
    ],
    "S": [
        *("target += tanh(R);", "v = tanh(V);", "m = tanh(M);", "m[I] = tanh(V');"),
        *("if (R > R + 1e-9) { S S }", "r = tanh(R); while (r < a) { r += 0.7; target += R; }"),
        *("tanh(V) ~ logistic(R, 9) T[-2, ];", "y[t] ~ poisson_log(tanh(R));"),
        *("y[t] ~ ordered_logistic(tanh(R), [0, 1]');", "tanh(R) ~ student_t(3, tanh(V), 2);"),
        *("y[t] ~ wiener(2 + tanh(R), 0.3, 0.4, tanh(R));", "if (R > 1.7) continue;"),
    ],
}
_AWKWARD = ("0", "-1", "4", "t", "(t - 1)", "2147483647", "(-t * 1000000)", "(a > 0)", "n_trials")


def _filled(rng, form, depth):
    def fill(slot):
        forms = _FORMS[slot[0]]
        return _filled(rng, rng.choice(forms if depth > 0 else forms[:3]), depth - 1)

    return re.sub(r"\b[IRVMS]\b", fill, form)


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_text_is_read_as_stanc_reads_it(seed):
    rng = random.Random(seed)
    whole = _TOKEN.findall(random_program(seed) if seed % 4 == 0 else _TYPED % _filled(rng, "S", 2))
    for _ in range(15):
        tokens = list(whole)
        for _ in range(rng.choice([1, 1, 2, 9])):
            place = rng.randrange(len(tokens))
            tokens[place : place + rng.randrange(3)] = [rng.choice(rng.choice([_STRAY, whole]))]
        code = "".join(tokens)
        with suppress(QqwError):
            parse_program(code)
        current = modernise(code)
        assert current.count("\n") == code.count("\n")
        try:
            embedded.check(current)
        except QqwError:
            continue
        if "tuple" not in current:
            program = parse_program(current)
            embedded.check(printed := printing.program(program))
            assert parse_program(printed) == program


@pytest.mark.parametrize("seed", SEEDS)
def test_random_algebra_matches_stanli_and_bad_numbers_never_crash(seed, monkeypatch):
    monkeypatch.setattr(rehearsal, "survives", lambda *_: True)
    rng, data, n_trials = random.Random(seed), random_data(seed), np.array([40])
    body = _filled(rng, "S S", 3)
    code = _TYPED % body
    expected = Interpreted(code, data, n_trials).totals(POINTS)
    try:
        found = Kernel(code, data, n_trials).totals(POINTS)
        np.testing.assert_allclose(found, expected, rtol=1e-8, err_msg=body)
    except QqwError as error:
        assert "cannot depend on a parameter" in str(error)

    whole = r"(?<![\w.])(\d|y\[t\])(?![\w.])"
    damaged = re.sub(whole, lambda x: rng.choice(_AWKWARD) if rng.random() < 0.2 else x[0], body)
    with suppress(QqwError):
        embedded.check(code := _TYPED % damaged)
        Kernel(code, data, n_trials, in_place=seed % 2 == 0, strict=True).totals(POINTS)
