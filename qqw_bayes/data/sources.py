"""Find the files that a path, folder, pattern or archive stands for, and get their bytes."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any, NoReturn

from qqw_bayes.data.sheet import listed
from qqw_bayes.data.write import expand_home
from qqw_bayes.errors import QqwError

MAX_ROWS = 2_000_000
MAX_FILE_BYTES = 200_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# Experiment software leaves the second kinds beside its tables, so they count only on their own.
_PLAIN = (".csv", ".tsv", ".txt", *WORKBOOKS, ".parquet", ".pq")
_OTHER = (".json", ".jsonl", ".ndjson", ".mat", ".dta", ".sav", ".zsav", ".rds", ".rda", ".rdata")
_UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

Location = str | os.PathLike[str]


def kind(file: str) -> str:
    """A file's suffix, apart from that of its compression."""
    return unpacked_name(file).suffix.lower()


def unpacked_name(file: str) -> PurePath:
    path = PurePath(file)
    return path.with_suffix("") if path.suffix.lower() in _UNPACKERS else path


def read_files(location: Location) -> Iterator[tuple[str, bytes]]:
    """Each file's name, and its unpacked contents."""
    for path in _find_files(location):
        check_size(path, path.stat().st_size)
        if kind(path.name) == ".zip":
            yield from _read_archive(path)
        else:
            yield str(path), _unpack(str(path), path.read_bytes())


def is_one_file(location: Location, files: Sequence[str]) -> bool:
    """Whether the user named one file, or an archive that holds only one."""
    return len(files) == 1 and expand_home(location).is_file()


def _find_files(location: Location) -> list[Path]:
    path = expand_home(location)
    if not os.fspath(location):
        raise QqwError("The name of the file to read is empty.")
    if path.is_dir():
        inside = _tables([str(file) for file in path.iterdir() if file.is_file()])
        bids = [str(file) for file in path.glob("sub-*/**/*.tsv*")]
        found = _bids_tables(bids) or inside
        problem = f"The folder {path} has no {listed((*_PLAIN, *_OTHER), 'or')} file."
    elif path.exists():
        return [path]
    else:
        matches = glob.glob(str(path), recursive=True)  # noqa: PTH207
        found = _in_order([file for file in matches if Path(file).is_file()])
        problem = f"There is no file or folder {path}. The working folder is {Path.cwd()}."
    if not found:
        raise QqwError(problem)
    return list(map(Path, found))


def _bids_tables(files: list[str]) -> list[str]:
    return _in_order([f for f in files if re.search(r"sub-.*_(events|beh)\.tsv(\.gz)?$", f)])


def _tables(files: list[str]) -> list[str]:
    plain, other = ([f for f in _in_order(files) if kind(f) in kinds] for kinds in (_PLAIN, _OTHER))
    return plain or other


def _in_order(files: list[str]) -> list[str]:
    # macOS and Excel leave files of their own beside the user's.
    files = [file for file in files if not PurePath(file).name.startswith((".", "~$"))]
    return sorted(files, key=_running_order)


def _running_order(file: str) -> str:
    """Run 2 comes before run 10, and BIDS's session "post" after "pre"."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), file).replace("ses-post", "ses-~")


def _read_archive(path: Path) -> Iterator[tuple[str, bytes]]:
    try:
        with zipfile.ZipFile(path) as archive:
            names = _bids_tables(archive.namelist()) or _tables(archive.namelist())
            names = [name for name in names if not re.match(r"(?i)read.?me|licen", Path(name).name)]
            if not names:
                raise QqwError(f"{path} holds no {listed((*_PLAIN, *_OTHER), 'or')} file.")
            # zipfile reads no more of a member than its stated size.
            check_size(path, sum(archive.getinfo(name).file_size for name in names))
            total = 0
            for name in names:
                data = _unpack(f"{path}/{name}", archive.read(name))
                check_size(path, total := total + len(data))
                yield f"{path}/{name}", data
    except (zipfile.BadZipFile, RuntimeError, EOFError, zlib.error) as error:
        refuse_format(path, "a zip file", error, "Unpack it yourself, and give us the folder.")


def _unpack(file: str, data: bytes) -> bytes:
    opener = _UNPACKERS.get(PurePath(file).suffix.lower())
    if opener is None:
        return data
    try:
        with opener(io.BytesIO(data)) as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        refuse_format(file, "a compressed file", error, "Copy or download it again.")
    check_size(file, len(data))
    return data


def refuse_format(
    file: object, what: str, error: Exception, fix: str = "Export it again, or as CSV."
) -> NoReturn:
    raise QqwError(f"{file} cannot be opened as {what} ({error}). {fix}") from error


def check_size(file: object, size: int, limit: int = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise QqwError(
            f"{file} is larger, unpacked, than the limit of {limit // 10**6:,} MB for one file. "
            "Remove the columns that you do not need, or split it."
        )


def check_rows(source: object, count: int) -> None:
    if count > MAX_ROWS:
        raise QqwError(
            f"{source} has more rows than the limit of {MAX_ROWS:,}. Read the subjects in groups."
        )
