"""Recognise the toolkit's own simulated tables, whose meaning is not in doubt."""

import re
from collections.abc import Iterable

from qqw_bayes.data.columns import OWN, RESPONSE
from qqw_bayes.data.sheet import Sheet

# How the names of the columns with each subject's parameters begin.
TRUE = "true_"
# A model whose parameters are all fixed has only the options' true means.
_MEANS = ("mean_1", "mean_1_1")
_PREDICTIONS = {"choice_probability", "choice_probability1", "expected_report"}
# An experiment's own file may well state how likely these were.
_GIVEN = {"outcome", "reward", "win", "gain", "loss", "shock", "transition"}


def is_simulated(columns: Iterable[str], task: str = OWN) -> bool:
    """Whether a table has true values and predictions, under a task's unchanged standard names."""
    header = set(columns)
    standard = {"subject", "block", "trial"}
    standard |= {*["outcome"] * (task in RESPONSE), *["context"] * (task == "bandit")}
    has_truth = any(name.startswith(TRUE) or name in _MEANS for name in header)
    # A user's program predicts each response under that column's name.
    predictions = _PREDICTIONS | {f"{name}_probability" for name in header - _GIVEN}
    return has_truth and standard <= header and not predictions.isdisjoint(header)


def simulated_options(sheet: Sheet) -> tuple[str, ...]:
    """A simulated bandit has a probability for each option, chosen or not."""
    found = (re.fullmatch(r"probability_(\d+)", name) for name in sheet.cells.columns)
    labels = tuple(match[1] for match in found if match)
    choice = sheet["choice"]
    return labels if len(labels) > 1 and (choice.equals(labels) | choice.blank).all() else ()


def simulated_blocks(sheet: Sheet) -> str | None:
    """A table that was simulated with breaks says so in a column ``blocks``."""
    said = "blocks" in sheet.cells and sheet.column("blocks").equals(["breaks"]).all()
    return "breaks" if said else None
