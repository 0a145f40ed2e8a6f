"""The tables of a fit."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.inference.convergence import Mixing, mixing
from qqw_bayes.inference.draws import Draws, evenly
from qqw_bayes.inference.optimise import Optima
from qqw_bayes.models.design import Design
from qqw_bayes.models.problem import Problem

INTERVAL = (0.05, 0.95)
NATURAL = "natural"
# As many as four coefficients have. A longer table is cut for reading.
FEW_CORRELATIONS = 6
_SUBJECTS_AT_ONCE = 32
GROUP_COLUMNS = (
    "The group's median has the 90% interval lower to upper. Nine subjects in ten lie between "
    "subjects_lower and subjects_upper."
)
RANGE_AT_CENTRES = (
    "Under a formula, the range of subjects is at the covariates' centres, so it leaves out the "
    "differences that the effects explain."
)


def short_number(value: float) -> str:
    return format(value, ",.0f" if abs(value) >= 100 else ".4g" if abs(value) >= 1 else ".3g")


def summarise(draws: NDArray) -> dict[str, NDArray]:
    """The median, central 90% interval, mean and SD of draws shaped (chain, draw, column)."""
    ordered = np.moveaxis(draws, 2, 0).copy().reshape(draws.shape[2], -1)
    ordered.sort()
    ordered[np.isnan(ordered[:, -1])] = np.nan  # the draws that are defined are no posterior
    places = np.array([0.5, *INTERVAL]) * (ordered.shape[1] - 1)
    below, share = places.astype(int), places % 1
    median, lower, upper = (ordered[:, below] * (1 - share) + ordered[:, below + 1] * share).T
    return {
        "median": median,
        "lower": lower,
        "upper": upper,
        "mean": ordered.mean(axis=1),
        "sd": ordered.std(axis=1, ddof=1),
    }


def for_reading(table: pd.DataFrame) -> pd.DataFrame:
    """A table's quantiles, without the moments that a long tail sways or a second scale."""
    hidden = ["mean", "sd", "spread", "spread_scale"]
    if "scale" in table and (table["scale"] == NATURAL).all():
        hidden.append("scale")
    return table.drop(columns=hidden, errors="ignore")


def link_scale(design: Design, owner: str) -> str:
    """The name of the scale on which a parameter's effects, slopes and spread lie."""
    parameter = design.expansions[owner].coefficients[0]
    name = (NATURAL, "log", "log", "logit")[parameter.link]
    return f"{name}, of the excess over {parameter.above}" if parameter.above else name


def slope_scales(design: Design) -> dict[str, str]:
    """By name, the coefficients that are slopes on their parameter's link scale."""
    return {
        slope.name: link_scale(design, owner)
        for owner in design.sloped
        for slope in design.expansions[owner].coefficients[1:]
    }


def summarise_signed(draws: NDArray) -> dict[str, NDArray]:
    """As `summarise`, with the probability of the more likely sign."""
    positive = np.heaviside(draws, 0).mean(axis=(0, 1))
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


def information_criteria(problem: Problem, log_lik: NDArray) -> dict[str, NDArray]:
    """Each subject's BIC and AIC. A parameter counts only if the subject has trials that use it."""
    count = problem.n_parameters - _idle_slopes(problem)
    return {"bic": count * np.log(problem.n_obs) - 2 * log_lik, "aic": 2 * count - 2 * log_lik}


def _idle_slopes(problem: Problem) -> NDArray:
    """How many of each subject's slopes its own conditions cannot tell from the other terms."""
    idle = np.zeros(len(problem.subjects), dtype=int)
    for part in (problem.design.expansions[name] for name in problem.design.sloped):
        units = np.array([1, *(slope.link_unit for slope in part.coefficients[1:])])
        for s in range(len(idle)):
            met = np.unique(part.level[problem.rows["subject"] == s])
            rank = np.linalg.matrix_rank(part.weights[met, :, s] * units, rtol=1e-9)
            idle[s] += len(units) - rank
    return idle


def optima_table(problem: Problem, optima: Optima) -> pd.DataFrame:
    names = np.array(problem.design.coefficients.names)
    values = np.where(problem.uses_coefficient, optima.values, np.nan)
    columns: dict[str, Any] = {
        **dict(zip(names.tolist(), values, strict=True)),
        "n_obs": problem.n_obs,
        "log_lik": optima.log_lik,
        **information_criteria(problem, optima.log_lik),
        "on_bound": [" ".join(names[own]) for own in optima.on_bound.T],
        "converged": optima.settled,
    }
    return pd.DataFrame(columns, problem.subjects)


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
    # A few subjects at a time, since a large study's draws fill much of the memory.
    pieces = np.array_split(draws.z, math.ceil(len(problem.subjects) / _SUBJECTS_AT_ONCE), axis=3)
    each = [summarise(links.constrain(z).reshape(*z.shape[:2], -1)) for z in pieces]
    figures = {k: np.hstack([x[k].reshape(len(links.names), -1) for x in each]) for k in each[0]}
    figures = {k: np.where(problem.uses_coefficient, x, np.nan) for k, x in figures.items()}
    columns: dict[str, NDArray | str] = dict(zip(links.names, figures["median"], strict=True))
    columns["n_obs"], scales = problem.n_obs, slope_scales(problem.design)
    for d, name in enumerate(links.names):
        columns |= {f"{name}_{k}": figures[k][d] for k in ("sd", "lower", "upper")}
        if name in scales:
            columns[f"{name}_scale"] = scales[name]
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
    scales = [link_scale(design, owner) for owner in labels["parameter"]]
    return pd.DataFrame(labels | summarise_signed(own)).assign(scale=scales)


