"""The sections of a page that answer a study's questions: effects, contrasts and reliability."""

from collections.abc import Mapping

import pandas as pd

from qqw_bayes import plots
from qqw_bayes.inference.display import Block, table
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.summaries import correlation_caption, for_reading, main_correlations
from qqw_bayes.pages.blocks import figure


def design_sections(fit: Fit) -> dict[str, list[Block]]:
    """By title, the sections that this fit has something to put in."""
    sections, state = {}, "" if fit.converged else "[NOT CONVERGED] "
    if fit.reliability is not None:
        caption = (
            "The correlation between subjects' true values in two sessions, on the link scale, "
            "with its 90% interval. Estimates from one session are noisier, and correlate less."
        )
        sections["Reliability"] = [figure(caption, plots.reliability, fit)]
    if fit.effects is not None:
        caption = "The effects in the table of estimates, with each covariate's per SD."
        sections["Effects"] = [figure(caption, plots.effects, fit)]
    if fit.has_contrasts:
        contrasts = fit.contrasts()
        caption = (
            "Differences in the population's median on the natural scale, with 90% intervals. "
            "Other columns are at their centres. p_direction is the chance of the likelier sign."
        )
        sections["Contrasts"] = [
            table(for_reading(contrasts), state + caption),
            figure("The same differences.", plots.contrasts, fit),
            *_median_figures(fit),
        ]
    if fit.correlations is not None:
        sections["Correlations"] = _correlation_blocks(fit.correlations, state)
    return sections


def compared_design_sections(fits: Mapping[str, Fit]) -> dict[str, list[Block]]:
    """In full for the first fit that has each section, and then the others' tables, folded.

    A model that lost may hold the effect.
    """
    sections: dict[str, list[Block]] = {}
    for label, fit in fits.items():
        state = "" if fit.converged else " [NOT CONVERGED]"
        for title, blocks in design_sections(fit).items():
            if title not in sections:
                sections[title] = [Block("heading", label), *blocks]
                continue
            whole = [block.content for block in blocks if block.kind == "table"][-1:]
            sections[title] += [table(x, f"{title} in {label}{state}", folded=True) for x in whole]
    return sections


def _correlation_blocks(correlations: pd.DataFrame, state: str) -> list[Block]:
    """The main correlations and, folded away, any longer table of them all."""
    main, caption = main_correlations(correlations), state + correlation_caption(correlations)
    blocks = [table(for_reading(main), caption) if len(main) else Block("text", caption)]
    if len(main) < len(correlations):
        blocks.append(table(for_reading(correlations), f"{state}All correlations", folded=True))
    return blocks


def _median_figures(fit: Fit) -> list[Block]:
    """One for each pair of columns that interact, and each column that is in no such pair."""
    shown: dict[tuple[str, ...], None] = {}
    for name, codings in fit.problem.design.codings.items():
        pairs = [term for term in fit.model.terms(name) if len(term) == 2]
        alone = [(column,) for column in codings if not any(column in pair for pair in pairs)]
        for term in (*alone, *pairs):
            # A covariate goes along the axis or, failing that, a condition within subjects.
            columns = sorted(term, key=lambda k: (bool(codings[k].levels), not codings[k].within))
            shown[tuple(columns)] = None
    return [figure(f"Medians by {' and '.join(own)}.", plots.medians, fit, *own) for own in shown]
