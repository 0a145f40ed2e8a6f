"""The comparison of five rules for reports by BIC, and the estimates of the quadratic one."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from qqw_bayes.reproduction import article
from qqw_bayes.reproduction.findings import (
    Figures,
    Part,
    Verdict,
    by_dataset,
    lead_of_qqw,
    leads_all,
    share_error,
    side_by_side,
    within,
    yes_if,
)
from qqw_bayes.reproduction.methods import (
    ARTICLE,
    NOISES,
    PROBABILITY_SCALE,
    PUBLISHED,
    TITLES,
    report_bic,
    report_fit,
)
from qqw_bayes.reproduction.workspace import Tables, Workspace

# Linear rules with as much freedom as qqw, or a little more, which the article did not try.
_CONTROLS = ("linear", "rw+gain+bias")
_BEST = "% best fitted by qqw, of five rules"
_ABOVE_RW = "% with a higher likelihood than rw"


def _measure(work: Workspace) -> Tables:
    figures: Figures = {}
    rows: list[dict[str, Any]] = []
    for study in article.STUDIES:
        for method in (PUBLISHED, PROBABILITY_SCALE, *NOISES):
            names = article.FIVE_RULES + (_CONTROLS if method in NOISES else ())
            fits = {name: report_fit(work, study, name, method) for name in names}
            bic = pd.DataFrame({name: report_bic(fit, method) for name, fit in fits.items()})
            log_lik = pd.DataFrame({name: fit.subjects["log_lik"] for name, fit in fits.items()})
            best = bic[list(article.FIVE_RULES)].idxmin(axis=1)
            for name in names:
                rows.append(
                    {"dataset": study, "method": method, "model": name}
                    | {"log_lik": log_lik[name].sum(), "bic": bic[name].sum()}
                    | {"best_of_five": (best == name).sum() if name not in _CONTROLS else math.nan}
                    | lead_of_qqw(bic[name] - bic["qqw"])
                )
            figures[study, method] = {
                _BEST: 100 * (best == "qqw").mean(),
                _ABOVE_RW: 100 * (log_lik["qqw"] > log_lik["rw"]).mean(),
            }
            for name, values in fits["qqw"].subjects[["a", "b"]].items():
                figures[study, method] |= {
                    f"mean of {name}": values.mean(),
                    f"SD of {name}": values.std(),
                }
    return {"figures": side_by_side(figures), "models": pd.DataFrame(rows)}


def _judge(tables: Tables) -> Iterator[Verdict | str]:
    for study, figures in by_dataset(tables["figures"]):
        models = tables["models"].query("dataset == @study and model != 'qqw'")
        subjects = models["subjects"].iloc[0]
        for method in (PUBLISHED, *NOISES):
            rivals = models[models["method"] == method]
            for claim, names in (
                ("qqw has the lowest summed BIC of five rules for reports", article.FIVE_RULES),
                ("qqw has a lower summed BIC than rw", ["rw"]),
            ):
                these = rivals[rivals["model"].isin(names)]
                answer, evidence = leads_all(these, "BIC", by_sign=method == PUBLISHED)
                yield Verdict(claim, study, method, answer, evidence)
            ours, printed = figures.loc[_BEST, [method, ARTICLE]]
            yield Verdict(
                f"qqw is the best of the five for {article.printed_pair(_BEST)}% of subjects",
                study,
                method,
                yes_if(within(ours, printed, 2 * share_error(printed, subjects))),
                f"{ours:.1f}%",
            )
        yield _estimates(study, figures, subjects)
        yield (
            f"In {study} by the published method, qqw has a higher likelihood than rw, with no "
            f"penalty and no other rival, for {figures.loc[_ABOVE_RW, PUBLISHED]:.2f}% of "
            f"subjects. The printed share is {figures.loc[_BEST, ARTICLE]:g}%."
        )
        controls = models[models["model"].isin(_CONTROLS)]
        against = "; ".join(
            f"{leads_all(rows, 'BIC')[1]} ({TITLES[str(noise)]})"
            for noise, rows in controls.groupby("method", sort=False)
        )
        yield f"In {study}, against the stronger of two further linear models, {against}."


def _estimates(study: str, figures: pd.DataFrame, subjects: int) -> Verdict:
    means = ["mean of a", "mean of b"]
    errors = figures.loc[["SD of a", "SD of b"], ARTICLE].to_numpy() / math.sqrt(subjects)
    ours = figures.loc[means, PUBLISHED]
    a, b = map(article.printed_pair, means)
    return Verdict(
        f"Subjects' a averages {a}, and their b {b}",
        study,
        PUBLISHED,
        yes_if(within(ours, figures.loc[means, ARTICLE], 2 * errors)),
        "a averages {:.2f}, and b {:.2f}".format(*ours),
    )


PART = Part(
    "Five rules by BIC",
    "The published method takes each subject's posterior mode under narrow priors, on the logit "
    "scale, with b at least a, independent noise, and without the last trial. It is repeated on "
    "the probability scale with all trials, since the article's equation reads that way. The fair "
    "method takes each subject's maximum likelihood, with b free of a. Rates on the two scales "
    "are not comparable, and kalman stays on the logit scale throughout.",
    article.STUDIES,
    {
        "figures": "The subjects whom qqw fits best, and its estimates",
        "models": "Each model's summed log-likelihood and BIC, and the lead of qqw over it",
    },
    _measure,
    _judge,
)
