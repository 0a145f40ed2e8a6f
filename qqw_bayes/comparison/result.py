"""The result of comparing fits: its tables, and what they mean in words."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from qqw_bayes.comparison import conclusions, wording
from qqw_bayes.comparison.adequacy import Chance, against_chance, gross_misses
from qqw_bayes.comparison.display import Verdict
from qqw_bayes.comparison.perseveration import Perseveration
from qqw_bayes.comparison.ranking import Scores
from qqw_bayes.data.write import write_table
from qqw_bayes.errors import QqwError
from qqw_bayes.inference import display
from qqw_bayes.inference.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Verdict):
    """Models in order, the best first. It can be indexed like its DataFrame, `table`.

    To show one in full, give its `conclusion`, `overview()`, ``with_kernel.overview()`` if there
    is one, `cautions` and `notes`. The texts speak for both tables.

    Attributes
    ----------
    fits : dict
        The fits by label, in the table's order.
    scores : Scores
        The figures behind the tables.
    perseveration : Perseveration or None
        The test, if one was made: the ``model`` tested, ``p``, and if any ``pattern`` is ``found``.
    with_kernel : Comparison or None
        If one was found, the comparison of the models refitted with ``+kernel``.
    origins : dict
        For each label in `with_kernel`, the label here.
    """

    fits: dict[str, Fit]
    scores: Scores
    perseveration: Perseveration | None = None
    with_kernel: Comparison | None = None
    origins: dict[str, str] = field(default_factory=dict)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per model, with the columns of comparison.csv, indexed by the labels."""
        converged = [fit.converged for fit in self.fits.values()]
        table = self.scores.totals.loc[list(self.fits)].assign(converged=converged)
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

    @property
    def converged(self) -> bool:
        """Whether every fit has converged, and every refit."""
        return all(fit.converged for fit in self.every_fit.values())

    @property
    def _deciding(self) -> Comparison:
        return self.with_kernel or self

    @property
    def every_fit(self) -> dict[str, Fit]:
        """Any refits with ``+kernel``, the best first, and then `fits`."""
        return self._deciding.fits | self.fits

    @property
    def winner(self) -> str | None:
        """The label of the model that the conclusion is for, or None if no lead can be relied on.

        Its lead is clear, with ``+kernel`` if there were refits, and every fit has converged.
        """
        last = self._deciding
        if len(self) < 2 or not (self.converged and last.scores.is_clear(last.criterion)):
            return None
        if not (self.perseveration and self.perseveration.found):
            return self.best
        # A leader that cannot take the kernel may have lost to the kernel, and not to a rule.
        overtaken = self.best in last.fits and self.best != last.best
        return None if last is self or overtaken else self.origins[last.best]

    @cached_property
    def chance(self) -> Chance | None:
        """The first model's fit against chance, with ``+kernel`` if there were refits."""
        last = self._deciding
        return against_chance(last.fits[last.best], last.best, last.scores)

    @cached_property
    def misses(self) -> pd.DataFrame | None:
        """The predictive checks that this model grossly fails. None if it cannot be simulated."""
        last = self._deciding
        try:
            return gross_misses(last.fits[last.best])
        except QqwError:
            return None

    @cached_property
    def conclusion(self) -> str:
        """Which model leads, whether clearly and despite perseveration, and how well it fits."""
        last, test = self._deciding, self.perseveration
        said = wording.alarm(self.fits | last.fits)
        if test and self.with_kernel:
            said += conclusions.after_refits(test, self.scores, last.scores, self.origins)
        else:
            said += conclusions.ranking(self.fits, self.scores)
            said += conclusions.without_refits(test) if test and test.found else []
        return " ".join(said + conclusions.adequacy(last.best, self.chance, self.misses))

    @cached_property
    def cautions(self) -> list[str]:
        """What might make the ranking mislead: that with ``+kernel``, if there were refits."""
        return wording.cautions(self._deciding.fits, self._deciding.scores)

    @cached_property
    def notes(self) -> list[str]:
        """How the figures were computed."""
        said = wording.notes(self._deciding.fits, self._deciding.scores)
        return said + wording.perseveration_notes(self.fits, self.perseveration)

    def _tables(self) -> list[display.Block]:
        refits = [self.with_kernel.overview()] if self.with_kernel else []
        return super()._tables() + [display.table(x, "Refitted with +kernel:") for x in refits]

    def overview(self) -> pd.DataFrame:
        """The table in short, as text: each criterion, its difference, and the subjects won."""
        table, criteria, columns = self.table, self.scores.criteria, []
        for name, title in wording.TITLES.items():
            if name in criteria:
                pairs = zip(table[f"{name}_diff"], table[f"{name}_diff_se"], strict=True)
                columns.append((title, table[name].map("{:,.1f}".format).tolist()))
                # More than three differences would not fit on a line.
                if name in self.scores.verdicts or len(criteria) < 4:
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
