"""Where values start in a choice task."""

from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.specification import Specification


def start_parameter(model: Specification) -> Parameter:
    """Zero among gains and losses, and otherwise the middle of the outcomes' range.

    From zero, a rule that can rescale its values is not identified, since an inverse temperature
    undoes that. Such a rule starts in the middle of the gains.
    """
    published = model.settings["preset"] is not None
    low, high = (0.0, 1.0) if published else model.outcome_range
    share = (low + high) / 2
    if low < 0 < high:
        share = high / 2 if model.rule and model.rule.scale_free else 0.0
    meaning = "starting value, as a share of the outcome scale"
    return Parameter("q0", meaning, -int(low < 0), int(high > 0), share, 1, value=share)
