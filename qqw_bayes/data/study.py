"""Trials as they would be fitted, beside the columns that could say otherwise."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from qqw_bayes.data.columns import name_key
from qqw_bayes.data.delta_rule import Hint, log_likelihoods
from qqw_bayes.data.grouping import combine, successive
from qqw_bayes.data.responses import Pairs, centred, is_win, pair_up, read_responses
from qqw_bayes.data.sheet import Sheet
from qqw_bayes.data.trials import Trials

# The least gain in log-likelihood, and in its standard errors. A change that is wrong loses, so
# these are passed by chance far less often than a z-test's would be.
_CARRIES_ON = 4.0, 1.5
_STOPS = 6.0, 1.5
_INTERLEAVED = 6.0, 2.33  # such columns are many, and some tell the choice
_GAIN_FOR_EACH_BREAK, _SURE_Z = 0.1, 4.0
_GRADES_Z = 3.5
_LEARNING_Z = 1.65
_LEAK = 0.9  # the share of a column's changes that the responses and outcomes explain


class Study:
    """`yours` has the user's name for each of the table's covariates.

    Attributes
    ----------
    codes : dict
        For ``block`` and ``context``, if values start afresh in them: each row's code.
    sequence : array of int
        For each response, its run of trials that share values.
    pairs : Pairs
        The responses that follow each other in those runs.
    """

    def __init__(self, sheet: Sheet, trials: Trials, yours: Mapping[str, str]) -> None:
        self.sheet, self.trials, self.yours = sheet, trials, yours
        self.responses = read_responses(trials)
        self.codes = {name: pd.factorize(trials.table[name])[0] for name in trials.restarts}
        self.sequence = self.responses.sequences(*self.codes.values())
        self.pairs = pair_up(self.responses, self.sequence)

    @cached_property
    def spare(self) -> dict[str, tuple[np.ndarray, pd.Index]]:
        """The unmapped columns that could describe the design: each response's code, and labels."""
        found, settled = {}, set(map(name_key, self.sheet.stated))
        for kept, name in self.yours.items():
            used = name in self.sheet.names.values()
            if used or self.sheet.is_as_is(name) or name_key(name) in settled:
                continue
            codes, labels = pd.factorize(self.trials.table[kept], sort=True, use_na_sentinel=False)
            codes = codes[self.responses.row]
            changes = codes[self.pairs.earlier] != codes[self.pairs.later]
            if 2 * len(labels) > len(codes) or not changes.any() or self._leaks(codes):
                continue
            if len(labels) > 2 or not self._grades_choices(codes):
                found[name] = codes, labels
        return found

    def reacts(self, pairs: Pairs, same: np.ndarray) -> float:
        """How much likelier `same` is after a win, in standard errors. A design ignores outcomes.

        Everyone may have had one schedule, so a trial is compared with the same trial of others.
        """
        return replace(pairs.against(self._trial), stay=1.0 * same).effect().z

    @cached_property
    def _trial(self) -> np.ndarray:
        return self.trials.table.groupby("subject").cumcount().to_numpy()[self.responses.row]

    def _grades_choices(self, codes: np.ndarray) -> bool:
        """Whether a flag says if the choice followed the outcomes, as one for exploring does."""
        earlier, later = codes[self.pairs.earlier], codes[self.pairs.later]
        on, off = self.pairs.effect(later > earlier), self.pairs.effect(later < earlier)
        apart = abs(on.size - off.size) / np.hypot(on.error, off.error)
        return bool(on.size * off.size < 0 and apart > _GRADES_Z)

    def _leaks(self, codes: np.ndarray) -> bool:
        """Whether a column changes with what happened, as a stay flag or a running total does."""
        for earlier, later, events in self._events:
            changes = 1.0 * (codes[earlier] != codes[later])
            if changes.any() and centred(changes, events).var() < (1 - _LEAK) * changes.var():
                return True
        return False

    @cached_property
    def _events(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Successive responses, of a learner and in a sequence, and a code for what happened."""
        responses, win, found = self.responses, is_win(self.responses), []
        for key in (responses.learner, self.sequence):
            earlier, later = successive(key)
            before = np.zeros(len(key), dtype=np.int64)
            stay = responses.response[earlier] == responses.response[later]
            before[later] = 1 + stay + 2 * win[earlier]
            events = combine(before[earlier], before[later], win[later])
            # A missed trial in between would blur what a column follows.
            kept = responses.row[later] - responses.row[earlier] == 1
            kept = (kept | (key is self.sequence)) & (before[earlier] > 0)
            found.append((earlier[kept], later[kept], events[kept]))
        return found

    @cached_property
    def _log_likelihoods(self) -> np.ndarray:
        return log_likelihoods(self.responses, self.sequence)

    def gain_from_stopping(self, sequence: np.ndarray, level: np.ndarray | None) -> float:
        """How much better a delta rule fits with these shorter sequences, or 0 if that is unclear.

        People forget something in any break, so starting afresh must also beat keeping half. A
        `level` may tell what was chosen, as accuracy does, so every fit gets it as a hint.
        """
        hint = None if level is None else Hint(level, sequence)
        fit = partial(log_likelihoods, self.responses, hint=hint)
        afresh = fit(sequence)
        if hint:
            gain, least = _clear(afresh - fit(self.sequence), *_INTERLEAVED), 1.0
        else:
            gain, least = _clear(afresh - self._log_likelihoods, *_STOPS), 0.5
        return gain if gain and _z(afresh - fit(sequence, self.sequence)) > least else 0.0

    def carries_on(self, name: str) -> bool:
        """Whether a delta rule clearly fits better if values outlast a ``block`` or ``context``.

        Nothing can carry over to new options, so keeping half is enough for blocks. Contexts may
        resemble each other, and count as one only if sharing all is better.
        """
        others = (codes for other, codes in self.codes.items() if other != name)
        joined = self.responses.sequences(*others)
        within = self.pairs.effect()
        if within.z <= _LEARNING_Z or len(np.unique(joined)) == len(np.unique(self.sequence)):
            return False
        if name == "context" and self.responses.options:
            # Most contexts plainly stop the win-stay effect, which saves two fits.
            pairs = pair_up(self.responses, joined)
            across = pairs.effect(self.sequence[pairs.earlier] != self.sequence[pairs.later])
            if across.size + 3 * across.error < within.size / 3:
                return False
        sequences = (joined, self.sequence) if name == "block" else (joined,)
        # Old values would otherwise win by standing in for a high or low start.
        fit = partial(log_likelihoods, self.responses, restarts=self.sequence)
        gains = fit(*sequences) - fit(self.sequence)
        if name == "context":
            return bool(_clear(gains, *_INTERLEAVED))
        # Over many breaks, the quick fit's own faults add up to a small gain.
        table = self.trials.table
        breaks = len(table.drop_duplicates(["subject", "block"])) - table["subject"].nunique()
        gain = _clear(gains, *_CARRIES_ON)
        return gain > _GAIN_FOR_EACH_BREAK * breaks or (gain > 0 and _z(gains) > _SURE_Z)


def _z(gains: np.ndarray) -> float:
    return float(gains.sum() / (np.sqrt(len(gains) * gains.var()) or np.inf))


def _clear(gains: np.ndarray, least: float, least_z: float) -> float:
    return float(gains.sum()) if gains.sum() > least and _z(gains) > least_z else 0.0