def has_correlation_table(problem: Problem, pooling: str) -> bool:
    """Whether a fit has `Fit.correlations`. Those between sessions are its reliabilities."""
    return pooling == "hierarchical" and problem.design.correlated and problem.model.retest is None


def correlation_table(problem: Problem, draws: Draws) -> pd.DataFrame:
    assert draws.group and draws.group.correlation is not None
    names = np.array(problem.design.coefficients.names)
    one, other = problem.design.pairs
    summary = summarise(draws.group.correlation[:, :, one, other])
    return pd.DataFrame({"parameter": names[one], "other": names[other]} | summary)


def _clear(correlations: pd.DataFrame) -> pd.DataFrame:
    return correlations[(correlations["lower"] > 0) | (correlations["upper"] < 0)]


def main_correlations(correlations: pd.DataFrame) -> pd.DataFrame:
    """All of a few correlations or, of many, the strongest whose intervals exclude 0."""
    if len(correlations) <= FEW_CORRELATIONS:
        return correlations
    ranked = _clear(correlations).sort_values("median", key=abs, ascending=False, kind="stable")
    return ranked.head(FEW_CORRELATIONS)


def correlation_caption(correlations: pd.DataFrame) -> str:
    """Say what `main_correlations` shows."""
    total, clear = len(correlations), len(_clear(correlations))
    if total <= FEW_CORRELATIONS:
        return "Correlations between parameters are on the link scale, with 90% intervals."
    among = f"Of {total:,} correlations between parameters on the link scale"
    if not clear:
        return f"{among}, none has a 90% interval that excludes 0."
    have = "has" if clear == 1 else "have"
    shown = f"The strongest {FEW_CORRELATIONS}" if clear > FEW_CORRELATIONS else "No others"
    return f"{among}, {clear} {have} a 90% interval that excludes 0. {shown} are shown."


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
    design, links = problem.design, problem.design.coefficients
    medians = summarise(links.constrain(draws.group.effect[..., : len(links.names), None])[..., 0])
    lowest, highest = _range_of_subjects(design, draws).T
    own = checks[checks["subject"].isna()].set_index("parameter")
    pairs = own.loc[[f"{name}_{k}" for name in links.names for k in ("median", "spread")]]
    r_hat, ess, ok = (pairs[k].to_numpy().reshape(-1, 2) for k in ("r_hat", "ess_bulk", "ok"))
    columns: dict[str, Any] = {
        **{k: medians[k] for k in ("median", "lower", "upper")},
        "subjects_lower": lowest,
        "subjects_upper": highest,
        **{k: medians[k] for k in ("mean", "sd")},
        "scale": [slope_scales(design).get(name, NATURAL) for name in links.names],
        "spread": np.median(draws.group.spread, axis=(0, 1)),
        "spread_scale": [link_scale(design, owner) for owner in design.owners],
        "r_hat": np.fmax.reduce(r_hat, axis=1),
        "ess_bulk": np.fmin.reduce(ess, axis=1),
        "converged": ok.all(axis=1),
    }
    return pd.DataFrame(columns, pd.Index(links.names, name="parameter"))


def _range_of_subjects(design: Design, draws: Draws) -> NDArray:
    """The posterior medians of the population's 5% and 95% points, shaped (coefficient, 2)."""
    assert draws.group
    links, normal = design.coefficients, NormalDist()
    location, spread = draws.group.effect[..., : len(links.names), None], draws.group.spread
    # A link keeps the order of values, and so carries quantiles over as they are.
    points = location + spread[..., None] * [normal.inv_cdf(share) for share in INTERVAL]
    ends = np.median(links.each("constrain", points), axis=(0, 1))
    if summed := [d for d, parameter in enumerate(links.parameters) if parameter.above]:
        # The quantiles of a floor plus an excess have no such form, so draw subjects.
        state = draws.group.map(lambda array: evenly(array, 100))
        noise = np.random.default_rng(0).standard_normal((len(state.spread), len(ends), 2000))
        if state.correlation is not None:
            noise = np.linalg.cholesky(state.correlation) @ noise
        drawn = state.effect[:, : len(ends), None] + state.spread[..., None] * noise
        quantiles = np.quantile(links.constrain(drawn)[:, summed], INTERVAL, axis=2)
        ends[summed] = np.median(quantiles, axis=1).T
    return ends
