"""Plots. Each returns a matplotlib figure, and none touches pyplot or its settings."""

from qqw_bayes.plots.checks import predictive
from qqw_bayes.plots.comparison import comparison, selection
from qqw_bayes.plots.discovery import changes, sparsity_path, term_evidence
from qqw_bayes.plots.estimates import posteriors, subjects
from qqw_bayes.plots.games import game, trajectory

__all__ = [
    "changes",
    "comparison",
    "game",
    "posteriors",
    "predictive",
    "selection",
    "sparsity_path",
    "subjects",
    "term_evidence",
    "trajectory",
]
