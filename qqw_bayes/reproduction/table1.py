"""Table 1: the original model of each of nine choice datasets against its quadratic form."""

import math
from collections.abc import Iterator

import pandas as pd

from qqw_bayes.inference.fit import Fit
from qqw_bayes.reproduction import article
from qqw_bayes.reproduction.findings import (
    Figures,
    Part,
    Verdict,
    by_dataset,
    clear_leads,
    lead_of_qqw,
    side_by_side,
    within,
    yes_if,
)
from qqw_bayes.reproduction.methods import ARTICLE, CHOICE_METHODS, PUBLISHED, choice_fits
from qqw_bayes.reproduction.workspace import Tables, Workspace

# Optimisers end a little apart, so a printed value is matched to this share of itself.
_TOLERANCE = 5e-4
_ROLES = ["original", "qqw"]


def _measure(work: Workspace) -> Tables:
    figures: Figures = {}
    printed: dict[tuple[str, str], float] = {}
    leads, guessing = [], []
    for dataset, (family, *values) in article.TABLE_1.items():
        printed |= {(dataset, role): x for role, x in zip(_ROLES, values, strict=True)}
        for method in CHOICE_METHODS:
            fits = choice_fits(work, dataset, method)
            if method == PUBLISHED:
                figures[dataset, method] = {k: _as_printed(fit, family) for k, fit in fits.items()}
                continue
            bic = {role: fit.subjects["bic"] for role, fit in fits.items()}
            figures[dataset, method] = {role: scores.sum() for role, scores in bic.items()}
            row = {"dataset": dataset, "method": method, "model": fits["original"].model.name}
            leads.append(row | lead_of_qqw(bic["original"] - bic["qqw"]))
        if not family.with_prior:
            chance = _as_printed(fits["original"], family, guessing=True)
            guessing.append({"dataset": dataset, "article": values[0], "guessing": chance})
    return {
        "figures": side_by_side(figures, printed),
        "leads": pd.DataFrame(leads),
        "guessing": pd.DataFrame(guessing, columns=["dataset", "article", "guessing"]),
    }


def _as_printed(fit: Fit, family: article.Family, *, guessing: bool = False) -> float:
    """What Table 1 calls BIC in this family's rows, at the fit or for choices made at random."""
    subjects = fit.subjects
    score = subjects["n_obs"] * math.log(0.5) if guessing else subjects["log_lik"]
    if family.with_prior:
        parameters = fit.problem.design.coefficients.parameters
        score = score + sum(p.log_prior_as_written(subjects[p.name].to_numpy()) for p in parameters)
    bic = fit.problem.n_parameters * math.log(family.n) - 2 * score
    return float(bic.mean() if family.averaged else bic.sum())


def _judge(tables: Tables) -> Iterator[Verdict | str]:
    rows = dict(by_dataset(tables["figures"]))
    yield from _wins(rows, tables["leads"])
    swapped = []
    for dataset, figures in rows.items():
        ours, printed = figures[PUBLISHED], figures[ARTICLE]
        matches = {k: within(ours[k], printed[k], _TOLERANCE * printed[k]) for k in _ROLES}
        crossed = printed.to_numpy()[::-1]
        if not any(matches.values()) and within(ours, crossed, _TOLERANCE * crossed):
            swapped.append(dataset)
        for role in _ROLES if article.TABLE_1[dataset][0].rebuilt else _ROLES[:1]:
            yield Verdict(
                f"The {role} models have the values printed in Table 1",
                dataset,
                PUBLISHED,
                yes_if(matches[role]),
                f"{ours[role]:,.2f} against {printed[role]:,.2f}",
            )
    if swapped:
        yield (
            f"In {', '.join(swapped)}, our value for each model matches the one printed for the "
            "other, as it would if the two columns had changed places."
        )
    for dataset, printed, chance in tables["guessing"].itertuples(index=False):
        if printed > chance:
            yield (
                f"In {dataset}, guessing on every trial would score {chance:,.2f} by the row's "
                f"formula. The printed {printed:,.2f} is worse, so it may be another quantity."
            )


def _wins(rows: dict[str, pd.DataFrame], leads: pd.DataFrame) -> Iterator[Verdict]:
    def won(method: str) -> set[str]:
        return {name for name, x in rows.items() if x[method]["qqw"] < x[method]["original"]}

    claimed, everywhere = len(won(ARTICLE)), "all"
    claim = f"qqw has the lower BIC in {claimed} of the {len(rows)} choice datasets"
    unbuilt = {name for name in rows if not article.TABLE_1[name][0].rebuilt}
    ours = won(PUBLISHED)
    # A row whose model is not rebuilt could be as printed, so it cannot count against the claim.
    fewest, most = len(ours - unbuilt), len(ours - unbuilt) + len(won(ARTICLE) & unbuilt)
    yield Verdict(
        claim,
        everywhere,
        PUBLISHED,
        yes_if(fewest >= claimed, unclear_if=most >= claimed),
        f"it has in {fewest} of the {len(rows) - len(unbuilt)} rows that are rebuilt, and as the "
        f"five-parameter model in {len(ours & unbuilt)} of the other {len(unbuilt)}",
    )
    for method, own in leads.groupby("method", sort=False):
        ahead, behind = (rows.sum() for rows in clear_leads(own, "bic"))
        yield Verdict(
            claim,
            everywhere,
            str(method),
            yes_if(ahead >= claimed, unclear_if=len(own) - behind >= claimed),
            f"it has in {(own['qqw_lead'] > 0).sum()}; it is clearly ahead in {ahead}, "
            f"clearly behind in {behind}, and neither in {len(own) - ahead - behind}",
        )


PART = Part(
    "Table 1: nine choice datasets",
    "The published method takes each subject's posterior mode, with the rule a*r - b*Q^2 taken "
    "literally. With L the log-likelihood, its rows use three formulas: for Kool, the mean of "
    "-2L + k·ln 200; for the bandits, the sum of -2L with no penalty; for the others, the sum of "
    "-2(L + log prior) + k·ln 189. The fair method sums -2L + k·ln n everywhere, with n the "
    "subject's scored choices, and uses the built-in qqw, whose decay stops at zero so that it "
    "cannot diverge. It is run at the mode under the published priors, and at the maximum "
    "likelihood.",
    list(article.TABLE_1),
    {
        "figures": "BIC; lower is better. Compare the two models within a column. In the four "
        "bandits the article's qqw has six parameters, and ours five.",
        "leads": "The lead of qqw over the original model in BIC",
        "guessing": "The original model's printed value, and what guessing would score",
    },
    _measure,
    _judge,
)
