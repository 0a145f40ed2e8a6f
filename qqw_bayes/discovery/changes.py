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


def binned_changes(*studies: Rows) -> pd.DataFrame:
    """The changes after each outcome, in ten bins of the earlier report in whole percent.

    Over several studies, each figure is the average of theirs, and ``n`` is the total.
    """
    table = pd.concat(
        pd.DataFrame({"study": k, "r": rows.r, "Q": rows.variables["Q"], "change": rows.change})
        for k, rows in enumerate(studies)
    )
    table["outcome"] = (table["r"] > 0.5).astype(int)
    table["bin"] = np.ceil(np.round(100 * table["Q"]) / N_BINS).clip(1, N_BINS).astype(int)
    each = table.groupby(["outcome", "bin", "study"]).agg(
        Q=("Q", "mean"), n=("Q", "size"), mean=("change", "mean"), median=("change", "median")
    )
    binned = each.groupby(["outcome", "bin"])
    return binned.mean().assign(n=binned["n"].sum())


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
