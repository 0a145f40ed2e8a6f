"""A model's parameters, bounds and priors: as rows of a table, and in words."""

import math
from dataclasses import replace

import numpy as np

from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.summaries import INTERVAL, short_number
from qqw_bayes.models.description import on_link_scale
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.priors import TABULATED, Prior

PARAMETER_COLUMNS = ("parameter", "bounds", "prior", "90% of prior", "meaning")
PRIORS_EXPLAINED = (
    "link_normal(mean, sd) is normal on the link scale: the logit between two bounds, the log "
    "above one, or else the value. In a hierarchical fit the prior is that of the group's median."
)


def parameter_row(parameter: Parameter) -> tuple[str, ...]:
    """The cells of `PARAMETER_COLUMNS`."""
    meaning = parameter.meaning
    if parameter.value is not None:
        return parameter.name, f"fixed at {parameter.value:g}", "", "", meaning
    if parameter.above:
        meaning += f" (the figures are for its excess over {parameter.above})"
    ends = parameter.constrain(parameter.prior_quantile(np.array(INTERVAL)))
    span = " to ".join(short_number(float(f"{end:.2g}")) for end in ends)
    bounds = f"{parameter.lower:g} to {parameter.upper:g}"
    return parameter.name, bounds, str(parameter.prior), span, meaning


def _estimated(fit: Fit) -> list[Parameter]:
    """Each free parameter once, in the outcomes' units, and then any slopes."""
    design = fit.problem.design
    parts = design.expansions.items()
    listed = [replace(part.coefficients[0], name=name) for name, part in parts]
    return listed + [c for name in design.sloped for c in design.expansions[name].coefficients[1:]]


def _subject(parameter: Parameter) -> str:
    return f"{parameter.name} - {parameter.above}" if parameter.above else parameter.name


def free_parameters(fit: Fit) -> list[str]:
    """With their meanings and ranges. An optimiser's range is always finite."""
    entries = []
    for own in (p for p in _estimated(fit) if p.name in fit.model.free):
        low, high = (own.lower, own.upper) if fit.method == "mcmc" else own.search_range
        span = f"{low:.4g} to {high:.4g}"
        if math.isinf(high - low):
            span = ("any value", f"above {low:g}", f"below {high:g}")[own.link]
        span = f"with {_subject(own)} limited to {span}" if own.above else span
        entries.append(f"{own.name} ({', '.join(filter(None, [own.meaning, span]))})")
    return entries


def fixed_parameters(fit: Fit) -> list[str]:
    """But for a rule's starting value, which the model's description gives in its own units."""
    return [
        f"{p.name} = {p.value:.4g}" + f" ({p.meaning})" * bool(p.meaning)
        for p in fit.model.parameters.values()
        if p.value is not None and not (p.name == "q0" and fit.model.rule)
    ]


def _distribution(prior: Prior, factor: float = 1) -> str:
    arguments = ", ".join(f"{x * factor:z.3g}" for x in prior.arguments)
    return f"{prior.family.removeprefix('link_')}({arguments})"


def priors(fit: Fit) -> list[str]:
    entries = []
    for own in _estimated(fit) if fit.method != "mle" else ():
        if own.prior.family == TABULATED:
            entries.append(f"{own.name} as in the program")
        else:
            quantity = on_link_scale(own) if own.prior.on_link_scale else _subject(own)
            entries.append(f"{quantity} ~ {_distribution(own.prior)}")
    return entries


def spread_priors(fit: Fit) -> list[str]:
    listed = _estimated(fit) if fit.pooling == "hierarchical" else []
    names: dict[str, list[str]] = {}
    for own in listed:
        prior = own.spread.prior
        half = prior.family == "normal" and prior.arguments[0] == 0
        text = str(prior) if prior.on_link_scale else "half-" * half + _distribution(prior)
        names.setdefault(text.replace("link_", "log"), []).append(own.name)
    if len(names) == 1:
        return list(names)
    return ["; ".join(f"{text} for {', '.join(own)}" for text, own in names.items())] * bool(names)


def effect_priors(fit: Fit) -> list[str]:
    """In the units of `Fit.effects`, though they are sampled per SD of a covariate."""
    design = fit.problem.design
    pairs = list(zip(design.group_parameters().parameters, design.effects, strict=True))
    return [
        f"{own.name} ~ {_distribution(own.prior, effect.per_unit)}"
        for own, (_, effect) in pairs[len(design.owners) :]
    ]
