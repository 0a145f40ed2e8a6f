"""The folder in which a study keeps its finished pieces, so that it can resume."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

from qqw_bayes.data.write import (
    DRAFT_PREFIX,
    atomic_path,
    destination,
    refuse_existing,
    refuse_unwritable,
)
from qqw_bayes.errors import QqwError

# A piece's tables by name, each as its columns.
Tables = dict[str, dict[str, list[Any]]]
# All that any study writes beside its pieces.
RESULT_FILES = (
    *("parameters.csv", "tradeoffs.csv", "estimates.csv", "group.csv", "power.csv"),
    *("confusion.csv", "inversion.csv", "scores.csv", "failures.csv"),
    *("calibration.csv", "ranks.csv", "report.html"),
)
_DESCRIPTION = "study.json"
_FORMAT = 1


class Journal:
    """One study's folder. Its files are JSON, so nothing in them is ever run."""

    def __init__(self, folder: str | os.PathLike[str], force: bool) -> None:
        self.folder, self._force = destination(folder), force
        self._pieces = self.folder / "pieces"
        self._earlier = _read(self.folder / _DESCRIPTION)
        self._description = ""

    @property
    def seed(self) -> int | None:
        """The seed of the study that is here already, if there is one."""
        seed = self._earlier.get("seed")
        return seed if isinstance(seed, int) else None

    def open(self, description: dict[str, Any]) -> None:
        """Go on with this study, or start it. Only force replaces what another study wrote."""
        self._description = json.dumps({"format": _FORMAT} | description, indent=1) + "\n"
        wanted = json.loads(self._description)
        results = [self.folder / name for name in RESULT_FILES]
        if self._earlier != wanted:
            if {"format", "seed"} <= self._earlier.keys() and not self._force:
                differing = [key for key in wanted if wanted[key] != self._earlier.get(key)]
                raise QqwError(
                    f"{self.folder} holds a different study: it differs in {', '.join(differing)}. "
                    "Repeat the earlier settings to resume it, choose another folder, or pass "
                    "force=True (--force) to replace it."
                )
            results += [self.folder / _DESCRIPTION, *self._pieces.glob("piece-[0-9]*.json")]
        for path in (*results, self._path(1)):
            refuse_unwritable(path)
        if self._force or self._earlier != wanted:
            refuse_existing(results, force=self._force)
            for path in results:
                path.unlink(missing_ok=True)
        # A run that was killed while writing leaves its draft behind.
        for draft in [
            *self.folder.glob(f"{DRAFT_PREFIX}*"),
            *self._pieces.glob(f"{DRAFT_PREFIX}*"),
        ]:
            shutil.rmtree(draft, ignore_errors=True)
        if self._earlier != wanted:
            _write(self.folder / _DESCRIPTION, self._description)

    def load(self, number: int) -> Tables | None:
        """A finished piece. One that is damaged, or is another study's, counts as not done."""
        saved = _read(self._path(number))
        tables = saved.get("tables")
        return tables if saved.get("checksum") == self._checksum(number, tables) else None

    def save(self, number: int, tables: Tables) -> None:
        record = {"checksum": self._checksum(number, tables), "tables": tables}
        self._path(number).unlink(missing_ok=True)  # a damaged piece of this study
        _write(self._path(number), json.dumps(record))

    def _path(self, number: int) -> Path:
        return self._pieces / f"piece-{number:05}.json"

    def _checksum(self, number: int, tables: Any) -> str:
        return hashlib.sha256(json.dumps([self._description, number, tables]).encode()).hexdigest()


def _read(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError, RecursionError:
        return {}
    return record if isinstance(record, dict) else {}


def _write(path: Path, text: str) -> None:
    with atomic_path(path, force=False, kind="JSON file") as draft:
        draft.write_bytes(text.encode())
