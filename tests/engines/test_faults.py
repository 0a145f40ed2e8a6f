"""What stanc accepts either runs, or stops with an error that names the line."""

import numpy as np
import pytest
from random_tables import random_table

import qqw_bayes as qb
from qqw_bayes.engines import embedded, rehearsal
from qqw_bayes.engines.kernel import CannotCompileError, Kernel, KernelFaultError
from qqw_bayes.inference import likelihood
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.rules import rule_from_code

A = np.array([-1.0, 2.0])
_FUNCTIONS = (
    "real again(real x) { return x > 1 ? x : again(2 * x); } "
    "real twice(real x) { return x; } real twice(int x) { return 2; } "
    "real f0(real x) { return x; } "
    + "".join(f"real f{k + 1}(real x) {{ return f{k}(x) * f{k}(x + 1); }}" for k in range(3))
)


@pytest.fixture
def run(one_subject):
    """The totals, for each of `A`, of some statements on line 3. The datum `n` is 3."""

    def totals(statements):
        code = f"functions {{ {_FUNCTIONS} }} data {{ int n; }} parameters {{ real a; }}\n"
        code += f"model {{ vector[3] v = [a, 2, 3]';\n{statements}\n}}"
        return one_subject(code, {"n": 3}).totals(A[:, None, None])[:, 0].tolist()

    return totals


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("target += sum([1, 2, 3, 4, 5, 6, a, 8]);", 29 + A),
        ("target += sum(v[n + 1:n]) + sum(v[4:3]) + a;", A),
        ("int k = a > 0; target += k ? 7 / k : 1;", [1, 7]),
        ("target += 7 / (a > 0);", [-np.inf, 7]),
        ('if (a > 0) reject("no"); target += a;', [-1, -np.inf]),
        ("target += normal_lpdf(0 | 0, a) + log(2 * pi()) / 2;", [-np.inf, -np.log(2)]),
        ("for (i in 1:2000000000) { target += 1; if (i > a) break; }", [1, 3]),
        ("real x = 1_0, y = a;; for (one in v) x += one; target += x + y;", 15 + 2 * A),
        ("v = reverse(v); v[2:3] = v[1:2]; target += dot_product(v, [1, 10, 100]);", [233, 233]),
        ('print("a", a); if (a > 5) fatal_error("no"); target += a;', A),
        ('if (a > 0) reject("no"); if (a > 1) fatal_error("no"); target += a;', [-1, -np.inf]),
        ("int k = 0; while (k < n) k += 1; target += k * a;", 3 * A),
        ("real x = a; while (x < 4) { x += 1; if (x < 3) continue; target += x; }", [7, 7]),
        ("real x = a; while (1) { x += 1; if (x > 1) break; } target += x;", [2, 3]),
        ('while (a > 0) reject("no"); target += a;', [-1, -np.inf]),
        ("target += v[1 + (a > 0)] + [v', -v'][1 + (a > 0), 3];", [2, -1]),
        ("target += v[3 + (a > 0)];", [3, -np.inf]),
        # What would stop Stan is harmless where no lane goes.
        ("if (a > 5) v[n + 1] = 1; target += v[1];", A),
        ("vector[n * 100000] w; if (a > 5) v = w; if (a > 5) w = v; target += v[1];", A),
        ("matrix[n - 3, 500000] m; if (a > 5) m[1, 499999] = a; target += a;", A),
        ("matrix[0, 500000] m; if (a > 5) m[1, 499999] = a; target += a;", A),
    ],
)
def test_awkward_statements_give_what_stans_rules_say(processor, run, statements, expected):
    assert run(statements) == pytest.approx(list(expected), abs=1e-12)


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("target += v[n + 1];", "the index 4 lies outside 1 to 3"),
        ("if (a > 0) v[n - 3] = 1;", "the index 0 lies outside 1 to 3"),
        ("int k; target += v[k];", "the index -2147483648 lies"),
        ("target += sum(v[2:n + 1]);", "the index 4 lies"),
        ("v = rep_vector(1, n + 1);", "the sizes 3 and 4 do not match"),
        ("target += 5 % (n - 3);", "5 is divided by 0"),
        ("n ~ bernoulli_logit(a);", "the response 3 is not 0 or 1"),
        ("matrix[-n, -n] m;", "the size -3 is below 0"),
        ("array[65536, 65536, 65536, 65536] real m;", "there is no room"),
        ("int k = 65533 + n; array[k, k, k, k] real m;", "there is no room"),
        ("v[1 + (a > 0)] = 0;", "this index cannot depend on a parameter"),
        ("target += sum(rep_vector(1, a > 0));", "a size or a range cannot depend"),
        ("for (i in 1:(a > 0)) target += 1;", "a loop's range cannot depend"),
        ("target += sum(a > 0 ? rep_vector(a, 9999999) : v);", "only small containers"),
        ("target += v' * v[2:];", "the sizes 3 and 2 do not match"),
        ("target += v' / rep_matrix(a, 3, 3);", "a matrix cannot be a divisor"),
        ("a ~ gamma(1, 1) T[1, ];", "gamma_lccdf is not among the densities"),
        ("target += digamma(a);", "digamma is not among the functions"),
        ("a ~ gumbel(0, 1);", "gumbel_lpdf is not among the densities"),
        ("target += again(a);", None),
        ("target += twice(a);", "two functions are called twice"),
        ("target += log2();", "cannot be compiled"),
        ("target += sum([]);", "an empty list"),
        ('if (a > 0) fatal_error("{no} ", a);', "fatal_error says '{no} ...'"),
        ("while (a > 0) target += 1;", "more than 1,000,000 steps"),
        ("for (i in 1:2000) for (j in 1:2000) target += a;", "more than 1,000,000 steps"),
        ("for (i in 1:2000000000) if (a > i + 5) break;", "more than 1,000,000 steps"),
        ("target += sum(rep_vector(a, 2000000000));", "more than 1,000,000 steps"),
        (
            "int k = n - 1; for (i in 1:5) k *= k; for (i in -k * (k %/% 3):k * (k %/% 3)) { }",
            "steps",
        ),
        ("complex z;", "complex numbers"),
        ("tuple(real, real) pair;", "tuples"),
        (f"target += {'a + ' * 150}a;", "nested too deeply"),
    ],
    ids=lambda x: x and x[:30],
)
def test_an_error_names_the_line_and_the_cause(run, statements, message):
    expected = f"[Ll]ine 3.*{message}" if message else "Line 1 .*again cannot call itself"
    with pytest.raises(qb.QqwError, match=expected):
        run(statements)


