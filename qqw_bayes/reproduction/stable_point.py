"""The mixed-effects tests around the stable point, on the data and on linear learners."""

import math
from collections.abc import Iterator

import pandas as pd

from qqw_bayes.data.read import read_trials
from qqw_bayes.discovery.stable_point import stable_point_test
from qqw_bayes.reproduction import article
from qqw_bayes.reproduction.findings import (
    LEVEL,
    Figures,
    Part,
    Verdict,
    by_dataset,
    side_by_side,
    within,
    yes_if,
)
from qqw_bayes.reproduction.methods import ARTICLE, NOISES, PUBLISHED, report_fit
from qqw_bayes.reproduction.workspace import Tables, Workspace
from qqw_bayes.simulation.simulate import simulate

_EFFECTS = {"above": "change above the point", "below": "added below the point"}


def _measure(work: Workspace) -> Tables:
    tests = {}
    for study in article.STUDIES:
        trials = work.trials(study)
        a, minus_b = (article.PRINTED[study, f"weight of {term}"] for term in ("r", "Q^2"))
        point, reports = math.sqrt(-a / minus_b), {PUBLISHED: trials}
        for noise in NOISES:
            fit = report_fit(work, study, "rw", noise)
            table = simulate(fit.model, environment=trials, parameters=fit.subjects, seed=work.seed)
            reports[noise] = read_trials(table, quiet=True)
        for method, these in reports.items():
            tests[study, method] = stable_point_test(these, point).assign(stable_point=point)
    figures: Figures = {
        key: {f"{_EFFECTS[effect]}, outcome {r}": x for (r, effect), x in test["estimate"].items()}
        for key, test in tests.items()
    }
    return {
        "figures": side_by_side(figures),
        "tests": pd.concat(tests, names=["dataset", "method"]).reset_index(),
    }


def _judge(tables: Tables) -> Iterator[Verdict]:
    for study, figures in by_dataset(tables["figures"]):
        ours, printed = figures[PUBLISHED], figures[ARTICLE]
        yield Verdict(
            "The tests around the stable point have the printed coefficients",
            study,
            PUBLISHED,
            yes_if(within(ours, printed, 0.001)),
            f"the largest of four differences is {(ours - printed).abs().max():.4f}",
        )
    claim = "Above the stable point, reports fall after a reward, unlike those of rw learners"
    for study, rows in (
        tables["tests"].query("outcome == 1 and effect == 'above'").groupby("dataset")
    ):
        tests = rows.set_index("method")
        falls = (tests["estimate"] < 0) & (tests["p"] < LEVEL)
        for method, test in tests.iterrows():
            real = method == PUBLISHED
            evidence = (
                f"{'real reports' if real else 'simulated reports of rw learners'} change by "
                f"{test['estimate']:+.3f} (SE {test['se']:.3f})"
            )
            answer = yes_if(falls[PUBLISHED] and (real or not falls[method]))
            yield Verdict(claim, str(study), str(method), answer, evidence)


PART = Part(
    "The stable point",
    "Under constant reward the quadratic rule settles at √(a/b), here from the printed weights. "
    "The published method regresses the change on whether the earlier report was below that point, "
    "with a random intercept for each subject. The fair method runs the same test on one study "
    "simulated from each subject's fit of rw, whose beliefs never fall after a reward.",
    article.STUDIES,
    {
        "figures": "The coefficients. The fair columns are those of simulated rw learners.",
        "tests": "Each coefficient with its error and p-value",
    },
    _measure,
    _judge,
)
