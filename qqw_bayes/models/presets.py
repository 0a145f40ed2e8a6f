"""The priors and conventions of the fits in LaFollette et al., for reproducing them."""

import math
from dataclasses import dataclass, field

_RATES = ("alpha", "alpha_pos", "alpha_neg", "a", "b")


@dataclass(frozen=True)
class Preset:
    """Settings that a model starts from. Those for parameters that it lacks are ignored."""

    priors: dict[str, str] = field(default_factory=dict)
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    fixed: dict[str, float] = field(default_factory=dict)
    above: dict[str, str] = field(default_factory=dict)
    options: frozenset[str] = frozenset()
    burn_in: int = 0


def published(task: str, learner: str, options: frozenset[str]) -> Preset:
    """The published settings for a task. Two-step fits had two sets, one for ``+weighted``."""
    if task == "report":
        return Preset(
            priors=dict.fromkeys((*_RATES, "volatility_rate"), "normal(0.2, 0.1)")
            | {
                "b": "exponential(0.2)",
                "exponent": "uniform(0.01, 10)",
                "decay_time": "normal(15, 10)",
                "volatility0": "normal(1, 0.1)",
                "omega": "exponential(1)",
                "q0": "link_normal(0, 0.1)",
                "sigma": "exponential(0.2)",
                "gain": "uniform(0, 5)",
                "bias": "uniform(-1, 1)",
            },
            bounds={
                "b": (0, math.inf),
                "exponent": (0.01, 10),
                "volatility0": (0, 10),
                "q0": (0, 1),
                "sigma": (0.001, math.inf),
            },
            above={"b": "a"} if learner.startswith("qqw") else {},
            options=frozenset({"iid"} if "probability" in options else {"iid", "logit"}),
        )
    flat_exponent = {"exponent": "uniform(0.5, 4)"}
    if task == "bandit":
        return Preset(
            priors=dict.fromkeys((*_RATES, "kernel_rate"), "beta(1.1, 1.1)")
            | {"beta": "gamma(1.2, 0.2)", "kernel_weight": "normal(0, 1)", **flat_exponent}
        )
    if "weighted" in options:
        sticky = ("stickiness", "side_stickiness")
        return Preset(
            priors=dict.fromkeys((*_RATES, "eligibility", "w"), "uniform(0, 1)")
            | dict.fromkeys(sticky, "normal(0.15, 1.42)")
            | {"beta": f"gamma(4.82, {1 / 0.88})", **flat_exponent},
            bounds=dict.fromkeys(sticky, (-20, 20)) | {"beta": (0, 20)},
        )
    betas = ("beta_mb", "beta_mf", "beta2")
    return Preset(
        priors=dict.fromkeys((*_RATES, "eligibility"), "beta(1.1, 1.1)")
        | dict.fromkeys(betas, "gamma(3, 1)")
        | {"stickiness": "normal(0, 10)", **flat_exponent},
        bounds=dict.fromkeys(betas, (0, 30)) | {"stickiness": (-30, 30)},
        fixed={"q0": 0},
        burn_in=9,
    )
