"""A user's program, rearranged: its prior apart, and its likelihood as one loop over trials."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from qqw_bayes.engines import embedded
from qqw_bayes.errors import QqwError
from qqw_bayes.language import flow, printing, simplify, terms
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT, in_runs, with_levels
from qqw_bayes.language.parse import parse_expression, parse_statements
from qqw_bayes.language.roles import Roles, last_loop, skipping_blanks
from qqw_bayes.language.trial_loop import gathered
from qqw_bayes.models.own.slots import Slot, local, slots_of, with_jacobians
from qqw_bayes.models.own.source import Source

# Before the name of a number that differs between subjects: the column that holds it.
EACH = "qqw_each_"
_MOST_PARAMETERS = 100


@dataclass(frozen=True)
class Layout:
    """All that the rearranged program depends on.

    Attributes
    ----------
    shapes : tuple of (parameter, its sizes)
    per_subject : tuple of str
        Single numbers among the data that differ between subjects.
    as_is : tuple of str
        Parameters that are given as they stand, though their bounds are not constant.
    responses : tuple of str
        The columns that the program scores, if the user has said so.
    """

    source: Source
    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    per_subject: tuple[str, ...] = ()
    as_is: tuple[str, ...] = ()
    responses: tuple[str, ...] = ()

    @cached_property
    def _opening(self) -> tuple[list[Slot], t.Program]:
        """The program up to its transformed parameters, as a model block."""
        program, shapes = self.source.program, dict(self.shapes)
        if (count := sum(map(math.prod, shapes.values()))) > _MOST_PARAMETERS:
            raise QqwError(
                f"{self.source.name} has {count:,} parameters, and a subject may have at most "
                f"{_MOST_PARAMETERS}. Write the program for one subject."
            )
        data, body, slots = [], list[t.Statement](), []
        for datum in program.data:
            if datum.name in self.per_subject:
                first = parse_expression(f"{EACH}{datum.name}[1]")
                body.append(replace(datum, value=first))
                each = t.Type(datum.type.base, (t.Name(TRIAL_COUNT),))
                datum = replace(datum, type=each, name=EACH + datum.name)
            data.append(replace(datum, type=local(datum.type)))
        body += program.transformed_data
        sources, names = flow.Sources(tuple(body)), shapes.keys()
        moving = {*names, *self.per_subject, *self.source.columns, TRIAL_COUNT}
        for parameter in program.parameters:
            own, making = slots_of(
                parameter,
                shapes[parameter.name],
                lambda end: bool(sources(end) & moving),
                parameter.name in self.as_is,
            )
            slots += own
            body += making
        parameters = tuple(t.Declare(t.Type("real"), x.stan, line=x.line) for x in slots)
        model = with_jacobians(tuple(body), names) + program.transformed_parameters
        return slots, t.Program(program.functions, tuple(data), (), parameters, (), model)

    @property
    def slots(self) -> list[Slot]:
        return self._opening[0]

    def followed_by(self, rest: t.Body) -> t.Program:
        """The opening with more statements, in which every variable has a name of its own."""
        program = self._opening[1]

        def plain(node: Any) -> Any:
            if isinstance(node, t.Assign) and node.target == t.Name("jacobian"):
                return t.Increment(node.value, line=node.line)
            return replace(node, type=local(node.type)) if isinstance(node, t.Declare) else node

        taken = {x.name for x in program.data + program.parameters}
        body = flow.uniquely_named(t.transform(program.model + rest, plain), taken)
        changed = flow.assigned(body)
        counts = {
            x.name: x.value
            for x in body
            if isinstance(x, t.Declare) and x.type == t.Type("int") and x.name not in changed
            if isinstance(x.value, t.Number)
        }
        return replace(program, model=t.substitute(body, counts))

    @cached_property
    def _parts(self) -> tuple[t.Program, t.Program, t.Program]:
        """The likelihood as written, the same with its terms in the open, and the prior."""
        source = self.source.program
        checks = tuple(x for node in source.transformed_parameters for x in _bounds_check(node))
        written = self.followed_by(checks + source.model)
        opened = terms.inlined(written)
        opened = replace(opened, model=terms.without_totals(opened.model))
        if opened != written and not _is_valid(opened):
            opened = written
        likelihood, prior = terms.separated(opened)
        if not flow.terms_in(likelihood):
            raise QqwError(
                f"{self.source.name} scores no data. Its model block needs a statement such as "
                "choice[t] ~ categorical_logit(...)."
            )
        as_written, its_prior = terms.separated(written)
        if len(flow.terms_in(its_prior)) != len(flow.terms_in(prior)):
            # A running total or a function holds both, and only opening it tells them apart.
            as_written = likelihood
        prior = t.transform(prior, lambda x: () if x in checks else x)
        return tuple(replace(written, model=x) for x in (as_written, likelihood, prior))  # type: ignore[return-value]

    @property
    def prior(self) -> t.Program:
        return self._parts[2]

    @cached_property
    def forms(self) -> dict[str, t.Program]:
        """The likelihood with its loops fused, with them apart, and as it was written.

        That is from the most useful to the most faithful. A form that is not valid is left out.
        """
        written, opened = map(needed, self._parts[:2])
        fused, looped = (gathered(opened, fuse=fuse) for fuse in (True, False))
        bodies = {"fused": fused} | ({"looped": looped} if looped != fused else {})
        forms = {form: needed(replace(opened, model=body)) for form, body in bodies.items()}
        valid = {k: x for k, x in forms.items() if x == written or _is_valid(x)}
        return valid | {"written": written}

    @lru_cache(maxsize=64)  # noqa: B019
    def roles(self, form: str) -> Roles | None:
        """None if the form does not have a term for each trial."""
        program = self.forms[form]
        return Roles(program, self.responses) if last_loop(program.model) else None


@lru_cache(maxsize=64)
def shared(layout: Layout) -> Layout:
    """An equal layout that may have done its work already."""
    return layout


def needed(program: t.Program) -> t.Program:
    """Without the variables, data and functions on which the target does not depend."""
    return simplify.with_functions(simplify.prune(program, (TRIAL_COUNT,)))


def _is_valid(program: t.Program) -> bool:
    try:
        embedded.check(printing.program(program))
    except QqwError:
        return False
    return True


def _bounds_check(node: t.Statement) -> t.Body:
    """Stan rejects transformed parameters that lie outside their bounds."""
    if not isinstance(node, t.Declare):
        return ()
    code, cell, loops = "", node.name, ""
    for axis, size in enumerate(node.type.shape):
        loops += f"for (qqw_{axis} in 1:({printing.expression(size)})) "
        cell += f"[qqw_{axis}]"
    for sign, end in ((">=", node.type.lower), ("<=", node.type.upper)):
        if end:
            outside = f"!({cell} {sign} ({printing.expression(end)}))"
            code += f'{loops} if ({outside}) reject("{node.name} is out of bounds");'
    return t.on_line(parse_statements(code), node.line)


@dataclass(frozen=True)
class Plan:
    """One form of a layout, with a model's settings: what `Recipe` is for a built-in.

    Attributes
    ----------
    fixed, varying : tuple of str
        Parameters, by their names in the program.
    blank : tuple of str
        Responses whose terms are left out where the column ``<response>_missing`` says so.
    restarts : bool
        Whether the program runs once for each of a subject's sessions.
    """

    layout: Layout
    form: str
    fixed: tuple[str, ...] = ()
    varying: tuple[str, ...] = ()
    blank: tuple[str, ...] = ()
    restarts: bool = False

    @property
    def responses(self) -> tuple[str, ...]:
        roles = self.layout.roles(self.form)
        return tuple(roles.responses) if roles else ()

    def statements(self) -> t.Program:
        return _statements(self)

    def finished(self, program: t.Program) -> t.Program:
        """Any reading of `statements`, ready to run. A comment gives each statement's line."""

        def mark(node: Any) -> Any:
            lined = isinstance(node, t.Statement) and node.line
            return replace(node, above=(f"// line {node.line}",)) if lined else node

        return t.transform(in_runs(program) if self.restarts else program, mark)


@lru_cache(maxsize=128)
def _statements(plan: Plan) -> t.Program:
    roles = plan.layout.roles(plan.form)
    program = roles.program if roles else plan.layout.forms[plan.form]
    if plan.blank:
        program = skipping_blanks(program, {name: f"{name}_missing" for name in plan.blank})
    held = tuple(x for x in program.parameters if x.name in plan.fixed)
    free = tuple(x for x in program.parameters if x not in held)
    try:
        return with_levels(
            replace(program, data=program.data + held, parameters=free), plan.varying
        )
    except QqwError as error:
        raise QqwError(f"{plan.layout.source.name}: {error}") from None
