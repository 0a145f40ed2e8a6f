"""Hierarchical fits compared by LOO and WAIC, which the article did not compute."""

import warnings
from collections.abc import Iterator, Mapping
from functools import partial

import pandas as pd

from qqw_bayes.comparison.compare import compare
from qqw_bayes.comparison.wording import TITLES as CRITERIA
from qqw_bayes.errors import ConvergenceWarning
from qqw_bayes.models.model import Model
from qqw_bayes.reproduction import article
from qqw_bayes.reproduction.findings import UNCLEAR, Part, Verdict, lead_of_qqw, leads_all
from qqw_bayes.reproduction.methods import HIERARCHICAL, NOISES, with_noise
from qqw_bayes.reproduction.workspace import Tables, Workspace

# Each further model costs minutes. These are the plain rule and the strongest rivals by BIC.
REPORT_MODELS = ("qqw", "rw", "rw_asym", "rw+gain+bias")
BANDITS = [name for name, (family, *_) in article.TABLE_1.items() if family is article.BANDIT]
DECIDING = "elpd_loo_subject"
_CAPTIONS = {
    "models": "Each model's expected log predictive density, and the lead of qqw over it",
    "cautions": "What might make these comparisons mislead",
}


def _compared(work: Workspace, dataset: str, method: str, models: Mapping[str, Model]) -> Tables:
    """One comparison. Its first model is the quadratic one."""
    fits = {label: work.fit(dataset, model, "mcmc") for label, model in models.items()}
    work.say(f"  {dataset}: comparing {len(fits)} fits")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        result = compare(fits, perseveration=False, cores=work.cores, progress=work.progress)
    where, rows = {"dataset": dataset, "method": method}, []
    for criterion in (name for name in result.scores.criteria if name.startswith("elpd_")):
        scores = result.subjects[criterion]
        rows += [
            where
            | {"criterion": criterion, "model": label, "elpd": scores[label].sum()}
            | lead_of_qqw(scores[next(iter(fits))] - scores[label])
            | {"converged": fit.converged}
            for label, fit in fits.items()
        ]
    cautions = [where | {"caution": caution} for caution in result.cautions]
    return {
        "models": pd.DataFrame(rows),
        "cautions": pd.DataFrame(cautions, columns=[*where, "caution"]),
    }


def _gathered(work: Workspace, wanted: Mapping[tuple[str, str], Mapping[str, Model]]) -> Tables:
    """Each comparison is saved as it ends, since scoring can take as long as fitting."""
    done = [
        work.tables(f"{dataset}/{method}-loo", partial(_compared, work, dataset, method, models))
        for (dataset, method), models in wanted.items()
    ]
    return {name: pd.concat([x[name] for x in done], ignore_index=True) for name in _CAPTIONS}


def _measure_reports(work: Workspace) -> Tables:
    wanted = {
        (study, noise): {name: with_noise(name, noise) for name in REPORT_MODELS}
        for study in article.STUDIES
        for noise in NOISES
    }
    return _gathered(work, wanted)


def _measure_bandits(work: Workspace) -> Tables:
    wanted = {}
    for dataset in BANDITS:
        family = article.TABLE_1[dataset][0]
        models = [family.model(rule) for rule in ("qqw", family.original)]
        wanted[dataset, HIERARCHICAL] = {model.name: model for model in models}
    return _gathered(work, wanted)


def _judge(claims: Mapping[str, list[str] | None], tables: Tables) -> Iterator[Verdict]:
    """`claims` gives the rivals that each claim is about, with None for all of them."""
    for claim, names in claims.items():
        for (dataset, method), rows in tables["models"].groupby(["dataset", "method"], sort=False):
            quadratic = rows["model"] == rows["model"].iloc[0]
            named = ~quadratic & (rows["model"].isin(names) if names else True)
            judged = {
                str(criterion): leads_all(rivals, CRITERIA[str(criterion)])
                for criterion, rivals in rows[named].groupby("criterion", sort=False)
            }
            answer = judged[DECIDING][0]
            evidence = "; ".join(evidence for _, evidence in judged.values())
            if len({answer for answer, _ in judged.values()}) > 1:
                answer, evidence = UNCLEAR, f"the criteria differ: {evidence}"
            if not rows.loc[named | quadratic, "converged"].all():
                answer, evidence = UNCLEAR, f"a fit has NOT CONVERGED; {evidence}"
            yield Verdict(claim, str(dataset), str(method), answer, evidence)


_HOW = (
    "The article has no such analysis. Each model is fitted hierarchically by MCMC, with this "
    "package's default priors, which are the same for matching parameters, and with correlations "
    "between its parameters. A verdict needs every criterion to agree, and every fit behind it to "
    "have converged."
)
REPORTS = Part(
    "Hierarchical LOO and WAIC: reports",
    f"{_HOW} The models are {', '.join(REPORT_MODELS)}.",
    article.STUDIES,
    _CAPTIONS,
    _measure_reports,
    partial(
        _judge,
        {
            "Fitted hierarchically, qqw predicts reports better than rw": ["rw"],
            "Fitted hierarchically, qqw predicts reports better than rw_asym": ["rw_asym"],
            "Fitted hierarchically, qqw predicts reports best of the models tried": None,
        },
    ),
)
CHOICES = Part(
    "Hierarchical LOO and WAIC: bandits",
    f"{_HOW} The models are the original rw_asym+kernel and the five-parameter qqw+kernel.",
    BANDITS,
    _CAPTIONS,
    _measure_bandits,
    partial(_judge, {"Fitted hierarchically, qqw predicts bandit choices better": None}),
)
