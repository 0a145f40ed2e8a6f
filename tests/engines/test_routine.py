"""Stan statements that change a state in place, and the cache of machine code."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import qqw_bayes as qb
from qqw_bayes.engines import embedded
from qqw_bayes.engines.kernel import CHAIN_LANES, Kernel, KernelFaultError, machine
from qqw_bayes.engines.kernel.routine import Memory
from qqw_bayes.inference.mcmc.chains import SWEEP, source
from qqw_bayes.language import printing
from qqw_bayes.language import tree as t
from qqw_bayes.language.parse import parse_functions, parse_program

STATE = "data { int n; } generated quantities { vector[n] x; }"
MODEL = """data { int n_trials; array[n_trials] int pick; } parameters { vector[2] v; }
model { for (t in 1:n_trials) target += v[pick[t]]; }"""


def run(statements, n, picks=(1, 2, 2), seed=1):
    """The state after one call, shaped (element, chain). Two subjects have 1 and 2 trials."""
    kernel = Kernel(MODEL, {"pick": picks}, np.array([1, 2]), lanes=CHAIN_LANES)
    memory = Memory(STATE, {"n": n}, 2, kernel)
    memory["x"][...] = np.arange(2 * CHAIN_LANES).reshape(2, 1, -1)
    memory.routine(f"generated quantities {{ {statements} }}", np.random.default_rng(seed))()
    return np.concatenate(memory["x"], axis=1)


def test_each_chain_has_a_stream_of_numpys_sfc64():
    seeds = np.random.default_rng(1).integers(2**63, size=2 * CHAIN_LANES)
    expected = [np.random.Generator(np.random.SFC64(seed)).random(50) for seed in seeds]
    drawn = run("for (k in 1:n) x[k] = uniform_rng(0, 1);", 50)
    np.testing.assert_allclose(drawn.T, expected, rtol=0, atol=2**-52)


def test_chains_draw_gamma_variates_of_their_own_shapes():
    drawn = run("for (k in 1:n) x[k] = gamma_rng(0.5 + x[k], 2);", 2000)
    shares = stats.gamma.cdf(drawn, 0.5 + np.arange(2 * CHAIN_LANES), scale=0.5)
    assert stats.kstest(shares.ravel(), "uniform").pvalue > 0.001
    assert np.abs(np.corrcoef(shares.T) - np.eye(2 * CHAIN_LANES)).max() < 0.1


def test_a_routine_scores_each_subject_in_every_chain_and_passes_on_its_faults():
    scoring = "for (s in 1:2) x[s] = log_likelihood(s, [x[3], 10 * x[3]]');"
    np.testing.assert_array_equal(run(scoring, 3), np.outer([1, 20, 1], range(2 * CHAIN_LANES)))
    with pytest.raises(KernelFaultError, match="the index 3 lies outside") as fault:
        run(scoring, 3, picks=(1, 2, 3))
    assert (fault.value.subject, fault.value.trial) == (1, 2)


@pytest.mark.parametrize("move", SWEEP)
def test_each_of_the_samplers_moves_is_valid_stan(move):
    state, body = parse_program(source("state")), parse_program(source(move)).generated_quantities
    model = parse_functions("real log_likelihood(int subject, vector inputs) { return 0; }")
    whole = replace(
        state,
        functions=model + state.functions,
        generated_quantities=(*state.generated_quantities, t.Block(body)),
    )
    embedded.check(printing.program(whole))
    with pytest.raises(qb.QqwError):
        embedded.check(printing.program(replace(whole, functions=state.functions)))


def test_code_is_emitted_again_only_if_the_cache_lacks_it_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("QQW_CACHE", str(tmp_path / "cache"))
    emitted = []

    def seven(name="one"):
        def emit():
            emitted.append(name)
            return "define i64 @seven() { ret i64 7 }", ["a\nnote"]

        code, notes = machine.kept_on_disk(name, emit)
        function = machine.MachineFunction(code, "seven", 0)
        return function.call(), notes

    assert seven() == seven() == (7, ["a\nnote"]) and emitted == ["one"]
    (stored,) = (tmp_path / "cache").glob("kernels/*")
    stored.write_bytes(stored.read_bytes()[:-40])
    assert seven() == seven() == seven("two") and emitted == ["one", "one", "two"]
    monkeypatch.setenv("QQW_CACHE", str(stored))  # No folder can be made there.
    assert seven() == (7, ["a\nnote"]) and len(emitted) == 4
