"""The ways to run a Stan program. No other code imports llvmlite, stanli or cmdstanpy."""

from importlib import import_module
from typing import Any, Protocol, cast

from numpy.typing import NDArray

from qqw_bayes.engines.nuts import NutsRun

ENGINES = ("embedded", "cmdstan")


class Engine(Protocol):
    """What each engine's module provides."""

    def sample(
        self, code: str, data: dict[str, Any], run: NutsRun
    ) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        """Run NUTS. Return its variables and its statistics, shaped (chain, draw, ...)."""

    def version(self) -> str:
        """Name what runs the programs, or raise a QqwError that says how to install it."""


def get_engine(name: str) -> Engine:
    return cast(Engine, import_module(f"{__name__}.{name}"))
