"""The pages for one fit, and for a comparison of several."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from qqw_bayes import plots
from qqw_bayes.comparison.prevalence import select, suits_selection
from qqw_bayes.comparison.result import Comparison
from qqw_bayes.comparison.wording import TITLES
from qqw_bayes.inference.display import Block, findings, table, texts
from qqw_bayes.inference.fit import Fit
from qqw_bayes.pages.blocks import Page, figure
from qqw_bayes.pages.designs import compared_design_sections, design_sections
from qqw_bayes.pages.estimates import estimates_table
from qqw_bayes.pages.methods import SELECTION, data_sentence, fit_methods, how_compared, shared
from qqw_bayes.pages.priors import PARAMETER_COLUMNS, parameter_row
from qqw_bayes.simulation.predictive import predictive

# More models than this hide each other in a plot, and each costs a simulation.
_MOST_PLOTTED = 3
_REPLICATIONS = 100


def fit_page(fit: Fit) -> Page:
    fits = {fit.model.name: fit}
    figures = estimates_table(fit)
    estimates = [_captioned(figures), *_estimate_figures(fits), _subjects(fit)]
    headline = Block("lead", f"{fit.title}. {_in_words(figures)}")
    alarm = Block("alarm", "NOT CONVERGED. Do not rely on these estimates; see the diagnostics.")
    return Page(
        f"Fit of {fit.model.name}",
        data_sentence(fit.trials),
        {
            "Conclusion": [alarm] * (not fit.converged) + [headline],
            "Diagnostics": _diagnostics(fits),
            "Posteriors" if fit.method == "mcmc" else "Estimates": estimates,
            **design_sections(fit),
            "Predictive checks": _checks(fits),
            "Methods": fit_methods(fits) + _prior_tables(fits),
        },
    )


def comparison_page(result: Comparison) -> Page:
    fits, sampled = result.every_fit, "elpd_loo" in result.scores.criteria
    deciding = result.with_kernel or result
    leading = dict(list(deciding.fits.items())[:_MOST_PLOTTED])
    columns = f'"Best for" counts subjects, by {TITLES[result.criterion]}.'
    conclusion = [*findings(result), Block("note", " ".join([columns, *result.notes]))]
    if len(fits) > 1:
        caption = (
            "How far each model is behind the best: in all, and for each subject. A total within "
            "the grey band is too small to be clear."
        )
        conclusion.append(figure(caption, plots.comparison, deciding))
    frequencies = _frequencies(result) if suits_selection(result.fits) else {}
    compared = how_compared(result) + [SELECTION] * bool(frequencies)
    estimates = [_captioned(estimates_table(result)), *_estimate_figures(leading)]
    return Page(
        f"Comparison of {len(result)} model{'s' * (len(result) > 1)}",
        data_sentence(fits[result.best].trials),
        {
            "Conclusion": conclusion,
            **frequencies,
            "Diagnostics": _diagnostics(fits),
            "Posteriors" if sampled else "Estimates": estimates,
            **compared_design_sections(fits),
            "Predictive checks": _checks(leading),
            "Methods": fit_methods(fits, compared) + _prior_tables(fits),
        },
    )


def _frequencies(result: Comparison) -> dict[str, list[Block]]:
    selection = select(result.fits, progress=False)
    caption = "How common each model is. The grey lines mark equal shares."
    shares = selection.subjects["probability"].round(3).add_prefix("P(").add_suffix(")")
    sticky = "These models lack the kernel, so a frequency may reflect perseveration."
    blocks = [
        *texts("caution", [sticky] * bool(result.with_kernel)),
        *findings(selection),
        figure(caption, plots.selection, selection),
        table(shares, "The probability that each subject follows each model", folded=True),
        Block("note", " ".join(selection.notes)),
    ]
    return {"Model frequencies": blocks}


def _in_words(estimates: pd.DataFrame) -> str:
    """The parameters, and then any effects and differences, as the table has them."""
    entries = []
    spans = estimates.filter(regex="interval|Quartiles").columns
    for name, row in estimates.iterrows():
        scale = re.search(r", log.* scale$", row.get("Meaning", ""))
        entries.append(
            " ".join([str(name), row["Median"], *row[spans]]) + (scale[0] if scale else "")
        )
    what = "over subjects, with quartiles" if "Quartiles" in spans else "with 90% intervals"
    return f"{f'Medians {what}' if len(spans) else 'Estimates'}: {'; '.join(entries)}."


def _diagnostics(fits: Mapping[str, Fit]) -> list[Block]:
    blocks = [
        Block("text" if fit.converged else "alarm", f"{label}: {fit.verdict}")
        for label, fit in fits.items()
    ]
    for labels, notes in shared(fits, lambda fit: fit.notes).items():
        blocks += texts("note", [f"{labels}: " * bool(labels) + note for note in notes])
    return blocks


def _captioned(estimates: pd.DataFrame) -> Block:
    return table(estimates, estimates.attrs["caption"])


def _subjects(fit: Fit) -> Block:
    if fit.method != "mcmc":
        return table(fit.subjects, "Each subject's estimates", folded=True)
    shown = fit.subjects.drop(columns=[f"{name}_sd" for name in fit.names], errors="ignore")
    return table(shown, "Each subject's posterior medians, with 90% intervals", folded=True)


def _estimate_figures(fits: Mapping[str, Fit]) -> list[Block]:
    label, best = next(iter(fits.items()))
    blocks = [figure(f"Each subject's estimates under {label}.", plots.subjects, best)]
    if all(fit.method == "mcmc" for fit in fits.values()):
        caption = "The posterior of each parameter's median over subjects."
        blocks.insert(0, figure(caption, plots.posteriors, *fits.values()))
    return blocks


def _checks(fits: Mapping[str, Fit]) -> list[Block]:
    """For everyone, and then for each level of any factor on which a parameter depends."""

    def drawn(by: str | None) -> Any:
        return plots.predictive(predictive(fits, by=by, draws=_REPLICATIONS))

    caption = (
        f"The real responses against {_REPLICATIONS} repeats of the experiment by "
        f"{', '.join(fits)}, running freely. Where they part, the model misses something."
    )
    parts = (part for fit in fits.values() for part in fit.problem.design.expansions.values())
    factors = {k: None for x in parts for k, own in x.codings.items() if own.levels}
    one_subject = "The first subject's responses, and what is expected given the trials before."
    return [
        figure(caption, drawn, None),
        *(figure(f"The same for each level of {by}.", drawn, by) for by in factors),
        figure(one_subject, plots.trajectory, *fits.values()),
    ]


def _prior_tables(fits: Mapping[str, Fit]) -> list[Block]:
    """What the priors in the text amount to, on each parameter's own scale."""
    blocks = []
    for label, fit in ((label, fit) for label, fit in fits.items() if fit.method != "mle"):
        listed = fit.problem.design.coefficients.parameters
        frame = pd.DataFrame(map(parameter_row, listed), columns=PARAMETER_COLUMNS)
        blocks.append(
            table(frame.drop(columns="prior"), f"What the priors of {label} allow", folded=True)
        )
    return blocks
