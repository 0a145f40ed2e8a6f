"""Run a study's pieces wherever there are workers, and gather their tables."""

import os
import secrets
import warnings
from collections.abc import Sequence
from contextlib import closing
from functools import partial

import numpy as np
import pandas as pd

from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import ConvergenceWarning
from qqw_bayes.inference.workers import working
from qqw_bayes.recovery.journal import Journal, Tables
from qqw_bayes.recovery.pieces import run_piece
from qqw_bayes.recovery.planning import whole
from qqw_bayes.recovery.study import Piece, Study


def journal_and_seed(
    folder: str | os.PathLike[str] | None, force: bool, seed: int | None
) -> tuple[Journal | None, int]:
    """Without a seed, a study takes that of its folder, so that the same call resumes it."""
    journal = None if folder is None else Journal(folder, force)
    seed = journal.seed if journal and seed is None else seed
    return journal, secrets.randbelow(2**31) if seed is None else whole("seed", seed, 0)


def run_pieces(
    study: Study, pieces: list[Piece], journal: Journal | None, cores: int | None, progress: bool
) -> list[Tables]:
    """Each piece's tables, from the journal or from running it."""
    done: dict[int, Tables] = {}
    if journal:
        journal.open(study.describe(pieces))
        done = {p.number: tables for p in pieces if (tables := journal.load(p.number))}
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
                journal.save(number, tables)
            workers.advance()
    return [done[piece.number] for piece in pieces]


def _labelled(study: Study, piece: Piece, table: pd.DataFrame) -> pd.DataFrame:
    """Replace a piece's row numbers by the cell, the replication and the subject."""
    replication, place = np.divmod(table["row"].to_numpy(int), piece.cell.n_subjects)
    world = study.environment
    ids = world.subjects[place] if isinstance(world, Trials) else (place + 1).astype(str)
    labels = vars(piece.cell) | {"replication": replication + 1, "subject": ids}
    return pd.DataFrame(labels, table.index).join(table.drop(columns="row"))


def gathered(
    study: Study, pieces: list[Piece], results: list[Tables], name: str, columns: Sequence[str]
) -> pd.DataFrame:
    """One table of all pieces. It has at least these columns, even if every fit failed."""
    parts = []
    for piece, tables in zip(pieces, results, strict=True):
        table = pd.DataFrame(tables.get(name, {"row": []}))
        table = table.reindex(columns=list(dict.fromkeys([*columns, *table])))
        parts.append(_labelled(study, piece, table.sort_values("row", kind="stable")))
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
