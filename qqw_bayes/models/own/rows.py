"""The trials that a user's program gets, with its columns as arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.data.grouping import codes, place_in_group
from qqw_bayes.data.trials import Trials
from qqw_bayes.errors import QqwError
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import RUN_LENGTH, TRIAL_COUNT, is_per_trial
from qqw_bayes.language.roles import Roles
from qqw_bayes.models.own import binding
from qqw_bayes.models.own.bound import BoundProgram
from qqw_bayes.models.own.layout import EACH
from qqw_bayes.models.tasks import TASKS
from qqw_bayes.models.tasks.base import Prepared, take
from qqw_bayes.models.tasks.checks import PLACE, Columns

_MISSING = "_missing"
_MOST_STARTS = 0.25  # of all trials
# What a built-in program may ignore without scoring anything wrongly.
_HARMLESS = (
    "outcome_unchosen_missing",
    "n_offered",
    "option1",
    "option2",
    "start_before",
    "choice_before",
    "left_before",
)


def _start(model: BoundProgram, trials: Trials, read: set[str]) -> Prepared:
    if model.source.task is None:
        sequence = binding.sequences(trials, read, model.sessions)
        rows = {"row": np.arange(len(sequence)), "subject": codes(trials.table, ["subject"])}
        return Prepared(rows | {"sequence": sequence, PLACE: place_in_group(sequence) + 1.0})
    task, declared = TASKS[model.task], {x.name for x in model.source.program.data}
    plain, held = (task.held(model.options, model.burn_in, x) for x in (None, trials))
    for name in plain.keys() - declared - set(_HARMLESS):
        if held.get(name) != plain[name]:
            raise QqwError(
                f"{model.name} was written for a table without this one's {name}. Start from "
                'stan_code("none", trials) (qqw stan-code --table), which suits these trials.'
            )
    return task.prepare(trials, model)


def _only_scored(roles: Roles | None) -> set[str]:
    responses = roles.responses.values() if roles else ()
    given = {name for response in responses for name in response.given}
    return {x.name for x in responses if not x.feeds_back} - given


def bound_rows(
    model: BoundProgram, trials: Trials, program: t.Program, roles: Roles | None
) -> tuple[Prepared, tuple[str, ...]]:
    """The program's data, and the responses whose blanks it must skip. ``n_obs`` is left out."""
    source, wanted = model.source, {x.name: x for x in program.data if is_per_trial(x)}
    start = _start(model, trials, set(wanted))
    rows, table = dict(start.rows), trials.table.iloc[start.rows["row"]]
    used = replace(trials, table=table)
    constants = model.binding.constants | start.constants | model.given
    for datum in program.data:
        if datum.name not in {*wanted, *constants, TRIAL_COUNT}:
            raise binding.unknown(source, datum.name)
        if datum.name in constants:
            values = np.asarray(constants[datum.name], float)
            binding.require_as_declared(source, datum.name, values, used, constants)

    declared = {x.name: x for x in source.program.data}
    flags = [x for x in wanted if x.endswith(_MISSING) and x not in (*table, *rows)]
    flagged = {x.removesuffix(_MISSING) for x in declared if x.endswith(_MISSING)}
    own = {name: datum for name, datum in wanted.items() if name not in (*rows, *flags)}
    for name in (x.removesuffix(_MISSING) for x in flags):
        own.setdefault(name, t.Declare(t.Type("real", (t.Name(TRIAL_COUNT),)), name))
    if "fresh" not in table:
        own.pop("fresh", None)
    gaps, skipped = dict[str, NDArray](), []
    for name, datum in own.items():
        if name.startswith(EACH):
            single = binding.single_value(source, declared[binding.column_name(name)], trials)
            if single is None:
                raise QqwError(f'{model.name} needs the column "{binding.column_name(name)}".')
            values = single.to_numpy(float)[rows["row"]]
        else:
            values = binding.column_values(source, datum, used, constants)
        binding.require_as_declared(source, name, values, used, constants)
        blank = np.isnan(values).reshape(len(values), -1).any(axis=1)
        filler = np.nanmax(values, initial=0 if blank.all() else -np.inf)
        rows[name] = np.nan_to_num(values, nan=filler)
        if name in flagged or (blank.any() and name in _only_scored(roles)):
            rows.setdefault(name + _MISSING, blank)
            skipped += [name] * (name not in flagged)
        elif blank.any():
            gaps[name] = blank

    kept, notes = np.full(len(table), True), list(start.notes)
    if gaps:
        kept = ~np.any(list(gaps.values()), axis=0)
        notes.append(
            f"{(~kept).sum():,} row(s) were left out for a blank in {', '.join(gaps)}. To give the "
            f"program such rows, declare {min(gaps)}{_MISSING}."
        )
    if not kept.any():
        names = " or ".join([name for name, blank in gaps.items() if blank.all()] or gaps)
        raise QqwError(f"Every row has a blank in {names}, which {model.name} reads.")
    if source.blocks and gaps:
        raise QqwError(f"{model.name} needs blocks of one length. {notes[-1]}")
    if roles and gaps:
        _refuse_lost_resets(model, roles, rows, used, gaps)
    rows = take(rows, kept)
    rows.setdefault("fresh", place_in_group(rows["sequence"]) == 0)
    rows[RUN_LENGTH] = np.bincount(rows["sequence"])[rows["sequence"]]
    notes += _structure_note(model, trials, program)
    return Prepared(rows, constants, tuple(notes)), tuple(skipped)


