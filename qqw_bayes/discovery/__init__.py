"""Find a learning rule in reports or choices, and test whether it is real."""

from qqw_bayes.discovery.analysis import discover
from qqw_bayes.discovery.equation_recovery import recover_equation
from qqw_bayes.discovery.result import Discovery, ReportDiscovery
from qqw_bayes.discovery.stable_point import stable_point_test, stable_points

__all__ = [
    "Discovery",
    "ReportDiscovery",
    "discover",
    "recover_equation",
    "stable_point_test",
    "stable_points",
]
