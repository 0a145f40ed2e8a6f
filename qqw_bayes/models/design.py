"""How a model's parameters follow from subjects' coefficients, conditions and covariates."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError
from qqw_bayes.models.coding import Coding
from qqw_bayes.models.expansion import Expansion, expand_by
from qqw_bayes.models.model import Model, require_known
from qqw_bayes.models.parameters import Links, Parameter
from qqw_bayes.models.priors import Prior

# By parameter, and then by column.
Codings: TypeAlias = Mapping[str, Mapping[str, Coding]]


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
        row = 0
        for name, part in self.expansions.items():
            column = self.owners.index(name)
            n_levels, n_coefficients, _ = part.weights.shape
            self.weights[row : row + n_levels, column : column + n_coefficients] = part.weights
            row += n_levels
        identity = np.eye(len(self.owners))[:, :, None]
        self._one_to_one = len(self.weights) == len(identity) and (self.weights == identity).all()

        by_coefficient = [effects for part in parts for effects in part.effects]
        self.effects = [(d, effects[0]) for d, effects in enumerate(by_coefficient)]
        self.effects += [(d, e) for d, effects in enumerate(by_coefficient) for e in effects[1:]]

    def linked_inputs(self, z: NDArray, subjects: NDArray) -> NDArray:
        """The likelihood's inputs, still on the link scale."""
        if self._one_to_one:
            return z
        return np.einsum("kds,...ds->...ks", self.weights[:, :, subjects], z)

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

    def gradient_for_coefficients(
        self, gradient: NDArray, z: NDArray, subjects: NDArray
    ) -> NDArray:
        """Carry a gradient for the inputs back to the coefficients."""
        slope = np.exp(self.inputs.each("log_slope", self.linked_inputs(z, subjects)))
        gradient = self.inputs.gradient_for_excesses(gradient) * slope
        if self._one_to_one:
            return gradient
        return np.einsum("kds,...ks->...ds", self.weights[:, :, subjects], gradient)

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
