"""What the results of all studies share: their failures, their files, and how they print."""

import os
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from qqw_bayes.data.trials import Trials
from qqw_bayes.data.write import destination, write_table, write_tables
from qqw_bayes.inference import display
from qqw_bayes.recovery.study import FAILED, NOT_CONVERGED, OK, Study

FIT_COLUMNS = ("fitted", "status", "reason")
_METHODS = {"mle": "maximum likelihood", "map": "posterior mode", "mcmc": "MCMC"}


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult(display.Shown):
    study: Study
    fits: pd.DataFrame

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    @abstractmethod
    def conclusion(self) -> list[str]: ...

    @abstractmethod
    def _shown(self) -> dict[str, pd.DataFrame]:
        """The tables to print, by caption."""

    @abstractmethod
    def _files(self) -> dict[str, pd.DataFrame | None]:
        """The tables to save, by file name."""

    @property
    def seed(self) -> int:
        return self.study.seed

    @cached_property
    def _attempts(self) -> pd.DataFrame:
        """One row per fit: a subject's or, if hierarchical, a replication's."""
        table = self.fits.loc[:, :"reason"]
        return table.drop(columns="subject").drop_duplicates() if self.study.hierarchical else table

    @property
    def n_fits(self) -> int:
        return len(self._attempts)

    @property
    def n_failed(self) -> int:
        return int((self._attempts["status"] == FAILED).sum())

    @property
    def failures(self) -> pd.DataFrame:
        """The fits that failed or did not converge."""
        return self._attempts[self._attempts["status"] != OK].reset_index(drop=True)

    @property
    def cautions(self) -> list[str]:
        """How many fits failed or did not converge, and how they were counted."""
        failures, sentences = self.failures, []
        if self.n_failed:
            first = failures.loc[failures["status"] == FAILED, "reason"].iloc[0]
            sentences.append(
                f"{self.n_failed:,} of {self.n_fits:,} fits FAILED, and count against every share. "
                f"The first reason: {first}"
            )
        if count := (failures["status"] == NOT_CONVERGED).sum():
            remedy = "draws or budget" if self.study.how["method"] == "mcmc" else "starts"
            sentences.append(
                f"{count:,} of {self.n_fits:,} fits have NOT CONVERGED. They count as they stand; "
                f"raise {remedy} to settle them."
            )
        return sentences

    @property
    def how(self) -> str:
        """The fitting method, in words."""
        method = _METHODS[self.study.how["method"]]
        return f"hierarchical {method}" if self.study.hierarchical else f"{method} per subject"

    @property
    def extent(self) -> str:
        """How much was simulated, in words."""
        subjects, trials = (
            " or ".join(f"{count:,}" for count in sorted(set(counts)))
            for counts in zip(*self.study.sizes, strict=True)
        )
        if isinstance(self.study.environment, Trials):
            trials = f"a median of {trials}"
        count = self.study.replications
        times = f"{count:,} studies of " * (count > 1)
        each = " from each model" * (len(self.study.simulated) > 1)
        return f"{times}{subjects} subjects with {trials} trials{each}"

    @property
    def subtitle(self) -> str:
        world = self.study.environment
        task = world.task if isinstance(world, Trials) else world.task_name
        return f"{self.extent}; {task} task; {self.how}; seed {self.seed}"

    def _present_files(self) -> dict[str, pd.DataFrame]:
        files = self._files() | {"failures.csv": self.failures if len(self.failures) else None}
        return {name: table for name, table in files.items() if table is not None}

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the tables into a folder, as CSV files."""
        write_tables(self._present_files(), folder, force=force)

    def complete(self, folder: str | os.PathLike[str] | None) -> None:
        """Write those tables that the study's own folder still lacks."""
        if folder is None:
            return
        for name, table in self._present_files().items():
            if not os.path.lexists(path := destination(folder) / name):
                write_table(table, path, force=False)

    def _blocks(self) -> list[display.Block]:
        return [
            display.Block("lead", self.title),
            *display.texts("text", [self.subtitle, *self.conclusion]),
            *display.texts("caution", self.cautions),
            *(display.table(frame, caption) for caption, frame in self._shown().items()),
        ]
