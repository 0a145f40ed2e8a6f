"""The pages for one fit, and for a comparison of several."""

from collections.abc import Mapping
from functools import partial

import pandas as pd

from qqw_bayes import plots
from qqw_bayes.comparison.pointwise import FLAT_WEIGHT
from qqw_bayes.comparison.prevalence import Selection, select, suits_selection
from qqw_bayes.comparison.result import Comparison
from qqw_bayes.comparison.selection import PARTICLES
from qqw_bayes.comparison.wording import TITLES
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.summaries import (
    GROUP_COLUMNS,
    NATURAL,
    for_reading,
    short_number,
    slope_scales,
)
from qqw_bayes.pages.blocks import Block, Page, figure, table, texts
from qqw_bayes.pages.designs import compared_design_sections, design_sections
from qqw_bayes.pages.methods import data_sentence, fit_methods
from qqw_bayes.simulation.predictive import predictive

# More models than this hide each other in a plot, and each costs a simulation.
_MOST_PLOTTED = 3
_REPLICATIONS = 100


def fit_page(fit: Fit) -> Page:
    fits = {fit.model.name: fit}
    estimates = [_estimates(fit.model.name, fit), *_estimate_figures(fits)]
    estimates.append(_subjects(fit))
    alarm = Block("alarm", "NOT CONVERGED. Do not rely on these estimates; see the diagnostics.")
    return Page(
        f"Fit of {fit.model.name}",
        data_sentence(fit.trials),
        {
            "Conclusion": [alarm] * (not fit.converged) + [Block("lead", _headline(fit))],
            "Diagnostics": _diagnostics(fits),
            "Posteriors" if fit.method == "mcmc" else "Estimates": estimates,
            **design_sections(fit),
            "Predictive checks": _checks(fits),
            "Methods": fit_methods(fits),
        },
    )


def comparison_page(result: Comparison) -> Page:
    fits, sampled = result.fits, "elpd_loo" in result.scores.criteria
    leading = dict(list(fits.items())[:_MOST_PLOTTED])
    columns = f'"Best for" counts subjects, by {TITLES[result.criterion]}.'
    conclusion = [
        Block("lead" if result.converged else "alarm", result.conclusion),
        table(result.overview().rename_axis("model"), f"The models, best first. {columns}"),
        *texts("caution", result.cautions),
    ]
    if len(fits) > 1:
        caption = (
            "How far each model is behind the best: in all, and for each subject. A total within "
            "the grey band is too small to be clear."
        )
        conclusion.append(figure(partial(plots.comparison, result), caption))
    selection = select(fits, progress=False) if suits_selection(fits) else None
    estimates = [_estimates(k, fit, folded=k != result.best) for k, fit in fits.items()]
    return Page(
        f"Comparison of {len(fits)} model{'s' * (len(fits) > 1)}",
        data_sentence(fits[result.best].trials),
        {
            "Conclusion": [*conclusion, Block("note", " ".join(result.notes))],
            **({"Model frequencies": _frequencies(selection)} if selection else {}),
            "Diagnostics": _diagnostics(fits),
            "Posteriors" if sampled else "Estimates": estimates + _estimate_figures(leading),
            **compared_design_sections(fits),
            "Predictive checks": _checks(leading),
            "Methods": fit_methods(fits, _how_compared(result, selection)),
        },
    )


def _frequencies(selection: Selection) -> list[Block]:
    caption = "How common each model is. The grey lines mark equal shares."
    shares = selection.subjects["probability"].round(3).add_prefix("P(").add_suffix(")")
    return [
        Block("lead" if selection.converged else "alarm", selection.conclusion),
        table(selection.overview().rename_axis("model"), "The models, most frequent first."),
        *texts("caution", selection.cautions),
        figure(partial(plots.selection, selection), caption),
        table(shares, "The probability that each subject follows each model", folded=True),
        Block("note", " ".join(selection.notes)),
    ]


