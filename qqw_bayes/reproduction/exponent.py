"""The quadratic rule with its exponent set free."""

from collections.abc import Iterator

import pandas as pd

from qqw_bayes.comparison.gaps import TIE
from qqw_bayes.reproduction import article
from qqw_bayes.reproduction.findings import (
    Figures,
    Part,
    Verdict,
    by_dataset,
    share_error,
    side_by_side,
    within,
    yes_if,
)
from qqw_bayes.reproduction.methods import ARTICLE, CAPPED, NOISES, PUBLISHED, report_fit
from qqw_bayes.reproduction.workspace import Tables, Workspace

MEAN, _SD, _HELPED = "mean exponent", "SD of the exponent", "% with a higher likelihood"


def _measure(work: Workspace) -> Tables:
    figures: Figures = {}
    estimates = {}
    for study in article.STUDIES:
        for method in (PUBLISHED, CAPPED, *NOISES):
            free = report_fit(work, study, "qqw_free_exponent", method).subjects
            square = report_fit(work, study, "qqw", PUBLISHED if method == CAPPED else method)
            estimates[study, method] = free[["exponent"]]
            on_bound = free["on_bound"].str.contains("exponent")
            figures[study, method] = {
                MEAN: free["exponent"].mean(),
                _SD: free["exponent"].std(),
                "% with the exponent on a bound": 100 * on_bound.mean(),
                _HELPED: 100 * (free["log_lik"] > square.subjects["log_lik"] + TIE).mean(),
                "% with a lower BIC": 100 * (free["bic"] < square.subjects["bic"]).mean(),
            }
    return {
        "figures": side_by_side(figures),
        "subjects": pd.concat(estimates, names=["dataset", "method"]).reset_index(),
    }


def _judge(tables: Tables) -> Iterator[Verdict]:
    counts = tables["subjects"].groupby("dataset")["subject"].nunique()
    for study, figures in by_dataset(tables["figures"]):
        printed = figures[ARTICLE]
        for figure, claim, error in (
            (MEAN, "Set free, the exponent averages {}", printed[_SD] / counts[study] ** 0.5),
            (
                _HELPED,
                "A free exponent improves the fit of {}% of subjects",
                share_error(printed[_HELPED], counts[study]),
            ),
        ):
            wide, capped = figures.loc[figure, [PUBLISHED, CAPPED]]
            matches = [within(ours, printed[figure], 2 * error) for ours in (wide, capped)]
            yield Verdict(
                claim.format(article.printed_pair(figure)),
                study,
                PUBLISHED,
                yes_if(all(matches), unclear_if=any(matches)),
                f"{wide:.3g} with the exponent up to 10, and {capped:.3g} up to 2",
            )


PART = Part(
    "The free exponent",
    "The authors' repository has no code for this analysis, so its prior and bounds are unknown "
    "and the published method is our guess: the other published settings, with a flat prior on "
    "an exponent from 0.01 to 10, or to 2. A figure that only one of the two matches is unclear. "
    "The fair method takes the maximum likelihood, with an exponent from 0.5 to 4.",
    article.STUDIES,
    {
        "figures": "Subjects' exponents, and how many gain over the square",
        "subjects": "Each subject's exponent",
    },
    _measure,
    _judge,
)
