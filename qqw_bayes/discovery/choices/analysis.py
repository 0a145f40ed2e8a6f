"""Find the structure of a learning rule in bandit choices, and say how far to trust it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.data.trials import Trials
from qqw_bayes.discovery.choices import wording
from qqw_bayes.discovery.choices.library import Library, written
from qqw_bayes.discovery.choices.marginal import fit_group
from qqw_bayes.discovery.choices.search import Search, Structure, stream, winsorised_duel
from qqw_bayes.discovery.choices.studies import simulated_tests
from qqw_bayes.discovery.duels import Duel, require_subjects
from qqw_bayes.discovery.refit import ASYMMETRIC, quiet_fit
from qqw_bayes.discovery.result import Discovery
from qqw_bayes.errors import QqwError
from qqw_bayes.inference.workers import Workers, working
from qqw_bayes.models.model import Model
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.rules import RULES

SIMULATIONS = 20


def searched(
    trials: Trials, library: Iterable[str] | None, terms: Iterable[str], seed: int, workers: Workers
) -> Search:
    plain = Problem(trials, Model("rw", "bandit"))
    require_subjects(len(plain.subjects), "free choices")
    outcomes = plain.rows["outcome"][~plain.rows["outcome_missing"]]
    if len(np.unique(outcomes)) < 2:
        raise QqwError(
            "Every outcome is the same, so no rule can be found. Check that the right columns "
            "were read."
        )
    return Search(plain, Library(plain, library, terms), seed, workers)


def from_choices(
    trials: Trials,
    library: Iterable[str] | None,
    terms: Iterable[str],
    resamples: int,
    simulations: int,
    **how: Any,
) -> Discovery:
    """The work of `discover` on a bandit. `how` has the starts, seed, cores and progress."""
    seed = how["seed"]
    with working("discover", how["cores"], how["progress"]) as workers:
        search = searched(trials, library, terms, seed, workers)
        studies = simulated_tests(search, simulations, seed, workers)
        resampled = _resampled(search, resamples, seed, workers)
        workers.stage("fitting a model that ignores outcomes", None)
        learning = _learning(search, seed)
    found, winner = search.library, search.winner
    model, equation = found.model(winner), found.equation(winner)
    if [term.name for term in found.ordered(winner) if term.expression] == ["asymmetry"]:
        model, equation = found.model(winner, RULES["rw_asym"]), ASYMMETRIC
    evidence, refits = _terms(search, studies, resampled), _refits(search)
    fitted = quiet_fit(trials, model, "map", **how)
    return Discovery(
        conclusion=wording.conclude(search, model, equation, evidence, learning),
        supported_equation=equation,
        terms=evidence,
        path=_path(refits),
        refits=refits,
        settings={
            "library": [written(term) for term in found.terms.values()],
            "resamples": int(resamples),
            "simulations": int(simulations),
            "starts": how["starts"] and int(how["starts"]),
            "seed": int(seed),
            "subjects": len(fitted.problem.subjects),
            "rows": int(fitted.problem.n_obs.sum()),
        },
        notes=(*wording.units(trials.outcome_scale), *found.notes, *wording.unsettled(search)),
        model=model,
        simulations=studies,
        fits={model.name: fitted},
        trials=trials,
    )


def _learning(search: Search, seed: int) -> Duel:
    """The supported model against one that has habits and preferences, and ignores outcomes."""
    best = search.fits[search.winner]
    options = [term.name for term in search.library.ordered(search.winner - {"kernel"})]
    options = [name for name in options if search.library.terms[name].part == "choice"]
    habits = Problem(best.problem.trials, Model("kernel", "bandit", options=options))
    return winsorised_duel(best.scores, fit_group(habits, stream(seed, "habits"), best).scores)


def _resampled(search: Search, count: int, seed: int, workers: Workers) -> list[Structure]:
    """The supported terms in each bootstrap resample of the subjects."""
    rng, n_subjects = stream(seed, "resamples"), len(search.fits[search.winner].scores)
    workers.stage("resampling subjects", count)
    found = []
    for _ in range(count):
        found.append(search.supported(rng.integers(n_subjects, size=n_subjects)))
        workers.advance()
    return found


def _terms(search: Search, studies: pd.DataFrame, resampled: list[Structure]) -> pd.DataFrame:
    winner = search.winner
    rates = studies.groupby("term")["found"].agg(["mean", "size"])
    rows = {}
    for name, term in search.library.terms.items():
        without, having = search.pair(winner, name)
        test, fit = search.duel(having, without), search.fits[having]
        rate, n_studies = rates.loc[name]
        rows[name] = {
            "part": term.part,
            "adds": str(term.expression or ""),
            "weight": fit.medians[term.weight] if term.weight else np.nan,
            "lead": test.lead,
            "z": test.z,
            "inclusion": np.mean([name in names for names in resampled]),
            "null_inclusion": rate if name in winner else np.nan,
            "power": np.nan if name in winner else rate,
            "at_weight": np.nan if name in winner else next(iter(term.example.values()), np.nan),
            "studies": int(n_studies),
            "verdict": "supported" if name in winner else "not supported",
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("term")


def _refits(search: Search) -> pd.DataFrame:
    rows = {
        search.label(names): {
            "terms": len(names),
            "parameters": len(fit.names),
            "log_evidence": fit.log_evidence.sum(),
            "score": fit.scores.sum(),
            "z_behind_supported": search.duel(search.winner, names).z,
            "converged": fit.settled,
            "supported": names == search.winner,
        }
        for names, fit in search.fits.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
    return table.sort_values("score", ascending=False)


def _path(refits: pd.DataFrame) -> pd.DataFrame:
    """The best model of each size. The supported one need not be among them."""
    ranked = refits.reset_index().rename(columns={"terms": "size", "supported": "chosen"})
    return ranked.groupby("size").first()[["model", "score", "chosen"]]
