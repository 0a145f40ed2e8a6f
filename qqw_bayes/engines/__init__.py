"""The ways to run a Stan program. No other code imports llvmlite, stanli or cmdstanpy."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol, cast

from numpy.typing import NDArray

ENGINES = ("embedded", "cmdstan")

# Stan's names for the statistics of a NUTS transition, with ArviZ's.
SAMPLER_STATS = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}


@dataclass(frozen=True)
class NutsRun:
    """The settings of a NUTS run. There is one chain for each dict of starting values."""

    inits: list[dict[str, Any]]
    inverse_metric: NDArray
    warmup: int
    draws: int
    target_accept: float
    seed: int
    cores: int
    advance: Callable[[float], None]
    live_progress: bool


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
