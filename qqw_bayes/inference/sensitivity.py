"""How much a posterior owes to its priors, by ArviZ's power-scaling and without refitting."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from numpy.typing import NDArray

from qqw_bayes.inference.draws import Draws
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.inference.summaries import group_draws
from qqw_bayes.inference.tree import log_priors
from qqw_bayes.models.problem import Problem

# ArviZ's defaults, from Kallioinen et al. (2024).
_POWERS = (0.99, 1.01)
_THRESHOLD = 0.05
_TAIL = 0.055  # beyond its 89% interval
_DRAWS_AT_ONCE = 200


def sensitivity_table(problem: Problem, draws: Draws) -> pd.DataFrame:
    likelihood, z = Likelihood(problem), draws.evenly(None)
    parts = np.split(z, np.arange(_DRAWS_AT_ONCE, len(z), _DRAWS_AT_ONCE))
    log_lik = np.concatenate([likelihood.of_coefficients(part) for part in parts])
    log_lik, priors = log_lik.reshape(*draws.z.shape[:2], -1), log_priors(problem, draws)

    if draws.group is not None:
        variables = group_draws(problem, draws)
        table = _judged(np.dstack(list(variables.values())), priors, log_lik.sum(axis=2))
        table.insert(0, "variable", list(variables))
        return table
    # Each subject has a posterior of its own, to which the others' terms would add only noise.
    links, tables = problem.design.coefficients, []
    for s, subject in enumerate(problem.subjects):
        own = {name: terms[..., s] for name, terms in priors.items()}
        table = _judged(links.constrain(draws.z[..., [s]])[..., 0], own, log_lik[..., s])
        labels = pd.DataFrame({"subject": subject, "variable": links.names})
        tables.append(labels.join(table)[problem.uses_coefficient[:, s]])
    return pd.concat(tables, ignore_index=True)


def _judged(values: NDArray, priors: dict[str, NDArray], log_lik: NDArray) -> pd.DataFrame:
    prior = _sensitivity(values, np.sum(list(priors.values()), axis=0))
    felt, source = prior >= _THRESHOLD, np.full(len(prior), "", dtype=object)
    if felt.any():
        each = [_sensitivity(values[..., felt], terms) for terms in priors.values()]
        source[felt] = np.array(list(priors))[np.argmax(each, axis=0)]
    return pd.DataFrame(
        {"prior": prior, "likelihood": _sensitivity(values, log_lik), "sensitive_to": source}
    )


def _sensitivity(values: NDArray, log_density: NDArray) -> NDArray:
    """Of values shaped (chain, draw, variable), to a power of one factor of the posterior."""
    if np.ptp(log_density) == 0:  # a flat prior, whose weights ArviZ cannot smooth
        return np.zeros(values.shape[2])
    scaled = (array_stats.power_scale_lw(log_density, p, (0, 1), prob=_TAIL) for p in _POWERS)
    lower, upper = (np.exp(log_weights) for log_weights, _ in scaled)
    each = np.moveaxis(values, 2, 0)
    powers = {"lower_alpha": _POWERS[0], "upper_alpha": _POWERS[1]}
    return np.array([array_stats.power_scale_sense(own, lower, upper, **powers) for own in each])