def test_functions_that_would_fill_the_memory_when_inlined_are_refused(run, monkeypatch):
    assert run("target += f3(a);") == [0, 2 * 3**3 * 4**3 * 5]
    for kind, step, start, cause in [
        ("real", "g{0}(x) * g{0}(x + 1)", "g40(1)", "too large to compile. The limit is"),
        ("int", "g{0}(x * x)", "g40(3)", "an integer is too large"),
        ("array[] int", "g{0}(x[x])", "g40({1, 2})", "too large to compile"),
    ]:
        code = f"functions {{ {kind} g0({kind} x) {{ return x; }}"
        code += "".join(
            f"{kind} g{k + 1}({kind} x) {{ return {step.format(k)}; }}" for k in range(40)
        )
        code += f"}} model {{ target += {start}; }}"
        with pytest.raises(CannotCompileError, match=cause):
            Kernel(code, {}, np.array([1])).compile()
    monkeypatch.setattr(rehearsal, "SECONDS", 1)
    with pytest.raises(qb.QqwError, match=r"mine\.stan within the limits of 10 seconds"):
        embedded.check(code, "mine.stan")


def test_stancs_message_names_the_file():
    with pytest.raises(qb.QqwError, match=r"in 'mine\.stan', line 2"):
        embedded.check("functions { } model {\nx = 1; }", "mine.stan")


def test_errors_hold_their_line_and_cause(run):
    with pytest.raises(KernelFaultError) as fault:
        run("target += v[n + 1];")
    assert (fault.value.line, fault.value.cause) == (3, "the index 4 lies outside 1 to 3")
    with pytest.raises(CannotCompileError) as refusal:
        run("complex z;")
    assert (refusal.value.line, refusal.value.cause) == (3, "complex numbers cannot be used")


