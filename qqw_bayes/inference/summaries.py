"""The tables of a fit."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.inference.convergence import Mixing, mixing
from qqw_bayes.inference.mcmc.draws import Draws
from qqw_bayes.inference.optimise import Optima
from qqw_bayes.models.problem import Problem

INTERVAL = (0.05, 0.95)


def short_number(value: float) -> str:
    return (
        f"{value:,.0f}"
        if abs(value) >= 100
        else f"{value:.4g}"
        if abs(value) >= 1
        else f"{value:.3g}"
    )


def summarise(draws: NDArray) -> dict[str, NDArray]:
    """The mean, SD and central 90% interval of draws shaped (chain, draw, column)."""
    ordered = np.sort(np.concatenate(draws).T)
    places = np.array(INTERVAL) * (ordered.shape[1] - 1)
    below, share = places.astype(int), places % 1
    lower, upper = (ordered[:, below] * (1 - share) + ordered[:, below + 1] * share).T
    return {
        "mean": ordered.mean(axis=1),
        "sd": ordered.std(axis=1, ddof=1),
        "lower": lower,
        "upper": upper,
    }


def summarise_signed(draws: NDArray) -> dict[str, NDArray]:
    """As `summarise`, with the probability of the more likely sign."""
    positive = (draws > 0).mean(axis=(0, 1))
    return summarise(draws) | {"p_direction": np.maximum(positive, 1 - positive)}


def _long(problem: Problem, **columns: NDArray) -> pd.DataFrame:
    """A row for each coefficient of each subject, from arrays shaped (coefficient, subject)."""
    names, subjects = problem.design.coefficients.names, problem.subjects
    shape = (len(names), len(subjects))
    labels = {
        "parameter": np.repeat(names, len(subjects)),
        "subject": np.tile(subjects, len(names)),
    }
    return pd.DataFrame(labels | {k: np.broadcast_to(v, shape).ravel() for k, v in columns.items()})


def optima_checks(problem: Problem, optima: Optima) -> pd.DataFrame:
    return _long(problem, on_bound=optima.on_bound, ok=optima.settled)


def bic(problem: Problem, log_lik: NDArray) -> NDArray:
    """Each subject's BIC. A parameter counts only if the subject has trials that use it."""
    return (problem.n_parameters - _idle_slopes(problem)) * np.log(problem.n_obs) - 2 * log_lik


def _idle_slopes(problem: Problem) -> NDArray:
    """How many of each subject's slopes its own conditions cannot tell from the other terms."""
    idle = np.zeros(len(problem.subjects), dtype=int)
    for part in (problem.design.expansions[name] for name in problem.design.sloped):
        units = np.array([1, *(slope.link_unit for slope in part.coefficients[1:])])
        for s in range(len(idle)):
            met = np.unique(part.level[problem.rows["subject"] == s])
            idle[s] += len(units) - np.linalg.matrix_rank(
                part.weights[met, :, s] * units, rtol=1e-9
            )
    return idle


def optima_table(problem: Problem, optima: Optima) -> pd.DataFrame:
    names = np.array(problem.design.coefficients.names)
    values = np.where(problem.uses_coefficient, optima.values, np.nan)
    return pd.DataFrame(values.T, index=problem.subjects, columns=names).assign(
        n_obs=problem.n_obs,
        log_lik=optima.log_lik,
        bic=bic(problem, optima.log_lik),
        on_bound=[" ".join(names[own]) for own in optima.on_bound.T],
        converged=optima.settled,
    )


def group_names(problem: Problem) -> list[str]:
    """The names of the group-level variables, in the order of `Draws.group_columns`."""
    design = problem.design
    names = design.coefficients.names
    listed = [f"{name}_median" for name in names] + design.group_parameters().names[len(names) :]
    listed += [f"{name}_spread" for name in names]
    return listed + [f"correlation({names[i]}, {names[j]})" for i, j in design.pairs.T]


def group_draws(problem: Problem, draws: Draws) -> dict[str, NDArray]:
    """Each group-level variable's draws: medians on the natural scale, effects in users' units."""
    design, columns = problem.design, draws.group_columns()
    count = len(design.owners)
    columns[..., :count] = design.coefficients.constrain(columns[..., :count, None])[..., 0]
    columns[..., count : len(design.effects)] *= [e.per_unit for _, e in design.effects[count:]]
    return dict(zip(group_names(problem), np.moveaxis(columns, 2, 0), strict=True))


