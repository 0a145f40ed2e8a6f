"""A fit with its data, its prior and its predictive draws, as ArviZ's checks need them."""

from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from qqw_bayes.errors import require_count, require_known
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.prior_draws import prior_draws
from qqw_bayes.simulation.play import seeded
from qqw_bayes.simulation.regressors import require_fit
from qqw_bayes.simulation.replications import Replications, response_columns

# By default, as many draws in this range as keep draws times trials within the limit.
_FEWEST_DRAWS, _MOST_DRAWS, _DRAWS_TIMES_TRIALS = 200, 1000, 20_000_000
_MOST_CATEGORIES = 20


def to_arviz(
    fit: Fit, *, response: str | None = None, draws: int | None = None, seed: int | None = None
) -> xr.DataTree:
    """`Fit.idata` with all that ArviZ's predictive, LOO-PIT and prior-against-posterior plots need.

    Each response is drawn given the subject's real trials before it, as the likelihood scores it.
    The fit itself is unchanged, so it stays small to save. For choices, give ArviZ's
    ``plot_loo_pit`` ``method="prit_c"``, since its default fits a continuous tail to the draws.

    Parameters
    ----------
    fit : Fit
        An MCMC fit.
    response : str, optional
        The column to predict, such as "rt" or "choice2". By default the main response.
    draws : int, optional
        About how many draws to keep, evenly spaced in each chain. By default 1,000, and beyond
        20,000 trials fewer, down to 200. Each takes up to 16 bytes for each trial.
    seed : int, optional
        By default the fit's.

    Returns
    -------
    DataTree
        With the further groups ``prior``, ``observed_data``, ``posterior_predictive``,
        ``prior_predictive`` and ``log_likelihood``, which is of all a trial's responses. Choices
        are numbered from 0, and the attribute ``codes`` has their values in ``fit.trials.table``.

    Examples
    --------
    >>> import qqw_bayes as qb
    >>> fit = qb.fit(qb.simulate("rw", "bandit", subjects=1, trials=40, seed=1), "rw", seed=1)
    >>> dict(to_arviz(fit, draws=80)["posterior_predictive"]["choice"].sizes)
    {'chain': 8, 'draw': 10, 'row': 40}
    """
    require_fit(fit)
    problem, rng = fit.problem, seeded(fit.seed if seed is None else seed)
    if draws is None:
        affordable = _DRAWS_TIMES_TRIALS // len(problem.rows["row"])
        draws = min(max(affordable, _FEWEST_DRAWS), _MOST_DRAWS)
    require_count("draws", draws, 2)
    posterior = replace(fit, result=fit.draws.thinned(draws))
    count = len(posterior.draws.evenly(None))
    prior = replace(fit, result=prior_draws(problem, fit.pooling, count, rng))

    source, known = Replications(problem, "one_step", None, rng), response_columns(problem)
    name = known[0] if response is None else response
    require_known("response", name, known, f" that {fit.model.name} scores")
    real = source.real[name][:, 0]
    # On a trial that scores only another response, such as a missed second choice, none is drawn.
    given = source.scored & ~np.isnan(real)
    drawn = [_drawn(source, own, name, given) for own in (posterior, prior)]
    (observed, after, before), attrs = _coded([real[given], *drawn])

    tree = posterior.add_log_likelihood()
    terms = tree["log_likelihood"].to_dataset().rename(response=name)
    terms = terms if given[source.scored].all() else terms.isel(row=given[source.scored])
    rows = {"row": terms["row"].to_numpy()}

    def group(values: NDArray) -> xr.Dataset:
        dims = ("chain", "draw", "row")[-values.ndim :]
        coords = {dim: np.arange(n) for dim, n in zip(dims, values.shape, strict=True)} | rows
        return xr.Dataset({name: (dims, values, attrs)}, coords)

    tree["log_likelihood"] = group(terms[name].to_numpy()).drop_attrs()
    tree["observed_data"] = group(observed)
    tree["posterior_predictive"] = group(after)
    tree["prior"] = prior.idata["posterior"].to_dataset()
    tree["prior_predictive"] = group(before)
    return tree


def _drawn(source: Replications, fit: Fit, name: str, rows: NDArray) -> NDArray:
    """One response for each of a fit's draws, shaped (chain, draw, row)."""
    inputs = fit.inputs()
    batches = [x[name][rows].T.astype(np.float32) for x in source.drawn(inputs, len(inputs))]
    return np.concatenate(batches).reshape(*fit.draws.z.shape[:2], -1)


def _coded(arrays: list[NDArray]) -> tuple[list[NDArray], dict[str, NDArray]]:
    """ArviZ knows discrete data by an integer type, and takes categories to count from 0."""
    if not all((x == x.round()).all() for x in arrays):
        return arrays, {}
    codes = np.unique(np.concatenate([np.unique(x) for x in arrays])).astype(int)
    if len(codes) > _MOST_CATEGORIES:
        return [x.astype(int) for x in arrays], {}
    return [np.searchsorted(codes, x).astype(np.int8) for x in arrays], {"codes": codes}
