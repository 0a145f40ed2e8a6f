"""A methods paragraph to adapt for a paper, with priors, versions and citations."""

import platform
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pandas as pd

from qqw_bayes.data.trials import Trials
from qqw_bayes.inference.convergence import MAX_R_HAT, MIN_ESS
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.summaries import INTERVAL, short_number
from qqw_bayes.models.model import Model
from qqw_bayes.models.own.model import ProgramModel
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.tasks import TASKS
from qqw_bayes.pages.blocks import Block, table

PARAMETER_COLUMNS = ("parameter", "bounds", "prior", "90% of prior", "meaning")
PRIORS_EXPLAINED = (
    "link_normal(mean, sd) is normal on the link scale: the logit between two bounds, the log "
    "above one, or else the value. In a hierarchical fit the prior is that of the group's median."
)
_REFERENCES = {
    "Brunton et al., 2016": "Brunton, Proctor & Kutz (2016). Discovering governing equations from "
    "data by sparse identification of nonlinear dynamical systems. PNAS, 113(15), 3932-3937.",
    "Chopin, 2002": "Chopin (2002). A sequential particle filter method for static models. "
    "Biometrika, 89(3), 539-552. https://doi.org/10.1093/biomet/89.3.539",
    "Penny et al., 2010": "Penny, Stephan, Daunizeau, Rosa, Friston, Schofield & Leff (2010). "
    "Comparing families of dynamic causal models. PLoS Computational Biology, 6(3), e1000709.",
    "Rigoux et al., 2014": "Rigoux, Stephan, Friston & Daunizeau (2014). Bayesian model selection "
    "for group studies - revisited. NeuroImage, 84, 971-985.",
    "Stephan et al., 2009": "Stephan, Penny, Daunizeau, Moran & Friston (2009). Bayesian model "
    "selection for group studies. NeuroImage, 46(4), 1004-1017.",
    "Modrák et al., 2025": "Modrák et al. (2025). Simulation-based calibration checking for "
    "Bayesian computation: The choice of test quantities shapes sensitivity. Bayesian Analysis, "
    "20(2), 461-488. https://doi.org/10.1214/23-BA1404",
    "Säilynoja et al., 2022": "Säilynoja et al. (2022). Graphical test for discrete uniformity and "
    "its applications in goodness-of-fit evaluation and multiple sample comparison. Statistics and "
    "Computing, 32(32). https://doi.org/10.1007/s11222-022-10090-6",
    "Talts et al., 2018": "Talts, Betancourt, Simpson, Vehtari & Gelman (2018). Validating "
    "Bayesian inference algorithms with simulation-based calibration. arXiv:1804.06788.",
    "Wilson & Collins, 2019": "Wilson & Collins (2019). Ten simple rules for the computational "
    "modeling of behavioral data. eLife, 8, e49547. https://doi.org/10.7554/eLife.49547",
    "Vehtari et al., 2017": "Vehtari, Gelman & Gabry (2017). Practical Bayesian model evaluation "
    "using leave-one-out cross-validation and WAIC. Statistics and Computing, 27(5), 1413-1432. "
    "https://doi.org/10.1007/s11222-016-9696-4",
    "Vehtari et al., 2021": "Vehtari et al. (2021). Rank-normalization, folding, and localization: "
    "An improved R-hat for assessing convergence of MCMC. Bayesian Analysis, 16(2). "
    "https://doi.org/10.1214/20-BA1221",
    "Vehtari et al., 2024": "Vehtari, Simpson, Gelman, Yao & Gabry (2024). Pareto smoothed "
    "importance sampling. Journal of Machine Learning Research, 25(72), 1-58.",
}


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


def data_sentence(trials: Trials) -> str:
    task = f", {TASKS[trials.task].TITLE} task" if trials.task in TASKS else ""
    return f"{_subjects(len(trials.subjects))}, {len(trials.table):,} trials{task}"


def _subjects(count: int) -> str:
    return f"{count:,} subject{'s' * (count > 1)}"


def fit_methods(fits: Mapping[str, Fit], comparing: str = "") -> list[Block]:
    """The methods section for some fits of the same trials."""
    first = next(iter(fits.values()))
    sentences = [
        f"We modelled {first.problem.n_obs.sum():,} responses of "
        f"{_subjects(len(first.problem.subjects))} in the {first.problem.task.TITLE} task.",
        first.problem.task.design_sentence(first.problem.rows),
        *(model_sentence(label, fit.model) for label, fit in fits.items()),
    ]
    for describe in (_response_sentence, _estimation_sentence):
        groups: dict[str, list[str]] = {}
        for label, fit in fits.items():
            groups.setdefault(describe(fit), []).append(label)
        for sentence, labels in groups.items():
            which = f"For {', '.join(labels)}, " if len(groups) > 1 else ""
            sentences.append(which + sentence if which else sentence[0].upper() + sentence[1:])
    priors = [_prior_table(label, fit, folded=len(fits) > 1) for label, fit in fits.items()]
    if any(fit.method != "mle" for fit in fits.values()):
        priors.append(Block("note", PRIORS_EXPLAINED))
    priors += [
        Block("code", f"The program {label}", fit.model.source.text)
        for label, fit in fits.items()
        if isinstance(fit.model, ProgramModel)
    ]
    paragraph = " ".join(filter(None, [*sentences, comparing, software(fits.values())]))
    return [Block("text", paragraph), *priors, *references(paragraph)]


