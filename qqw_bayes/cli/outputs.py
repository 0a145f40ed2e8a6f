"""Where a command's results go."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import qqw_bayes as qb
from qqw_bayes.cli.messages import say
from qqw_bayes.data.write import refuse_existing, write_table
from qqw_bayes.inference.fit import Fit

REPORT = "report.html"
_TABLES = ("subjects", "group", "effects", "contrasts", "correlations", "reliability")
FIT_FILES = ("fit.nc", *(f"{name}.csv" for name in _TABLES))
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


@dataclass(frozen=True)
class Outputs:
    """A folder for results. With None for a folder, nothing is written."""

    folder: Path | None
    force: bool = False
    report: bool = True

    def path(self, *names: str) -> Path:
        assert self.folder
        return self.folder.expanduser().joinpath(*names)

    def check(self, names: Iterable[str]) -> None:
        """Refuse, before long work, what could not be written after it."""
        if self.folder:
            refuse_existing(map(self.path, [*names, REPORT]), force=self.force)

    def discard(self, *names: str) -> None:
        """Remove what described the results that are being replaced."""
        if self.folder and self.force:
            for name in names:
                self.path(name).unlink(missing_ok=True)

    def write_fit(self, fit: Fit, subfolder: str = "") -> None:
        if not self.folder:
            return
        fit.save(self.path(subfolder, FIT_FILES[0]), force=self.force)
        self.discard(*(str(Path(subfolder, name)) for name in (*FIT_FILES[1:], REPORT)), REPORT)
        contrasts = fit.contrasts() if fit.has_contrasts else None
        for name in _TABLES:
            table = contrasts if name == "contrasts" else getattr(fit, name)
            if table is not None:
                # A file is read apart from the warnings that came with it.
                table = table if "converged" in table else table.assign(converged=fit.converged)
                write_table(table, self.path(subfolder, f"{name}.csv"), force=self.force)

    def finish(self, result: Any) -> None:
        """Write the report, last of all, and say where everything is."""
        if not self.folder:
            return
        say(f"The results are in {self.folder}.")
        self.discard(REPORT)
        if self.report:
            qb.report(result, self.path(REPORT), force=self.force)
            say(f"Open {self.path(REPORT)} for the report.")


def folder_names(labels: Iterable[str]) -> list[str]:
    """A harmless name for each model's folder, distinct even where letter case is ignored.

    Examples
    --------
    >>> folder_names(["rw+gain", "a*r/../Q", "A*r/../Q", "nul"])
    ['rw+gain', 'a_r_Q', 'A_r_Q-2', 'nul-2']
    """
    names: list[str] = []
    for label in labels:
        name = stem = re.sub(r"[^A-Za-z0-9+-]+", "_", label)[:60].strip("_+-") or "model"
        count = 1
        while name.lower() in map(str.lower, names) or _WINDOWS_DEVICE.fullmatch(name):
            count += 1
            name = f"{stem}-{count}"
        names.append(name)
    return names