def _figures(mixed: Mixing) -> dict[str, NDArray]:
    return vars(mixed) | {"ok": mixed.ok}


def sampling_checks(problem: Problem, draws: Draws) -> pd.DataFrame:
    table = _long(problem, **_figures(draws.subject_mixing))
    if draws.group is None:
        return table
    group = pd.DataFrame(
        {"parameter": group_names(problem)} | _figures(mixing(draws.group_columns()))
    )
    return pd.concat([group, table], ignore_index=True)[table.columns]


def subject_table(problem: Problem, draws: Draws, checks: pd.DataFrame) -> pd.DataFrame:
    links = problem.design.coefficients
    values = links.constrain(draws.z)
    parts = {
        name: {
            k: np.where(used, column, np.nan) for k, column in summarise(values[:, :, d]).items()
        }
        for d, (name, used) in enumerate(zip(links.names, problem.uses_coefficient, strict=True))
    }
    columns = {name: part.pop("mean") for name, part in parts.items()} | {"n_obs": problem.n_obs}
    columns |= {f"{name}_{k}": column for name, part in parts.items() for k, column in part.items()}
    own = checks.groupby("subject", sort=False)
    table = pd.DataFrame(columns, index=problem.subjects).assign(
        r_hat=own["r_hat"].max(), ess_bulk=own["ess_bulk"].min(), converged=own["ok"].all()
    )
    diverging = draws.stats.get("diverging")
    if diverging is not None and diverging.ndim == 3:
        table["divergences"] = diverging.sum(axis=(0, 1)).astype(int)
        table["converged"] &= table["divergences"] == 0
    return table


def effect_table(problem: Problem, draws: Draws) -> pd.DataFrame:
    design = problem.design
    columns = np.stack(list(group_draws(problem, draws).values()), axis=2)
    terms = sorted((d, k) for k, (d, effect) in enumerate(design.effects) if effect.term)
    own = columns[..., [k for _, k in terms]]
    labels = {
        "parameter": [design.owners[d] for d, _ in terms],
        "term": [design.effects[k][1].term for _, k in terms],
    }
    return pd.DataFrame(labels | summarise_signed(own))


def correlation_table(problem: Problem, draws: Draws) -> pd.DataFrame:
    assert draws.group and draws.group.correlation is not None
    names = np.array(problem.design.coefficients.names)
    one, other = problem.design.pairs
    summary = summarise(draws.group.correlation[:, :, one, other])
    return pd.DataFrame({"parameter": names[one], "other": names[other]} | summary)


def reliability_table(problem: Problem, draws: Draws) -> pd.DataFrame:
    design = problem.design
    levels = [
        coding.label(level)
        for part in design.expansions.values()
        for coding in part.codings.values()
        for level in coding.levels
    ]
    table = correlation_table(problem, draws).rename(columns={"other": "sessions"})
    return table.assign(
        parameter=[design.owners[d] for d in design.pairs[0]],
        sessions=[f"{levels[i]}, {levels[j]}" for i, j in design.pairs.T],
    )


def group_table(problem: Problem, draws: Draws, checks: pd.DataFrame) -> pd.DataFrame:
    assert draws.group
    links = problem.design.coefficients
    location, spread = draws.group.effect[..., : len(links.names), None], draws.group.spread
    table = pd.DataFrame(
        summarise(links.constrain(location)[..., 0]), index=pd.Index(links.names, name="parameter")
    )
    nodes, weights = np.polynomial.hermite_e.hermegauss(24)
    weights /= weights.sum()
    population = links.each("constrain", location + spread[..., None] * nodes)
    variance = (population - (population @ weights)[..., None]) ** 2 @ weights
    own = checks[checks["subject"].isna()].set_index("parameter")
    pairs = [own.loc[[f"{name}_median", f"{name}_spread"]] for name in links.names]
    return table.assign(
        between_sd=np.median(np.sqrt(variance), axis=(0, 1)),
        spread=spread.mean(axis=(0, 1)),
        r_hat=[pair["r_hat"].max() for pair in pairs],
        ess_bulk=[pair["ess_bulk"].min() for pair in pairs],
        converged=[pair["ok"].all() for pair in pairs],
    )
