"""Options that mean the same in every task that has them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from qqw_bayes.models.parameters import Parameter, rate


@dataclass(frozen=True)
class Option:
    """What it is for, the parameters that it adds, and what else it sets in the task's program."""

    meaning: str
    parameters: tuple[Parameter, ...] = ()
    held: Mapping[str, str] = field(default_factory=dict)


def weight(name: str, meaning: str, doubt: float = 1) -> Parameter:
    """A weight of either sign."""
    return Parameter(
        name, meaning, doubt=doubt, link_unit=max(doubt / 2, min(doubt, 1)), knee=doubt
    )


def positive(name: str, meaning: str, typical: float, doubt: float = 1) -> Parameter:
    limit, knee = 300 * typical, typical / 3
    return Parameter(name, meaning, 0, typical=typical, doubt=doubt, limit=limit, knee=knee)


LAPSE = Option(
    "some choices are made at random",
    (replace(rate("lapse", "probability of a guess", 0.05), domain=(0, 1)),),
)
FORGETTING = Option(
    "values that are not updated drift back to where they started (Ito & Doya, 2009)",
    (rate("forgetting_rate", "share of the way back on each trial", 0.1),),
)
SENSITIVITY = Option(
    "losses weigh more, or less, than gains (Tversky & Kahneman, 1992)",
    (positive("loss_weight", "weight of a loss against a gain", 1, 0.7),),
)
BONUS = Option(
    "options that were seldom tried attract (Auer et al., 2002)",
    (weight("bonus", "utility of an untried option; it falls with the root of the visits", 1.5),),
)
