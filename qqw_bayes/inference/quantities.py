"""Functions of a subject's parameters: a user's expressions, and what a Stan program derives."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.inference.summaries import group_names
from qqw_bayes.models.expression import parse
from qqw_bayes.models.names import storable
from qqw_bayes.models.problem import Problem

# Parameters and coefficients by name, each shaped (..., subject). A last axis of length 1 stands
# for a typical subject.
type Values = Mapping[str, Any]

_INDEXED = re.compile(r"\w+(\[[^\]]*\])+")
_BESIDE_A_NAME = ("", "_sd", "_lower", "_upper", "_scale", "_median")
_OTHER_COLUMNS = (
    *("n_obs", "log_lik", "aic", "bic", "on_bound", "converged", "r_hat", "ess_bulk"),
    *("divergences", "chain", "draw", "subject"),
)


@dataclass(frozen=True)
class Quantity:
    """A number that each subject has. `sources` names the `Values` on which it depends."""

    name: str
    sources: frozenset[str]
    compute: Callable[[Values], Any]

    @classmethod
    def plain(cls, name: str) -> Quantity:
        """A parameter or a coefficient as it stands."""
        return cls(name, frozenset([name]), itemgetter(name))

    def __call__(self, values: Values) -> NDArray:
        """Blank wherever it is undefined."""
        found = self.compute(values)
        return np.where(np.isfinite(found), found, np.nan)

    def by_level(self, problem: Problem) -> Iterator[Quantity]:
        """Itself or, if it reads parameters under ``by``, one quantity for each of their levels."""
        split = {k: column for k, column in problem.model.by.items() if k in self.sources}
        labels = {}
        for name, column in split.items():
            coding = problem.design.expansions[name].codings[column]
            labels[column] = [f"[{coding.label(level)}]" for level in coding.levels]
        for chosen in product(*labels.values()):
            label = dict(zip(labels, chosen, strict=True))
            held = {name: name + label[column] for name, column in split.items()}
            sources = self.sources.difference(held).union(held.values())
            yield Quantity(self.name + "".join(chosen), sources, partial(self._holding, held))

    def _holding(self, held: Mapping[str, str], values: Values) -> NDArray:
        return self({**values, **{name: values[level] for name, level in held.items()}})


def named_values(problem: Problem, coefficients: NDArray) -> dict[str, Any]:
    """From coefficients on their natural scales, shaped (..., coefficient, subject)."""
    design, each = problem.design, np.moveaxis(coefficients, -2, 0)
    # A program must be given every parameter, even one under `by` that a quantity does not read.
    values = {name: each[design.owners.index(name)] for name in design.expansions}
    values |= dict(zip(design.coefficients.names, each, strict=True))
    return values | {k: x.value for k, x in problem.model.parameters.items() if x.value is not None}


def derived_quantities(problem: Problem, expressions: Mapping[str, str]) -> list[Quantity]:
    """Those of a user's program, and then these expressions. Each may read the earlier ones."""
    derived = list(_of_program(problem))
    names = [*problem.model.parameters, *problem.design.coefficients.names]
    for name, text in expressions.items():
        known = {name: Quantity.plain(name) for name in names}
        known |= {x.name: x for own in derived for x in (own, *own.by_level(problem))}
        _require_unused(problem, name, known)
        derived.append(_of_expression(problem, name, text, known))
    return derived


def _require_unused(problem: Problem, name: str, known: Mapping[str, Quantity]) -> None:
    taken = {storable(own + suffix) for own in known for suffix in _BESIDE_A_NAME}
    taken |= {*_OTHER_COLUMNS, *group_names(problem)}
    if not name.strip() or any(storable(name + suffix) in taken for suffix in _BESIDE_A_NAME):
        raise QqwError(
            f"The name {name!r} is empty, or this fit's tables already use it. Give another, as in "
            'fit.derive(bias="alpha_pos - alpha_neg").'
        )


def _of_expression(
    problem: Problem, name: str, text: str, known: Mapping[str, Quantity]
) -> Quantity:
    # The parser takes a name such as w[stake=5] only between backticks.
    odd = [own for own in known if _INDEXED.fullmatch(own)]
    odd += [own for own in problem.design.coefficients.names if not own.isidentifier()]
    odd = [re.escape(own) + r"(?![\w.])" for own in sorted(odd, key=len, reverse=True)]
    pattern = rf"`[^`]*`|(?<!\w)({'|'.join(odd) or '(?!)'})"
    expression = parse(re.sub(pattern, lambda x: f"`{x[1]}`" if x[1] else x[0], text))
    for leaf in expression.names:
        require_known("parameter", leaf.strip("`"), known, f" in {problem.model.name}")
    read = {leaf: known[leaf.strip("`")] for leaf in expression.names}
    sources = frozenset[str]().union(*(own.sources for own in read.values()))
    if sources.isdisjoint([*problem.model.free, *problem.design.coefficients.names]):
        raise QqwError(
            f"{text!r} reads no parameter that was estimated. Those are "
            f"{', '.join(problem.model.free)}."
        )
    return Quantity(
        name, sources, lambda values: expression.evaluate({k: x(values) for k, x in read.items()})
    )


def _of_program(problem: Problem) -> Iterator[Quantity]:
    if not problem.task.findings:
        return
    model, count = problem.model, len(problem.subjects)
    data = problem.data(np.arange(count))
    derivation = problem.task.derivation(data)
    if not derivation.quantities:
        return
    kernel = problem.task.kernel(derivation.code, data, problem.n_rows, problem.sizes)

    def compute(which: int, values: Values) -> NDArray:
        columns = np.broadcast_arrays(*(values[name] for name in model.parameters), float(which))
        *front, width = columns[0].shape
        inputs = np.stack(columns, axis=-2).reshape(-1, len(columns), width)
        totals = kernel.totals(inputs.repeat(count // width, axis=2)).reshape(*front, count)
        # Beside the parameters, only a subject's own data can matter, and that is rare.
        return totals if width == count else np.median(totals, axis=-1, keepdims=True)

    for which, (name, sources) in enumerate(derivation.quantities.items()):
        if not sources.isdisjoint(model.free):
            yield Quantity(name, frozenset(sources), partial(compute, which))
