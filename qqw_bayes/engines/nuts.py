"""What an engine is told about a run of NUTS, and what it tells of each transition."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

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
