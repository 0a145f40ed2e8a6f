"""How much a posterior owes to its priors, by ArviZ's power-scaling and without refitting."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from numpy.typing import NDArray

from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.inference.summaries import group_draws, long_table
from qqw_bayes.inference.tree import log_priors

if TYPE_CHECKING:
    from qqw_bayes.inference.fit import Fit

# ArviZ's defaults, from Kallioinen et al. (2024).
_POWERS = (0.99, 1.01)
_THRESHOLD = 0.05
_DRAWS_AT_ONCE = 200


def sensitivity_table(fit: "Fit") -> pd.DataFrame:
    problem, draws = fit.problem, fit.draws
    likelihood, z = Likelihood(problem, replicates=4), draws.evenly(None)
    parts = np.split(z, np.arange(_DRAWS_AT_ONCE, len(z), _DRAWS_AT_ONCE))
    log_lik = np.concatenate([likelihood.of_coefficients(part) for part in parts])
    log_lik = log_lik.reshape(*draws.z.shape[:2], -1)
    log_prior = np.sum(list(log_priors(problem, draws).values()), axis=0)

    if draws.group is not None:
        variables = group_draws(problem, draws)
        values = np.dstack(list(variables.values()))
        table = pd.DataFrame({"variable": list(variables)}).assign(
            prior=_sensitivity(values, log_prior),
            likelihood=_sensitivity(values, log_lik.sum(axis=2)),
        )
    else:
        # Each subject has a posterior of its own, to which the others' terms would add only noise.
        values, everyone = problem.design.coefficients.constrain(draws.z), range(z.shape[2])
        prior, data = (
            np.column_stack([_sensitivity(values[..., s], terms[..., s]) for s in everyone])
            for terms in (log_prior, log_lik)
        )
        table = long_table(problem, prior=prior, likelihood=data)[problem.uses_coefficient.ravel()]
    felt, informed = (table[name] >= _THRESHOLD for name in ("prior", "likelihood"))
    diagnosis = np.select([felt & informed, felt], ["prior and data both", "mostly prior"], "")
    return table.assign(diagnosis=diagnosis).reset_index(drop=True)


def _sensitivity(values: NDArray, log_density: NDArray) -> NDArray:
    """Of values shaped (chain, draw, variable), to a power of one factor of the posterior."""
    if np.ptp(log_density) == 0:  # a flat prior, whose weights ArviZ cannot smooth
        return np.zeros(values.shape[2])
    weights = [np.exp(array_stats.power_scale_lw(log_density, p, axis=(0, 1))) for p in _POWERS]
    return np.array(
        [
            array_stats.power_scale_sense(own, *weights, *_POWERS)
            for own in np.moveaxis(values, 2, 0)
        ]
    )
