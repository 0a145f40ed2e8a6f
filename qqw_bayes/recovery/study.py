"""What a study simulates and fits, and the pieces into which that splits."""

import hashlib
import json
import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes import __version__
from qqw_bayes.data.trials import Trials
from qqw_bayes.engines import get_engine
from qqw_bayes.errors import QqwError
from qqw_bayes.models.model import Model
from qqw_bayes.models.tasks.environment import Environment
from qqw_bayes.simulation.covariates import with_covariates
from qqw_bayes.simulation.population import subject_ids

# The columns that say which simulated experiment a row of results belongs to.
SIZE = ["n_subjects", "n_trials"]
CELL = ["model", *SIZE]
OK, NOT_CONVERGED, FAILED = "ok", "not converged", "failed"
# A piece takes seconds: short enough to lose, and with enough lanes to be efficient.
_TRIALS_PER_PIECE = 25_000
_LANES_PER_PIECE = (48, 250)
# Enough subjects for every level of a condition to occur.
_SAMPLE_SUBJECTS = 20


@dataclass(frozen=True)
class Cell:
    """One simulated model at one size of experiment. A real design has its median trials."""

    model: str
    n_subjects: int
    n_trials: int


@dataclass(frozen=True)
class Truth:
    """True values: a row for each subject of each replication, and one for each replication.

    Parameters that a population describes are missing here, since they follow from covariates.
    """

    subjects: pd.DataFrame
    group: pd.DataFrame


@dataclass(frozen=True)
class Piece:
    """Some consecutive subjects of a cell, who are numbered through all its replications."""

    number: int
    cell: Cell
    truth: Truth


@dataclass(frozen=True, eq=False)
class Study:
    """Everything but the true values that a study's results depend on.

    Attributes
    ----------
    fitted, simulated : dict of Model
        The models by label. They are the same, unless a calibration tests a wrong model.
    environment : Environment or Trials
    sizes : list of (int, int)
        The numbers of subjects and trials.
    replications : int
    how : dict
        The arguments for `fit`, with ``method`` and ``pooling`` among them.
    seed : int
    criterion : str, optional
        What picks among the models, if there are several.
    level : {"subject", "study"}
        Whether it picks for each subject, or once for each replication.
    ranked : bool
        Whether the true values are ranked among the draws.
    covariates, populations
        As in `simulate`, with a population for each simulated model that has one.
    """

    fitted: dict[str, Model]
    simulated: dict[str, Model]
    environment: Environment | Trials
    sizes: list[tuple[int, int]]
    replications: int
    how: dict[str, Any]
    seed: int
    criterion: str | None = None
    level: str = "subject"
    ranked: bool = False
    covariates: Any = None
    populations: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def hierarchical(self) -> bool:
        return self.how["pooling"] == "hierarchical"

    @property
    def is_grid(self) -> bool:
        return len(self.sizes) > 1

    def at(self, table: pd.DataFrame, size: tuple[int, int] | None = None) -> pd.DataFrame:
        """The rows of a table of results for one size: by default the largest."""
        size = self.sizes[-1] if size is None else size
        if size not in self.sizes:
            raise QqwError(f"This study's (subjects, trials) are {self.sizes}, not {size}.")
        if SIZE[0] in table:
            return table[(table[SIZE] == list(size)).all(axis=1)]
        return table.xs(size) if self.is_grid else table

    @property
    def subjects_apart(self) -> bool:
        """Whether a subject can be simulated without the rest of its replication."""
        described = self.covariates is not None or isinstance(self.environment, Trials)
        return not (described or self.hierarchical or self.populations)

    @cached_property
    def sample(self) -> Trials:
        """The smallest experiment, with random responses, on which to check the models."""
        world, rng = self.environment, np.random.default_rng(0)
        if not isinstance(world, Trials):
            n_subjects, n_trials = self.sizes[0]
            ids = subject_ids(_SAMPLE_SUBJECTS if self.subjects_apart else n_subjects, {})
            model = next(iter(self.simulated.values()))
            world = model.planned(world.schedule(ids, n_trials, model, rng)).trials
        return world if self.covariates is None else with_covariates(world, self.covariates, rng)

    @cached_property
    def versions(self) -> dict[str, str]:
        engine = get_engine(self.how.get("engine", "embedded")).version()
        return {"qqw-bayes": __version__, "engine": engine, "numpy": np.__version__}

    def rng(self, cell: Cell, purpose: str, place: int = 0) -> np.random.Generator:
        """Random numbers that stay the same whichever other models and sizes are studied."""
        named = zlib.crc32(f"{purpose} {cell.model}".encode())
        return np.random.default_rng([self.seed, named, cell.n_subjects, cell.n_trials, place])

    def pieces(self, draw: Callable[[Cell, np.random.Generator], Truth]) -> list[Piece]:
        """Draw all true values, and split the work by the study's size alone."""
        pieces: list[Piece] = []
        for cell in (Cell(label, *size) for size in self.sizes for label in self.simulated):
            truth = draw(cell, self.rng(cell, "truth"))
            for start, stop in self._spans(cell):
                replications = slice(start // cell.n_subjects, math.ceil(stop / cell.n_subjects))
                own = Truth(truth.subjects.iloc[start:stop], truth.group.iloc[replications])
                pieces.append(Piece(len(pieces) + 1, cell, own))
        return pieces

    def _spans(self, cell: Cell) -> Iterator[tuple[int, int]]:
        total, step = cell.n_subjects * self.replications, cell.n_subjects
        count = self.replications
        if not self.hierarchical:
            step = 1 if self.subjects_apart else step
            lanes = int(np.clip(_TRIALS_PER_PIECE // cell.n_trials, *_LANES_PER_PIECE))
            count = int(np.clip(total // lanes, 1, total // step))
        edges = [step * (k * (total // step) // count) for k in range(count + 1)]
        return pairwise(edges)

    def describe(self, pieces: list[Piece]) -> dict[str, Any]:
        """What tells this study from any other, in values that JSON can hold."""
        world = self.environment
        if isinstance(world, Trials):
            place = f"{world!r} {_digest(world.table, world.options, world.outcome_scale)}"
        else:
            place = repr(world)
        truths = [table for piece in pieces for table in vars(piece.truth).values()]
        return {
            "kind": "calibration" if self.ranked else "recovery",
            "fitted models": _model_digests(self.fitted),
            "simulated models": _model_digests(self.simulated),
            "environment": place,
            "subjects and trials": self.sizes,
            "replications": self.replications,
            "fitting": self.how,
            "criterion": [self.criterion, self.level],
            "covariates": _digest(json.dumps(self.covariates, default=_plain)),
            "population": self.populations,
            "seed": self.seed,
            "versions": self.versions,
            "true values": _digest(*truths),
        }


def _plain(values: Any) -> Any:
    """A table, an array or anything else, in full and as JSON can hold it."""
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.to_csv()
    return list(values) if np.iterable(values) else str(values)


def _model_digests(models: dict[str, Model]) -> list[str]:
    return [
        f"{label} {_digest(m.stan_code(), m.parameters, m.settings, m.columns_read)}"
        for label, m in models.items()
    ]


def _digest(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, pd.DataFrame):
            # Rounding lets a study resume on a processor whose last digits differ.
            numbers = dict.fromkeys(part.select_dtypes("float"), "float32")
            if not part.empty:
                rows = pd.util.hash_pandas_object(part.astype(numbers), index=False)
                digest.update(rows.to_numpy().tobytes())
            part = list(part)
        digest.update(repr(part).encode())
    return digest.hexdigest()[:16]
