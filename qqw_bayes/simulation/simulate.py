"""Simulate subjects who learn by a model, in an environment or in the design of a real table."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qqw_bayes.data.alignment import POSITION, like_input
from qqw_bayes.data.columns import COLUMNS, OWN
from qqw_bayes.data.read import read_trials, standard_trials
from qqw_bayes.data.simulated import TRUE
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError, require_count, require_known
from qqw_bayes.inference.fit import Fit
from qqw_bayes.inference.scoring import Values, fitted_codings, open_problem
from qqw_bayes.models.classic.model import is_classic
from qqw_bayes.models.model import Model
from qqw_bayes.models.pairing import as_model, is_program, opened
from qqw_bayes.models.problem import Problem
from qqw_bayes.models.rules import Rule
from qqw_bayes.models.tasks import TASKS
from qqw_bayes.models.tasks.base import PAYOFF
from qqw_bayes.models.tasks.environment import Environment, Schedule
from qqw_bayes.simulation.borrowing import BorrowedOutcomes, Payoffs, looked_up, table_payoffs
from qqw_bayes.simulation.covariates import with_covariates
from qqw_bayes.simulation.drawing import complete_values, population_of
from qqw_bayes.simulation.environments import SHORTHANDS
from qqw_bayes.simulation.play import Play, play_trials, seeded
from qqw_bayes.simulation.population import given_values, refuse_overruled, subject_ids
from qqw_bayes.simulation.table import tabulate

_MOST_REPLAYS = 4
# As a share of the outcome scale.
_SAME_START = 0.01
_CODES = ("choice", "choice1", "choice2", "state1", "state2", "left1")


def simulate(
    model: Model | Rule | str,
    task: str | None = None,
    *,
    subjects: Any = None,
    trials: int | None = None,
    parameters: Values | None = None,
    population: Mapping[str, float] | Fit | None = None,
    covariates: Mapping[str, Any] | pd.DataFrame | None = None,
    environment: Any = None,
    rounded: bool = True,
    seed: int | np.random.Generator | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Simulate subjects who respond, see outcomes and learn as a model says.

    Parameters
    ----------
    model : str, Rule or Model
    task : str, optional
        Built in or classic. By default that of the model or the environment, or ``"report"``.
    subjects : int or list of ids, optional
        By default as many as `parameters` describes, or 20.
    trials : int, optional
        Trials for each subject, over all blocks and contexts. By default 100, or as is usual in a
        classic task.
    parameters : dict or DataFrame, optional
        For any parameter, one value for all or one per subject. The table ``fit.subjects`` will
        do. Values may lie outside the bounds for fitting. The rest are drawn around typical values.
    population : dict or Fit, optional
        The group from which subjects are drawn, under the names that priors have: a median
        (``"beta"``), an SD on the link scale (``"beta_spread"``), an effect in the units of
        ``fit.effects`` (``"beta:age"``; those left out are 0), ``"correlation(alpha, beta)"``, or
        the correlation between the levels of ``by`` (``"beta_reliability"``). A hierarchical fit
        gives its posterior medians, and the means of its correlations.
    covariates : dict or DataFrame, optional
        Columns that describe subjects: one value for each, a distribution such as
        ``"uniform(8, 25)"``, or a shorter list of levels. Lists of levels are crossed and balanced.
    environment : str, Reports, Bandit, TwoStep, or a table of trials, optional
        Reports: ``"drifting"`` (the default), ``"fixed"``, ``"study1"`` or ``"study2"``. Bandits:
        ``"reversing"`` (the default), ``"fixed"`` or ``"drifting"``. Two-step: ``"stochastic"``
        (the default) or ``"deterministic"``. A table, or its path, lends its subjects, trials,
        missed responses, covariates and outcomes.
    rounded : bool
        Round reports to the slider's step of 0.01.
    seed : int, optional
    **settings
        Any setting of `Model`, such as ``by`` or ``formulas``. A parameter in ``priors``
        is drawn from that prior, and drawn values keep to ``bounds``.

    Returns
    -------
    DataFrame
        One row per trial, ready for `fit`. Further columns hold values, prediction errors, choice
        probabilities and, as ``true_<name>``, each subject's parameters.

    Examples
    --------
    >>> from qqw_bayes.simulation.environments import Bandit
    >>> table = simulate("rw", environment=Bandit([0, 1]), subjects=1, trials=3, seed=1,
    ...                  parameters={"alpha": 0.5, "beta": 1000})
    >>> table["choice"].tolist()[1:], table["true_alpha"].tolist()
    ([2, 2], [0.5, 0.5, 0.5])
    """
    model = opened(model)
    simulated = simulate_trials(
        model,
        task,
        subjects=subjects,
        trials=trials,
        parameters=parameters,
        population=population,
        covariates=covariates,
        environment=environment,
        rounded=rounded,
        seed=seed,
        **settings,
    )
    table = like_input(simulated.table, simulated).drop(columns=POSITION, errors="ignore")
    if simulated.blocks == "breaks":
        # This column tells a reader of the table not to start afresh in each block.
        table["blocks"] = "breaks"
    if simulated.options:
        if not is_classic(getattr(model, "source", model)):
            _warn_if_misread(simulated, table, as_model(model, simulated.task, **settings))
    elif simulated.task != OWN:
        response = TASKS[simulated.task].RESPONSE
        table[response] = table[response].clip(0, 1)
    standard = {*COLUMNS[simulated.task], *simulated.offers}
    coded = standard & {*_CODES, *simulated.offers, "outcome", "outcome_unchosen"}
    for name in table.select_dtypes("float") if simulated.task == OWN else coded:
        if name in table and not name.startswith(TRUE) and (table[name] % 1 == 0).all():
            table[name] = table[name].astype(int)
    return table


