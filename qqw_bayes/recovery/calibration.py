"""Simulation-based calibration: are the posteriors right when the model is?"""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from qqw_bayes.errors import QqwError, require_known
from qqw_bayes.inference.diagnostics import listed
from qqw_bayes.models.model import Model
from qqw_bayes.models.pairing import as_model
from qqw_bayes.models.rules import Rule
from qqw_bayes.recovery import planning
from qqw_bayes.recovery.ranks import uniformity
from qqw_bayes.recovery.running import run_study, study_seed
from qqw_bayes.recovery.study import CELL, Cell, Study, Truth
from qqw_bayes.recovery.study_result import FIT_COLUMNS, StudyResult
from qqw_bayes.recovery.truth import Source, hierarchy_from_prior

# How often a correct fit fails, over all its quantities together.
FALSE_ALARMS = 0.01
_FEW_RANKS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(StudyResult):
    """Where true values fell among their posterior draws. Printing it gives the verdict.

    Attributes
    ----------
    ranks : DataFrame
        The ``rank``, from 0 to 1, of each ``quantity`` in each independent fit.
    fits : DataFrame
        The ``status`` of each simulated subject's fit.
    study : Study
    """

    ranks: pd.DataFrame

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per quantity, with the test that its ranks are uniform.

        ``mean_rank`` should be 0.5 and ``coverage`` 0.9. ``p_adjusted`` is Bonferroni's.
        """
        rows = [
            (name, len(own), own.mean(), own.between(0.05, 0.95).sum(), uniformity(own.to_numpy()))
            for name, own in self.ranks.groupby("quantity", sort=False)["rank"]
        ]
        table = pd.DataFrame(rows, columns=["quantity", "n", "mean_rank", "coverage", "p_value"])
        table["coverage"] /= self.n_fits
        table["p_adjusted"] = np.minimum(table["p_value"] * len(table), 1)
        return table.assign(passed=table["p_adjusted"] > FALSE_ALARMS).set_index("quantity")

    @property
    def passed(self) -> bool:
        """Whether every fit gave draws, and every quantity's ranks are uniform."""
        return not self.n_failed and bool(self.table["passed"].all())

    @cached_property
    def conclusion(self) -> list[str]:
        """The verdict, and then what qualifies it."""
        table, sentences = self.table, []
        failing = table[~table["passed"].astype(bool)]
        if len(failing):
            sentences.append(
                f"FAILED: the ranks of {listed(failing.index)} are not uniform over "
                f"{self.n_fits:,} fits (adjusted p = {failing['p_adjusted'].min():.2g}), so these "
                "posteriors are wrong for the simulated data."
            )
        elif self.n_failed:
            sentences.append(
                f"FAILED: {self.n_failed:,} of {self.n_fits:,} fits gave no draws to rank."
            )
        else:
            sentences.append(
                f"Passed: the ranks of all {len(table)} quantities are uniform over "
                f"{self.n_fits:,} fits (smallest adjusted p = {table['p_adjusted'].min():.2g}; a "
                f"correct fit falls below {FALSE_ALARMS} in 1 study of {1 / FALSE_ALARMS:.0f})."
            )
            if self.n_fits < _FEW_RANKS:
                sentences.append("So few fits can show only a gross error. Raise replications.")
        return sentences

    @property
    def title(self) -> str:
        (label,), (source,) = self.study.fitted, self.study.simulated
        return f"Calibration of {label}" + f" on data from {source}" * (source != label)

    def _shown(self) -> dict[str, pd.DataFrame]:
        return {"": self.table}

    def _files(self) -> dict[str, pd.DataFrame | None]:
        return {"calibration.csv": self.table, "ranks.csv": self.ranks}


def calibrate(
    model: Model | Rule | str,
    task: str | None = None,
    *,
    subjects: int | None = None,
    trials: int | None = None,
    replications: int | None = None,
    pooling: str = "hierarchical",
    environment: Any = None,
    simulated: Model | Rule | str | None = None,
    seed: int | None = None,
    folder: str | os.PathLike[str] | None = None,
    force: bool = False,
    cores: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Calibration:
    """Draw parameters from the prior, simulate, fit by MCMC, and rank the truth among the draws.

    If the simulator, the likelihood, the priors and the sampler agree, the ranks are uniform.

    Parameters
    ----------
    model : str, Rule or Model
    task : {"report", "bandit", "two_step"}, optional
    subjects, trials : int, optional
        By default 10 subjects in each hierarchical fit, or 500 fitted alone, with 100 trials.
    replications : int, optional
        Simulated experiments. By default 100 for hierarchical fits, and otherwise 1.
    pooling : {"hierarchical", "none"}
    environment : str, Reports, Bandit, TwoStep, or a table of trials, optional
        As in `simulate`.
    simulated : str, Rule or Model, optional
        Another model to make the data, with the same free parameters. The test then shows whether
        that misfit would mislead.
    seed, folder, force, cores, progress
        As in `recover`.
    **options
        Any further argument of `fit`, such as ``draws``, and any setting of `Model`.

    Returns
    -------
    Calibration

    Examples
    --------
    >>> result = calibrate("wsls", "bandit", subjects=50, trials=20, pooling="none", seed=1)
    >>> result.passed, result.table.index.tolist()
    (True, ['epsilon', 'log-likelihood'])
    """
    require_known("pooling", pooling, ["hierarchical", "none"])
    if any(np.iterable(x) and not isinstance(x, str) for x in (model, subjects, trials)):
        raise QqwError("A calibration takes one model, and one number of subjects and of trials.")
    hierarchical = pooling == "hierarchical"
    how, settings = planning.split_options(options)
    fitted, world = planning.models_and_environment(model, task, environment, settings)
    (tested,) = fitted.values()
    source = tested if simulated is None else as_model(simulated, world.task)
    if set(source.free) != set(tested.free) or source.varying != tested.varying:
        raise QqwError(
            f"To be ranked, the free parameters of {source.name} must be those of {tested.name}: "
            f"{', '.join(tested.free)}. Fix the others with Model(fixed=...)."
        )
    world = planning.suited(world, [tested, source])
    seed = study_seed(seed, folder)
    usual = 100 if hierarchical else 1
    study = Study(
        fitted,
        {source.name: source},
        world,
        planning.experiment_sizes(world, subjects, trials, 10 if hierarchical else 500),
        planning.whole("replications", usual if replications is None else replications),
        {"method": "mcmc", "pooling": pooling} | how,
        seed,
        ranked=True,
    )
    (problem,) = planning.bound_problems(study, cores).values()

    def draw(cell: Cell, rng: np.random.Generator) -> Truth:
        if hierarchical:
            return hierarchy_from_prior(problem, rng, study.replications)
        values = Source(problem, None).subjects(rng, cell.n_subjects, study.replications)
        return Truth(values, pd.DataFrame(index=range(study.replications)))

    columns = {"fits": list(FIT_COLUMNS), "ranks": ["quantity", "rank"]}
    tables = run_study(study, study.pieces(draw), columns, folder, force, cores, progress)
    result = Calibration(study, tables["fits"], tables["ranks"].drop(columns=CELL))
    result.complete(folder)
    return result
