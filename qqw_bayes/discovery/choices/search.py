"""Stepwise search: add, drop or swap one term at a time, while the evidence asks for it."""

import zlib
from collections.abc import Iterable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.discovery.choices.library import Library
from qqw_bayes.discovery.choices.marginal import GroupFit, fit_group
from qqw_bayes.discovery.duels import Duel, duel, simplest_unbeaten
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.problem import Problem

type Structure = frozenset[str]

# Someone who always presses one button gives any term that can explain it a huge lead. Left as it
# is, that would swell the standard error, and hide what everyone else shows.
WINSORISED = 0.1
winsorised_duel = partial(duel, winsorised=WINSORISED)


def stream(seed: int, *labels: str) -> np.random.Generator:
    """Random numbers that depend on what they are for, and not on the order of the work."""
    return np.random.default_rng([seed, *(zlib.crc32(label.encode()) for label in labels)])


class Search:
    """The models that a search went through, and the one that the evidence supports.

    Attributes
    ----------
    fits : dict
        A `GroupFit` for each set of terms that was tried.
    winner : frozenset of str
        The supported set. Its neighbours were all tried, and so were the best-scoring set's.
    """

    def __init__(self, plain: Problem, library: Library, seed: int, workers: Workers) -> None:
        self.library, self._trials, self._seed = library, plain.trials, seed
        self.fits: dict[Structure, GroupFit] = {frozenset(): fit_group(plain, stream(seed))}
        expanded: set[Structure] = set()
        while waiting := [x for x in (self.supported(), self._best()) if x not in expanded]:
            expanded.add(waiting[0])
            self._expand(waiting[0], workers)
        self.winner = self.supported()

    def _expand(self, centre: Structure, workers: Workers) -> None:
        def fitted(names: Structure) -> GroupFit:
            problem = Problem(self._trials, self.library.model(names))
            found = fit_group(problem, stream(self._seed, *sorted(names)), self.fits[centre])
            workers.advance()
            return found

        new = [x for x in dict.fromkeys(self._neighbours(centre)) if x not in self.fits]
        workers.stage(f"trying terms beside {self.label(centre)}", len(new))
        self.fits |= zip(new, workers.map(fitted, new), strict=True)

    def _neighbours(self, centre: Structure) -> Iterable[Structure]:
        terms = self.library.terms
        for name, term in terms.items():
            yield from self.pair(centre, name)
            # Terms of one part can stand in for each other, so that neither gains beside the other.
            if name not in centre and term.part != "choice":
                rivals = (x.name for x in self.library.ordered(centre) if x.part == term.part)
                yield from (self.pair(self.pair(centre, x)[0], name)[1] for x in rivals)

    def pair(self, centre: Structure, name: str) -> tuple[Structure, Structure]:
        """A set of terms without one term, and with it. One of the two is the set itself."""
        terms = self.library.terms
        if name in centre:
            return frozenset(x for x in centre - {name} if name not in terms[x].needs), centre
        return centre, centre | {name} | terms[name].needs

    def label(self, names: Structure) -> str:
        return " + ".join(["rw", *(term.name for term in self.library.ordered(names))])

    def duel(self, one: Structure, rival: Structure) -> Duel:
        return winsorised_duel(self.fits[one].scores, self.fits[rival].scores)

    def _best(self) -> Structure:
        return max(self.fits, key=lambda names: self.fits[names].scores.sum())

    def supported(self, subjects: NDArray | slice = slice(None)) -> Structure:
        """Of the models that beat all with only some of their terms, the simplest unbeaten one."""
        scores = {names: fit.scores[subjects] for names, fit in self.fits.items()}
        largest_first = sorted(scores, key=len, reverse=True)
        passing = [
            names
            for names, own in scores.items()
            if all(winsorised_duel(own, scores[x]).beaten for x in largest_first if x < names)
        ]
        rows, sizes = [scores[names] for names in passing], list(map(self._size, passing))
        return passing[simplest_unbeaten(rows, sizes, winsorised_duel)]

    def _size(self, names: Structure) -> tuple[int, int]:
        """Simpler means fewer claims about learning, and then fewer terms."""
        claims = sum(term.part != "choice" for term in self.library.ordered(names))
        return claims, len(names)
