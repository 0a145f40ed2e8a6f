"""Discover, fit and compare reward-learning rules."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0.dev0"

# Public names load on first use, so that `qqw --help` imports neither pandas nor Stan.
_HOMES = {
    "Calibration": "recovery.calibration",
    "Comparison": "comparison.result",
    "ConvergenceWarning": "errors",
    "Discovery": "discovery.result",
    "Fit": "inference.fit",
    "Model": "models.model",
    "QqwError": "errors",
    "Recovery": "recovery.result",
    "Reproduction": "reproduction.result",
    "Rule": "models.rules",
    "Selection": "comparison.prevalence",
    "Trials": "data.trials",
    "calibrate": "recovery.calibration",
    "compare": "comparison.compare",
    "discover": "discovery.analysis",
    "estimates_table": "pages.estimates",
    "fit": "inference.fitting",
    "load": "inference.loading",
    "log_likelihood": "inference.scoring",
    "methods_text": "pages.report",
    "predictive": "simulation.predictive",
    "prior_predictive": "simulation.prior_check",
    "read_trials": "data.read",
    "recover": "recovery.analysis",
    "regressors": "simulation.regressors",
    "report": "pages.report",
    "reproduce": "reproduction.run",
    "select": "comparison.prevalence",
    "simulate": "simulation.simulate",
    "to_arviz": "simulation.for_arviz",
    "true_parameters": "simulation.population",
}
_SUBMODULES = {
    "datasets": "data.datasets",
    "discovery": "discovery",
    "environments": "simulation.environments",
    "plot": "plots",
}
__all__ = [*_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{_SUBMODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
