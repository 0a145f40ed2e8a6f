"""Derived quantities in a fit's tables: for each subject, and for a typical one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.inference.convergence import mixing
from qqw_bayes.inference.draws import Draws, evenly
from qqw_bayes.inference.optimise import Optima
from qqw_bayes.inference.quantities import Quantity, Values, named_values
from qqw_bayes.inference.summaries import INTERVAL, NATURAL, summarise, summarise_signed
from qqw_bayes.models.problem import Problem

_NEW_SUBJECTS = 20_000
TYPICAL = (
    "For the group, a derived quantity is that of a typical subject, whose every parameter is at "
    "the group's median."
)


def subject_values(
    problem: Problem, result: Draws | Optima, quantities: Sequence[Quantity]
) -> dict[str, NDArray]:
    """By name, shaped (chain, draw, subject), or (subject,) for optima."""
    if not quantities:
        return {}
    if isinstance(result, Optima):
        values = named_values(problem, result.values)
        return {x.name: np.where(_has(problem, x), x(values), np.nan) for x in quantities}
    values = named_values(problem, problem.design.coefficients.constrain(result.z))
    return {x.name: x(values) for x in quantities}


def typical_values(problem: Problem, draws: Draws) -> Values:
    """Each coefficient's median, shaped (chain, draw, 1): the population's, or these subjects'."""
    links = problem.design.coefficients
    if draws.group:
        medians = links.constrain(draws.group.effect[..., : len(links.names), None])
        return named_values(problem, medians)
    medians = np.empty((*draws.z.shape[:3], 1))
    for chain, z in enumerate(draws.z):
        own = links.constrain(z)
        for d, used in enumerate(problem.uses_coefficient):
            values = own[:, d, used]
            median = np.median(values, axis=1) if used.any() else np.nan
            medians[chain, :, d, 0] = median
    return named_values(problem, medians)


def _has(problem: Problem, quantity: Quantity) -> NDArray:
    """Which subjects met every condition that a quantity reads."""
    read = [name in quantity.sources for name in problem.design.coefficients.names]
    return problem.uses_coefficient[read].all(axis=0)


def with_derived_subjects(
    problem: Problem,
    table: pd.DataFrame,
    quantities: Sequence[Quantity],
    derived: dict[str, NDArray],
) -> pd.DataFrame:
    """Each subject's derived values after its others, and any intervals at the end."""
    for place, quantity in enumerate(quantities, len(problem.design.owners)):
        values, has = derived[quantity.name], _has(problem, quantity)
        figures = summarise(values) if values.ndim > 1 else {"median": values}
        table.insert(place, quantity.name, np.where(has, figures["median"], np.nan))
        for figure in (k for k in ("sd", "lower", "upper") if k in figures):
            table[f"{quantity.name}_{figure}"] = np.where(has, figures[figure], np.nan)
    return table


def with_derived_group(
    problem: Problem, table: pd.DataFrame, draws: Draws, quantities: Sequence[Quantity]
) -> pd.DataFrame:
    """A row for each quantity: its value in a typical subject, and its range in new ones."""
    assert draws.group
    if not quantities:
        return table
    typical = typical_values(problem, draws)
    medians = np.concatenate([quantity(typical) for quantity in quantities], axis=2)
    new = named_values(problem, _new_subjects(problem, draws))
    ranges = [
        np.quantile(quantity(new), INTERVAL) if _has(problem, quantity).any() else [np.nan] * 2
        for quantity in quantities
    ]
    mixed, (lowest, highest) = mixing(medians), np.array(ranges, dtype=float).T
    index = pd.Index([quantity.name for quantity in quantities], name="parameter")
    rows = pd.DataFrame(summarise_signed(medians), index).assign(
        subjects_lower=lowest,
        subjects_upper=highest,
        scale=NATURAL,
        r_hat=mixed.r_hat,
        ess_bulk=mixed.ess_bulk,
        converged=table["converged"].all(),
    )
    return pd.concat([table, rows])


def _new_subjects(problem: Problem, draws: Draws) -> NDArray:
    """Coefficients from the estimated population, shaped (repeat, coefficient, subject)."""
    assert draws.group
    links, count = problem.design.coefficients, len(problem.subjects)
    shape = (_NEW_SUBJECTS // count + 1, len(links.names), count)
    noise = np.random.default_rng(0).standard_normal(shape)
    if draws.group.correlation is not None:
        noise = np.linalg.cholesky(evenly(draws.group.correlation, None).mean(axis=0)) @ noise
    middle = np.median(draws.group.effect[..., : len(links.names), None], axis=(0, 1))
    spread = np.median(draws.group.spread[..., None], axis=(0, 1))
    return links.constrain(middle + spread * noise)


def undefined_notes(
    problem: Problem, quantities: Sequence[Quantity], derived: dict[str, NDArray]
) -> list[str]:
    """Say for how many subjects a quantity is blank because it could not be computed."""
    notes = []
    for quantity in quantities:
        blank = np.isnan(derived[quantity.name]).reshape(-1, len(problem.subjects)).any(axis=0)
        if count := int((blank & _has(problem, quantity)).sum()):
            notes.append(
                f"{quantity.name} is blank for {count:,} subject(s): it is undefined, as a "
                "division by 0 or the log of a negative number is, at values that their data allow."
            )
    return notes
