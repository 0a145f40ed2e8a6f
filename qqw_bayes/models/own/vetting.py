"""Try a user's program on its table: which form is right, what it scores, and its mistakes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.data.trials import Trials
from qqw_bayes.engines import embedded
from qqw_bayes.engines.interpreted import Interpreted
from qqw_bayes.engines.kernel import CannotCompileError, Kernel, KernelFaultError, shape_of
from qqw_bayes.errors import QqwError
from qqw_bayes.language import flow, population, printing, readings
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT, is_per_trial
from qqw_bayes.language.drawing import CODES, MASS, SCORED, CannotDrawError, drawing
from qqw_bayes.language.readings import COUNTED, RECORD
from qqw_bayes.language.roles import Roles
from qqw_bayes.models.own.bound import BoundProgram
from qqw_bayes.models.own.rows import bound_rows, in_order
from qqw_bayes.models.own.slots import Slot
from qqw_bayes.models.parameters import Links
from qqw_bayes.models.stan_code import declared_data
from qqw_bayes.models.tasks.checks import Columns

_POINTS = 8
# How far the log of all a response's probabilities together may lie from 0.
MASS_TOLERANCE = 1e-6


@dataclass
class Findings:
    """What running the program showed. A saved fit keeps it, so that loading runs nothing.

    Attributes
    ----------
    form : str
        One of `Layout.forms`.
    scored : dict
        For each response, whether each trial in use scores it, as text of 0s and 1s.
    slow : str
        Why the program runs through stanli, if it does.
    """

    form: str
    scored: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    slow: str = ""

    def flags(self, response: str) -> NDArray:
        return np.frombuffer(self.scored[response].encode(), np.uint8) == ord("1")


def source_line(code: str, line: int) -> int:
    """The user's line for one of the code that `Plan.finished` gave."""
    marks = re.findall(r"// line (\d+)", "\n".join(code.split("\n")[:line]))
    return int(marks[-1]) if marks else 0


def engine_for(
    model: BoundProgram, findings: Findings, code: str, data: Any, *more: Any, **options: Any
) -> Any:
    """The kernel or, if that cannot run the code, stanli."""
    if not findings.slow:
        try:
            (kernel := Kernel(code, data, *more, **options)).compile()
        except CannotCompileError as error:
            place = model.source.place(source_line(code, error.line))
            findings.slow = f"{place} makes it run through stanli, more slowly: {error.cause}."
        else:
            return kernel
    options.pop("strict", None)
    return Interpreted(code, data, *more, **options)


def drawing_data(roles: Roles, rows: Columns, findings: Findings) -> tuple[Columns, dict[str, Any]]:
    """The arrays of trials, and the constants, that `drawing` may declare."""
    flags = {SCORED + name: findings.flags(name) for name in roles.responses}
    constants: dict[str, Any] = {}
    for name in (name for name, own in roles.responses.items() if own.is_whole):
        values = np.unique(rows[name][flags[SCORED + name]]).astype(int).tolist() or [1]
        constants |= {CODES + name: values, f"qqw_n_{name}": len(values)}
    return flags, constants


