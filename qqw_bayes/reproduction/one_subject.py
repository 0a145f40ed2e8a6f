"""One subject's reports under each of the five rules."""

from collections.abc import Iterator

import pandas as pd

from qqw_bayes.reproduction import article
from qqw_bayes.reproduction.findings import Part
from qqw_bayes.reproduction.methods import NOISES, PUBLISHED, TITLES, report_bic, report_fit
from qqw_bayes.reproduction.workspace import Tables, Workspace
from qqw_bayes.simulation.regressors import replayed

_STUDY = article.STUDIES[-1]


def _measure(work: Workspace) -> Tables:
    fits = {
        (method, rule): report_fit(work, _STUDY, rule, method)
        for method in (PUBLISHED, *NOISES)
        for rule in article.FIVE_RULES
    }
    bic = {(method, rule): report_bic(fit, method) for (method, rule), fit in fits.items()}
    rows = work.trials(_STUDY).table
    recent = rows.groupby("subject")["outcome"].transform(lambda r: r.rolling(10, 1).mean())
    distance = (rows["report"] - recent).abs().groupby(rows["subject"]).mean()
    lead = (bic[PUBLISHED, "rw"] - bic[PUBLISHED, "qqw"])[distance <= distance.median()]
    subject = lead.sort_values().index[len(lead) // 2]
    scores, curves = [], []
    for (method, rule), fit in fits.items():
        who = {"dataset": _STUDY, "subject": subject, "method": method, "model": rule}
        scores.append(who | {"bic": bic[method, rule][subject]})
        seen = fit.trials.select(subject).table[["trial", "outcome", "report"]]
        curves.append(seen.assign(expected=replayed(fit, subject)["expected_report"], **who))
    table = pd.concat(curves, ignore_index=True)
    return {
        "scores": pd.DataFrame(scores),
        "trials": table[[*who, "trial", "outcome", "report", "expected"]],
    }


def _judge(tables: Tables) -> Iterator[str]:
    scores = tables["scores"]
    best = scores.loc[scores.groupby("method", sort=False)["bic"].idxmin()]
    listed = "; ".join(f"{row.model} ({TITLES[str(row.method)]})" for row in best.itertuples())
    yield f"For subject {scores['subject'][0]} of {_STUDY}, the lowest BIC is that of {listed}."


PART = Part(
    "One subject under five rules",
    "We do not know which subject the article shows. Among the half whose reports keep closest to "
    "the mean of the last ten outcomes, this one has the median lead of qqw over rw by the "
    "published method.",
    [_STUDY],
    {
        "scores": "This subject's BIC under each rule",
        "trials": "This subject's trials, and each rule's noise-free report",
    },
    _measure,
    _judge,
)
