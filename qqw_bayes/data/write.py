"""Write results whole or not at all, and keep users' text from becoming a spreadsheet formula."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from qqw_bayes.data.ledger import Kind, reasons_to_keep, record
from qqw_bayes.errors import QqwError

DRAFT_PREFIX = ".qqw-draft-"
_MOST_NAMED = 10
# Where a spreadsheet would start a formula. One that expects semicolons or tabs starts a cell
# after each. Text that looks escaped is escaped again, so that unescaping is always right.
_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
_FORMULA = r"""(?=['" ]*[=+\-@])"""
_UNESCAPED = re.compile(_CELL_START + _FORMULA)
_ESCAPED = re.compile(_CELL_START + "'" + _FORMULA)
_SIGNED_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?")


def expand_home(path: str | os.PathLike[str]) -> Path:
    """The path with a leading ``~`` as the user's home folder."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises on "~$book.xlsx")


def destination(path: str | os.PathLike[str]) -> Path:
    """Where a write would land: ``new/../out`` names nothing yet, but will be ``out``."""
    path = expand_home(path)
    climbs = [step for step in (path, *path.parents) if step.name == ".."]
    return path if all(map(os.path.exists, climbs)) else path.parent.resolve() / path.name


def refuse_existing(
    paths: Iterable[str | os.PathLike[str]], *, force: bool, kind: Kind | None = None
) -> None:
    """Check, before long work, that its results can be written.

    `force` allows replacing files that we wrote and that are unchanged since, and only with their
    like. `kind` is what will be written; by default, what each name's ending suggests.
    """
    files = list(map(destination, paths))
    for path in files:
        refuse_unwritable(path)
    existing = [path for path in files if os.path.lexists(path)]
    # An empty file, such as a new temporary one, holds nothing to lose.
    filled = [path for path in existing if path.is_symlink() or path.stat().st_size]
    if kept := reasons_to_keep(filled, kind):
        faults = [f"{path} {reason}" for path, reason in kept.items()]
        if len(faults) > _MOST_NAMED:
            faults[_MOST_NAMED:] = [f"and {len(faults) - _MOST_NAMED:,} more"]
        them = "it" if len(kept) == 1 else "them"
        raise QqwError(
            f"{';\n'.join(faults)}.\nNot even force=True (--force) replaces {them}. "
            f"Write somewhere else, or move {them} away."
        )
    if existing and not force:
        raise QqwError(
            f"{existing[0]} already exists. Choose another name, or pass force=True (--force) "
            "to replace it."
        )


def refuse_unwritable(path: Path) -> None:
    """Refuse a place where no file can be written, whatever is there now."""
    try:
        if path.is_dir():
            raise QqwError(f"{path} is a folder. Give the name of a file to write.")
        if path.exists() and not path.is_file():
            raise QqwError(f"{path} is not an ordinary file. Choose another name.")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir():
            raise QqwError(f"Cannot write {path}: {folder} is a file. Choose another folder.")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise QqwError(f"Cannot write {path}: {folder} is read-only. Choose another folder.")
    except OSError as error:
        raise _cannot_write(path, error) from error


def remove_own(paths: Iterable[Path]) -> None:
    """Remove those of these files that `force` could replace, and leave the others."""
    files = list(paths)
    kept = reasons_to_keep(files)
    for path in files:
        if path not in kept:
            path.unlink(missing_ok=True)


@contextmanager
def atomic_path(path: str | os.PathLike[str], *, force: bool, kind: Kind = "fit") -> Iterator[Path]:
    """Yield a temporary path, and move what was written there to `path` on success.

    Missing folders are created. After an error or Ctrl-C, `path` is as it was before.
    """
    path = destination(path)
    refuse_existing([path], force=force, kind=kind)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # A folder beside the target: the move stays on one file system, and the draft keeps its
        # suffix and gets ordinary permissions, which a temporary file would not.
        with tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=path.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())  # network drives report a full disk only now
            refuse_existing([path], force=force, kind=kind)  # it may have appeared meanwhile
            record(path, draft, kind)
            draft.replace(path)
    except OSError as error:
        raise _cannot_write(path, error) from error


def write_table(
    frame: pd.DataFrame,
    path: str | os.PathLike[str],
    *,
    force: bool,
    kind: Kind = "table of results",
) -> None:
    """Write a CSV file that is safe to open in a spreadsheet.

    Text that starts with ``=``, ``+``, ``-`` or ``@`` and is not a number gets a leading
    apostrophe, which `read_trials` removes. The file is UTF-8; if it is not plain ASCII it starts
    with a byte-order mark, without which Excel garbles ``Zoë``. The index is written only if it
    has a name.
    """
    named = [name for name in frame.index.names if name is not None and name not in frame]
    safe = frame.reset_index(named) if named else frame.copy()
    for position, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = safe.iloc[:, position].astype("str")
            safe.isetitem(position, cells.map(_escape_formula, na_action="ignore"))
    safe.columns = pd.Index([_escape_formula(str(name)) for name in safe.columns])
    # With this line end the csv module quotes both CR and LF, so neither can start a new row.
    text = safe.to_csv(index=False, lineterminator="\r\n")
    with atomic_path(path, force=force, kind=kind) as draft:
        draft.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig"))


def write_tables(
    tables: Mapping[str, pd.DataFrame], folder: str | os.PathLike[str], *, force: bool
) -> None:
    """Write tables into a folder, by file name. If one would be refused, none is written."""
    files = {expand_home(folder) / name: table for name, table in tables.items()}
    refuse_existing(files, force=force)
    for path, table in files.items():
        write_table(table, path, force=force)


def unescape_formula(text: str) -> str:
    """Remove the apostrophes that `write_table` adds."""
    return _ESCAPED.sub("", text) if "'" in text else text


def _escape_formula(text: str) -> str:
    return text if _SIGNED_NUMBER.fullmatch(text) else _UNESCAPED.sub("'", text)


def _cannot_write(path: Path, error: OSError) -> QqwError:
    cause = os.strerror(error.errno) if error.errno else error
    return QqwError(f"Cannot write {path}: {cause}. Free some space, or choose another folder.")
