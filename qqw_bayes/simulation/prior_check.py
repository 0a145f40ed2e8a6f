"""Prior predictive checks: what does a model expect of an experiment before it sees responses?"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from qqw_bayes.errors import require_count
from qqw_bayes.inference import display
from qqw_bayes.inference.fitting import check_request
from qqw_bayes.inference.prior_draws import prior_draws
from qqw_bayes.inference.tree import labelled, parameter_draws
from qqw_bayes.models.model import Model
from qqw_bayes.models.pairing import paired
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.rules import Rule
from qqw_bayes.models.tasks.checks import Tally
from qqw_bayes.simulation import replications
from qqw_bayes.simulation.play import seeded
from qqw_bayes.simulation.regressors import interval_ends


@dataclass(frozen=True, eq=False, repr=False)
class PriorCheck(display.Shown):
    """What a model's priors imply. `qb.plot.predictive` draws it.

    Attributes
    ----------
    summary : DataFrame
        Each parameter and each statistic of one subject: its median and central interval under
        the priors, beside the same for the real subjects.
    checks : DataFrame
        The statistics of the whole study, laid out as by `predictive`.
    idata : DataTree
        For ArviZ: ``prior`` has the parameters, and ``prior_predictive`` and ``observed_data``
        each subject's statistics.
    """

    summary: pd.DataFrame
    checks: pd.DataFrame
    idata: xr.DataTree

    def _blocks(self) -> list[display.Block]:
        return [display.table(self.summary, "What the priors allow")]


def prior_predictive(
    trials: Any,
    model: Model | Rule | str,
    pooling: str | None = None,
    *,
    draws: int = 200,
    interval: float = 0.9,
    seed: int | None = None,
    **settings: Any,
) -> PriorCheck:
    """Run an experiment many times, with groups and subjects drawn from a model's priors.

    Parameters
    ----------
    trials : Trials, DataFrame or path
        The experiment. Before there are data, a table from `simulate` will do.
    model : str, Rule or Model
    pooling : {"hierarchical", "none"}, optional
        As in `fit`.
    draws : int
        How many times to run it.
    interval : float
        The probability of the central intervals.
    seed : int, optional
    **settings
        Any setting of `Model`, such as ``priors`` or ``formulas``.

    Returns
    -------
    PriorCheck

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> table = qb.simulate("rw", "bandit", subjects=4, trials=30, seed=1)
    >>> prior_predictive(table, "rw", draws=20, seed=1).summary.index.tolist()
    ['alpha', 'beta', 'best option', 'win-stay', 'lose-shift']
    """
    require_count("draws", draws, 2)
    rng, ends = seeded(seed), interval_ends(interval)
    trials, model = paired(trials, model, **settings)
    problem = Problem(trials, model.settled_for(trials))
    design, everyone = problem.design, np.arange(len(problem.subjects))
    drawn = prior_draws(problem, check_request(problem, "mcmc", pooling), draws, rng)
    inputs = design.inputs.constrain(design.linked_inputs(drawn.z[0], everyone))

    source = replications.Replications(problem, "free_running", None, rng)
    usual, means, batches = source.tallies(source.real), [], []
    for tallies in map(source.tallies, source.drawn(inputs, draws)):
        means.append(replications.stacked_means(tallies))
        batches.append(_by_subject(problem, tallies))
    table = replications.with_predictions(replications.observed_rows(usual), np.hstack(means), ends)
    table = table.assign(interval=interval, converged=True)
    checks = replications.named(table, problem.model.name, "prior")
    observed = {k: own[0] for k, own in _by_subject(problem, usual).items()}
    observed = {name: own for name, own in observed.items() if not np.isnan(own).all()}
    predicted = {name: np.concatenate([own[name] for own in batches])[None] for name in observed}

    prior = parameter_draws(problem, drawn)
    expected = {name: prior[name] for name in design.coefficients.names} | predicted
    summary = _quantiles(expected, ends).join(_quantiles(observed, ends).add_prefix("observed_"))
    real = {name: ("subject", own) for name, own in observed.items()}
    groups = {
        "prior": labelled(problem, prior),
        "prior_predictive": labelled(problem, predicted),
        "observed_data": xr.Dataset(real, {"subject": problem.subjects.to_numpy(object)}),
    }
    return PriorCheck(summary, checks, xr.DataTree.from_dict(groups))


def _by_subject(problem: Problem, tallies: list[Tally]) -> dict[str, NDArray]:
    """Each condition's mean over all its positions, shaped (replicate, subject)."""
    means, everyone = {}, [(subject, np.nan) for subject in problem.subjects]
    for tally in (tally for tally in tallies if tally.label):
        conditions = np.array([condition for condition, _ in tally.cells])
        for condition in dict.fromkeys(conditions.tolist()):
            inside = np.isin(tally.cell, np.flatnonzero(conditions == condition))
            subject = problem.rows["subject"][:, None]
            cell = np.where(inside, subject, np.nan)
            own = replace(tally, cells=everyone, cell=cell)
            means[tally.label.format(condition)] = own.means()[0].T
    return means


def _quantiles(variables: dict[str, NDArray], ends: NDArray) -> pd.DataFrame:
    rows = {k: pd.Series(x.ravel()).quantile([0.5, *ends]).to_numpy() for k, x in variables.items()}
    return pd.DataFrame.from_dict(rows, "index", columns=["median", "lower", "upper"])
