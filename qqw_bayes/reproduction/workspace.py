"""Where a reproduction keeps each finished fit and part, so that it can stop and go on."""

import os
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from qqw_bayes import __version__
from qqw_bayes.comparison.comparable import require_comparable
from qqw_bayes.data import datasets
from qqw_bayes.data.journal import Journal
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import ConvergenceWarning, QqwError
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.fitting import fit
from qqw_bayes.inference.loading import load
from qqw_bayes.models.model import Model
from qqw_bayes.models.problem import Problem

Tables = dict[str, pd.DataFrame]
FITS = "fits"
STAMP = Path("saved", "run.json")
# Raise this when the same version and seed would give other results.
_FORMAT = 2
_METHODS = ("mle", "map", "mcmc")
_FIT_COLUMNS = ["dataset", "model", "method", "variant", "converged", "verdict", "file"]


class Workspace:
    """A folder of saved work, with the settings that all of it shares."""

    def __init__(
        self,
        folder: Path,
        seed: int = 1,
        mirror: str | os.PathLike[str] | None = None,
        cores: int | None = None,
        progress: bool = True,
    ) -> None:
        self.folder, self.seed, self.cores, self.progress = folder, seed, cores, progress
        self._mirror, self._saved = mirror, folder / STAMP.parent
        description = {"version": __version__, "seed": seed, "defaults": _FORMAT}
        self.journal = Journal(folder / STAMP, self._saved, description)
        self._trials: dict[str, Trials] = {}
        self._optima: dict[Path, Fit] = {}
        self._used: list[list] = []

    def say(self, text: str) -> None:
        if self.progress:
            print(text, file=sys.stderr, flush=True)

    def check_folder(self, parts: Iterable[str], force: bool) -> None:
        """Refuse a folder that holds what this run may not replace."""
        fits = [x for method in _METHODS for x in self._saved.glob(f"*/{method}-*.nc")]
        self.journal.check([*fits, *map(self.journal.path, parts)], force)

    def trials(self, dataset: str) -> Trials:
        if dataset not in self._trials:
            self._trials[dataset] = datasets.load(dataset, mirror=self._mirror, quiet=True)
        return self._trials[dataset]

    def fit(
        self,
        dataset: str,
        model: Model,
        method: str,
        variant: str = "",
        trials: Trials | None = None,
    ) -> Fit:
        """A saved fit or, failing that, a new one, which is saved.

        `variant` names what sets it apart from other fits of the model by this method, such as
        `trials` that are not the whole dataset.
        """
        name = re.sub(r"[^\w+-]+", "_", "-".join(filter(None, [method, model.name, variant])))
        path = self._saved / dataset / f"{name}.nc"
        trials = trials or self.trials(dataset)
        found = self._saved_fit(path, trials, model, method)
        if found is None:
            started = time.perf_counter()
            # The table of fits says which did not converge, and so does the report.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                found = fit(
                    trials, model, method, seed=self.seed, cores=self.cores, progress=self.progress
                )
            path.unlink(missing_ok=True)  # damaged, or passed by check_folder
            found.save(path)
            state = "" if found.converged else ": NOT CONVERGED"
            self.say(f"  Fitted {dataset}/{name} in {time.perf_counter() - started:.0f} s{state}")
        if method != "mcmc":
            self._optima[path] = found
        file = path.relative_to(self.folder).as_posix()
        self._used.append(
            [dataset, model.name, method, variant, found.converged, found.verdict, file]
        )
        return found

    def _saved_fit(self, path: Path, trials: Trials, model: Model, method: str) -> Fit | None:
        try:
            saved = self._optima.get(path) or load(path)
            problem = Problem(trials, model)
            require_comparable({"saved": saved.problem, "wanted": problem})
        except QqwError:  # it is missing, damaged, or of other trials
            return None
        same_group = saved.problem.design.block_size == problem.design.block_size
        if saved.pooling == "hierarchical" and not same_group:
            return None
        made = (saved.model.name, saved.model.parameters, saved.method, saved.seed)
        wanted = (model.name, model.parameters, method, self.seed)
        return saved if made == wanted and saved.versions["qqw-bayes"] == __version__ else None

    def saved_tables(self, name: str) -> Tables | None:
        saved = self.journal.load(name)
        return {key: pd.DataFrame(columns) for key, columns in saved.items()} if saved else None

    def tables(self, name: str, compute: Callable[[], Tables]) -> Tables:
        """Saved tables or, failing that, new ones. The table `FITS` lists the fits behind them."""
        found = self.saved_tables(name)
        if found is None:
            first = len(self._used)
            found = compute()
            used = pd.DataFrame(self._used[first:], columns=_FIT_COLUMNS)
            found[FITS] = used.drop_duplicates(ignore_index=True)
            self.journal.save(name, {key: table.to_dict("list") for key, table in found.items()})
        self._used += found[FITS].to_numpy().tolist()
        return found
