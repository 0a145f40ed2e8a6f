"""Whether the weight of model-based values differs between low and high stakes."""

from collections.abc import Iterator

import pandas as pd

from qqw_bayes.reproduction.article import STAKES_STUDY
from qqw_bayes.reproduction.findings import LEVEL, Figures, Part, Verdict, side_by_side, yes_if
from qqw_bayes.reproduction.methods import CHOICE_METHODS, choice_fits
from qqw_bayes.reproduction.workspace import Tables, Workspace

_LOW, _HIGH = "w[stake=1]", "w[stake=5]"


def _measure(work: Workspace) -> Tables:
    # Every report imports this module, and SciPy's statistics take a second to load.
    from scipy import stats

    figures: Figures = {}
    rows = []
    for method in CHOICE_METHODS:
        for role, fit in choice_fits(work, STAKES_STUDY, method).items():
            subjects = fit.subjects.dropna(subset=[_LOW, _HIGH])
            low, high = subjects[_LOW], subjects[_HIGH]
            test = stats.ttest_rel(low, high)
            interval = test.confidence_interval(1 - LEVEL)
            on_bound = subjects["on_bound"].str.count(r"w\[").sum() / (2 * len(subjects))
            rows.append(
                {"dataset": STAKES_STUDY, "method": method, "model": role}
                | {"w_low": low.mean(), "w_high": high.mean(), "difference": (low - high).mean()}
                | {"margin": (interval.high - interval.low) / 2, "t": test.statistic}
                | {"df": int(test.df), "p": test.pvalue, "share_on_bound": on_bound}
            )
            figures.setdefault((STAKES_STUDY, method), {})[f"t, {role}"] = test.statistic
    return {"figures": side_by_side(figures), "tests": pd.DataFrame(rows)}


def _judge(tables: Tables) -> Iterator[Verdict | str]:
    tests = tables["tests"]
    for _, test in tests.iterrows():
        differs = test["p"] < LEVEL
        if test["model"] == "qqw":
            claim = "Under qqw, the model-based weight w is higher at low stakes"
            answer = yes_if(differs and test["t"] > 0, unclear_if=not differs)
        else:
            claim = "Under the original model, w shows no effect of stakes"
            answer = yes_if(not differs)
        evidence = f"t({test['df']}) = {test['t']:.2f}, p = {test['p']:.2g}"
        yield Verdict(claim, STAKES_STUDY, test["method"], answer, evidence)
    least, most = tests["share_on_bound"].agg(["min", "max"])
    yield f"In these fits, {least:.0%} to {most:.0%} of the estimates of w lie on a bound."


PART = Part(
    "The stakes test",
    "In Kool's second experiment, each subject has a weight w of model-based values at low and at "
    "high stakes. A paired, two-sided t-test at 5% compares them, in the fits of Table 1. Where "
    "a subject's choices say little about w, its estimate is at the mercy of the optimiser, and t "
    "with it.",
    [STAKES_STUDY],
    {"figures": "The t of low less high stakes", "tests": "Each test in full"},
    _measure,
    _judge,
)
