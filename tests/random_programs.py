"""Seeded programs over the part of Stan that the kernel runs, with data for them."""

import random

import numpy as np

N_TRIALS = 40
_REALS = (
    "{R} + {R}", "{R} - {R}", "{R} * {R}", "-{R}", "{R} / (1 + square({R}))", "{I} * {R}",
    "{C} ? {R} : {R}", "{C} ? {I} : {R}", "abs({R})", "fmax({R}, {R})", "inv_logit({R})",
    "{R} ^ 2", "(0.5 + abs({R})) ^ squash({R})", "sum({V})", "dot_product({V}, {V})",
    "log_sum_exp({V})", "{V}[{K}]", "sum({V}[{K}:2])", "sum(past[t + 1:n_trials])",
    "mean(past[:t])",
    "sum([1, 2, 3, 4, 5, 6, {R}, 8])", "{{{R}, 2, {R}}}[{K}]", "clipped({R}, {R})",
    "first_above({V}, {R})", "({I} + 7) %/% 2 % 3", "grid[{J}, {K}]", "sum(grid[:, {K}])",
)  # fmt: skip
_VECTORS = (
    "{V} + {V}", "{V} - {R}", "{R} * {V}", "{V} .* {V}", "softmax({V})", "reverse({V})",
    "[{R}, {R}, 1]'", "rep_vector({R}, 3)", "{V}[{{{K}, {K}, {K}}}]", "grid[{J}]'",
    "{C} ? {V} : {V}", "either({V}, {R})",
)  # fmt: skip
_CONDITIONS = ("{R} > {R}", "{R} <= 0.1", "{I} == {K}", "{C} && {C}", "{C} || {C}", "!{C}")
_FORMS = {"R": _REALS, "V": _VECTORS, "C": _CONDITIONS, "I": ("{I} - {K}", "{C}", "{C} ? 2 : {I}")}
_LEAVES = {
    "R": ("a", "b", "c", "r", "s", "x[t]", "0.7", "past[t]"),
    "V": ("v", "w"),
    "C": (
        "a > x[t]",
        "r < b",
        "y[t] == 2",
        "t > 1 && x[t - 1] > 0",
        "c > 0 && t > 1 && x[t - 1] > 0",
    ),
    "I": ("count", "last", "2"),
    "K": ("y[t]", "last", "1", "3"),
    "J": ("1", "2", "1 + t % 2"),
}
_SIMPLE = (
    "r = squash({R});", "s -= 0.3 * squash(s + {R});", "v[{K}] = squash({R});",
    "v = softmax({V});", "w = reverse(w) / 2 + softmax({V});", "v[2:3] = v[1:2];",
    "w = w[{{3, 1, 2}}];", "grid[{J}] = softmax({V})';", "grid[:, {K}] = softmax({V})[2:];",
    "past[t] = squash({R});", "count += {C};", "target += squash({R});",
    "target += normal_lpdf(x[t] | squash({R}), 1 + square(s));",
    "target += categorical_logit_lpmf(y[t] | softmax({V}));",
    "target += bernoulli_logit_lpmf(y[t] > 1 | squash({R}));",
    "{{ real own = {R}; vector[t] long_one = past[:t] * own; r = squash(sum(long_one)); }}",
)  # fmt: skip
_NESTED = (
    "if ({C}) {{ {B} }}", "if ({C}) {{ {B} }} else {{ {B} }}",
    "if ({C}) {{ {B} }} else if ({C}) {{ {B} }}",
    "for ({i} in 1:{K}) {{ {B} if ({C}) break; {B} }}",
    # A vector can settle on equal elements, which rounding would order.
    "for ({i} in 1:3) {{ if (v[{i}] > {R} + 1e-9) continue; {B} }}",
    "if ({C} && y[t] == 1) continue;",
)  # fmt: skip
_PROGRAM = """functions {{
  real squash(real z) {{ return z / (1 + abs(z)); }}
  real clipped(real z, real most) {{
    if (z > most) return most;
    if (z < -1) {{ return -1; }} else if (z < 0) return z / 2;
    return z;
  }}
  real first_above(vector values, real least) {{
    for (k in 1:3) if (values[k] > least) return k * values[k];
    return least;
  }}
  vector either(vector values, real z) {{
    if (z > 0) return values * z;
    return reverse(values);
  }}
}}
data {{ int n_trials; vector[n_trials] x; array[n_trials] int y; }}
parameters {{ real a; real b; real c; }}
model {{
  real r = 0.2, s = b;
  int count = 0, last = 1;
  vector[3] v = [0.1, 0.5, -0.3]', w = rep_vector(c, 3);
  matrix[2, 3] grid = [[1, 2, 3], [0.4, a, -0.6]];
  vector[n_trials] past = x / 2;
  for (t in 1:n_trials) {{
    if (t > 1) last = y[t - 1];
    {}
  }}
  for (one in x) {{
    s += one / 10;
    if (one > 1.5 + a) break;
  }}
  target += a + r + s + count + dot_product(v - w, [1, 2, 4]') + sum(grid[2]);
  target += dot_product(past, x);
}}
"""


class _Slots:
    """Fills each slot of a form with something new, one level less deep."""

    def __init__(self, rng, depth):
        self.rng, self.depth = rng, depth

    def __getitem__(self, kind):
        rng, depth = self.rng, self.depth
        if kind == "i":
            return f"i{depth}"
        if kind == "B":
            return _statement(rng, depth - 1)
        if kind not in _FORMS or depth <= 0 or rng.random() < 0.3:
            return f"({rng.choice(_LEAVES[kind])})"
        return f"({rng.choice(_FORMS[kind]).format_map(_Slots(rng, depth - 1))})"


def _statement(rng, depth):
    if depth > 0 and rng.random() < 0.55:
        return rng.choice(_NESTED).format_map(_Slots(rng, depth))
    return rng.choice(_SIMPLE).format_map(_Slots(rng, 2))


def random_program(seed):
    rng = random.Random(seed)
    return _PROGRAM.format("\n    ".join(_statement(rng, 2) for _ in range(5)))


def random_data(seed):
    rng = np.random.default_rng(seed)
    return {"n_trials": N_TRIALS, "x": rng.normal(size=N_TRIALS), "y": rng.integers(1, 4, N_TRIALS)}
