"""Recognise the toolkit's own simulated tables, whose meaning is not in doubt."""

import re

from qqw_bayes.data.sheet import Column, Sheet

_PREDICTIONS = {"choice_probability", "choice_probability1", "expected_report"}


def is_simulated(sheet: Sheet, task: str) -> bool:
    """Whether the table has true values and predictions, under unchanged standard names."""
    header = set(sheet.cells.columns)
    standard = {"subject", "block", "trial", "outcome", *["context"] * (task == "bandit")}
    # A model whose parameters are all fixed has only the options' true means.
    has_truth = any(name.startswith("true_") or name == "mean_1" for name in header)
    return has_truth and standard <= header and not _PREDICTIONS.isdisjoint(header)


def simulated_options(sheet: Sheet) -> tuple[str, ...]:
    """A simulated bandit has a probability for each option, chosen or not."""
    found = (re.fullmatch(r"probability_(\d+)", name) for name in sheet.cells.columns)
    labels = tuple(match[1] for match in found if match)
    choice = sheet["choice"]
    return labels if len(labels) > 1 and (choice.equals(labels) | choice.blank).all() else ()


def simulated_blocks(sheet: Sheet) -> str | None:
    """A table that was simulated with breaks says so in a column ``blocks``."""
    said = "blocks" in sheet.cells and Column(sheet.cells["blocks"]).equals(["breaks"]).all()
    return "breaks" if said else None
