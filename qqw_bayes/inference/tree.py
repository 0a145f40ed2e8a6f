"""A fit as an ArviZ DataTree."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError
from qqw_bayes.inference.draws import Draws
from qqw_bayes.inference.group import Group
from qqw_bayes.inference.likelihood import Likelihood
from qqw_bayes.inference.optimise import Optima
from qqw_bayes.inference.summaries import group_draws, group_names
from qqw_bayes.models.names import storable
from qqw_bayes.models.parameters import Links
from qqw_bayes.models.problem import Problem

_DIMS = ("chain", "draw", "subject")
# Far above rounding error, and far below any figure that is ever reported.
_JITTER = 1e-9


def labelled(problem: Problem, variables: dict[str, NDArray]) -> xr.Dataset:
    """Label arrays shaped (chain, draw) or (chain, draw, subject)."""
    arrays = {storable(name): (_DIMS[: x.ndim], x) for name, x in variables.items()}
    shape = max((x.shape for x in variables.values()), key=len)
    labels = np.arange(shape[0]), np.arange(shape[1]), problem.subjects.to_numpy(object)
    return xr.Dataset(arrays, dict(zip(_DIMS[: len(shape)], labels, strict=False)))


def log_priors(problem: Problem, draws: Draws) -> dict[str, NDArray]:
    """The log density of each top-level prior, as it is written.

    These are what power-scaling should scale. A Jacobian is no part of anyone's beliefs, and in a
    hierarchical model the group's distribution of subjects is estimated, not assumed.
    """

    def written(links: Links, values: NDArray) -> NDArray:
        return links.each("log_prior_as_written", values)

    links = problem.design.coefficients
    if draws.group is None:
        terms = written(links, links.each("constrain", draws.z))
        return dict(zip(links.names, np.moveaxis(terms, 2, 0), strict=True))
    group = Group(problem.design)
    effects = written(group.effects, group.effects.each("constrain", draws.group.effect[..., None]))
    columns = np.concatenate([effects, written(group.spreads, draws.group.spread[..., None])], 2)
    priors = dict(zip(group_names(problem), np.moveaxis(columns[..., 0], 2, 0), strict=False))
    if draws.group.correlation is not None:
        volume = np.linalg.slogdet(draws.group.correlation)[1]
        priors["correlation"] = (group.lkj_shape - 1) * volume
    return priors


def parameter_draws(problem: Problem, draws: Draws) -> dict[str, NDArray]:
    """The subjects' parameters on their natural scales, and any group's variables."""
    links = problem.design.coefficients
    own = dict(zip(links.names, np.moveaxis(links.constrain(draws.z), 2, 0), strict=True))
    return own | (group_draws(problem, draws) if draws.group else {})


def as_tree(problem: Problem, result: Draws | Optima, derived: dict[str, NDArray]) -> xr.DataTree:
    if isinstance(result, Draws):
        groups = {"posterior": parameter_draws(problem, result) | derived}
        groups["log_prior"] = log_priors(problem, result)
        if result.stats:
            groups["sample_stats"] = result.stats | {"diverging": result.stats["diverging"] > 0}
    else:
        values = np.where(problem.uses_coefficient, result.values, np.nan)[:, None, None]
        groups = {"posterior": dict(zip(problem.design.coefficients.names, values, strict=True))}
        groups["posterior"] |= {name: x[None, None] for name, x in derived.items()}
    return xr.DataTree.from_dict({name: labelled(problem, group) for name, group in groups.items()})


def log_likelihood_group(problem: Problem, draws: Draws, inputs: NDArray) -> xr.Dataset:
    """Each scored trial's log-likelihood, labelled by its row in the input."""
    if not problem.task.has_trial_terms:
        raise QqwError(problem.notes[-1])
    terms = Likelihood(problem).pointwise(inputs)
    _jitter_constants(terms)
    scored = problem.rows["row"][problem.rows["n_obs"] > 0]
    return xr.Dataset(
        {"response": (("chain", "draw", "row"), terms.reshape(*draws.z.shape[:2], -1))},
        coords={"row": problem.trials.table.index[scored].to_numpy()},
    )


def _jitter_constants(terms: NDArray) -> None:
    """Let terms shaped (draw, trial) vary a little where they do not, as on a bandit's first trial.

    ArviZ fits a tail to every trial's weights, and a constant has none. Even steps have a light
    one, so ArviZ finds these trials as reliable as they are. Leaving them out would not do, since
    models must score the same trials and differ in which are constant.
    """
    constant = terms.max(axis=0) - _JITTER / 10 < terms.min(axis=0)
    steps = np.random.default_rng(0).permutation(np.linspace(0, _JITTER, len(terms)))
    terms[:, constant] -= steps[:, None]
