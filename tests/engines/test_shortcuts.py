"""What the kernel computes by a shorter way than it is written, against SciPy."""

import numpy as np
import pytest
from scipy import special, stats

POINTS = np.r_[np.linspace(-40, 40, 801), -700, -300, 300, 700]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("exp(x)", np.exp),
        ("inv_logit(x)", special.expit),
        ("softmax([x, 0]')[1]", special.expit),
        ("softmax([x, 0]')[2]", lambda x: special.expit(-x)),
        ("exp(normal_lpdf(x | 1, 90))", stats.norm(1, 90).pdf),
        ("exp(normal_lpdf([x, 2]' | 1, 90))", lambda x: stats.norm(1, 90).pdf([x, 2]).prod()),
    ],
)
def test_functions_keep_their_digits(one_subject, term, expected):
    kernel = one_subject(f"parameters {{ real x; }} model {{ target += {term}; }}")
    found = kernel.totals(POINTS[:, None, None])[:, 0]
    np.testing.assert_allclose(found, [expected(x) for x in POINTS], rtol=5e-14)


def test_logarithms_of_any_size_add_up_over_many_trials(one_subject):
    code = """data { int n_trials; } parameters { real x; }
    model { for (t in 1:n_trials) target += log(x); }"""
    kernel = one_subject(code, {"n_trials": 500})
    x = np.r_[5e-324, np.geomspace(1e-307, 1e308, 2000), 5.001e-5, 19_999]
    np.testing.assert_allclose(kernel.totals(x[:, None, None])[:, 0], 500 * np.log(x), rtol=1e-13)
    spoiled = kernel.totals(np.array([0, -1, np.nan, np.inf, 1])[:, None, None])[:, 0]
    assert spoiled.tolist() == [-np.inf] * 4 + [0]