def simulate_trials(
    model: Model | Rule | str,
    task: str | None = None,
    *,
    subjects: Any = None,
    trials: int | None = None,
    parameters: Values | None = None,
    population: Mapping[str, float] | Fit | None = None,
    covariates: Mapping[str, Any] | pd.DataFrame | None = None,
    environment: Any = None,
    rounded: bool = True,
    seed: int | np.random.Generator | None = None,
    on_divergence: Callable[[str, str], None] | None = None,
    outcome_range: tuple[float, ...] = (),
    **settings: Any,
) -> Trials:
    """As `simulate`, but return `Trials`, which keep their options and outcome scale unread.

    Without rounding, reports follow the likelihood exactly: under ``+iid`` they may leave [0, 1].
    `on_divergence` is told of each subject whose values diverge, and why, in place of an error.
    `outcome_range` is that of a study which these subjects join, and sets where their values start.
    """
    if is_program(model, task):
        model, task = as_model(model, task or OWN, **settings), task if task in TASKS else None
    world = as_environment(environment, task, model)
    model = as_model(model, world.task, **settings)
    if isinstance(world, Trials) and is_program(model):
        model = model.settled_for(world)
    model, parameters = model.taking(parameters)
    given = given_values(parameters, model)
    refuse_overruled(given, model, settings)
    world_rng, population_rng, play_rng = seeded(seed).spawn(3)
    fitted = fitted_codings(population.subjects if isinstance(population, Fit) else parameters)

    if isinstance(world, Trials):
        if subjects is not None or trials is not None:
            raise QqwError("A table as the environment sets subjects and trials. Leave both out.")
        schedule = Schedule(world)
    else:
        trials = world.usual_trials if trials is None else trials
        require_count("trials", trials)
        schedule = world.schedule(subject_ids(subjects, given), trials, model, world_rng)
    if covariates is not None:
        described = with_covariates(schedule.trials, covariates, world_rng.spawn(1)[0])
        schedule = replace(schedule, trials=described)
    schedule = schedule if isinstance(world, Trials) else model.planned(schedule)
    planned, borrowed = schedule.trials, schedule.outcomes is None
    planned = replace(planned, outcome_range=outcome_range or planned.outcome_range)
    for _ in range(1 if borrowed or outcome_range else _MOST_REPLAYS):
        settled = model.settled_for(planned)
        problem = open_problem(planned, settled, given, fitted)
        problem.constants |= schedule.constants
        group = population_of(population, problem, given)
        values = complete_values(problem, settled, given, group, copy.deepcopy(population_rng))
        play = Play("free_running", copy.deepcopy(play_rng), _payoffs(schedule, problem), rounded)
        played = _run(problem, problem.design.inputs_from_values(values), play)
        simulated = replace(planned, table=tabulate(problem, played, values))
        # Where values start depends on the outcomes that occur, as a reader of the table sees them.
        planned = replace(planned, outcome_range=replace(simulated, outcome_range=()).outcome_range)
        if planned.outcome_range == simulated.outcome_range:
            break
    for subject, reason in _divergences(problem, played):
        if on_divergence is None:
            raise QqwError(reason)
        on_divergence(subject, reason)
    return simulated


def as_environment(environment: Any, task: str | None, model: Any = None) -> Environment | Trials:
    """An environment in any of its forms, for a task or for that of a model."""
    if isinstance(model, Model) and is_program(model):
        if environment is None:
            return model.usual_environment()
        named = isinstance(environment, str) and any(environment in x for x in SHORTHANDS.values())
        if not named and not isinstance(environment, Environment):
            return model.read(environment, quiet=True)
        task = task or (model.usual_environment().task if named else None)
        task = None if task == OWN else task
    elif isinstance(model, Model):
        task = task or model.task
    if task is not None:
        require_known("task", task, SHORTHANDS)
    if environment is None or isinstance(environment, str):
        tasks = [task] if task else list(SHORTHANDS)
        for shorthands in (SHORTHANDS[name] for name in tasks):
            if environment is None or environment in shorthands:
                return shorthands[environment or next(iter(shorthands))]
        if environment.isidentifier() and not Path(environment).exists():
            place = f" for the {tasks[0]} task"
            require_known("environment", environment, SHORTHANDS[tasks[0]], place)
    if not isinstance(environment, Environment) and getattr(environment, "task", OWN) not in TASKS:
        environment = standard_trials(environment, task=task, quiet=True)
    if task not in (None, environment.task):
        raise QqwError(f"The environment is of the {environment.task} task, not of {task}.")
    return environment


