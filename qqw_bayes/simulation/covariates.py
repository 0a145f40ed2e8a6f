"""Give simulated subjects their groups, ages and the like."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.data.columns import COLUMNS
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.inference.scoring import is_by_position
from qqw_bayes.models.parameters import Parameter
from qqw_bayes.models.priors import Prior


def with_covariates(
    trials: Trials, covariates: Mapping[str, Any] | pd.DataFrame, rng: np.random.Generator
) -> Trials:
    """The trials with a further column for each covariate, constant within each subject."""
    if isinstance(covariates, pd.DataFrame):
        table = covariates.set_index("subject") if "subject" in covariates else covariates
        covariates = {name: table[name] for name in table}
    if not isinstance(covariates, Mapping):
        raise QqwError(f"covariates takes a dict or a DataFrame, not {covariates!r}.")
    ids, columns, n_cells = trials.subjects, {}, 1
    for name, given in covariates.items():
        if name in COLUMNS[trials.task]:
            raise QqwError(f"The covariate {name!r} needs a name that no standard column has.")
        given = pd.Series(given) if isinstance(given, Mapping) else given
        if isinstance(given, str):
            prior = Prior.parse(given)
            drawn = Parameter(name, "", *prior.support, given_prior=prior)
            values = drawn.constrain(drawn.prior_quantile(rng.random(len(ids))))
        elif isinstance(given, pd.Series) and not is_by_position(given):
            if given.index.astype(str).has_duplicates:
                raise QqwError(f"{name} has more than one value for a subject. Give each one row.")
            values = given.set_axis(given.index.astype(str)).reindex(ids).to_numpy()
        elif np.ndim(given) != 1 or not 0 < len(given) <= len(ids):
            raise QqwError(
                f"The covariate {name!r} takes a value for each of the {len(ids):,} subjects, a "
                'shorter list of levels, or a distribution such as "uniform(8, 25)".'
            )
        elif len(given) == len(ids):
            values = np.asarray(given)
        else:
            # Each list advances once those before it have gone through all their combinations.
            values = np.asarray(given)[np.arange(len(ids)) // n_cells % len(given)]
            n_cells *= len(given)
        columns[name] = values[ids.get_indexer(trials.table["subject"])]
    return replace(trials, table=trials.table.assign(**columns))