def _headline(fit: Fit) -> str:
    overview = fit.overview()
    if fit.group is not None:
        what, columns = "The group's medians, with 90% intervals", ["median", "lower", "upper"]
    else:
        what = "The subjects' medians, with quartiles"
        columns = ["median", "lower quartile", "upper quartile"]
    rows = overview[columns].map(short_number).itertuples()
    scales = slope_scales(fit.problem.design)
    where = {name: f", on the {scale} scale" for name, scale in scales.items() if scale != NATURAL}
    listed = ", ".join(
        f"{name} {middle} ({low} to {high}{where.get(name, '')})"
        for name, middle, low, high in rows
    )
    return f"{fit.title}. {what}: {listed}."


def _diagnostics(fits: Mapping[str, Fit]) -> list[Block]:
    blocks = [
        Block("text" if fit.converged else "alarm", f"{label}: {fit.verdict}")
        for label, fit in fits.items()
    ]
    for note in dict.fromkeys(note for fit in fits.values() for note in fit.notes):
        owners = [label for label, fit in fits.items() if note in fit.notes]
        blocks.append(Block("note", f"{', '.join(owners)}: " * (len(owners) < len(fits)) + note))
    return blocks


def _estimates(label: str, fit: Fit, *, folded: bool = False) -> Block:
    what = "subjects' estimates" if fit.group is None else f"the group. {GROUP_COLUMNS}"
    state = "" if fit.converged else " [NOT CONVERGED]"
    return table(for_reading(fit.overview()), f"{label}{state}: {what}", folded=folded)


def _subjects(fit: Fit) -> Block:
    if fit.method != "mcmc":
        return table(fit.subjects, "Each subject's estimates", folded=True)
    shown = fit.subjects.drop(
        columns=[f"{name}_sd" for name in fit.problem.design.coefficients.names]
    )
    return table(shown, "Each subject's posterior medians, with 90% intervals", folded=True)


def _estimate_figures(fits: Mapping[str, Fit]) -> list[Block]:
    label, best = next(iter(fits.items()))
    blocks = [figure(partial(plots.subjects, best), f"Each subject's estimates under {label}.")]
    if all(fit.method == "mcmc" for fit in fits.values()):
        caption = "The posterior of each parameter's median over subjects."
        blocks.insert(0, figure(partial(plots.posteriors, *fits.values()), caption))
    return blocks


def _checks(fits: Mapping[str, Fit]) -> list[Block]:
    def checked(label: str) -> pd.DataFrame:
        return predictive(fits[label], draws=_REPLICATIONS).assign(model=label)

    caption = (
        f"The real responses against {_REPLICATIONS} repeats of the experiment by "
        f"{', '.join(fits)}, running freely. Where they part, the model misses something."
    )
    one_subject = "The first subject's responses, and what is expected given the trials before."
    return [
        figure(lambda: plots.predictive(*map(checked, fits)), caption),
        figure(partial(plots.trajectory, *fits.values()), one_subject),
    ]


def _how_compared(result: Comparison, selection: Selection | None) -> str:
    sentences = list(result.notes)
    if result.criterion == "elpd_loo_subject":
        sentences.append(
            "For subject LOO, each subject's parameters were integrated out by adaptive importance "
            "sampling, and the group's draws were reweighted to leave that subject out, with "
            "moment matching where the weights were uneven."
        )
    if "elpd_loo" in result.scores.criteria:
        sentences.append(
            "Trial LOO and WAIC follow Vehtari et al., 2017. Their weights were Pareto-smoothed "
            f"(Vehtari et al., 2024) for every trial on which one exceeded {FLAT_WEIGHT:g} times "
            "their mean."
        )
    if selection:
        sentences.append(
            "Subjects' marginal likelihoods were estimated by adaptive importance sampling, and "
            "entered random-effects model selection (Stephan et al., 2009) with a flat Dirichlet "
            "prior and protected exceedance probabilities (Rigoux et al., 2014). Its posterior was "
            f"sampled by sequential Monte Carlo (Chopin, 2002) with {PARTICLES:,} particles and "
            "the Gibbs step of Penny et al., 2010."
        )
    return " ".join(sentences)
