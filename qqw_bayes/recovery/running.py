"""Run a study's pieces wherever there are workers, and gather their tables."""

import os
import secrets
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.data.journal import Journal, read_record
from qqw_bayes.data.trials import Trials
from qqw_bayes.data.write import destination, refuse_existing, refuse_unwritable
from qqw_bayes.errors import ConvergenceWarning
from qqw_bayes.inference.workers import working
from qqw_bayes.recovery.pieces import run_piece
from qqw_bayes.recovery.planning import whole
from qqw_bayes.recovery.study import Piece, Study

Folder = str | os.PathLike[str] | None

_STAMP = "study.json"
# All that any study writes beside its pieces.
_RESULT_FILES = (
    *("parameters.csv", "tradeoffs.csv", "estimates.csv", "group.csv", "power.csv"),
    *("confusion.csv", "inversion.csv", "scores.csv", "failures.csv"),
    *("calibration.csv", "ranks.csv", "report.html"),
)


def study_seed(seed: int | None, folder: Folder) -> int:
    """Without a seed, a study takes that of its folder, so that the same call resumes it."""
    if seed is not None:
        return whole("seed", seed, 0)
    earlier = None if folder is None else read_record(destination(folder) / _STAMP).get("seed")
    return earlier if isinstance(earlier, int) else secrets.randbelow(2**31)


def _name(number: int) -> str:
    return f"piece-{number:05}"


def _opened(folder: Path, description: dict[str, Any], force: bool) -> Journal:
    """Go on with this study, or start it. Only `force` replaces results."""
    journal = Journal(folder / _STAMP, folder / "pieces", description)
    stale = [folder / name for name in _RESULT_FILES]
    for path in (*stale, journal.path(_name(1))):
        refuse_unwritable(path)
    if not journal.is_resumed:
        stale += folder.glob("pieces/piece-[0-9]*.json")
        journal.check(stale, force)
    if force:
        refuse_existing(stale, force=True)
        for path in stale:
            path.unlink(missing_ok=True)
    journal.claim()
    return journal


def run_study(
    study: Study,
    pieces: list[Piece],
    columns: Mapping[str, Sequence[str]],
    folder: Folder,
    force: bool,
    cores: int | None,
    progress: bool,
) -> dict[str, pd.DataFrame]:
    """Run the pieces that the folder lacks, and join all pieces' tables.

    `columns` names the tables, each with the columns that it has even if every fit failed.
    """
    journal, done = None, {}
    if folder is not None:
        journal = _opened(destination(folder), study.describe(pieces), force)
        done = {p.number: tables for p in pieces if (tables := journal.load(_name(p.number)))}
    pending = [piece for piece in pieces if piece.number not in done]
    with (
        # Threads share the filters, so the first piece to end would lift its own for all the rest.
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        working("calibration" if study.ranked else "recovery", cores, progress) as workers,
        closing(workers.stream(partial(run_piece, study), pending)) as finished,
    ):
        workers.stage(f"{len(pieces):,} piece(s)", len(pieces))
        workers.advance(len(done))
        for number, tables in finished:
            done[number] = tables
            if journal:
                journal.save(_name(number), tables)
            workers.advance()
    joined = {}
    for name, least in columns.items():
        parts = [_labelled(study, piece, done[piece.number].get(name), least) for piece in pieces]
        joined[name] = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    return joined


def _labelled(
    study: Study, piece: Piece, saved: dict[str, list[Any]] | None, columns: Sequence[str]
) -> pd.DataFrame:
    """A piece's table, with the cell, the replication and the subject in place of row numbers."""
    table = pd.DataFrame(saved or {"row": []}).sort_values("row", kind="stable")
    table = table.reindex(columns=list(dict.fromkeys([*columns, *table])))
    replication, place = np.divmod(table["row"].to_numpy(int), piece.cell.n_subjects)
    world = study.environment
    ids = world.subjects[place] if isinstance(world, Trials) else (place + 1).astype(str)
    labels = vars(piece.cell) | {"replication": replication + 1, "subject": ids}
    return pd.DataFrame(labels, table.index).join(table.drop(columns="row"))
