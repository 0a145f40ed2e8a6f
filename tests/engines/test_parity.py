"""Built-in programs against Stan. benchmarks/every_program.py has pairs of options, in CmdStan."""

from dataclasses import replace

import joined_programs
import numpy as np
import pytest
import stan_cases as cases
import stanli
from scipy import stats

import qqw_bayes as qb
from qqw_bayes.engines import embedded
from qqw_bayes.language import printing
from qqw_bayes.language.parse import parse_program


@pytest.mark.slow
def test_every_rule_in_every_task_and_every_option_matches_cmdstan(cmdstan, monkeypatch):
    # Stan's optimiser slows sharply on long programs.
    monkeypatch.setattr(cmdstan, "_STANC_OPTIONS", {})
    made = [cases.likelihood_case(cases.problem_of(*case)) for case in cases.LIKELIHOODS]
    stans = joined_programs.log_likelihoods([program for program, _ in made])
    for case, (_, ours), expected in zip(cases.LIKELIHOODS, made, stans, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-9, err_msg=str(case))


@pytest.mark.parametrize(
    ("make", "case"),
    [
        *((cases.subject_case, case) for case in cases.POSTERIORS),
        *((cases.group_case, case) for case in cases.POSTERIORS + cases.GROUPS_ONLY),
    ],
)
def test_a_posterior_is_the_kernels_likelihood_and_pythons_priors(make, case):
    (code, data, points), expected = make(cases.problem_of(*case))
    bare = printing.program(replace(parse_program(code), transformed_parameters=(), model=()))
    model = stanli.Model(stan_code=bare, data=data)
    free = [model.unconstrain({k: x[i] for k, x in points.items()}) for i in range(cases.N_POINTS)]
    jacobian = embedded.log_densities(bare, data, free)
    gaps = embedded.log_densities(code, data, free) - jacobian - expected
    assert np.ptp(expected) > 0.1 and np.ptp(gaps) < 1e-9


def test_the_median_of_a_lognormal_prior_is_where_scipy_puts_it():
    sigma = qb.Model("rw", priors={"sigma": "lognormal(-2, 1)"}).parameters["sigma"]
    prior = stats.lognorm(1, scale=np.exp(-2))
    expected = prior.isf(prior.sf(sigma.lower) / 2)
    assert sigma.constrain(sigma.prior_quantile(0.5)) == pytest.approx(expected, rel=1e-3)


def test_stanlis_fault_in_retained_loops_is_switched_off():
    code = """
    data { vector[32] s; } parameters { real b; }
    model {
      vector[2] p = rep_vector(0, 2);
      vector[2] a = p;
      for (t in 1:32) { a += b * p; p[1] = s[t]; if (b > 100) a += 1; }
      target += sum(a);
    }"""
    model = stanli.Model(stan_code=code, data={"s": np.arange(1.0, 33)})
    assert model.log_prob_grad(np.ones(1))[1][0] == sum(range(32))
