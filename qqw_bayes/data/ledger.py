"""Know which files may be replaced: our own, as we wrote them, unless they are being read.

Each folder that we write to has a hidden ledger, with a line for each file: its name, its kind and
its checksum. Lines are only ever added, so runs that share a folder need no lock. A line that is
lost or damaged only keeps a file from being replaced.
"""

import glob
import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Literal

type Kind = Literal["fit", "table of results", "table of trials", "page", "JSON file"]

LEDGER = ".qqw-written"
_USUAL_KINDS: dict[str, Kind] = {
    ".nc": "fit",
    ".csv": "table of results",
    ".html": "page",
    ".json": "JSON file",
}
_inputs: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())


@contextmanager
def protecting(*inputs: str | os.PathLike[str] | None) -> Iterator[None]:
    """Within this block, nothing replaces or removes these inputs.

    Each is a file, a folder or a pattern. What names no file, such as the model ``rw``, is ignored.
    """
    found: list[Path] = []
    for given in filter(None, inputs):
        name = os.path.expanduser(given)  # noqa: PTH111 (Path's raises on "~$book.xlsx")
        matches = [name] if os.path.lexists(name) else glob.glob(name, recursive=True)  # noqa: PTH207
        for path in map(Path, matches):
            found += path.glob("*") if path.is_dir() else [path]
    with _inputs.set((*_inputs.get(), *found)):
        yield


def record(path: Path, content: Path, kind: Kind) -> None:
    """Note that `content` is about to become `path`. A crash between the two loses nothing."""
    line = json.dumps([path.name, kind, _checksum(content)])
    # In a shared folder the ledger may be another user's. That must not cost a finished result.
    with suppress(PermissionError), (path.parent / LEDGER).open("a", encoding="utf-8") as ledger:
        ledger.write(f"{line}\n")


def reasons_to_keep(paths: Iterable[Path], kind: Kind | None = None) -> dict[Path, str]:
    """The existing files that must stay as they are, each with the reason.

    `kind` is what would take their place. By default it is what each name's ending suggests.
    """
    existing = [path for path in paths if os.path.lexists(path)]
    ledgers = {folder: _entries(folder) for folder in {path.parent for path in existing}}
    inputs = {_identity(path) for path in _inputs.get()} - {None}
    reasons = {}
    for path in existing:
        written = ledgers[path.parent].get(path.name)
        if _identity(path) in inputs:
            reasons[path] = "is among the inputs"
        elif path.is_symlink() or not path.is_file():
            reasons[path] = "is a link" if path.is_symlink() else "is not an ordinary file"
        elif not written:
            reasons[path] = "is not on record as written by qqw-bayes"
        elif (found := written.get(_checksum(path))) is None:
            reasons[path] = "has changed since qqw-bayes wrote it"
        elif (wanted := kind or _USUAL_KINDS.get(path.suffix)) and found != wanted:
            reasons[path] = f"holds a {found}, not a {wanted}"
    return reasons


def _entries(folder: Path) -> dict[str, dict[str, str]]:
    """For each name, the kind of every content that was written under it, by checksum."""
    entries: dict[str, dict[str, str]] = defaultdict(dict)
    with suppress(OSError):
        for line in (folder / LEDGER).read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                name, kind, checksum = json.loads(line)
                entries[name][checksum] = kind
    return entries


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _identity(path: Path) -> tuple[int, int] | None:
    """What all the names of one file share, whatever their links, dots and letter case."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
