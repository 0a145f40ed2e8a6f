"""Decide between equations by fitting them as models of a hidden belief.

These fits never regress on a report, so report noise cannot bend them.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.trials import Trials
from qqw_bayes.discovery.duels import critical_z, duel, simplest_unbeaten
from qqw_bayes.discovery.library import Weights, as_rule, equation_text, is_curved
from qqw_bayes.discovery.sparse import SparsityPath
from qqw_bayes.errors import ConvergenceWarning
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.fitting import fit
from qqw_bayes.models.expression import Expression, parse
from qqw_bayes.models.model import Model
from qqw_bayes.models.rules import Rule

ASYMMETRIC = "alpha_pos*max(r - Q, 0) + alpha_neg*min(r - Q, 0)"
# Longer equations are refitted only if the regression chose them.
_SHORT = 3
_R, _Q, SQUARE = parse("r"), parse("Q"), parse("Q^2")


@dataclass(frozen=True)
class Candidate:
    """A model, its rule as an equation, and that equation's terms with their signs."""

    model: Model
    equation: str
    weights: Weights

    @property
    def name(self) -> str:
        return self.model.name


def linear_rivals() -> list[Candidate]:
    """The standard rules, which any other equation must beat."""
    plain = {_R: 1.0, _Q: -1.0}
    return [
        Candidate(Model("rw"), "alpha*(r - Q)", plain),
        Candidate(Model("linear"), "a*r - b*Q", plain),
        Candidate(Model("rw_asym"), ASYMMETRIC, plain | {parse("Q*r"): 1.0}),
        # Charged for a bias that they lack, learners who compress their reports can lose to qqw.
        Candidate(Model("rw+gain"), "alpha*(r - Q)", plain),
        Candidate(Model("rw+gain+bias"), "alpha*(r - Q)", plain),
    ]


def _candidate(weights: Weights, grid: Mapping[str, NDArray]) -> Candidate:
    return Candidate(Model(as_rule(weights, grid)), equation_text(weights), weights)


def challengers(
    path: SparsityPath, terms: Sequence[Expression], grid: Mapping[str, NDArray]
) -> list[Candidate]:
    """The quadratic rule, a decaying rate, and the path's equations that can learn.

    The first two are always tried, since noise can hide either from the regression.
    """
    sizes = sorted({*range(1, min(_SHORT, len(terms)) + 1), path.size})
    equations = [{_R: 1.0, SQUARE: -1.0}, *(path.equation(terms, size) for size in sizes)]
    learning = [x for x in equations if {"Q", "r"} <= {n for term in x for n in term.names}]
    decay = "alpha*exp(-t/decay_time)*(r - Q)"
    decaying = Candidate(Model(Rule.from_equation(decay)), decay, {_R: 1.0, _Q: -1.0})
    found = {c.name: c for c in (*(_candidate(x, grid) for x in learning), decaying)}
    return [c for name, c in found.items() if name not in {r.name for r in linear_rivals()}]


def quiet_fit(*what: Any, **how: Any) -> Fit:
    """A fit that does not warn, since a discovery itself says which fits did not converge."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return fit(*what, **how)


class Contest:
    """Fit every candidate to each subject, and find the one that the evidence supports.

    A challenger must beat each linear rival, itself with any curve in Q made straight, and any
    challenger that has only some of its terms. Of those that do, or else of the rivals, the
    simplest that the best does not beat wins. `fitter` stands in for `fit`, as when fits are saved.

    Attributes
    ----------
    candidates, fits : dict
        By model name.
    tests : DataFrame
        Each challenger against each of its rivals.
    winner : Candidate
    """

    def __init__(
        self,
        trials: Trials,
        challengers: Sequence[Candidate],
        grid: Mapping[str, NDArray],
        fitter: Callable[..., Fit] = quiet_fit,
        **fitting: Any,
    ) -> None:
        self._trials, self._fitter, self._fitting = trials, fitter, fitting
        self.candidates: dict[str, Candidate] = {}
        self.fits: dict[str, Fit] = {}
        self.rivals = linear_rivals()
        tests: list[dict[str, Any]] = []
        passing = []
        for challenger in challengers:
            duels = {rival.name: self._duel(challenger, rival) for rival in self.rivals}
            if all(test["beaten"] for test in duels.values()):
                shorter = [c for c in challengers if set(c.weights) < set(challenger.weights)]
                for plainer in (*_straightened(challenger, grid), *shorter):
                    duels[plainer.name] = self._duel(challenger, plainer)
            tests += duels.values()
            if all(test["beaten"] for test in duels.values()):
                passing.append(challenger)
        self.tests = pd.DataFrame(tests)
        finalists = passing or self.rivals
        scores, sizes = list(map(self._scores, finalists)), [len(c.model.free) for c in finalists]
        self.winner = finalists[simplest_unbeaten(scores, sizes, duel)]

    @property
    def critical_z(self) -> float:
        return critical_z(len(self._scores(self.winner)))

    def beats(self, one: Candidate, rival: Candidate) -> bool:
        """Whether one's lead is both large and beyond its error."""
        return bool(self._duel(one, rival)["beaten"])

    def _scores(self, candidate: Candidate) -> pd.Series:
        """Each subject's log-likelihood, less one unit for each parameter."""
        if candidate.name not in self.fits:
            # The letters of a found equation are weights, even beside a column a or b.
            model = candidate.model.settled_at(candidate.model.outcome_range)
            fitted = self._fitter(self._trials, model, "mle", **self._fitting)
            self.candidates[candidate.name], self.fits[candidate.name] = candidate, fitted
        subjects = self.fits[candidate.name].subjects
        return subjects.loc[subjects["n_obs"] > 0, "log_lik"] - len(candidate.model.free)

    def _duel(self, one: Candidate, rival: Candidate) -> dict[str, Any]:
        # Fits are made as they are first needed, and the rivals lead the tables.
        theirs = self._scores(rival)
        return {"model": one.name, "rival": rival.name} | duel(self._scores(one), theirs)._asdict()

    @property
    def table(self) -> pd.DataFrame:
        """One row for each model, best first."""
        rows = {
            name: {
                "equation": candidate.equation,
                "parameters": len(candidate.model.free),
                "log_lik": self.fits[name].subjects["log_lik"].sum(),
                "score": self._scores(candidate).sum(),
                "z_behind_supported": self._duel(self.winner, candidate)["z"],
                "converged": self.fits[name].converged,
                "supported": name == self.winner.name,
            }
            for name, candidate in self.candidates.items()
        }
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
        return table.sort_values("score", ascending=False)


def _straightened(candidate: Candidate, grid: Mapping[str, NDArray]) -> list[Candidate]:
    """For each curved term, the equation with Q in its place: it shows that the curve matters."""
    listed = []
    for curved in (term for term in candidate.weights if is_curved(term, grid)):
        others = {term: w for term, w in candidate.weights.items() if term != curved}
        listed.append(_candidate(others | {_Q: others.get(_Q, -0.1)}, grid))
    return listed
