"""The methods that stand side by side, and the fits that each of them makes."""

import math
from dataclasses import replace

import pandas as pd

from qqw_bayes.inference.fit import Fit
from qqw_bayes.models.model import Model
from qqw_bayes.reproduction import article
from qqw_bayes.reproduction.workspace import Workspace

ARTICLE = "article"
PUBLISHED = "published_method"
PROBABILITY_SCALE = "published_probability_scale"
CAPPED = "published_exponent_to_2"
IID, DEFAULT = NOISES = ("fair_iid", "fair_default")
WITH_PRIORS, NO_PRIORS = "fair_map", "fair_mle"
HIERARCHICAL = "fair_hierarchical"
CHOICE_METHODS = (PUBLISHED, WITH_PRIORS, NO_PRIORS)

TITLES = {
    ARTICLE: "article",
    PUBLISHED: "published method",
    PROBABILITY_SCALE: "published priors, probability scale",
    CAPPED: "published method, exponent up to 2",
    IID: "fair, independent noise",
    DEFAULT: "fair, default noise",
    WITH_PRIORS: "fair, published priors",
    NO_PRIORS: "fair, no priors",
    HIERARCHICAL: "fair, hierarchical",
}


def with_noise(model: Model | str, noise: str) -> Model:
    """A model of reports under one of `NOISES`."""
    model = Model(model) if isinstance(model, str) else model
    return model.replace(options=[*model.named_options, "iid"]) if noise == IID else model


def report_fit(work: Workspace, study: str, name: str, method: str) -> Fit:
    """Each subject's optimum of a model of reports."""
    if method in NOISES:
        return work.fit(study, with_noise(name, method), "mle")
    if method == PROBABILITY_SCALE:
        # The published priors of the Kalman filter do not suit its other form.
        scale = [] if name == "kalman" else ["probability"]
        return work.fit(study, Model(name, options=scale, preset="published"), "map", "all trials")
    trials = work.trials(study)
    shortened = replace(trials, table=trials.table.groupby("subject").head(-1))
    if method == CAPPED:
        model = Model(name, preset="published", bounds={"exponent": (0.01, 2)})
        return work.fit(study, model, "map", "exponent up to 2", shortened)
    return work.fit(study, Model(name, preset="published"), "map", trials=shortened)


def report_bic(fit: Fit, method: str) -> pd.Series:
    """Each subject's BIC in a `report_fit`."""
    if method != PUBLISHED:
        return fit.subjects["bic"]
    return len(fit.model.free) * math.log(article.REPORTS_IN_BIC) - 2 * fit.subjects["log_lik"]


def choice_fits(work: Workspace, dataset: str, method: str) -> dict[str, Fit]:
    """Each subject's optimum of the original model of a row of Table 1, and of its qqw form."""
    family = article.TABLE_1[dataset][0]
    how, preset = ("mle", None) if method == NO_PRIORS else ("map", "published")
    rules = {"original": family.original, "qqw": "qqw"}
    if method == PUBLISHED:
        rules["qqw"] = article.LITERAL_QQW
    return {role: work.fit(dataset, family.model(x, preset), how) for role, x in rules.items()}
