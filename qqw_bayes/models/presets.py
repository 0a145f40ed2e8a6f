"""Settings that a model starts from, such as those of LaFollette et al."""

from dataclasses import dataclass, field

RATES = ("alpha", "alpha_pos", "alpha_neg", "a", "b")


@dataclass(frozen=True)
class Preset:
    """Settings that a model starts from. Those for parameters that it lacks are ignored."""

    priors: dict[str, str] = field(default_factory=dict)
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    fixed: dict[str, float] = field(default_factory=dict)
    above: dict[str, str] = field(default_factory=dict)
    options: frozenset[str] = frozenset()
    burn_in: int = 0
