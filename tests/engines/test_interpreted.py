"""stanli in the kernel's place gives what the kernel does, and runs what the kernel refuses."""

import signal
from contextlib import nullcontext

import numpy as np
import pytest
from scipy import stats

from qqw_bayes.engines import rehearsal
from qqw_bayes.engines.interpreted import Interpreted
from qqw_bayes.engines.kernel import CHAIN_LANES, CannotCompileError, Kernel, KernelFaultError
from qqw_bayes.engines.kernel.routine import Memory

RNG = np.random.default_rng(0)
N_TRIALS = np.array([35, 4])
DATA = {"choice": RNG.integers(1, 3, 39), "x": np.append(RNG.normal(size=38), np.nan)}
INPUTS = RNG.uniform(0.1, 0.9, (3, 3, 2))
_HEAD = """functions {
  real coin_lpmf(int y, real p) { return bernoulli_lupmf(y | p); }
  void check(int t) { if (t < 99) return; reject("late"); }
  void score_lp(real y, real mu) { if (is_nan(y)) return; y ~ normal(mu, 2) T[-9, ]; }
}
data { int n_trials; array[n_trials] int<lower=1> choice; vector[n_trials] x; %s }
parameters { real<lower=0> a; vector[2] b; }
"""


def program(statements, data=""):
    """The statements stand on line 9, in the loop over trials."""
    loop = f"for (t in 1:n_trials) {{\n{statements}\n}}"
    return _HEAD % data + f"model {{ vector[2] q = b; b ~ normal(0, 1); {loop} }}"


def test_totals_and_terms_are_the_kernels(capfd):
    code = program(
        "choice[t] - 1 ~ bernoulli_logit(q[2] - q[1]); 1 ~ coin(wiener_upper_share(1, a, -q[1]));"
        "score_lp(x[t], q[1]); target += -q / 9; print(q); real z = a; while (z < 1) z *= 2;"
        "vector[2] v = q; if (v[1] > 0.5) v[2] = 3; check(t); target += v[2];"
        "q[choice[t]] += z * (t % 2 - q[choice[t]]) / 3;"
    )
    ours, stans = (engine(code, DATA, N_TRIALS) for engine in (Kernel, Interpreted))
    counts, rows = np.array([3, 2]), [0, 5, 36, 38]
    np.testing.assert_allclose(stans.totals(INPUTS, counts), ours.totals(INPUTS, counts), 1e-11)
    np.testing.assert_allclose(stans.terms(INPUTS, rows), ours.terms(INPUTS, rows), 1e-11)
    assert capfd.readouterr() == ("", "")


def test_what_the_kernel_refuses_runs_and_a_rejection_rules_out():
    code = program('t ~ gumbel(a, 3); if (b[1] > 5) reject("index out of range");')
    with pytest.raises(CannotCompileError):
        Kernel(code, DATA, N_TRIALS).compile()
    inputs = np.array([[0.5, 0, 0], [0.5, 6, 0]])[..., None].repeat(2, 2)
    expected = stats.gumbel_r.logpdf(range(1, 5), 0.5, 3).sum() + 2 * stats.norm.logpdf(0)
    assert Interpreted(code, DATA, N_TRIALS).totals(inputs)[:, 1] == pytest.approx(
        [expected, -np.inf]
    )


def test_a_program_that_fails_where_stanli_probes_it_still_has_terms():
    code = program("vector[2] v = q; target += normal_lpdf(v[1 + (b[1] > 0.5)] | 0, a - 50);")
    inputs = INPUTS + np.array([[[50], [0], [0]]])
    inputs[0, 0] = 1
    ours, stans = (engine(code, DATA, N_TRIALS) for engine in (Kernel, Interpreted))
    np.testing.assert_allclose(stans.totals(inputs), ours.totals(inputs), rtol=1e-11)
    np.testing.assert_allclose(stans.terms(inputs), ours.terms(inputs), rtol=1e-11)


def test_a_program_draws_and_writes_to_its_data():
    code = program(
        "choice[t] = 1 + binomial_logit_rng(1, 0); q[choice[t]] += 1; record[t] = q;",
        "array[n_trials, 2] real record;",
    )
    data = {**DATA, "choice": np.ones((3, 39)), "record": np.full((3, 39, 2), np.nan)}
    drawn = []
    for _ in range(2):
        (engine := Interpreted(code, data, N_TRIALS, in_place=True)).terms(
            INPUTS, rng=np.random.default_rng(1)
        )
        drawn.append(engine.data["choice"])
    counts = np.cumsum(drawn[1][:, 35:, None] == [1, 2], axis=1)
    np.testing.assert_allclose(engine.data["record"][:, 35:], INPUTS[:, None, 1:, 1] + counts)
    assert (drawn[0] == drawn[1]).all() and (drawn[0][0] != drawn[0][1]).any()
    assert 1.3 < drawn[0].mean() < 1.7


@pytest.mark.parametrize(
    ("statement", "kind", "line", "cause"),
    [
        ("target += a * x[t + 1];", KernelFaultError, 0, "index 36"),
        ('if (a > 0) fatal_error("no");', KernelFaultError, 9, "fatal_error says"),
        ("while (a > 0) q[1] += 1;", KernelFaultError, 9, "more than 1,700,000 steps"),
        ("target += wiener_rng(1, 1, a, 1);", CannotCompileError, 9, "only the kernel"),
        (
            "target += log_mix(a, 1, 0) + col([q', q'], 1 + (a > 0))[1];",
            CannotCompileError,
            0,
            "log_mix",
        ),
        ("target += nothing;", CannotCompileError, 0, "not in scope"),
    ],
)
def test_errors_are_the_kernels(statement, kind, line, cause):
    with pytest.raises(kind) as caught:
        Interpreted(program(statement), DATA, N_TRIALS).totals(INPUTS)
    assert caught.value.line == line and cause in caught.value.cause


def test_a_program_that_would_hang_stanli_is_refused(monkeypatch):
    monkeypatch.setattr(rehearsal, "SECONDS", 1)
    with pytest.raises(CannotCompileError, match="limits of 10 seconds"):
        Interpreted(program("for (i in 1:2000000000) q *= a;"), DATA, N_TRIALS).compile()


@pytest.mark.parametrize("trouble", [None, KernelFaultError, KeyboardInterrupt])
def test_compiled_code_calls_it_and_lets_exceptions_out(monkeypatch, capfd, trouble):
    def interrupted(self, *arguments, usual=Interpreted._called):
        signal.raise_signal(signal.SIGINT)
        return usual(self, *arguments)

    if trouble is KeyboardInterrupt:
        monkeypatch.setattr(Interpreted, "_called", interrupted)
    code = program('choice[t] ~ poisson(a); if (a > 50) fatal_error("no");')
    engine = Interpreted(code, DATA, N_TRIALS, lanes=CHAIN_LANES)
    memory = Memory("generated quantities { vector[3] x; real total; }", {}, 1, engine)
    memory["x"][0] = inputs = RNG.uniform(size=(3, CHAIN_LANES)) + 99 * bool(trouble)
    run = memory.routine("generated quantities { total = log_likelihood(2, x); }", RNG)
    with pytest.raises(trouble) if trouble else nullcontext():
        run()
        expected = Kernel(code, DATA, N_TRIALS).totals(inputs.T[..., None].repeat(2, 2))[:, 1]
        np.testing.assert_allclose(memory["total"][0], expected, rtol=1e-11)
    assert capfd.readouterr().err == ""
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
