"""The values of the parameters that a user's program derives from those that it declares."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.inference.convergence import mixing
from qqw_bayes.inference.draws import Draws, evenly
from qqw_bayes.inference.summaries import INTERVAL, NATURAL, summarise
from qqw_bayes.models.problem import Problem

_NEW_SUBJECTS = 20_000


def derived_values(problem: Problem, values: NDArray) -> dict[str, NDArray]:
    """By name, shaped (..., subject), from coefficients shaped (..., coefficient, subject).

    Under ``by`` there is one for each level, and under a formula one at the centre.
    """
    model, design = problem.model, problem.design
    data = problem.data(np.arange(len(problem.subjects)))
    derivation = problem.task.derivation(data)
    if not derivation or not derivation.quantities:
        return {}
    kernel = problem.task.kernel(derivation.code, data, problem.n_rows, problem.sizes)
    flat, found = values.reshape(-1, *values.shape[-2:]), {}
    inputs = np.empty((len(flat), len(model.parameters) + 1, flat.shape[2]))
    for which, (name, sources) in enumerate(derivation.quantities.items()):
        by = [own for own in model.by if own in sources]
        if len({model.by[own] for own in by}) > 1 or sources.isdisjoint(model.free):
            continue
        levels = (
            [x.name.removeprefix(by[0]) for x in design.expansions[by[0]].coefficients]
            if by
            else [""]
        )
        for level, label in enumerate(levels):
            for k, (own, parameter) in enumerate(model.parameters.items()):
                fixed = parameter.value
                place = design.owners.index(own) + level * (own in by) if fixed is None else 0
                inputs[:, k] = flat[:, place] if fixed is None else fixed
            inputs[:, -1] = which
            totals = kernel.totals(inputs)
            found[name + label] = np.where(np.isfinite(totals), totals, np.nan).reshape(
                *values.shape[:-2], -1
            )
    return found


def with_derived_subjects(
    problem: Problem, table: pd.DataFrame, derived: dict[str, NDArray]
) -> pd.DataFrame:
    """Each subject's derived values after its others, and any intervals at the end."""
    table = table.copy()
    for place, (name, values) in enumerate(derived.items(), len(problem.design.owners)):
        figures = summarise(values) if values.ndim > 1 else {"median": values}
        table.insert(place, name, figures["median"])
        for figure in (k for k in ("sd", "lower", "upper") if k in figures):
            table[f"{name}_{figure}"] = figures[figure]
    return table


def with_derived_group(problem: Problem, table: pd.DataFrame, draws: Draws) -> pd.DataFrame:
    """Rows for the values that follow from the group's medians, in a subject with typical data."""
    assert draws.group
    links, count = problem.design.coefficients, len(problem.subjects)
    centre = draws.group.effect[..., : len(links.names), None]
    # Beside the parameters, only a subject's own data can matter, and that is rare.
    typical = derived_values(problem, np.repeat(links.constrain(centre), count, axis=-1))
    if not typical:
        return table
    medians = np.stack([np.median(x, axis=-1) for x in typical.values()], axis=2)
    noise = np.random.default_rng(0).standard_normal(
        (_NEW_SUBJECTS // count + 1, len(links.names), count)
    )
    if draws.group.correlation is not None:
        noise = np.linalg.cholesky(evenly(draws.group.correlation, None).mean(axis=0)) @ noise
    middle, spread = (np.median(x, axis=(0, 1)) for x in (centre, draws.group.spread[..., None]))
    new = derived_values(problem, links.constrain(middle + spread * noise)).values()
    lowest, highest = np.transpose([np.nanquantile(x, INTERVAL) for x in new])
    mixed = mixing(medians)
    rows = pd.DataFrame(summarise(medians), pd.Index(list(typical), name="parameter")).assign(
        subjects_lower=lowest,
        subjects_upper=highest,
        scale=NATURAL,
        r_hat=mixed.r_hat,
        ess_bulk=mixed.ess_bulk,
        converged=table["converged"].all(),
    )
    return pd.concat([table, rows])
