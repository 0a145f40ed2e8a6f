"""Where a command's results go."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import qqw_bayes as qb
from qqw_bayes.cli.messages import say
from qqw_bayes.data.ledger import reasons_to_keep
from qqw_bayes.data.write import destination, refuse_existing, remove_own, write_table
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.summaries import has_correlation_table
from qqw_bayes.models.problem import Problem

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
        return destination(self.folder).joinpath(*names)

    def check(self, names: Iterable[str], stale: Iterable[str] = ()) -> None:
        """Refuse, before long work, what could not be written after it.

        `names` will be written. `stale` are names that another run of the command could have left.
        """
        if not self.folder:
            return
        written = [self.path(name) for name in (*names, *[REPORT] * self.report)]
        others = [path for name in (*stale, REPORT) if (path := self.path(name)) not in written]
        kept = reasons_to_keep(others)
        refuse_existing([*written, *(p for p in others if p not in kept)], force=self.force)
        for path, reason in kept.items():
            say(f"Warning: {path} {reason}, so it stays. It is not a result of this run.")

    def discard(self, *names: str) -> None:
        """Remove what described the results that are being replaced, if it is ours to remove."""
        if self.folder and self.force:
            remove_own(map(self.path, names))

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


def fit_files(problem: Problem, pooling: str) -> list[str]:
    """Those of `FIT_FILES` that a fit of this model will have."""
    model, grouped = problem.model, pooling == "hierarchical"
    tables = {
        "subjects": True,
        "group": grouped,
        "effects": model.formulas,
        "contrasts": grouped and model.varying,
        "correlations": has_correlation_table(problem, pooling),
        "reliability": model.retest is not None,
    }
    return [FIT_FILES[0], *(f"{name}.csv" for name in _TABLES if tables[name])]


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
