"""The change in reports against the earlier report, as observed and as rules predict it."""

from collections.abc import Mapping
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
    table = pd.DataFrame(
        {
            "outcome": (rows.r > 0.5).astype(int),
            "bin": np.ceil(np.round(100 * value) / N_BINS).clip(1, N_BINS).astype(int),
            "Q": value,
            "change": rows.change,
        }
    )
    return table.groupby(["outcome", "bin"]).agg(
        Q=("Q", "mean"), n=("Q", "size"), mean=("change", "mean"), median=("change", "median")
    )


def rule_step(model: Model, values: Mapping[str, Any], **variables: Any) -> NDArray:
    """A rule's step, from its Stan function, for arrays ``Q``, ``r`` and ``t`` that broadcast."""
    known = {"value": variables["Q"], "goal": variables["r"], "time": variables["t"], **values}
    shape = np.broadcast_shapes(*map(np.shape, known.values()))
    code, names = step_program(model)
    embedded.check(code)
    inputs = np.stack([np.broadcast_to(known[name], shape).ravel() for name in names], axis=1)
    return Kernel(code, {}, np.ones(1, dtype=int)).totals(inputs[..., None]).reshape(shape)
