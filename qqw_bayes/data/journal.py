"""Keep the finished pieces of long work, so that the same call can resume it."""

import hashlib
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from qqw_bayes.data.write import DRAFT_PREFIX, atomic_path, refuse_existing, refuse_unwritable
from qqw_bayes.errors import QqwError

# A piece's tables by name, each as its columns.
Tables = dict[str, dict[str, list[Any]]]


class Journal:
    """The pieces of one study. All its files are JSON, so nothing in them is ever run.

    Parameters
    ----------
    stamp : Path
        The file that describes the study.
    pieces : Path
        The folder for the pieces.
    description : dict
        All that the results depend on, with a ``seed`` among it, in values that JSON can hold.
    """

    def __init__(self, stamp: Path, pieces: Path, description: dict[str, Any]) -> None:
        self._stamp, self._pieces = stamp, pieces
        self._description = json.dumps(description, indent=1) + "\n"

    @property
    def is_resumed(self) -> bool:
        return read_record(self._stamp) == json.loads(self._description)

    def check(self, replaced: Iterable[Path], force: bool) -> None:
        """Refuse to replace these files, or another study, without `force`."""
        if self.is_resumed:
            refuse_unwritable(self._stamp)
            return
        earlier, wanted = read_record(self._stamp), json.loads(self._description)
        if "seed" in earlier and not force:
            differing = [key for key in wanted | earlier if wanted.get(key) != earlier.get(key)]
            raise QqwError(
                f"{self._stamp.parent} holds a different study: it differs in "
                f"{', '.join(differing)}. Repeat the earlier settings, with seed "
                f"{earlier['seed']}, to resume it. Or choose another folder, or pass force=True "
                "(--force) to replace it."
            )
        refuse_existing([*replaced, self._stamp], force=force)

    def claim(self) -> None:
        """Mark the folder as this study's, once `check` has passed."""
        # A run that was killed while writing leaves its draft behind.
        for folder in (self._stamp.parent, self._pieces):
            for draft in folder.glob(f"{DRAFT_PREFIX}*"):
                shutil.rmtree(draft, ignore_errors=True)
        if not self.is_resumed:
            _write(self._stamp, self._description)

    def path(self, name: str) -> Path:
        return self._pieces / f"{name}.json"

    def load(self, name: str) -> Tables | None:
        """A finished piece. One that is damaged, or is another study's, counts as not done."""
        saved = read_record(self.path(name))
        tables = saved.get("tables")
        return tables if saved.get("checksum") == self._checksum(name, tables) else None

    def save(self, name: str, tables: Tables) -> None:
        record = {"checksum": self._checksum(name, tables), "tables": tables}
        _write(self.path(name), json.dumps(record))

    def _checksum(self, name: str, tables: Any) -> str:
        return hashlib.sha256(json.dumps([self._description, name, tables]).encode()).hexdigest()


def read_record(path: Path) -> dict[str, Any]:
    """A file's record or, if it is missing or damaged, an empty one."""
    try:
        record = json.loads(path.read_bytes()) if path.is_file() else {}
    except OSError, ValueError, RecursionError:
        return {}
    return record if isinstance(record, dict) else {}


def _write(path: Path, text: str) -> None:
    path.unlink(missing_ok=True)  # It is damaged, or `check` has allowed this.
    with atomic_path(path, force=False, kind="JSON file") as draft:
        draft.write_bytes(text.encode())