class _Trial:
    """One form of the program, run at a few points of its priors."""

    def __init__(self, model: BoundProgram, trials: Trials, form: str) -> None:
        self._model, self._trials, self.findings = model, trials, Findings(form)
        self._roles = model.layout.roles(form)
        prepared, blank = bound_rows(model, trials, model.layout.forms[form], self._roles)
        self._rows, self._constants = prepared.rows, prepared.constants
        self._plan = replace(model.recipe(trials), form=form, fixed=(), varying=(), blank=blank)
        self._order = np.argsort(self._rows["sequence"], kind="stable")
        self._data, self._n_rows = in_order(self._rows, self._constants)
        links = Links([model.binding.declared[x] for x in model.parameters])
        evenly = np.tile(np.linspace(0.03, 0.8, _POINTS), (len(links.names), 1))
        shares = np.random.default_rng(0).permuted(evenly, axis=1)
        self._points = links.constrain(links.each("prior_quantile", shares.T[..., None]))[..., 0]
        for k, parameter in enumerate(model.parameters.values()):
            self._points[:, k] = self._points[:, k] if parameter.value is None else parameter.value

    def _run(
        self, program: t.Program, points: NDArray, data: Mapping[str, Any], **options: Any
    ) -> Any:
        """Totals by (point, subject), and records by (point, trial) in the table's order."""
        program, data = self._plan.finished(program), dict(data)
        records = [x for x in program.data if x.name.startswith(RECORD)]
        for datum in records:
            data[datum.name] = np.full((len(points), *shape_of(datum, data)), np.nan)
        sizes = tuple(name for name, x in self._constants.items() if isinstance(x, int))
        self._code = code = printing.program(program)
        arguments = self._model, self.findings, code, data, self._n_rows, sizes
        kernel = engine_for(*arguments, in_place=True, **options)
        totals = kernel.totals(np.repeat(points[..., None], len(self._n_rows), axis=2))
        back = np.argsort(self._order)
        return totals, {x.name.removeprefix(RECORD): kernel.data[x.name][:, back] for x in records}

    def explained(self, fault: KernelFaultError) -> QqwError:
        first = self._n_rows[: fault.subject].sum()
        row = self._trials.table.iloc[self._rows["row"][self._order[first]]]
        place = f'subject "{row["subject"]}"'
        if 0 < fault.trial <= self._n_rows[fault.subject]:
            at = self._rows["row"][self._order[first + fault.trial - 1]]
            place = self._trials.place(at)
        line = self._model.source.place(source_line(self._code, fault.line))
        return QqwError(f"{line} stopped at {place}: {fault.cause}.")

    def probe(self) -> None:
        """Count the terms. A value that is read too early is an error only if it does harm."""
        program = self._plan.statements()
        if self._roles:
            program = readings.counting(Roles(program, self._plan.responses))
        try:
            self._totals, counts = self._run(program, self._points, self._data, strict=True)
        except KernelFaultError as fault:
            mistake = self.explained(fault)
            if not fault.unset:
                raise mistake from None
            try:
                self._totals, counts = self._run(program, self._points, self._data)
            except KernelFaultError:
                raise mistake from None
            if not np.isfinite(self._totals).any(axis=0).all():
                raise mistake from None
            self.findings.notes.append(
                str(mistake).replace(" stopped at", ", at") + " Set it first."
            )
        for name, marks in counts.items():
            scored = (marks == 1).any(axis=0) + np.uint8(ord("0"))
            self.findings.scored[name.removeprefix(COUNTED)] = scored.tobytes().decode()

    def agrees_with_stan(self) -> bool:
        """On one subject, with the program as it was written."""
        forms = self._model.layout.forms
        if self._model.source.is_ours and forms[self.findings.form] == forms["written"]:
            # Nothing was rewritten, and a fit holds the kernel to Stan, as for any built-in.
            return True
        if self._plan.blank:
            plain = replace(self._plan, blank=()).statements()
            self._totals = self._run(plain, self._points, self._data)[0]
        subject = np.isfinite(self._totals).sum(axis=0).argmax()
        own = slice(self._n_rows[:subject].sum(), self._n_rows[: subject + 1].sum())
        program = self._plan.finished(written := forms["written"])
        data = self._data | {TRIAL_COUNT: self._n_rows[subject]}
        data |= {x.name: data[x.name][own] for x in program.data if is_per_trial(x)}
        code = printing.program(population.normalised(program))
        if self.findings.slow:
            stans = Interpreted(code, data, self._n_rows[[subject]]).totals(self._points[..., None])
        else:
            try:
                stans = embedded.log_densities(code, declared_data(code, data), self._points)
            except QqwError:
                # stanli lacks a few things that the kernel has.
                stans = self._run(written, self._points, self._data)[0][:, subject]
        return agrees(self._totals[:, subject], stans.ravel())

    def refuse_look_ahead(self) -> None:
        """If a response is scored after learning from it, its probabilities do not sum to 1."""
        responses = self._roles.responses.values() if self._roles else ()
        for response in (x for x in responses if x.is_learned_first):
            if not response.is_whole or self._is_unnormalised(response.name):
                raise QqwError(
                    f"{self._model.source.place(response.line)} scores {response.name} with values "
                    f"that have already learned from that trial's {response.name}, so the model "
                    "is told the answer. Score each trial first, and then learn from it."
                )

    def _is_unnormalised(self, name: str) -> bool:
        assert self._roles
        flags, constants = drawing_data(self._roles, self._rows, self.findings)
        data = in_order(self._rows | flags, self._constants | constants)[0]
        try:
            program = drawing(Roles(self._plan.statements(), self._plan.responses), None)
            mass = self._run(program, self._points, data)[1].get(MASS + name, 0)
        except CannotDrawError, KernelFaultError:
            return False
        # A formula that only leaves out a constant has the same sum on every trial.
        mass = np.asarray(mass)[np.isfinite(mass)]
        return bool(mass.size and np.ptp(mass) > MASS_TOLERANCE)


def agrees(ours: NDArray, stans: NDArray) -> bool:
    """At the better half of the points. Far out in a tail, Stan loses digits sooner than we do."""
    judged = np.isfinite(stans) & (stans >= np.median(stans[np.isfinite(stans)].tolist() or 0))
    return np.allclose(ours[judged], stans[judged], rtol=1e-8, atol=1e-8)


def vetted(model: BoundProgram, trials: Trials) -> Findings:
    """The first form that runs, and gives the likelihood that Stan finds in the original."""
    mistakes = []
    for form in model.layout.forms:
        trial, is_last = _Trial(model, trials, form), form == "written"
        try:
            trial.probe()
            if not trial.agrees_with_stan():
                if not is_last:
                    continue
                trial.findings.slow = (
                    f"{model.name} runs through stanli, more slowly: our compiled code gave "
                    "another likelihood than Stan. Please report this."
                )
        except QqwError as error:
            # The first form is the most likely to know the row.
            mistakes.append(error)
            continue
        trial.refuse_look_ahead()
        return trial.findings
    raise mistakes[0]


def unread(model: BoundProgram, program: t.Program) -> list[Slot]:
    """The free parameters on which no term depends."""
    leaves = flow.leaves(program.model)
    terms = ((node, *map(flow.heading, around)) for node, around in leaves if flow.is_term(node))
    read = flow.Sources(program.model)(tuple(terms))
    return [x for x in model.layout.slots if x.name in model.free and x.stan not in read]
