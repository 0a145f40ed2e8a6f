"""Say what a search of choices found, and what it could not have found."""

import numpy as np
import pandas as pd

from qqw_bayes.data.sheet import listed
from qqw_bayes.discovery.choices.library import Term
from qqw_bayes.discovery.choices.marginal import GroupFit
from qqw_bayes.discovery.choices.search import Search
from qqw_bayes.discovery.duels import Duel
from qqw_bayes.models.model import Model

_MOST_SUBJECTS = 0.75
_ENOUGH_POWER = 0.8
_RIVALS_NAMED = 3


def conclude(
    search: Search, model: Model, equation: str, terms: pd.DataFrame, learning: Duel
) -> tuple[str, ...]:
    """The findings in sentences: the model, each of its terms, and the terms that it lacks."""
    freed = "".join(f", with {name} free" for name in model.settings["free"])
    lead = f"Supported model: {model.name}{freed}. The change in the chosen value is {equation}."
    if not learning.beaten:
        lead = (
            "These choices show no clear learning from outcomes: a model that ignores outcomes "
            f"does about as well or better (z = {learning.z:.1f}). If there is any, {model.name} "
            "describes it."
        )
    elif not search.winner:
        lead += " No term clearly improves on it."
    found = [
        f"{_finding(term, search.fits[search.winner])} ({_evidence(terms.loc[term.name])})."
        for term in search.library.ordered(search.winner)
    ]
    return lead, *found, *_rivals(search), *_absent(search, terms)


def _finding(term: Term, fit: GroupFit) -> str:
    from scipy.special import ndtr

    values, problem = fit.medians, fit.problem
    start = values.get("q0", problem.model.parameters["q0"].value) or 0.0
    weight, sentence = values.get(term.weight or "", 1), term.findings[0]
    if term.weight and len(term.findings) == 2:
        k = fit.names.index(term.weight)
        positive = ndtr(fit.group.mean[k] / np.sqrt(fit.group.covariance[k, k]))
        sentence = term.findings[int(positive < 0.5)]
        if (share := max(positive, 1 - positive)) < _MOST_SUBJECTS:
            sentence += f" in about {share:.0%} of subjects, and the reverse holds in the rest"
    start = float(f"{start * problem.trials.outcome_scale:.2g}")
    return sentence.format(start=f"{start:g}", weight=f"{weight:.2g}")


def _evidence(row: pd.Series) -> str:
    return (
        f"lead {row['lead']:.0f}, z = {row['z']:.1f}; in {row['inclusion']:.0%} of resamples; "
        f"passed its test in {_count(row, 'null_inclusion')} studies simulated without it"
    )


def _count(row: pd.Series, rate: str) -> str:
    return f"{row[rate] * row['studies']:.0f} of {row['studies']}"


def _rivals(search: Search) -> list[str]:
    """Other accounts that fit about as well, and are more than the winner with a term added."""
    winner = search.winner
    close = [x for x in search.fits if not x >= winner and not search.duel(winner, x).beaten]
    close = [x for x in close if len(x) <= len(winner)]
    close.sort(key=lambda names: search.duel(winner, names).lead)
    named = [search.label(names) for names in close[:_RIVALS_NAMED]]
    return [f"It does not clearly beat {listed(named, 'or')}."] if named else []


def _absent(search: Search, terms: pd.DataFrame) -> list[str]:
    absent, known = terms.dropna(subset="power"), search.library.terms
    seen = absent["power"] >= _ENOUGH_POWER
    ruled_out, missed = (
        [f"{known[str(name)].meaning} ({_count(row, 'power')})" for name, row in own.iterrows()]
        for own in (absent[seen], absent[~seen])
    )
    sentences = {
        "Not supported, though found in most simulated studies with a moderate effect": ruled_out,
        "This design could easily have missed these, which were found in few of the simulated "
        "studies that had a moderate effect": missed,
    }
    return [f"{start}: {'; '.join(items)}." for start, items in sentences.items() if items]


def units(scale: float) -> list[str]:
    """A term of the user's, such as ``abs(r - 50)``, would otherwise quietly be another."""
    return [
        f"In terms, weights and the equation, r and Q are outcomes and values divided by {scale:g}."
    ] * (scale != 1)


def unsettled(search: Search) -> list[str]:
    """Other models' fits only understate their evidence, but the winner's is everyone's rival."""
    if search.fits[search.winner].settled:
        return []
    return [
        "The supported model's group was still changing when its fit stopped. Confirm the result "
        "by fitting and comparing the models at the top of refits."
    ]
