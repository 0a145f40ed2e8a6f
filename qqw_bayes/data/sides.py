"""Refuse choices that name a side of the screen, where subjects follow the stimulus."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from qqw_bayes.data.advice import passing
from qqw_bayes.data.columns import name_key
from qqw_bayes.data.grouping import combine
from qqw_bayes.data.responses import pair_up
from qqw_bayes.data.sheet import listed, quoted
from qqw_bayes.data.study import Study
from qqw_bayes.errors import QqwError

_BOTH_Z = 2.75  # two effects that pass this are as unlikely as one clear one
_REACTS_Z = 3.5
_MOST_PLACES = 4  # every order of their columns is tried
_MOST_COLUMNS = 8  # that share their labels; more are not a display


class _Layout(NamedTuple):
    """Which stimulus each place may have shown, and the mapping of columns that would say so."""

    columns: dict[str, str]
    offered: np.ndarray
    sequence: np.ndarray


def refuse_sides(study: Study, positioned: bool, notes: list[str]) -> None:
    """Stop if, after a win, subjects go to wherever the stimulus has moved.

    `positioned` says that the user has given the choices' places.
    """
    if not positioned and not study.sheet.is_as_is("choice"):
        _refuse_places_named_like_stimuli(study)
    if not may_be_sides(study):
        return
    for layouts in (_shown_stimuli, _one_of_two):
        found = [(_following(study, layout), layout.columns) for layout in layouts(study)]
        # Mirror images fit equally well, and the likelier order comes first.
        z, columns = max(found, key=lambda each: round(each[0], 6), default=(0, {}))
        if z:
            refuse_layout(study, columns, notes)
            return


def _refuse_places_named_like_stimuli(study: Study) -> None:
    """With stimuli 1 and 2 in ``option1`` and ``option2``, a choice of 1 may mean either."""
    offered, labels = study.responses.offered, list(study.trials.options)
    if offered is None or offered.shape[1] != len(labels) or (offered < 0).any():
        return
    orders = permutations(range(len(labels))) if len(labels) <= _MOST_PLACES else ()
    for order in orders:
        if _following(study, _Layout({}, offered[:, np.argsort(order)], study.sequence)):
            yours = study.sheet.names["choice"]
            raise QqwError(
                f"{study.sheet.name}: column {quoted(yours)} would name the stimulus taken, but "
                "the responses show that it names a place.\nSay which choices pick option1, "
                f"option2 and so on, with {passing(positions=[labels[at] for at in order])}. If it "
                f"does name the stimulus, pass {passing(as_is=[yours])}."
            )


def may_be_sides(study: Study) -> bool:
    settled = "option1" in study.sheet.stated or study.sheet.is_as_is("choice")
    return study.trials.task == "bandit" and not study.trials.offers and not settled


def refuse_layout(study: Study, columns: dict[str, str], notes: list[str]) -> None:
    """Advise this mapping. If it would replace a column that the user chose, only make a note."""
    sheet, trials = study.sheet, study.trials
    names = [name for role, name in columns.items() if role != "context"]
    if "choice" in columns:
        advice = passing(columns=columns, options=2)
        if "choice" in sheet.stated:
            notes.append(f"If {quoted(names[0])} is the chosen stimulus, pass {advice}.")
            return
        fix = f"If that is the chosen stimulus, pass {advice}."
    else:
        advice = passing(columns=columns, positions=list(trials.options))
        fix = f"Say which stimulus each choice picks, with {advice}."
    raise QqwError(
        f"{sheet.name}: column {quoted(sheet.names['choice'])} seems to be a place, but after a "
        f"win subjects follow the stimulus in {listed(map(quoted, names))} to another place.\n"
        f"{fix} If they do learn about places, pass {passing(as_is=names)}."
    )


def _following(study: Study, layout: _Layout) -> float:
    """The win-stay effect for stimuli that have moved, in standard errors, or 0 if unclear."""
    place, offered, sequence = study.responses.response, layout.offered, layout.sequence
    stimulus = offered[np.arange(len(place)), place]
    # An offer that never changes need not be searched for the stimulus's next appearance.
    changing = None if offered.max() < offered.shape[1] else offered
    responses = replace(study.responses, response=stimulus, offered=changing)
    pairs = pair_up(responses, sequence).against(combine(sequence, stimulus))
    stayed = offered[pairs.later, place[pairs.earlier]] == stimulus[pairs.earlier]
    moved, unmoved = pairs.effect(~stayed), pairs.effect(stayed)
    # A stimulus that is followed when it moves is followed about as much when it does not.
    alike = unmoved.size + 2 * unmoved.error > moved.size / 2
    both = min(moved.z, unmoved.z) > _BOTH_Z and moved.size + 2 * moved.error > unmoved.size
    if not (alike and (moved.is_clear or both)):
        return 0.0
    # A design moves stimuli whatever the outcome was. A column that records behaviour does not.
    return 0.0 if abs(study.reacts(pairs, stayed)) > _REACTS_Z else moved.z


def _shown_stimuli(study: Study) -> Iterator[_Layout]:
    """Sets of columns, one for each place, that share labels and never hold the same at once."""
    places, spare = study.trials.options, study.spare
    if len(places) > _MOST_PLACES:
        return
    labels = {name: set(found.dropna()) for name, (_, found) in spare.items()}
    every = pd.Index([label for _, found in spare.values() for label in found], object).unique()
    cells = {
        name: every.get_indexer(found.astype(object))[at] for name, (at, found) in spare.items()
    }
    apart = {
        pair
        for pair in combinations(spare, 2)
        if 2 * len(labels[pair[0]] & labels[pair[1]]) >= max(len(labels[name]) for name in pair)
        and not (cells[pair[0]] == cells[pair[1]]).any()
    }
    sharing = [name for name in spare if any(name in pair for pair in apart)][:_MOST_COLUMNS]
    for names in combinations(sharing, len(places)):
        if not apart.issuperset(combinations(names, 2)):
            continue
        shown = np.column_stack([cells[name] for name in names])
        offered = pd.factorize(shown.ravel())[0].reshape(shown.shape)
        for order in sorted(permutations(names), key=lambda order: -_named_for(order, places)):
            columns = {f"option{at}": name for at, name in enumerate(order, 1)}
            yield _Layout(columns, offered[:, list(map(names.index, order))], study.sequence)


def _named_for(names: tuple[str, ...], places: tuple[str, ...]) -> int:
    return sum(name_key(place) in name_key(name) for name, place in zip(names, places, strict=True))


def _one_of_two(study: Study) -> Iterator[_Layout]:
    """Columns that hold one of two stimuli: that in the first place, or that which was chosen."""
    if len(study.trials.options) != 2:
        return
    for name, (codes, _) in study.spare.items():
        for context, sequence in _sequences_of_two(study, name):
            shown = pd.Series(codes).groupby(sequence)
            second = 1 * (codes != shown.transform("min").to_numpy())
            for role, first in (("option1", second), ("choice", second ^ study.responses.response)):
                columns = {role: name} | context
                yield _Layout(columns, np.column_stack([first, 1 - first]), sequence)


def _sequences_of_two(study: Study, name: str) -> Iterator[tuple[dict[str, str], np.ndarray]]:
    """The sequences in which a column has two labels, and any column of pairs that they need."""
    codes, labels = study.spare[name]
    ways: list[tuple[dict[str, str], np.ndarray]] = [({}, study.sequence)]
    for other, (pair, pairs) in study.spare.items():
        if 2 * len(pairs) == len(labels) and "context" not in (
            *study.sheet.names,
            *study.sheet.stated,
        ):
            ways.append(({"context": other}, combine(study.sequence, pair)))
    for context, sequence in ways:
        if combine(sequence, codes).max() < 2 * (sequence.max() + 1):
            yield context, sequence
            return
