"""Turn the authors' own files into tables of trials.

Each function takes a dataset's files in the order of ``sources.json``. Subjects are numbered from
1, and the authors' ids are dropped.
"""

import pickle
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from qqw_bayes.errors import QqwError


class _PlainUnpickler(pickle.Unpickler):
    """Builds numbers, text, lists and dicts. A pickle can run code only by naming something."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise QqwError(f"A downloaded file asks to run {module}.{name}, and was not opened.")


def reports(paths: list[Path]) -> pd.DataFrame:
    """The pickle alone has every outcome, and the CSV alone has the subjects' numbers."""
    numbered = pd.read_csv(paths[0]).query("trial > 0")
    with paths[1].open("rb") as file:
        stored = _PlainUnpickler(file).load()

    def signature(sequence: Iterable[float]) -> tuple[int, ...]:
        return tuple(round(100 * report) for report in sequence if report >= 0)

    outcomes = dict(zip(map(signature, stored["qval"]), stored["reward"], strict=True))
    return _stack(
        {"outcome": outcomes[signature(report)], "report": report.to_numpy().round(2)}
        for _, report in numbered.groupby("ID")["reported_q"]
    )


def bandit(paths: list[Path], contexts_per_block: int = 8) -> pd.DataFrame:
    """Palminteri's collection, in which a choice of 1.5 is a miss and outcomes are -1 or 1."""
    stored = _load_matlab(paths[0], "sta", "cho", "out")
    table = _stack(
        {"context": context, "choice": choice, "outcome": (outcome == 1).astype(float)}
        for context, choice, outcome in zip(*stored, strict=True)
    )
    table.loc[table["choice"] == 1.5, ["choice", "outcome"]] = np.nan
    return table.assign(block=(table["context"] - 1) // contexts_per_block + 1)


def bandit_in_runs(paths: list[Path]) -> pd.DataFrame:
    """The same collection, where each change of context starts a block."""
    table = bandit(paths)
    changed = table.groupby("subject")["context"].diff() != 0
    return table.assign(block=changed.groupby(table["subject"]).cumsum())


def timed_pairs(paths: list[Path]) -> pd.DataFrame:
    """Two of four options, with both payoffs shown. The file lists the better one first."""
    stored = pd.read_csv(paths[0])
    took_better = stored["accuracy"] == 1
    return pd.DataFrame(
        {
            "subject": stored["participant"],
            "block": stored["block_label"],
            "trial": stored["trial_block"],
            "option1": stored["cor_option"],
            "option2": stored["inc_option"],
            "choice": stored["cor_option"].where(took_better, stored["inc_option"]),
            "outcome": stored["f_cor"].where(took_better, stored["f_inc"]),
            "outcome_unchosen": stored["f_inc"].where(took_better, stored["f_cor"]),
            "rt": stored["rt"],
        }
    )


def kool_deterministic(paths: list[Path]) -> pd.DataFrame:
    """Stimuli 1 to 4 become options 1 and 2 of each first state. A time of -1 is a miss."""
    return _stack(
        {
            "state1": subject["state1"],
            "stake": subject["stake"],
            "left1": subject["stim_left"] - 2 * (subject["state1"] - 1),
            "choice1": np.where(
                subject["rt1"] == -1, np.nan, subject["choice1"] - 2 * (subject["state1"] - 1)
            ),
            "state2": np.where(subject["rt1"] == -1, np.nan, subject["state2"]),
            "outcome": np.where(
                (subject["rt1"] == -1) | (subject["rt2"] == -1), np.nan, subject["points"]
            ),
        }
        for subject in _kool_subjects(paths[0])
    )


def kool_stochastic(paths: list[Path]) -> pd.DataFrame:
    """A choice of -1 is a miss."""
    table = _stack(
        {name: subject[name] for name in ("stake", "choice1", "state2", "choice2")}
        | {"left1": subject["stim_1_left"], "outcome": subject["win"]}
        for subject in _kool_subjects(paths[0])
    )
    return _blank_after_miss(table)


def hartley_in_lab(paths: list[Path]) -> pd.DataFrame:
    """A file of ages, then one MATLAB file for each subject."""
    ages = _read_ages(paths[0])
    stored = (_load_matlab(p, "choice1", "state", "choice2", "money", "name") for p in paths[1:])
    table = _stack(
        {"choice1": first, "state2": state - 1.0, "choice2": second, "outcome": money}
        | {"age": ages[int(str(name)[-4:])]}
        for first, state, second, money, name in stored
    )
    return _blank_after_miss(table)


def hartley_online(paths: list[Path]) -> pd.DataFrame:
    """One table of trials, then a file of ages."""
    stored = pd.read_csv(paths[0])
    table = pd.DataFrame(
        {
            "subject": stored["subject_id"].str.removeprefix("sub").astype(int),
            "trial": stored["trial"],
            "choice1": stored["choice_1"],
            "state2": stored["state"] - 1,
            "choice2": stored["choice_2"],
            "outcome": stored["reward"],
            "age": stored["subject_id"].map(_read_ages(paths[1])),
        }
    )
    return _blank_after_miss(table.sort_values(["subject", "trial"]))


def _load_matlab(path: Path, *names: str) -> list[Any]:
    from scipy.io import loadmat

    stored = loadmat(path, variable_names=names, simplify_cells=True)
    return [stored[name] for name in names]


def _kool_subjects(path: Path) -> list[dict[str, Any]]:
    """Those whom the authors kept, who missed fewer than 40 trials."""
    (group,) = _load_matlab(path, "groupdata")
    return [group["subdata"][number - 1] for number in group["i"]]


def _read_ages(path: Path) -> pd.Series:
    """Years, rounded down to one decimal."""
    ages = pd.read_csv(path, encoding="utf-8-sig", index_col="subject_id")["age"]
    return np.floor(10 * ages + 1e-9) / 10


def _stack(subjects: Iterable[dict[str, Any]]) -> pd.DataFrame:
    return pd.concat(
        (
            pd.DataFrame(columns, dtype=float).assign(subject=number, trial=lambda t: t.index + 1)
            for number, columns in enumerate(subjects, 1)
        ),
        ignore_index=True,
    )


def _blank_after_miss(table: pd.DataFrame) -> pd.DataFrame:
    """A choice or state below 1 was missed, and so was the rest of that trial."""
    reached = pd.Series(True, table.index)
    for name in ("choice1", "state2", "choice2"):
        reached &= table[name] >= 1
        table[name] = table[name].where(reached)
    return table.assign(outcome=table["outcome"].where(reached))