def _payoffs(schedule: Schedule, problem: Problem) -> dict[str, Payoffs]:
    outcomes = schedule.outcomes
    return table_payoffs(problem) if outcomes is None else {PAYOFF: looked_up(outcomes)}


def _run(problem: Problem, inputs: NDArray, play: Play) -> dict[str, NDArray]:
    """Play once, and see that the largest outcome occurs, since it tells readers the scale."""
    again = replace(play, rng=copy.deepcopy(play.rng))
    played = play_trials(problem, inputs[None], play)
    payoffs, scale = play.payoffs.get(PAYOFF), problem.trials.outcome_scale
    if payoffs and (learns := ~problem.rows["outcome_missing"] & (problem.rows["n_obs"] > 0)).any():
        shown = [played[name] for name in ("outcome", "outcome_unchosen") if name in played]
        if (np.nanmax(np.abs(shown)) or 1) != scale and (top := _top_outcome(problem, payoffs)):
            # The last outcome of all has no later choice to influence.
            last = problem.rows["row"][learns][-1]

            def topped(rows: NDArray, options: NDArray, rng: np.random.Generator) -> NDArray:
                return np.where(rows[:, None] == last, top, payoffs(rows, options, rng))

            played = play_trials(problem, inputs[None], replace(again, payoffs={PAYOFF: topped}))
    return played


def _divergences(problem: Problem, played: dict[str, NDArray]) -> Iterator[tuple[str, str]]:
    diverged = np.isnan(played["log_probability"][:, 0])
    rows = problem.trials.table.iloc[problem.rows["row"][diverged]].drop_duplicates("subject")
    for subject, trial in zip(rows["subject"], rows["trial"], strict=True):
        reason = (
            f'{problem.model.name} diverges for subject "{subject}" on trial {trial}: its values '
            "are no longer finite. Give parameters at which the rule is stable."
        )
        yield subject, reason


def _top_outcome(problem: Problem, payoffs: Payoffs) -> float | None:
    """An outcome as large as the scale, unless the design is a real one that has none."""
    table, scale = problem.trials.table, problem.trials.outcome_scale
    if not isinstance(payoffs, BorrowedOutcomes):
        return scale
    real = table.filter(["outcome", "outcome_unchosen"]).to_numpy()
    return next((top for top in (scale, -scale) if (real == top).any()), None)


def _warn_if_misread(simulated: Trials, table: pd.DataFrame, model: Model) -> None:
    """Reading guesses the scale and the start from what occurred, which may be too little."""
    outcomes = simulated.table.filter(["outcome", "outcome_unchosen"]).to_numpy()
    binary = simulated.outcome_scale == 1 and np.isin(outcomes[~np.isnan(outcomes)], (0, 1)).all()
    if binary and len(simulated.options) <= 2 and simulated.outcome_range == (0, 1):
        return
    try:
        read = read_trials(table, task=simulated.task, as_is=True, quiet=True)
    except QqwError:
        read = None
    if read is None or not _reads_alike(read, simulated):
        options = list(range(1, len(simulated.options) + 1))
        signed = ", signed_outcomes=True" * bool((outcomes < 0).any())
        warnings.warn(
            "This table alone does not show all its options and its outcome scale. Before fitting, "
            f"read it with read_trials(table, options={options}, "
            f"outcome_scale={simulated.outcome_scale:g}{signed}).",
            stacklevel=3,
        )
    elif model.rule and f"{TRUE}q0" not in table:
        used, found = (model.settled_for(x).parameters["q0"].value for x in (simulated, read))
        if used is not None and found is not None and abs(used - found) > _SAME_START:
            warnings.warn(
                f"Values started at q0 = {used:.3g}, but this table's own outcomes would start "
                f'them at {found:.3g}. Fit it with fixed={{"q0": {used:.3g}}}.',
                stacklevel=3,
            )


def _reads_alike(read: Trials, simulated: Trials) -> bool:
    outcomes = (np.sort(trials.table["outcome"].dropna()) for trials in (read, simulated))
    same_scale = read.outcome_scale == simulated.outcome_scale
    return np.array_equal(*outcomes) and same_scale and len(read.options) == len(simulated.options)