def _resets(roles: Roles) -> Iterator[tuple[int, str, float]]:
    """Each test like ``trial[t] == 1`` that starts values afresh: its line, column and value."""
    columns = {x.name for x in roles.program.data if is_per_trial(x)} - roles.responses.keys()
    for node in (x for x in t.walk(roles.program.model) if isinstance(x, t.If)):
        match node.condition:
            case t.Binary("==", t.Index(t.Name(name), (t.Name(),)), t.Number(text)):
                value = float(text)
            case t.Index(t.Name(name), (t.Name(),)):
                value = 1
            case _:
                continue
        settings = (x for x in t.walk(node.then) if isinstance(x, t.Assign) and x.operator == "=")
        if name in columns - {"fresh"} and any(
            t.written_by(x) in roles.carried and t.names_in(x.value).isdisjoint(roles.carried)
            for x in settings
        ):
            yield node.line, name, value


def _refuse_lost_resets(
    model: BoundProgram, roles: Roles, rows: Columns, trials: Trials, gaps: Columns
) -> None:
    """Leaving out a block's first row would run that block on from the last."""
    for (line, name, value), (column, blank) in product(_resets(roles), gaps.items()):
        marked = rows[name] == value
        lost = blank & marked & (name not in gaps)
        # A column that is often at that value marks a kind of trial, and not a start.
        if lost.any() and marked.mean() <= _MOST_STARTS:
            raise QqwError(
                f"{model.source.place(line)} starts afresh at {trials.place(lost.argmax())}, "
                f"which would be left out for a blank in {column}. Declare "
                f"{column}{_MISSING} to get such rows, or test fresh[t], which is 1 on the first "
                "row of each block that is kept."
            )


def _structure_note(model: BoundProgram, trials: Trials, program: t.Program) -> list[str]:
    read = {x.name for x in program.data} | {model.sessions}
    if "block" in read and trials.table["block"].nunique() == 1:
        return [
            f"{model.name} reads the column block, but the table has only one block. If another "
            'column tells the blocks, name it with columns={"block": ...} (--column block=...).'
        ]
    table, last = trials.table, codes(trials.table, ["subject"]).max()
    several = [x for x in trials.restarts if codes(table, ["subject", x]).max() > last]
    if not several or model.source.blocks or read & {*several, "fresh"}:
        return []
    return [
        f"{model.name} does not read the column {several[0]}, so it runs on from one to the next "
        "unless another of its columns tells them apart."
    ]


def in_order(rows: Columns, constants: Mapping[str, Any]) -> tuple[dict[str, Any], NDArray]:
    """A kernel's data, a sequence at a time, and the number of each subject's trials."""
    order, counts = np.argsort(rows["sequence"], kind="stable"), np.bincount(rows["subject"])
    return take(rows, order) | dict(constants) | {TRIAL_COUNT: len(order)}, counts[counts > 0]
