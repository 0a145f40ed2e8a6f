"""Refuse a table in which another column could be the outcome or the choice."""

import re
from dataclasses import replace
from typing import NoReturn

import numpy as np
import pandas as pd

from qqw_bayes.data.advice import passing
from qqw_bayes.data.columns import name_key, words
from qqw_bayes.data.grouping import combine
from qqw_bayes.data.responses import is_win, pair_up
from qqw_bayes.data.sheet import Column, Sheet, quoted
from qqw_bayes.data.study import Study
from qqw_bayes.errors import QqwError

_RIVALS = {"outcome": ("reward", "rewarded", "rew", "payoff"), "choice": ("action",)}
_ALIKE = 0.8  # a rank correlation: a win's flag reaches 0.87 with its amount
# Columns with these names hold many things, so they count only if subjects follow them.
_PAID = re.compile(
    r"((trial|obtained|received) )?"
    r"(rew(ard)?s?|payoff|payout|points?|coins?|money|earn(ed|ings)|feedback|fb|win|won|gain)"
    r"( (amount|value|size|magnitude|obtained|received|won|earned))?"
)


def refuse_rival(sheet: Sheet, name: str, column: Column, answered: np.ndarray) -> None:
    """``outcome`` beside ``reward`` is often whether the choice was correct."""
    for role, rivals in _RIVALS.items():
        if name_key(name) not in rivals or role not in sheet:
            continue
        if role in sheet.stated or sheet.is_as_is(role):
            continue
        taken = sheet[role]
        rows = answered & ~taken.blank & ~column.blank
        pairs = pd.DataFrame({"taken": taken.codes[rows], "rival": column.codes[rows]})
        first = np.flatnonzero(rows)[pairs.drop_duplicates().index]
        same = len(first) == pairs["taken"].nunique() == pairs["rival"].nunique()
        if role == "outcome":
            if not np.isfinite(column.numbers[rows]).any():
                continue
            rising = np.diff(column.numbers[first][np.argsort(taken.numbers[first])]) > 0
            same = same and rising.all() and np.isfinite(taken.numbers[first]).any()
        if not same:
            _ask(sheet, role, name, f"either could be the {role} that subjects learn from")


def refuse_other_outcome(study: Study) -> None:
    """Stop if choices are repeated after a column such as ``points``, whatever the outcome."""
    sheet, responses = study.sheet, study.responses
    settled = "outcome" in sheet.stated or sheet.is_as_is("outcome")
    if settled or "outcome" not in sheet or not responses.options:
        return
    for kept, name in study.yours.items():
        column = study.trials.table[kept]
        if not _PAID.fullmatch(words(name)) or column.dtype == "str" or sheet.is_as_is(name):
            continue
        amounts = column.to_numpy(float)[responses.row]
        if not np.isfinite(amounts[~np.isnan(responses.outcome)]).all():
            continue
        seen = pd.DataFrame({"taken": responses.outcome, "rival": amounts}).dropna()
        # Neither the outcome in another form, nor a running total.
        likeness = seen.assign(last=seen["rival"].shift()).corr("spearman")["rival"]
        if (likeness[["taken", "last"]].abs() > _ALIKE).any():
            continue
        high = amounts > np.nanmean(amounts)
        rival = replace(responses, outcome=2.0 * high - 1)
        # Each column's effect where the other is the same.
        theirs = pair_up(rival, study.sequence).against(combine(study.sequence, is_win(responses)))
        ours = study.pairs.against(combine(study.sequence, high))
        if theirs.effect().is_clear and theirs.effect().size > abs(ours.effect().size) / 2:
            _ask(sheet, "outcome", name, "subjects seem to learn from the second")


def _ask(sheet: Sheet, role: str, name: str, cause: str) -> NoReturn:
    yours = sheet.names[role]
    raise QqwError(
        f"{sheet.name}: the columns {quoted(yours)} and {quoted(name)} differ, and {cause}.\n"
        f"Choose with {passing(columns={role: name})} or {passing(columns={role: yours})}."
    )
