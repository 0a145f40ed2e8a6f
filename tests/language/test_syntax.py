"""All of Stan's syntax, old and new. stanc judges what comes out."""

import time

import pytest

from qqw_bayes.engines import embedded
from qqw_bayes.errors import QqwError
from qqw_bayes.language import printing
from qqw_bayes.language import tree as t
from qqw_bayes.language.modernise import modernise
from qqw_bayes.language.parse import parse_program, parse_statements

RARE = r"""
functions {
  real shift_jacobian(real x) { jacobian += x; return x; }
}
data { int T;; matrix[2, 2] m; complex z; complex_row_vector[2] zs; }
parameters {
  real<offset=1, multiplier=2> a;
  simplex[3] s; unit_vector[2] u; ordered[2] o; positive_ordered[2] p; sum_to_zero_vector[2] v;
  corr_matrix[2] c; cov_matrix[2] w; cholesky_factor_cov[3, 2] f; row_stochastic_matrix[2, 2] r;
}
transformed parameters { real b = shift_jacobian(a); }
model {
  int k = 0;
  while (k < T) k += 1;
  profile("all") { a ~ normal(0, 1) T[0, ]; a ~ normal(0, 1) T[, T]; }
  a ~ std_normal() T[-1, 1];
  1 ~ ordered_logistic(a, o);
  target += sum(m \ u * 2) + sum(m[, 1]) + sum(u[]) + abs(z * 2.5i) + std_normal_lpdf(a);
  if (a > 9) reject("a is ", a); else if (a < -9) fatal_error("// no comment"); else print(a);
}
"""
# Each old line, and the same line today.
OLD = [
    ("functions { # für später", "functions {"),
    ("real[] both(real[,] x, int [ ] k) {", "array[] real both(array[,] real x, array[] int k) {"),
    ("return x[k[1]]; }", "return x[k[1]]; }"),
    ("real coin_log(int y, real p) {", "real coin_lpmf(int y, real p) {"),
    ("return bernoulli_log(y, p); }", "return bernoulli_lpmf(y | p); }"),
    ("real safe_log(real x) { return x; }", "real safe_log(real x) { return x; }"),
    ("real own_cdf(real x, real y) { return x; }", "real own_cdf(real x, real y) { return x; }"),
    ("} data { /* two", "} data {"),
    ("lines */ int<lower=0,", "array[2] int<lower=0,"),
    ("upper=1> y[2], n,", "upper=1> y; int<lower=0, upper=1> n;"),
    ("z[2, 3];", "array[2, 3] int<lower=0, upper=1> z;"),
    ("vector[2] v[y[1]]; simplex[2] s[3];", "array[y[1]] vector[2] v; array[3] simplex[2] s;"),
    ("} model { real x[2] = {1, 2};", "} model { array[2] real x = {1, 2};"),
    ("if (x[1]<-1) x[2] <- 1; else x[1]<--2;", "if (x[1] < -1) x[2] = 1; else x[1] = -2;"),
    ("x[1] = x[2]<-1;", "x[1] = x[2] < -1;"),
    ('print("# x <- fabs(1) //");', 'print("# x <- fabs(1) //");'),
    ("y[1] ~ coin(0.5); y ~ poisson_log(1);", "y[1] ~ coin(0.5); y ~ poisson_log(1);"),
    ("increment_log_prob(poisson_log(y, 2));", "target += (poisson_lpmf(y | 2));"),
    ("x[1] <- normal_ccdf_log(fmax(1, 2), 0, 1);", "x[1] = normal_lccdf(fmax(1, 2) | 0, 1);"),
    ("x[1] <- normal_cdf(1, 0, 1) * get_lp();", "x[1] = normal_cdf(1 | 0, 1) * target();"),
    ("x[1] <- own_cdf(1, safe_log(2));", "x[1] = own_cdf(1 | safe_log(2));"),
    ("x[1] <- fabs(x[1]) + fabs(n) / 2;", "x[1] = abs(x[1]) + (1.0 * abs(n)) / 2;"),
    ("x[1] <- 2 * if_else(n, x[1], 0);", "x[1] = 2 * ((n) ? (x[1]) : (0));"),
    (
        "x[1] <- multiply_log(1, binomial_coefficient_log(4, 2));",
        "x[1] = lmultiply(1, lchoose(4, 2));",
    ),
    ("}", "}"),
]


def test_rare_syntax_survives_printing():
    program = parse_program(RARE)
    embedded.check(RARE)
    embedded.check(printed := printing.program(program))
    assert parse_program(printed) == program == parse_program(modernise(RARE))


def test_the_nodes_of_rare_syntax():
    a, zero = t.Name("a"), t.Number("0")
    code = 'while (a) break; a ~ own() T[, 0]; profile("x") { jacobian += a; }'
    assert parse_statements(code) == (
        t.While(a, (t.Leave("break"),)),
        t.Tilde(a, "own", (), (None, zero)),
        t.Block((t.Assign(t.Name("jacobian"), "+=", a),)),
    )


def test_old_syntax_becomes_current_on_the_same_lines():
    found = modernise("\r\n".join(old for old, _ in OLD))
    embedded.check(found)
    assert found.replace(" ", "").split("\n") == [new.replace(" ", "") for _, new in OLD]
    assert modernise(found) == found


def test_includes_and_unclosed_comments_are_left():
    code = "#include <a(.stan>\nmodel { } /* open"
    assert modernise(code) == code


@pytest.mark.parametrize("read", [modernise, parse_program])
def test_a_long_program_is_refused_with_the_limit(read):
    with pytest.raises(QqwError, match="100,001 characters, and the limit is 100,000"):
        read(" " * 100_001)


@pytest.mark.parametrize(
    "piece", ["a = 1; ", "// a\n", " ", "/* ", "real<", "real x[1] ", "(", "a", "a_", "f(1) ", "~ "]
)
@pytest.mark.slow
def test_the_longest_programs_are_read_in_seconds(piece):
    code, start = "model {" + piece * (99_000 // len(piece)) + "; }", time.process_time()
    for read in (modernise, parse_program):
        try:
            read(code)
        except QqwError as error:
            assert "line 1" in str(error)
    assert time.process_time() - start < 10
