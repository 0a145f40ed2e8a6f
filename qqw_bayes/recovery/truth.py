"""Where a study's true parameter values come from."""

from collections.abc import Callable, Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.prior_draws import prior_draws
from qqw_bayes.inference.summaries import FEW_CORRELATIONS, group_draws
from qqw_bayes.models.configuration import configured
from qqw_bayes.models.names import without_level
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.problem import Problem
from qqw_bayes.recovery.study import Truth

# Values for this many subjects.
Sampler = Callable[[np.random.Generator, int], NDArray]
_ROWS_FOR_A_MEDIAN = 20_000


class Source:
    """The true values of one model. Parameters that are not given come from their priors.

    Parameters
    ----------
    problem : Problem
        The model, on a sample of the design.
    given : dict, DataFrame, Fit or None
    """

    def __init__(self, problem: Problem, given: Any) -> None:
        self._problem, self._links = problem, problem.design.coefficients
        self._samplers: dict[str, Sampler] = {}
        # Rows to take whole, shaped (posterior draw, row, column), with their columns and ids.
        self._rows, self._columns, self._ids = np.empty((1, 0, 0)), pd.Index([]), pd.Index([])
        self._words = ""
        if isinstance(given, Fit):
            self._take_fit(given)
        elif isinstance(given, pd.DataFrame):
            self._take_table(given)
            self._words = f"a table of {self.n_rows:,} rows"
        elif isinstance(given, Mapping):
            self._take_dict(given)
        elif given is not None:
            raise QqwError(
                "parameters takes a dict by parameter name, a table, a fit, or a list of these "
                f"with one for each model; got {given!r}."
            )
        self.given = [n for n in self._links.names if n in {*self._columns, *self._samplers}]

    def describe(self, population: Mapping[str, float] | None) -> str:
        """Where the true values come from, in words."""
        rest = "the prior"
        if population is not None:
            stated = _in_words(population)
            rest = "a population of typical subjects" + f" with {stated}" * bool(stated)
        if left := ", ".join(name for name in self._links.names if name not in self.given):
            return f"{self._words}, and for {left} from {rest}" if self.given else rest
        return self._words

    @property
    def n_rows(self) -> int:
        return self._rows.shape[1]

    def _key(self, name: str, keys: Any) -> str | None:
        """A coefficient such as ``w[stake=5]`` takes what is given for it, or else for ``w``."""
        return next((key for key in (name, without_level(name)) if key in keys), None)

    def _take_fit(self, fit: Fit) -> None:
        self._take_table(fit.subjects[fit.problem.design.coefficients.names], complete=False)
        self._words = f"the estimates of {self.n_rows:,} subjects under {fit.model.name}"
        if fit.method == "mcmc":
            links = fit.problem.design.coefficients
            keys = [self._key(name, links.names) for name in self._columns]
            draws = links.constrain(fit.draws.evenly(1000))
            self._rows = draws[:, [links.names.index(str(key)) for key in keys]].swapaxes(1, 2)
            self._words = self._words.replace("estimates", "posterior", 1)

    def _take_table(self, table: pd.DataFrame, complete: bool = True) -> None:
        table = table.set_index("subject") if "subject" in table else table
        keys = {name: key for name in self._links.names if (key := self._key(name, table.columns))}
        if not keys or table.empty:
            raise QqwError(
                f"The true values have no rows, or no column for any parameter of "
                f"{self._problem.model.name}: {', '.join(self._links.names)}."
            )
        values = pd.DataFrame(
            {n: pd.to_numeric(table[k], errors="coerce") for n, k in keys.items()}
        )
        # A fit leaves blank the conditions that a subject never met.
        values = values if complete else values.fillna(values.median())
        self._rows, self._columns = values.to_numpy(float)[None], values.columns
        self._ids = table.index.astype(str) if table.index.name == "subject" else pd.Index([])
        for name, column in zip(self._columns, self._rows[0].T, strict=True):
            self._require_defined(name, column)

    def _take_dict(self, given: Mapping[str, Any]) -> None:
        told = {}
        for parameter in self._links.parameters:
            if key := self._key(parameter.name, given):
                self._samplers[parameter.name], told[key] = _sampler(parameter, given[key])
        if told:
            self._words = ", ".join(f"{name} {words}" for name, words in told.items())

    def _require_defined(self, name: str, values: NDArray) -> None:
        low, high = self._links.parameters[self._links.names.index(name)].domain
        undefined = np.flatnonzero(~(np.isfinite(values) & (values >= low) & (values <= high)))
        if len(undefined):
            raise QqwError(
                f"A true value of {name} is {values[undefined[0]]} (row {undefined[0] + 1}), but "
                f"it needs a finite number from {low:g} to {high:g}."
            )

    def subjects(
        self, rng: np.random.Generator, count: int, replications: int, ids: pd.Index | None = None
    ) -> pd.DataFrame:
        """A row for each subject of each replication. A real design's subjects have `ids`."""
        names, total = self._links.names, count * replications
        # Each parameter has its own stream, so that giving one leaves the others as they were.
        row_rng, *streams = rng.spawn(1 + len(names))
        table = pd.DataFrame(index=pd.RangeIndex(total))
        if self.n_rows:
            rows = [self._replication(row_rng, count, ids) for _ in range(replications)]
            table[self._columns] = np.concatenate(rows)
        for parameter, stream in zip(self._links.parameters, streams, strict=True):
            if parameter.name not in table:
                sampler = self._samplers.get(parameter.name) or _from_prior(parameter)
                table[parameter.name] = sampler(stream, total)
                self._require_defined(parameter.name, table[parameter.name].to_numpy())
        for parameter in self._links.parameters:
            if parameter.above and parameter.name not in self.given:
                table[parameter.name] += table[parameter.above]
        return table[names]

    def _replication(self, rng: np.random.Generator, count: int, ids: pd.Index | None) -> NDArray:
        rows = self._rows[rng.integers(len(self._rows))]
        if ids is not None and self._ids.is_unique and ids.isin(self._ids).all():
            return rows[self._ids.get_indexer(ids)]
        return rows if count == len(rows) else rng.choice(rows, count, replace=count > len(rows))

    def medians(self, rng: np.random.Generator) -> pd.Series:
        """The population's median of each parameter."""
        count = self.n_rows or _ROWS_FOR_A_MEDIAN
        return self.subjects(rng, count, max(1, _ROWS_FOR_A_MEDIAN // count)).median()


def _in_words(population: Mapping[str, float]) -> str:
    """A population's figures. A fit may lend it dozens of correlations, which are only counted."""
    said = {name: f"{name} = {value:.3g}" for name, value in population.items()}
    pairs = [name for name in said if name.startswith("correlation(")]
    if len(pairs) <= FEW_CORRELATIONS:
        return ", ".join(said.values())
    others = [text for name, text in said.items() if name not in pairs]
    return ", ".join([*others, f"{len(pairs)} correlations"])


def _from_prior(parameter: Parameter) -> Sampler:
    return lambda rng, count: parameter.constrain(parameter.prior_quantile(rng.random(count)))


def _sampler(parameter: Parameter, given: Any) -> tuple[Sampler, str]:
    """How to draw one parameter, and the same in words."""
    match given:
        case Real():
            return lambda rng, count: np.full(count, float(given)), f"at {given:g}"
        case (Real(), Real()) if given[0] < given[1]:
            low, high = map(float, given)
            return lambda rng, count: rng.uniform(low, high, count), f"uniform({low:g}, {high:g})"
        case str():
            return _from_prior(configured(parameter, None, None, given, None)), given
    if hasattr(given, "rvs") and hasattr(given, "dist"):
        arguments = [*map(str, given.args), *(f"{k}={v}" for k, v in given.kwds.items())]
        words = f"{given.dist.name}({', '.join(arguments)})"
        return lambda rng, count: given.rvs(count, random_state=rng), words
    raise QqwError(
        f"Cannot draw {parameter.name} from {given!r}. Give a number, a rising range such as "
        '(0, 1), a distribution such as "exponential(0.1)", or one from scipy.stats. For a value '
        "for each subject, pass a DataFrame."
    )


def for_each(labels: Collection[str], given: Any, argument: str) -> dict[str, Any]:
    """An argument by model: one that all share, or a list with an entry for each."""
    if not isinstance(given, list | tuple):
        return dict.fromkeys(labels, given)
    if len(given) != len(labels):
        raise QqwError(
            f"As a list, {argument} needs one entry for each of the {len(labels)} model(s); it "
            f"has {len(given)}."
        )
    return dict(zip(labels, given, strict=True))


def sources(problems: dict[str, Problem], given: Any) -> dict[str, Source]:
    """Each model's source, from one that all share or from a list with one for each."""
    if isinstance(given, list | tuple):
        return {
            label: sources({label: problems[label]}, own)[label]
            for label, own in for_each(problems, given, "parameters").items()
        }
    if isinstance(given, Mapping):
        designs = [problem.design for problem in problems.values()]
        known = dict.fromkeys(n for d in designs for n in (*d.owners, *d.coefficients.names))
        for name in given:
            require_known("free parameter", name, known, f" in {' or '.join(problems)}")
    return {label: Source(problem, given) for label, problem in problems.items()}


def hierarchy_from_prior(problem: Problem, rng: np.random.Generator, replications: int) -> Truth:
    """Draw each replication's group from the model's priors, and its subjects from that group."""
    design, drawn = problem.design, prior_draws(problem, "hierarchical", replications, rng)
    values = np.concatenate(design.coefficients.constrain(drawn.z[0]).mT)
    return Truth(
        pd.DataFrame(values, columns=design.coefficients.names),
        pd.DataFrame({name: column[0] for name, column in group_draws(problem, drawn).items()}),
    )
