"""Refuse a table whose responses clearly contradict the way in which it would be fitted."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from qqw_bayes.data.advice import passing
from qqw_bayes.data.grouping import combine, successive
from qqw_bayes.data.responses import Effect, Pairs, centred, pair_up
from qqw_bayes.data.rivals import refuse_other_outcome
from qqw_bayes.data.sheet import quoted
from qqw_bayes.data.sides import may_be_sides, refuse_layout, refuse_sides
from qqw_bayes.data.study import Study
from qqw_bayes.errors import QqwError

_FEWEST_BLOCKS = 10  # of one trial each, to be a count of trials
_MOST_FITS = 4
_REVERSES_Z = 3.0
_REACTS_Z = 4.0
_AS_GOOD = 0.95  # of the best gain


def check_behaviour(
    study: Study, blocks: str | None, better: str | None, positioned: bool, notes: list[str]
) -> None:
    """`blocks`, `better` and `positioned` are what the user stated. The order of checks matters."""
    if not study.responses.scored.any() or np.isnan(study.responses.outcome).all():
        return
    refuse_sides(study, positioned, notes)
    refuse_other_outcome(study)
    _refuse_boundaries(study)
    if better is None and not study.sheet.is_as_is("outcome"):
        _refuse_liked_losses(study)
    if blocks is None and "block" in study.sheet and not study.sheet.is_as_is("block"):
        _refuse_breaks(study, notes)
    settled = "context" in study.sheet.stated or study.sheet.is_as_is("context")
    if "context" in study.sheet and not settled:
        _refuse_shared_contexts(study)


def _refuse_breaks(study: Study, notes: list[str]) -> None:
    sheet, table = study.sheet, study.trials.table
    yours = quoted(sheet.names["block"])
    counted = not table.duplicated(["subject", "block"]).any()
    if counted and table["subject"].value_counts().max() >= _FEWEST_BLOCKS:
        cause = f"column {yours} has a new block on every trial, so nothing could be learned"
    elif study.carries_on("block"):
        cause = f"the responses show that learning carries on across those of column {yours}"
    else:
        return
    if "block" in sheet.stated:
        notes.append(f"If the blocks of {yours} are only breaks, pass {passing(blocks='breaks')}.")
        return
    raise QqwError(
        f"{sheet.name}: values would start afresh in each block, but {cause}.\nIf the options stay "
        f"the same from block to block, pass {passing(blocks='breaks')}. If each block has new "
        f"ones, pass {passing(blocks='fresh')}."
    )


def _refuse_shared_contexts(study: Study) -> None:
    if study.carries_on("context"):
        yours = study.sheet.names["context"]
        raise QqwError(
            f"{study.sheet.name}: each context would have its own values, but learning carries on "
            f"across those of column {quoted(yours)}.\nIf they share their "
            f"options, pass {passing(columns={'context': None})}. If each has its own, pass "
            f"{passing(columns={'context': yours})}."
        )


def _refuse_liked_losses(study: Study) -> None:
    responses, sheet = study.responses, study.sheet
    if responses.options:
        pairs, seen = study.pairs, "repeat a choice more often after a low outcome than a high one"
        # Someone who merely prefers a poor option also repeats it after its losses.
        option = combine(responses.state, responses.response)
        effects = [pairs.effect(), pairs.against(option).effect()]
    else:
        seen = "give lower reports after an outcome of 1 than after 0"
        rows = np.flatnonzero(responses.scored & ~np.isnan(responses.outcome))
        outcome = centred(responses.outcome[rows], responses.learner[rows])
        effects = [Pairs(rows, rows, outcome, responses.response[rows]).effect()]
    if all(Effect(-effect.size, effect.error).is_clear for effect in effects):
        yours = next(sheet.names[k] for k in ("outcome", "gain", "outcome1") if k in sheet)
        raise QqwError(
            f"{sheet.name}: higher outcomes in column {quoted(yours)} would count as better, but "
            f"subjects {seen}.\nIf the lower ones are the wins, pass {passing(better='lower')}. "
            f"If not, pass {passing(better='higher')}."
        )


class _Boundary(NamedTuple):
    """A column in which values may start afresh. `role` is the standard name that says so."""

    name: str
    role: str
    returns: bool
    sequence: np.ndarray
    within: Effect
    across: Effect


def _refuse_boundaries(study: Study) -> None:
    """A fit alone would favour columns such as accuracy, so the win-stay effect picks them."""
    found = [each for name in study.spare for each in _boundaries(study, name)]
    if (best := _likeliest(study, found)) is None:
        return
    sheet, two = study.sheet, len(study.spare[best.name][1]) == study.responses.options == 2
    # Learning that reverses at a column, and does not just stop, follows stimuli that swap places.
    if two and may_be_sides(study) and best.across.z * np.sign(best.within.size) < -_REVERSES_Z:
        refuse_layout(study, {"option1": best.name}, [])
    yours = f"{sheet.names[best.role]}+{best.name}" if best.role in sheet else best.name
    fresh = {"blocks": "fresh"} if best.role == "block" and best.returns else {}
    effect = "win-stay effect" if study.responses.options else "last outcome's effect"
    raise QqwError(
        f"{sheet.name}: values would carry on across column {quoted(best.name)}, but learning "
        f"stops where it changes (the {effect} is {best.within.size:.2f} within its levels, and "
        f"{best.across.size:.2f} across them).\nIf each level has its own options, pass "
        f"{passing(columns={best.role: yours}, **fresh)}. If they share them, pass "
        f"{passing(as_is=[best.name])}."
    )


def _likeliest(study: Study, found: list[_Boundary]) -> _Boundary | None:
    levels = {each.name: study.spare[each.name][0] for each in found}
    # No fit can tell these, since their values are apart already.
    if owners := [each for each in found if _has_own_options(study, levels[each.name])]:
        return max(owners, key=lambda each: abs(each.within.size))
    found = sorted(
        found, key=lambda each: -abs(each.within.size - each.across.size) / each.across.error
    )
    gains = [
        study.gain_from_stopping(each.sequence, levels[each.name] if each.returns else None)
        for each in found[:_MOST_FITS]
    ]
    good = [each for each, gain in zip(found, gains, strict=False) if gain > _AS_GOOD * max(gains)]
    # A game's number and its options' hidden means have the same boundaries.
    return min(good, key=lambda each: (each.returns, levels[each.name].max()), default=None)


def _has_own_options(study: Study, level: np.ndarray) -> bool:
    """Whether each level has several options to itself, and is not something that subjects pick."""
    responses, pairs = study.responses, study.pairs
    if responses.options < 4 or responses.offered is not None:
        return False
    option = combine(study.sequence, responses.response)
    if combine(option, level).max() > option.max():
        return False
    # Accuracy also divides the options, but one of its levels has only the best.
    options = pd.Series(option).groupby([level, study.sequence]).nunique().groupby(level=0).max()
    if (options < 2).mean() >= 1 / 3:
        return False
    # After a win, people return to a kind of option, such as the good decks, but a design does not.
    return study.reacts(pairs.against(level), level[pairs.earlier] == level[pairs.later]) < 2


def _boundaries(study: Study, name: str) -> Iterator[_Boundary]:
    """The ways in which a column could separate values, if the win-stay effect stops at it."""
    responses, pairs, sheet = study.responses, study.pairs, study.sheet
    level = study.spare[name][0]
    changes = level[pairs.earlier] != level[pairs.later]
    if breaks := study.trials.blocks == "breaks":
        block = study.trials.table["block"].factorize()[0][responses.row]
        if (block[pairs.earlier] != block[pairs.later])[changes].all():
            return
    kept = combine(study.sequence, level)
    within = pair_up(responses, kept).against(level).effect()
    # A new game's first choice often goes to one option, whose own outcomes may differ.
    option = responses.response if responses.options else level
    across = pairs.against(level).against(option).effect(changes)
    sign = np.sign(within.size)  # the lower outcomes may yet prove to be the wins
    size = abs(within.size)
    sharpens = within._replace(size=size).is_clear and size > 0.75 * sign * pairs.effect().size
    if not sharpens or sign * across.size - 1.5 * across.error > size / 3:
        return
    if sign * study.reacts(pairs.against(level), ~changes) > _REACTS_Z:
        return

    earlier, later = successive(responses.learner)
    starts = np.zeros(len(level), dtype=np.int64)
    starts[later] = level[earlier] != level[later]
    stretch = combine(study.sequence, starts.cumsum())
    returns = stretch.max() > kept.max()
    # Saying that there is no such column settles the matter.
    free = {role for role in ("block", "context") if role in sheet or role not in sheet.stated}
    free -= {"block"} if breaks else set()
    if returns:
        if "context" in free:
            yield _Boundary(name, "context", returns, kept, within, across)
        if "block" in free and changes.mean() < 0.25:
            yield _Boundary(name, "block", returns, stretch, within, across)
    elif "block" in free or (breaks and "context" in free):
        yield _Boundary(name, "context" if breaks else "block", returns, kept, within, across)
