"""Response times in a bandit: reading them, and checking a diffusion against them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.data.columns import name_key
from qqw_bayes.data.sheet import Column, quoted
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.models.tasks.checks import Quantiles
from qqw_bayes.models.tasks.options import Option, positive

CONTAMINANTS = 0.02
DIFFUSION = Option(
    "a choice and its time come from a diffusion whose drift is the lead in utility "
    "(Pedersen et al., 2017)",
    (
        positive("separation", "distance between the bounds", 1.5, 0.5),
        replace(positive("delay", "time outside the decision, in seconds", 0.3, 0.7), limit=10),
    ),
)
DETAILS = (
    "the diffusion has unit noise and no starting bias, and a share lapse of responses are "
    "contaminants: guesses whose times are exponential with a mean of 2 s"
)
_NAMES = ("rt", "responsetime", "reactiontime", "rtms", "rts")
# Medians between these could be slow seconds or impossible milliseconds.
_MOST_SECONDS, _LEAST_MILLISECONDS = 20, 100


def in_seconds(trials: Trials) -> Trials:
    """With the column ``rt`` in seconds, and blank where it is not above 0."""
    table = trials.table
    found = ["rt"] if "rt" in table else [x for x in table if name_key(x) in _NAMES]
    if len(found) != 1:
        raise QqwError(
            'A diffusion needs one column of response times, "rt". Name yours with '
            'columns={"rt": "yours"} (--column rt=yours).'
        )
    given = table[found[0]]
    cells = Column(given)
    if (odd := ~(cells.blank | np.isfinite(cells.numbers)) | cells.ambiguous).any():
        at = int(odd.argmax())
        raise QqwError(
            f'Column "{found[0]}" must hold response times, but has {quoted(cells.text[at])} for '
            f"subject {quoted(str(table['subject'].iloc[at]))}. Write plain numbers, with no unit "
            "and no mark between thousands, and leave a missing time blank."
        )
    if given.dtype.kind not in "iuf" or not (given > 0).any():
        raise QqwError(f'Column "{found[0]}" must hold response times, as numbers above 0.')
    times, notes = given.where(given > 0).astype(float), list(trials.notes)
    if blanked := int((given <= 0).sum()):
        notes.append(f"{blanked:,} response time(s) of 0 or less were left out.")
    if (middle := times.median()) >= _LEAST_MILLISECONDS:
        times = times / 1000
        notes.append("Response times were taken for milliseconds, and divided by 1,000.")
    elif middle > _MOST_SECONDS:
        raise QqwError(f'The median of "{found[0]}" is {middle:g}. Give the times in seconds.')
    if found == ["rt"] and times.equals(given):
        return trials
    return replace(trials, table=table.assign(rt=times), notes=tuple(notes))


def quantile_check(times: NDArray, chose_best: NDArray) -> Quantiles:
    return Quantiles.of("rt by quantile", ("best option", "other option"), 1 - chose_best, times)
