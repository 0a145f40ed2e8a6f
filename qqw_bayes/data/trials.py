"""A checked table of trials: what every fit, simulation and plot starts from."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qqw_bayes.data.columns import OFFER
from qqw_bayes.data.origin import Origin
from qqw_bayes.data.sheet import as_text, quoted
from qqw_bayes.errors import QqwError


@dataclass(frozen=True, eq=False)
class Trials:
    """Trials in the order in which they were run, with standard names and codes.

    Attributes
    ----------
    task : {"report", "bandit", "two_step", "own"}
        The last is for a program of your own, whose columns stand as they were given.
    table : DataFrame
        One row per trial, by subject (in order of first appearance) and then as they were run. Its
        index holds the input's row labels, if those are unique integers; unless they also rise,
        ``input_position`` gives the input's order. ``subject`` is text; ``block`` and
        ``trial`` are always present, and so is ``context`` in a bandit. ``outcome``,
        ``outcome_unchosen`` and ``report`` (0 to 1) are floats. ``choice``, ``choice1``,
        ``choice2``, ``state1``, ``state2`` and ``left1`` are floats that count from 1. NaN marks
        what was missed. A bandit may have ``forced`` (0 or 1), and ``option1``, ``option2`` and so
        on, which hold the stimuli on offer in the codes of ``choice``, with any NaN last. Any
        other column is a covariate.
    options : tuple of str
        In a choice task, the input's labels for (first-stage) choices 1, 2 and so on.
    outcome_scale : float
        The largest outcome magnitude. Rules see outcomes divided by it.
    notes : tuple of str
        What was converted on reading, in sentences.
    blocks : {"fresh", "breaks"}
        Whether values start afresh in each block, or blocks are only breaks.
    outcome_range : (float, float)
        The lowest and the highest outcome of the whole study, which set where values start.
    only_covariates : tuple of str
        Columns that have a standard name, but not its meaning.
    origin : optional
        Where the rows were read, for messages. A saved fit does not keep it.
    """

    task: str
    table: pd.DataFrame
    options: tuple[str, ...] = ()
    outcome_scale: float = 1.0
    notes: tuple[str, ...] = ()
    blocks: str = "fresh"
    outcome_range: tuple[float, ...] = ()
    only_covariates: tuple[str, ...] = ()
    origin: Origin | None = None

    def __post_init__(self) -> None:
        if not self.outcome_range:
            columns = (self.table[x] for x in ("outcome", "outcome_unchosen") if x in self.table)
            seen = np.concatenate(
                [[], *(x.to_numpy(float) for x in columns if x.dtype.kind in "iuf")]
            )
            seen = np.unique(seen[~np.isnan(seen)])
            # A single outcome is set against getting nothing.
            seen = seen if len(seen) > 1 else np.array([0, seen.sum() or self.outcome_scale])
            object.__setattr__(self, "outcome_range", (float(seen.min()), float(seen.max())))

    def has(self, column: str) -> bool:
        """Whether the table has this standard column."""
        return column in self.table and column not in self.only_covariates

    @property
    def restarts(self) -> list[str]:
        """The columns, besides ``subject``, within whose groups values start afresh."""
        names = ["context"] if self.blocks == "breaks" else ["block", "context"]
        return [name for name in names if self.has(name)]

    @property
    def offers(self) -> list[str]:
        """The columns ``option1``, ``option2`` and so on, if a bandit's offer changes."""
        names = filter(OFFER.fullmatch, self.table) if self.task == "bandit" else ()
        return list(filter(self.has, names))

    @property
    def subjects(self) -> pd.Index:
        """The subjects' ids, in order."""
        return pd.Index(self.table["subject"].unique(), name="subject")

    def place(self, at: int) -> str:
        """Where the user will find the row at this position of `table`, and whose it is."""
        label, whose = self.table.index[at], f"subject {quoted(self.table['subject'].iloc[at])}"
        if self.origin and label in self.origin.labels:
            return f"{self.origin.place(self.origin.labels.get_indexer([label])[0])} ({whose})"
        return f"the table's row with the label {label} ({whose})"

    def select(self, subjects: object) -> Trials:
        """Keep only this subject, or these."""
        known = set(self.subjects)
        ids = subjects if np.iterable(subjects) and not isinstance(subjects, str) else [subjects]
        wanted = [text if (text := str(id_)) in known else as_text(id_) for id_ in ids]
        unknown = sorted(set(wanted) - known)
        if unknown:
            raise QqwError(f"There is no subject {unknown[0]!r} in these trials.")
        return replace(self, table=self.table[self.table["subject"].isin(wanted)])

    def __repr__(self) -> str:
        return f"<Trials: {self.task}, {len(self.subjects):,} subjects, {len(self.table):,} trials>"
