"""The change in reports against the earlier report: observed, by equations, and simulated."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from qqw_bayes.discovery.changes import binned_changes
from qqw_bayes.discovery.library import Weights, predicted
from qqw_bayes.discovery.nulls import simulated_changes
from qqw_bayes.discovery.refit import SQUARE
from qqw_bayes.discovery.regression import Regression
from qqw_bayes.discovery.rows import regression_rows
from qqw_bayes.models.expression import parse
from qqw_bayes.reproduction import article
from qqw_bayes.reproduction.findings import Part
from qqw_bayes.reproduction.methods import ARTICLE, NOISES, PUBLISHED, TITLES, report_fit
from qqw_bayes.reproduction.workspace import Tables, Workspace

OBSERVED, EQUATION = "observed", "equation"


def _measure(work: Workspace) -> Tables:
    curves = {}
    for study in article.STUDIES:
        rows = regression_rows(work.trials(study), "initial")
        seen = curves[study, OBSERVED, "data"] = binned_changes(rows)
        printed = {x: article.PRINTED[study, f"weight of {x}"] for x in (parse("r"), SQUARE)}
        ours = Regression(work.trials(study), "historical").weights
        for method, weights in ((ARTICLE, printed), (PUBLISHED, ours)):
            curves[study, method, EQUATION] = _predicted(seen, weights, float(np.median(rows.t)))
        for noise in NOISES:
            for rule in ("qqw", "rw"):
                curves[study, noise, rule] = simulated_changes(report_fit(work, study, rule, noise))
    names = ["dataset", "method", "model"]
    distances = {
        key: np.sqrt(((curve["mean"] - curves[key[0], OBSERVED, "data"]["mean"]) ** 2).mean())
        for key, curve in curves.items()
        if key[1] != OBSERVED
    }
    return {
        "distances": pd.Series(distances, name="distance").rename_axis(names).reset_index(),
        "bins": pd.concat(curves, names=names).drop(columns="n").reset_index(),
    }


def _predicted(seen: pd.DataFrame, weights: Weights, trial: float) -> pd.DataFrame:
    outcome = seen.index.get_level_values("outcome").to_numpy(float)
    at = {"Q": seen["Q"].to_numpy(), "r": outcome, "t": np.full(len(seen), trial)}
    change = predicted(weights, at)
    return seen.assign(mean=change, median=change)


def _judge(tables: Tables) -> Iterator[str]:
    for study, rows in tables["distances"].groupby("dataset", sort=False):
        printed = rows.set_index("method").loc[ARTICLE, "distance"]
        simulated = "; ".join(
            " and ".join(f"{x.distance:.3f} for {x.model}" for x in own.itertuples())
            + f" ({TITLES[str(noise)]})"
            for noise, own in rows[rows["method"].isin(NOISES)].groupby("method", sort=False)
        )
        yield (
            f"In {study}, the printed equation misses the mean changes by {printed:.3f}. "
            f"Simulated reports miss them by {simulated}."
        )


PART = Part(
    "The change in Q",
    "Changes in reports are summarised in ten bins of the earlier report. The article plots them "
    "and prints no numbers. The published method draws the equation over them. The fair method "
    "draws the same summary of reports simulated from each fitted rule, noise included.",
    article.STUDIES,
    {
        "distances": "The root mean square distance of each curve from the observed bins' means",
        "bins": "The mean and the median change in each bin",
    },
    _measure,
    _judge,
)
