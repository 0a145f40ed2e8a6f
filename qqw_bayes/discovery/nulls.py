"""What the same analysis finds in learners whose rule is known."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.discovery.changes import binned_changes
from qqw_bayes.discovery.instruments import Instrumented
from qqw_bayes.discovery.regression import Regression
from qqw_bayes.discovery.resampling import chosen_weights, has_same_terms
from qqw_bayes.discovery.rows import regression_rows
from qqw_bayes.discovery.sparse import with_change
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.workers import Workers
from qqw_bayes.simulation.play import Play, play_trials

_REPORTS_AT_ONCE = 1_000_000


def _simulated_reports(fit: Fit, count: int, rng: np.random.Generator) -> Iterator[NDArray]:
    """The table's reports anew, from each subject's fitted rule and noise, on the same outcomes."""
    n_rows = len(fit.trials.table)
    batch = max(1, _REPORTS_AT_ONCE // n_rows)
    play = Play("free_running", rng, rounded=True)
    for done in range(0, count, batch):
        inputs = np.repeat(fit.inputs(), min(batch, count - done), axis=0)
        reports = np.full((len(inputs), n_rows), np.nan)
        played = play_trials(fit.problem, inputs, play, keep={"report"})
        reports[:, fit.problem.rows["row"]] = played["report"].T
        yield from reports


def simulated_changes(fit: Fit) -> pd.DataFrame:
    """The binned changes of reports simulated from a fit, averaged over enough studies to plot."""
    rows = regression_rows(fit.trials, "initial")
    count = min(20, 1 + 200_000 // len(rows.r))
    studies = _simulated_reports(fit, count, np.random.default_rng(fit.seed))
    return binned_changes(*(replace(rows, reports=reports) for reports in studies))


def simulated_evidence(
    regression: Regression,
    instrumented: Instrumented,
    fit: Fit,
    count: int,
    rng: np.random.Generator,
    workers: Workers,
) -> pd.DataFrame:
    """Repeat the sparse and the instrumented regression on studies simulated from a fit.

    Returns
    -------
    DataFrame
        For each study and each instrumented term: its sparse ``weight`` (0 if dropped), its
        ``iv_estimate``, and whether the study gave the ``same_equation`` as the real one.
    """
    clean, names = regression_rows(regression.trials), [str(term) for term in regression.terms]
    grams, estimates = [], []
    for reports in _simulated_reports(fit, count, rng):
        table = with_change(regression.terms, replace(regression.rows, reports=reports))
        grams.append(table.T @ table)
        estimates.append(instrumented.weights(replace(clean, reports=reports)))
        workers.advance()
    weights, terms = chosen_weights(grams, regression.ridge), list(map(str, instrumented.terms))
    of_terms = pd.DataFrame(weights, columns=names).reindex(columns=terms, fill_value=0.0)
    evidence = {
        "term": terms * count,
        "model": fit.model.name,
        "study": np.repeat(np.arange(count) + 1, len(terms)),
        "same_equation": np.repeat(has_same_terms(weights, regression.path.chosen), len(terms)),
        "weight": of_terms.to_numpy().ravel(),
        "iv_estimate": np.concatenate(estimates),
    }
    return pd.DataFrame(evidence)
