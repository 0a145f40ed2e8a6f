"""How often a term passes its test, in studies where it is known to be there or not."""

import copy
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.discovery.choices.marginal import fit_group
from qqw_bayes.discovery.choices.search import Search, stream, winsorised_duel
from qqw_bayes.inference.workers import Workers
from qqw_bayes.models.problem import Problem
from qqw_bayes.simulation.borrowing import table_payoffs
from qqw_bayes.simulation.play import Play, play_trials

_PLAYED = ("choice", "outcome", "outcome_unchosen")
# A rough figure will do for power, and most terms need one, so each gets fewer studies.
_POWER_SHARE = 1 / 4


def power_studies(count: int) -> int:
    return max(int(count * _POWER_SHARE), 1)


def simulated_tests(search: Search, count: int, seed: int, workers: Workers) -> pd.DataFrame:
    """Test each term again, in the same experiment as played by simulated subjects.

    A supported term is tested in `count` studies that lack it. Any other is tested in fewer, in
    which everyone has it at the size of its example. The subjects' other parameters are drawn from
    the real subjects' posteriors.
    """
    library, winner = search.library, search.winner
    payoffs = table_payoffs(search.fits[winner].problem)

    def tested(job: tuple[str, int]) -> dict[str, object]:
        name, study = job
        rng, pair = stream(seed, name, str(study)), search.pair(winner, name)
        without, having = (search.fits[names] for names in pair)
        source = (without if name in winner else having).problem
        values: dict[str, NDArray | float] = {**without.values(without.subjects.draw(rng))}
        for term in library.ordered(pair[1] - pair[0]):
            values |= term.example
        n_subjects = len(source.subjects)
        inputs = np.array([[np.broadcast_to(values[x], n_subjects) for x in source.model.free]])
        played = play_trials(source, inputs, Play("free_running", rng, payoffs), keep=_PLAYED)
        simpler = fit_group(_replayed(without.problem, played), rng, without)
        fuller = fit_group(_replayed(having.problem, played), rng, simpler)
        lead, z, found = winsorised_duel(fuller.scores, simpler.scores)
        workers.advance()
        known = {"term": name, "study": study, "present": name not in winner}
        return known | {"lead": lead, "z": z, "found": found}

    counts = {name: count if name in winner else power_studies(count) for name in library.terms}
    jobs = [(name, study + 1) for name, own in counts.items() for study in range(own)]
    workers.stage("testing terms in simulated studies", len(jobs))
    return pd.DataFrame(workers.map(tested, jobs))


def _replayed(problem: Problem, played: Mapping[str, NDArray]) -> Problem:
    """The same trials with other choices and outcomes. What was blank is still marked so."""
    new = copy.copy(problem)
    own = {x: np.nan_to_num(played[x][:, 0]) for x in played.keys() & problem.rows.keys()}
    new.rows = problem.rows | {x: own[x].astype(problem.rows[x].dtype) for x in own}
    return new
