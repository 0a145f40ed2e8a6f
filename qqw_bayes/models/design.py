"""How a model's parameters follow from subjects' coefficients, conditions and covariates."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.columns import OWN
from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.models.coding import Coding
from qqw_bayes.models.expansion import Expansion, expand_by
from qqw_bayes.models.model import Model
from qqw_bayes.models.parameters import Links, Parameter
from qqw_bayes.models.priors import Prior

# By parameter, and then by column.
type Codings = Mapping[str, Mapping[str, Coding]]

_LKJ_SHAPE = 2.0
# Uniform for two sessions. Reliabilities are expected to be high, and LKJ(2) gives those above 0.8
# less than 3% of its weight.
_RETEST_LKJ_SHAPE = 1.0


def _expand(
    parameter: Parameter, model: Model, table: pd.DataFrame, subject: NDArray, fitted: Codings
) -> Expansion:
    name, priors = parameter.name, model.effect_priors
    if name not in model.formulas:
        return expand_by(parameter, model.by.get(name), table, subject)
    from qqw_bayes.models.formulas import expand_formula

    part = expand_formula(parameter, model.formulas[name], table, subject, fitted.get(name, {}))
    known = [f"{name}:{effect.term}" for own in part.effects for effect in own if effect.term]
    known += [slope.spread.name for slope in part.coefficients[1:]]
    for given in (given for given in priors if given.startswith(f"{name}:")):
        require_known("effect", given, known, " to give a prior")
    slopes = [
        replace(c, given_prior=priors.get(c.name), given_spread_prior=priors.get(c.spread.name))
        for c in part.coefficients[1:]
    ]
    return replace(part, coefficients=[parameter, *slopes])


def _check_sessions(
    table: pd.DataFrame, column: str, subject: NDArray, n_sessions: int, blocks_restart: bool
) -> None:
    sessions = table[column]
    if (
        blocks_restart
        and (sessions.groupby([subject, table["block"].to_numpy()]).nunique() > 1).any()
    ):
        raise QqwError(
            f'Column "{column}" changes within a block, so learning would run on from one session '
            f'into the next. Read the table with columns={{"block": "{column}"}} and pass '
            'retest="block", or number the blocks on through the sessions.'
        )
    attended = pd.crosstab(subject, sessions.to_numpy()).clip(upper=1)
    if n_sessions < 2 or (attended.T @ attended).min(axis=None) < 3:
        raise QqwError(
            f'Reliability needs two or more sessions in column "{column}", and three or more '
            "subjects who have each pair of them under the same id."
        )


class Design:
    """The map from subjects' coefficients to the inputs of the likelihood.

    Coefficients ``z`` are on the link scale and shaped (..., coefficient, subject). Inputs are on
    the natural scale and shaped (..., input, subject), one for each free parameter and condition.
    Without a within-subject formula the two correspond one to one.

    Attributes
    ----------
    owners : list of str
        The parameter to which each coefficient belongs.
    sloped : list of str
        The parameters whose formulas vary within subjects.
    effects : list of (int, Effect)
        Each term of the group's mean and its coefficient, starting with all the intercepts.
    block_size : int
        Coefficients are correlated within consecutive blocks of this size: all together, the
        sessions of each parameter, or not at all.
    lkj_shape : float
        The shape of the prior of each block's correlations.
    pairs : array of int, shaped (2, pair)
        The coefficients whose correlations a hierarchical fit estimates.
    """

    def __init__(
        self, model: Model, table: pd.DataFrame, subject: NDArray, scale: float, fitted: Codings
    ) -> None:
        self._effect_priors = model.effect_priors
        self.expansions = {
            name: _expand(model.parameters[name].rescaled(scale), model, table, subject, fitted)
            for name in model.free
        }
        for name, parameter in model.parameters.items():
            if parameter.above and {name, parameter.above} & set(model.varying):
                raise QqwError(
                    f"The preset keeps {name} above {parameter.above}, so neither can depend on "
                    "a column. Drop the preset."
                )
        parts = self.expansions.values()
        self.coefficients = Links([c for part in parts for c in part.coefficients])
        self.inputs = Links([part.coefficients[0] for part in parts for _ in part.weights])
        self.owners = [name for name, part in self.expansions.items() for _ in part.coefficients]
        self.input_owners = [name for name, part in self.expansions.items() for _ in part.weights]
        self.codings = {name: self.expansions[name].codings for name in model.formulas}
        self.sloped = [name for name in model.formulas if self.owners.count(name) > 1]

        self.weights = np.zeros((len(self.inputs.names), len(self.owners), subject.max() + 1))
        # Each input starts from one coefficient, and slopes add to their parameter's own rows.
        sources: list[int] = []
        self._slopes: list[tuple[slice, int, NDArray]] = []
        for name, part in self.expansions.items():
            n_levels, n_coefficients, _ = part.weights.shape
            rows, first = slice(len(sources), len(sources) + n_levels), self.owners.index(name)
            self.weights[rows, first : first + n_coefficients] = part.weights
            if name in self.sloped:
                sources += [first] * n_levels
                self._slopes += [
                    (rows, first + j, part.weights[:, j]) for j in range(1, n_coefficients)
                ]
            else:
                sources += range(first, first + n_levels)
        self._sources = np.array(sources, dtype=int)

        by_coefficient = [effects for part in parts for effects in part.effects]
        self.effects = [(d, effects[0]) for d, effects in enumerate(by_coefficient)]
        self.effects += [(d, e) for d, effects in enumerate(by_coefficient) for e in effects[1:]]

        self.block_size, self.lkj_shape = len(self.owners) if model.correlated else 1, _LKJ_SHAPE
        if model.retest is not None and model.free:
            self.block_size = self.owners.count(self.owners[0])
            self.lkj_shape = _RETEST_LKJ_SHAPE
            _check_sessions(table, model.retest, subject, self.block_size, model.task != OWN)
        block = np.arange(len(self.owners)) // max(self.block_size, 1)
        self.pairs = np.array(np.nonzero(np.triu(np.equal.outer(block, block), 1)))

    @property
    def correlated(self) -> bool:
        """Whether a hierarchical fit estimates any correlation."""
        return bool(self.pairs.size)

    def linked_inputs(self, z: NDArray, subjects: NDArray) -> NDArray:
        """The likelihood's inputs, still on the link scale."""
        if not self.sloped:
            return z
        linked = z.take(self._sources, axis=-2)
        for rows, slope, values in self._slopes:
            linked[..., rows, :] += values.take(subjects, axis=1) * z[..., slope, None, :]
        return linked

    def inputs_from_values(self, values: NDArray) -> NDArray:
        """The inputs, from coefficients on their natural scales as in ``fit.subjects``."""
        if not self.sloped:
            return values
        z = self.coefficients.unconstrain(values)
        inputs = self.inputs.constrain(self.linked_inputs(z, np.arange(values.shape[-1])))
        # The others skip the link, which would move a value that lies on a bound.
        plain_inputs, plain = (~np.isin(x, self.sloped) for x in (self.input_owners, self.owners))
        inputs[..., plain_inputs, :] = values[..., plain, :]
        return inputs

    def group_parameters(self) -> Links:
        """The effects, with their priors. An intercept has its coefficient's own."""
        coefficients = self.coefficients.parameters
        listed = [replace(c, above=None) for c in coefficients]
        for d, effect in self.effects[len(coefficients) :]:
            name = f"{self.owners[d]}:{effect.term}"
            prior = self._effect_priors.get(name)
            if prior:
                prior = Prior(prior.family, tuple(x / effect.per_unit for x in prior.arguments))
            listed.append(Parameter(name, doubt=coefficients[d].link_unit, given_prior=prior))
        return Links(listed)
