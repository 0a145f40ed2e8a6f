"""Sum subjects' scores, and rank the models by them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.comparison.gaps import TIE, Gap, large_lead

# The sign that makes more better.
SIGNS = {"elpd_loo_subject": 1, "bic": -1, "aic": -1, "elpd_loo": 1, "elpd_waic": 1}
# The first of these that a comparison has ranks its models.
_PRECEDENCE = ("elpd_loo_subject", "elpd_loo", "bic")


def by_figure(by_model: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Turn each model's table of figures into each figure's table of models."""
    first = next(iter(by_model.values()))
    return {
        figure: pd.DataFrame({k: table[figure] for k, table in by_model.items()}, first.index)
        for figure in first
    }


@dataclass(frozen=True)
class Scores:
    """Figures with one column for each model.

    Attributes
    ----------
    by_subject : dict of DataFrame
        ``n_obs``, ``bic``, ``aic`` and ``settled``; for MCMC also ``elpd_loo``, ``p_loo``,
        ``elpd_waic``, ``p_waic`` and ``n_high_k``, by trial; with a hierarchical fit also
        ``elpd_loo_subject``, its ``_mcse``, ``subject_pareto_k`` and ``subject_reliable``.
    by_trial : dict of DataFrame
        For MCMC: ``elpd_loo``, ``elpd_waic`` and ``high_k``.
    """

    by_subject: dict[str, pd.DataFrame]
    by_trial: dict[str, pd.DataFrame]

    @cached_property
    def criteria(self) -> list[str]:
        """Those that have figures. BIC and AIC are blank if blind to how the models differ."""
        present = (name for name in SIGNS if name in self.by_subject)
        return [name for name in present if not np.isnan(self.by_subject[name].to_numpy()).all()]

    @property
    def verdicts(self) -> list[str]:
        """The criteria that the conclusion speaks of, beginning with the one that ranks."""
        return [name for name in _PRECEDENCE if name in self.criteria]

    @property
    def criterion(self) -> str:
        return self.verdicts[0]

    def order(self, criterion: str) -> list[str]:
        """The labels, from the best to the worst."""
        figures = self.by_subject[criterion]
        totals = SIGNS[criterion] * np.nansum(figures.to_numpy(), axis=0)
        return figures.columns[np.argsort(-totals, kind="stable")].tolist()

    def gap(self, criterion: str, leader: str, rival: str) -> Gap:
        units = self.by_subject[criterion]
        if len(units) == 1:
            units = self.by_trial.get(criterion, units)
        return Gap(SIGNS[criterion] * (units[leader] - units[rival]), large_lead(criterion))

    def is_clear(self, criterion: str) -> bool:
        """Whether the first model has a clear lead over every other."""
        leader, *rivals = self.order(criterion)
        return all(self.gap(criterion, leader, rival).clear for rival in rivals)

    def is_tied(self, criterion: str, model: str) -> bool:
        """Whether this model shares first place."""
        leader, *rivals = self.order(criterion)
        level = [rival for rival in rivals if self.gap(criterion, leader, rival).total <= TIE]
        return bool(level) and model in (leader, *level)

    def _n_best(self, criterion: str) -> NDArray:
        """For how many subjects each model is the best. A tie counts for none."""
        merit = SIGNS[criterion] * self.by_subject[criterion].to_numpy()
        at_top = merit >= merit.max(axis=1, keepdims=True) - TIE
        return at_top[at_top.sum(axis=1) == 1].sum(axis=0)

    @cached_property
    def totals(self) -> pd.DataFrame:
        """One row per model. Differences are from the model that is best by that criterion."""
        columns: dict[str, Any] = {}
        for name in (name for name in SIGNS if name in self.by_subject):
            if name not in self.criteria:
                columns |= {name + end: np.nan for end in ("", "_diff", "_diff_se", "_n_best")}
                continue
            order, total = self.order(name), self.by_subject[name].sum()
            errors = {rival: self.gap(name, order[0], rival).se for rival in order[1:]}
            columns[name] = total
            columns[f"{name}_diff"] = total - total[order[0]]
            columns[f"{name}_diff_se"] = pd.Series({order[0]: 0.0} | errors)
            columns[f"{name}_n_best"] = self._n_best(name)
            if name in self.by_trial:
                columns[f"{name}_unit"] = "trial"
            if name == "elpd_loo_subject":
                columns[f"{name}_mcse"] = (self.by_subject[f"{name}_mcse"] ** 2).sum() ** 0.5
                columns["n_unreliable_subjects"] = (~self.by_subject["subject_reliable"]).sum()
        for name in ("p_loo", "p_waic", "n_high_k", "n_obs"):
            if name in self.by_subject:
                columns[name] = self.by_subject[name].sum()
        return pd.DataFrame(columns, self.by_subject[self.criterion].columns)
