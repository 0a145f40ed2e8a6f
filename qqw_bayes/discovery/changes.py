"""The change in reports against the earlier report, as observed and as rules predict it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.discovery.rows import Rows
from qqw_bayes.engines import embedded
from qqw_bayes.engines.kernel import Kernel
from qqw_bayes.models.model import Model
from qqw_bayes.models.program import step_program

N_BINS = 10


def binned_changes(rows: Rows) -> pd.DataFrame:
    """The changes after each outcome, in ten bins of the earlier report in whole percent."""
    value = rows.variables["Q"]
    bins = np.ceil(np.round(100 * value) / N_BINS).clip(1, N_BINS).astype(int)
    outcomes = (rows.r > 0.5).astype(int)
    table = pd.DataFrame({"outcome": outcomes, "bin": bins, "Q": value, "change": rows.change})
    binned = table.groupby(["outcome", "bin"])
    means, medians = binned.mean(), binned["change"].median()
    return means[["Q"]].assign(n=binned.size(), mean=means["change"], median=medians)


def rule_step(model: Model, values: Mapping[str, Any]) -> Callable[..., NDArray]:
    """A rule's step, from its Stan code, as a function of ``Q``, ``r`` and ``t`` that broadcast."""
    code, names = step_program(model)
    embedded.check(code)
    kernel = Kernel(code, {}, np.ones(1, dtype=int))

    def step(**variables: Any) -> NDArray:
        known = {"value": variables["Q"], "goal": variables["r"], "time": variables["t"], **values}
        shape = np.broadcast_shapes(*map(np.shape, known.values()))
        inputs = np.stack([np.broadcast_to(known[name], shape).ravel() for name in names], axis=1)
        return kernel.totals(inputs[..., None]).reshape(shape)

    return step
