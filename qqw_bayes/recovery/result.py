"""What a recovery study found."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from qqw_bayes.errors import QqwError
from qqw_bayes.recovery import accuracy, confusion, effects, wording
from qqw_bayes.recovery.study import SIZE
from qqw_bayes.recovery.study_result import StudyResult


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(StudyResult):
    """How well parameters and models were recovered. Printing it gives the conclusion.

    In every table, ``model`` is the simulated model, and ``n_subjects`` and ``n_trials`` give the
    size of the experiment.

    Attributes
    ----------
    estimates : DataFrame
        Each subject's ``true`` value and ``estimate`` of each parameter, under the model that made
        the data, with a 90% interval and the fit's ``status``.
    group_estimates : DataFrame
        The same for each replication's effects and, if hierarchical, its medians.
    fits : DataFrame
        Each subject's scores under each ``fitted`` model, and the fit's ``status``.
    sources : dict
        Where each model's true values came from, in words.
    study : Study
    """

    estimates: pd.DataFrame
    group_estimates: pd.DataFrame
    sources: dict[str, str]

    @property
    def is_grid(self) -> bool:
        """Whether experiments of several sizes were simulated."""
        return self.study.is_grid

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """One row per model and parameter: correlations, bias, RMSE and coverage.

        ``median_error`` is the median absolute error, and ``coverage`` that of 90% intervals.
        Columns that end in ``_se`` are Monte Carlo errors.
        """
        together = self.study.hierarchical and self.study.replications > 1
        return accuracy.accuracy(self.estimates, together)

    @cached_property
    def group(self) -> pd.DataFrame | None:
        """Bias, RMSE and coverage of the group's medians and effects, if they were estimated."""
        if self.group_estimates.empty or not self.study.hierarchical:
            return None
        table = accuracy.accuracy(self.group_estimates, True)
        return table.drop(columns=["true_sd", *table.filter(like="correlation")])

    @cached_property
    def tradeoffs(self) -> pd.DataFrame:
        """One row per pair of parameters: the rank correlation between their errors."""
        return accuracy.tradeoffs(self.estimates)

    @cached_property
    def confusion(self) -> pd.DataFrame | None:
        """For each simulated model (rows), the share that each fitted model wins (columns)."""
        return self.confusion_by(self.study.criterion) if self.study.criterion else None

    @cached_property
    def inversion(self) -> pd.DataFrame | None:
        """For each winning model (columns), the probability of each simulated one (rows)."""
        return None if self.confusion is None else confusion.inversion(self.confusion)

    @cached_property
    def power(self) -> pd.DataFrame | None:
        """For each effect of a population, the share of replications that find it.

        An effect is found if a two-sided test at 5%, or a 95% interval, gives its true sign. Where
        it is truly 0, ``power`` is the share of false alarms.
        """
        table = effects.power(self.group_estimates)
        return table if len(table) else None

    def confusion_by(self, criterion: str, level: str | None = None) -> pd.DataFrame:
        """The confusion matrix by another criterion, or at another level, without fitting again.

        Parameters
        ----------
        criterion : {"bic", "loo", "waic", "evidence", "selection"}
        level : {"subject", "study"}, optional
            By default the study's own.

        Examples
        --------
        >>> from qqw_bayes import recover
        >>> result = recover(["random", "wsls"], "bandit", subjects=20, trials=50, cores=1, seed=1)
        >>> result.confusion_by("bic", "study").to_numpy().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        level = confusion.settle_level(criterion, level, self.study.level)
        if not self.study.criterion:
            raise QqwError("A confusion matrix needs a study of two or more models.")
        if confusion.CRITERIA[criterion].column not in self.fits:
            raise QqwError(
                f"This study did not compute {criterion}. Run it with criterion={criterion!r}."
            )
        table = confusion.confusion(self.fits, list(self.study.fitted), criterion, level)
        return table if self.is_grid else table.droplevel(SIZE)

    def at(self, table: pd.DataFrame, size: tuple[int, int] | None = None) -> pd.DataFrame:
        """The rows of a table for one number of subjects and trials: by default the largest."""
        return self.study.at(table, size)

    @property
    def title(self) -> str:
        return f"Recovery of {', '.join(self.study.fitted)}"

    @cached_property
    def conclusion(self) -> list[str]:
        """The findings in sentences, the main one first."""
        return wording.conclusion(
            self.study, self.parameters, self.tradeoffs, self.confusion, self.power
        )

    def _shown(self) -> dict[str, pd.DataFrame]:
        keys = ["model", "parameter", *(SIZE if self.is_grid else [])]
        figures = self.parameters.set_index(keys)[accuracy.FIGURES].round(4)
        shown = {"Parameters": figures}
        if self.is_grid:
            by_size = figures["rank_correlation"].unstack(SIZE, sort=False)
            shown = {"Rank correlation of estimates with true values": by_size}
        if self.confusion is not None:
            shown["Share won by each fitted model"] = self.confusion.round(3)
        if self.power is not None:
            shown["Power"] = self.power.set_index(keys)[["true", "power", "power_se"]].round(3)
        return shown

    def _files(self) -> dict[str, pd.DataFrame | None]:
        return {
            "estimates.csv": self.estimates,
            "parameters.csv": self.parameters,
            "tradeoffs.csv": self.tradeoffs if len(self.tradeoffs) else None,
            "group.csv": self.group,
            "power.csv": self.power,
            "scores.csv": self.fits.drop(columns="reason") if self.study.criterion else None,
            "confusion.csv": self.confusion,
            "inversion.csv": self.inversion,
        }
