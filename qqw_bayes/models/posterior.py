"""A problem as the programs and data that samplers and Stan's own engines take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.language import population, printing
from qqw_bayes.models.design import Design
from qqw_bayes.models.priors import FAMILIES, TABULATED, Prior
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.program import runnable, stan_file
from qqw_bayes.models.stan_code import declared_data, group_code, subject_code


def scoring_code(problem: Problem) -> str:
    """The log-likelihoods of many sets of inputs, for Stan's own engines."""
    subject = population.normalised(runnable(problem.recipe))
    return printing.program(population.wrap(subject, stan_file("populations", "scoring")))


def study_data(problem: Problem, subjects: NDArray) -> dict[str, Any]:
    """What `population.wrap` needs."""
    last = np.cumsum(problem.n_rows[subjects])
    data = problem.data(subjects)
    data |= {population.RENAMED + name: values for name, values in data.items()}
    return data | {
        "n_subjects": len(subjects),
        "n_inputs": len(problem.design.input_owners),
        population.ROW_COUNT: last[-1],
        "first_row": last - problem.n_rows[subjects] + 1,
        "last_row": last,
    }


def _prior_numbers(priors: list[Prior]) -> tuple[NDArray, NDArray, NDArray]:
    """Two arguments for each, and any table's knots, each followed by its weight."""
    tables = {k: prior.bends for k, prior in enumerate(priors) if prior.family == TABULATED}
    one, two = np.transpose([(prior.arguments[0], prior.arguments[-1]) for prior in priors]) * 1.0
    bends = np.zeros((len(priors), 2 * max((len(x[2]) for x in tables.values()), default=1)))
    for k, (one[k], two[k], knots, weights) in tables.items():
        bends[k, : 2 * len(knots)] = np.c_[knots, weights].ravel()
    return one, two, bends


def population_data(design: Design, subjects: NDArray) -> dict[str, Any]:
    """How these subjects' inputs follow from their coefficients, and those from the group."""
    coefficients, inputs = design.coefficients.parameters, design.inputs
    priors = [*design.group_parameters().parameters, *(c.spread for c in coefficients)]
    families, (one, two, bends) = [*FAMILIES, TABULATED], _prior_numbers([p.prior for p in priors])
    return {
        "n_coefficients": len(coefficients),
        "input_weights": design.weights[..., subjects].transpose(2, 0, 1),
        "input_like": [design.owners.index(owner) + 1 for owner in design.input_owners],
        "input_above": [
            inputs.names.index(p.above) + 1 if p.above else 0 for p in inputs.parameters
        ],
        "n_effects": len(design.effects),
        "effect_on": [d + 1 for d, _ in design.effects],
        "regressor": np.array([effect.regressor[subjects] for _, effect in design.effects]),
        "prior_link": [p.link for p in priors],
        "prior_low": np.nan_to_num([p.lower for p in priors], neginf=0),
        "prior_high": np.nan_to_num([p.upper for p in priors], posinf=0),
        "prior_family": [families.index(p.prior.family) for p in priors],
        "prior_one": one,
        "prior_two": two,
        "n_bend_numbers": bends.shape[1],
        "prior_bends": bends,
        "n_blocks": len(coefficients) // design.block_size,
        "block_size": design.block_size,
        "lkj_shape": design.lkj_shape,
    }


def group_data(problem: Problem) -> dict[str, Any]:
    everyone = np.arange(len(problem.subjects))
    no_hint = np.zeros((len(problem.design.owners), len(everyone)))
    hints = {"hint_precision": no_hint, "hint_shift": no_hint}
    return study_data(problem, everyone) | population_data(problem.design, everyone) | hints


def posterior_program(
    problem: Problem, pooling: str, subject: int = 0
) -> tuple[str, dict[str, Any]]:
    """The code and data of a group's posterior, or of one subject's."""
    if pooling == "hierarchical":
        code = group_code(problem.recipe, correlated=problem.design.correlated)
        data = group_data(problem)
    else:
        code = subject_code(problem.model, problem.trials, problem.recipe)
        data = problem.data(np.array([subject]))
    return code, declared_data(code, data)
