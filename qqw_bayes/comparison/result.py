"""The result of comparing fits: its tables, and what they mean in words."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from qqw_bayes.comparison import wording
from qqw_bayes.comparison.display import Verdict
from qqw_bayes.comparison.ranking import Scores
from qqw_bayes.data.write import write_table
from qqw_bayes.inference.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Verdict):
    """Models in order, the best first. It can be indexed like its DataFrame, `table`.

    Attributes
    ----------
    fits : dict
        The fits by label, in the table's order.
    scores : Scores
        The figures behind the tables.
    """

    fits: dict[str, Fit]
    scores: Scores

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per model, with the columns of comparison.csv, indexed by the labels."""
        converged = {label: fit.converged for label, fit in self.fits.items()}
        table = self.scores.totals().loc[list(self.fits)].assign(converged=pd.Series(converged))
        table.insert(0, "model", table.index)
        return table

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """One row per subject, and columns by figure and model: ``subjects["bic"]["rw"]``."""
        return pd.concat({k: v[list(self.fits)] for k, v in self.scores.by_subject.items()}, axis=1)

    @property
    def criterion(self) -> str:
        """What ranks the models: ``"elpd_loo_subject"``, ``"elpd_loo"`` (by trial) or ``"bic"``."""
        return self.scores.criterion

    @cached_property
    def conclusion(self) -> str:
        """Which model leads, and whether clearly: by a large difference, beyond its error."""
        return wording.conclusion(self.fits, self.scores)

    @cached_property
    def cautions(self) -> list[str]:
        """What might make this ranking mislead."""
        return wording.cautions(self.fits, self.scores)

    @cached_property
    def notes(self) -> list[str]:
        """How the figures were computed."""
        return wording.notes(self.fits, self.scores)

    def overview(self) -> pd.DataFrame:
        """The table in short, as text: each criterion, its difference, and the subjects won."""
        table, columns = self.table, []
        for name, title in wording.TITLES.items():
            if name in self.scores.criteria:
                pairs = zip(table[f"{name}_diff"], table[f"{name}_diff_se"], strict=True)
                columns.append((title, table[name].map("{:,.1f}".format).tolist()))
                # Four differences would not fit on a line, and WAIC's all but repeats trial LOO's.
                if name != "elpd_waic" or len(self.scores.criteria) < 4:
                    columns.append(("diff (SE)", [_difference(*pair) for pair in pairs]))
        columns.insert(
            2, ("best for", table[f"{self.criterion}_n_best"].map("{:,}".format).tolist())
        )
        titles, cells = zip(*columns, strict=True)
        return pd.DataFrame(list(cells), list(titles), wording.marked(self.fits)).T

    def to_csv(
        self, path: str | os.PathLike[str] | None = None, *, force: bool = False, index: Any = None
    ) -> str | None:
        """Write comparison.csv, or return its text. The labels are a column, whatever `index`."""
        if not isinstance(path, str | os.PathLike):
            return self.table.to_csv(path, index=False)
        write_table(self.table, path, force=force)
        return None

    def __getitem__(self, key: Any) -> Any:
        return self.table[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "table":
            raise AttributeError(name)
        return getattr(self.table, name)

    def __iter__(self) -> Any:
        return iter(self.table)

    def __len__(self) -> int:
        return len(self.fits)


def _difference(difference: float, se: float) -> str:
    if difference == 0 and not se > 0:
        return "0"
    return f"{difference:+,.1f}" + ("" if pd.isna(se) else f" ({se:,.1f})")