@pytest.mark.parametrize(
    ("statements", "name"),
    [
        ("target += ev[1, 2];", "ev"),
        ("ev[1, 2] += 1;", "ev"),
        ("target += sum(ev[1]);", "ev"),
        ("real x = ev[1, 2]; target += x;", "ev"),
        ("target += ev[k, 1];", "k"),
        ("real x = k;", "k"),
        ("ev[2] = ev[1]; target += ev[2, 1] + size(ev[2]);", None),
        ("if (is_nan(ev[1, 2])) ev[1, 2] = not_a_number(); target += ev[1, 2];", None),
    ],
)
def test_a_strict_kernel_names_what_is_read_before_it_is_set(one_subject, statements, name):
    code = "data { int n_trials; } model { array[2] vector[2] ev; int k; ev[1, 1] = 1;\n"
    code += f"for (t in 1:n_trials) if (t == 2) {{ {statements} }} }}"
    kernel = one_subject(code, {"n_trials": 3}, in_place=True, strict=True)
    if name is None:
        kernel.terms(np.zeros((1, 0, 1)))
        return
    with pytest.raises(KernelFaultError) as caught:
        kernel.terms(np.zeros((1, 0, 1)))
    fault = caught.value
    assert (fault.cause, fault.unset) == (f"{name} is read before it is set", True)
    assert (fault.line, fault.trial) == (2, 2)


def test_too_few_inputs_are_a_fault(one_subject):
    with pytest.raises(KernelFaultError, match="2 values are given, not 3"):
        one_subject("parameters { vector[3] v; }").totals(np.zeros((1, 2, 1)))


def rule(code):
    return rule_from_code(code, "mine", None, None)


def test_a_bad_index_in_a_rule_names_the_programs_line_and_the_tables_row():
    table = random_table("report")
    table.loc[100, "outcome"] = 0.5
    odd = rule("""real rule_step(real goal, real value, real alpha) {
      vector[2] rates = [alpha, alpha]';
      return rates[goal == 0.5 ? 3 : 1] * (goal - value);
    }""")
    values = {"alpha": 0.2, "q0": 0.5, "sigma": 0.2, "autocorrelation": 0}
    trials = qb.read_trials(table, quiet=True)
    row = trials.table.index[trials.table["outcome"] == 0.5].item()
    expected = rf'row {row}\b.*"s1".*line \d+.*return rates.*index 3'
    with pytest.raises(qb.QqwError, match=expected):
        qb.log_likelihood(trials, odd, values)


# Each is the delta rule in disguise.
@pytest.mark.parametrize(
    "step",
    [
        "real a = alpha, b = 0; for (x in {goal, -value}) b += x; return a * b;",
        "return as_real(2) / 4 * 2 * alpha * (goal - value);",
        "real x = 0; for (i in 1:99) { if (i > 2 + alpha) break; x += alpha; } "
        "return x / 2 * (goal - value);",
        "vector[2] p = [goal, value]'; if (alpha > 0.5) p[1] += sum(p[3:2]); "
        "return alpha * (p[1] - p[2]);",
        # Stan has no gradient for this one.
        "return alpha * (goal - value) + sqrt(value - value);",
    ],
)
def test_a_rule_file_may_use_more_of_stan_than_the_built_ins_do(step):
    mine = rule(
        "real as_real(real x); real as_real(real x) { return x; }"
        f"real rule_step(real goal, real value, real alpha) {{ {step} }}"
    )
    trials, values = qb.read_trials(random_table("bandit"), quiet=True), {"alpha": 0.3, "beta": 2}
    likelihood.hold_to_stan(Problem(trials, qb.Model(mine, "bandit")))
    expected = qb.log_likelihood(trials, "rw", values)
    np.testing.assert_allclose(qb.log_likelihood(trials, mine, values), expected, rtol=1e-12)


def test_a_kernel_that_disagrees_with_stan_stops_the_fit(monkeypatch):
    totals = likelihood.Kernel.totals
    monkeypatch.setattr(likelihood.Kernel, "totals", lambda *given: totals(*given) + 1e-4)
    with pytest.raises(qb.QqwError, match="a fit would be wrong"):
        qb.fit(random_table("bandit"), "rw", "mle", progress=False)
