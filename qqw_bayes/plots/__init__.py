"""Plots. Each returns a matplotlib figure, and none touches pyplot or its settings."""

from qqw_bayes.plots.calibration import calibration
from qqw_bayes.plots.checks import predictive
from qqw_bayes.plots.comparison import comparison, selection
from qqw_bayes.plots.designs import contrasts, effects, medians, reliability
from qqw_bayes.plots.discovery import changes, sparsity_path, term_evidence
from qqw_bayes.plots.estimates import posteriors, subjects
from qqw_bayes.plots.games import game, trajectory
from qqw_bayes.plots.recovery import confusion, design, recovery, tradeoffs
from qqw_bayes.plots.reproduction import reproduced

__all__ = [
    "calibration",
    "changes",
    "comparison",
    "confusion",
    "contrasts",
    "design",
    "effects",
    "game",
    "medians",
    "posteriors",
    "predictive",
    "recovery",
    "reliability",
    "reproduced",
    "selection",
    "sparsity_path",
    "subjects",
    "term_evidence",
    "tradeoffs",
    "trajectory",
]