def model_sentence(label: str, model: Model) -> str:
    if isinstance(model, ProgramModel):
        parts = [f"The model {label} was {model.summary}"]
    elif model.rule is None:
        parts = [f"The model {label} was {TASKS[model.task].WITHOUT_RULE[model.learner]}"]
    else:
        source = " (LaFollette et al., 2025)" * model.learner.startswith("qqw")
        parts = [
            f"In {label}, a value Q was updated after outcome r by: {model.rule.summary}{source}"
        ]
    options = TASKS[model.task].OPTIONS if model.named_options else {}
    parts += [meaning for option, meaning in options.items() if option in model.options]
    parts += [f"{name} had a value for each level of {by}" for name, by in model.by.items()]
    parts += [f"{name} followed {formula}" for name, formula in model.formulas.items()]
    if model.settings["preset"]:
        parts.append("priors and conventions were those of LaFollette et al., 2025")
    return "; ".join(parts) + "."


def _response_sentence(fit: Fit) -> str:
    return fit.problem.task.response_sentence(fit.model, fit.problem.constants)


def _estimation_sentence(fit: Fit) -> str:
    if fit.method != "mcmc":
        goal = "maximum likelihood" if fit.method == "mle" else "posterior mode"
        return f"each subject's {goal} was found from several starts (seed {fit.seed})."
    population = "each subject's parameters had independent priors"
    if fit.pooling == "hierarchical":
        shape = "correlated" if fit.problem.design.correlated else "independent"
        population = (
            f"subjects' parameters had {shape} normal group distributions on the link scale"
        )
        if fit.problem.design.correlated:
            which = "between sessions" if fit.model.retest else "between parameters"
            shape = f"{fit.problem.design.lkj_shape:g}"
            population += f", with an LKJ({shape}) prior on the correlations {which}"
    chains, draws = fit.draws.z.shape[:2]
    sampler = "NUTS" if fit.settings["sampler"] == "nuts" else "a subject-blocked MCMC sampler"
    return (
        f"{population}, and the posterior was sampled with {sampler} ({chains} chains of "
        f"{draws:,} kept draws, seed {fit.seed}). The criteria of convergence, which were "
        f"{'met' if fit.converged else 'NOT met'}, were an R-hat of at most {MAX_R_HAT} and "
        f"effective sample sizes of at least {MIN_ESS} (Vehtari et al., 2021)."
    )


def _prior_table(label: str, fit: Fit, *, folded: bool) -> Block:
    design = fit.problem.design
    listed = list(design.coefficients.parameters)
    if fit.pooling == "hierarchical":
        effects = design.group_parameters().parameters[len(listed) :]
        spreads = [replace(p.spread, meaning="SD between subjects, link scale") for p in listed]
        listed += [replace(p, meaning="effect of the scaled term, link scale") for p in effects]
        listed += spreads
    listed += [p for p in fit.model.parameters.values() if p.value is not None]
    frame = pd.DataFrame(map(parameter_row, listed), columns=PARAMETER_COLUMNS)
    if fit.method == "mle":
        return table(
            frame.drop(columns=[*PARAMETER_COLUMNS[2:4]]), f"Bounds of {label}", folded=folded
        )
    return table(frame, f"Bounds and priors of {label}", folded=folded)


def software(fits: Iterable[Fit], *libraries: str) -> str:
    used = dict.fromkeys(
        found if name == "engine" else f"{name} {found}"
        for fit in fits
        for name, found in fit.versions.items()
    )
    further = [f"{name} {version(name)}" for name in libraries]
    return (
        f"Likelihoods were written in Stan. Software: {', '.join([*used, *further])}; this page "
        f"was made with Python {platform.python_version()}."
    )


def references(paragraph: str) -> list[Block]:
    """The works that a paragraph cites."""
    from qqw_bayes.data.datasets import citation

    known = _REFERENCES | {"LaFollette et al., 2025": citation("study1")}
    cited = [known[key] for key in sorted(known) if key in paragraph]
    return [Block("heading", "References"), Block("list", content=cited)] if cited else []
