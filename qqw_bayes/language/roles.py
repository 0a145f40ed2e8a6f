"""Which columns a program scores, which it knows beforehand, and which it learns from."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from qqw_bayes.language import flow
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import is_trial_loop
from qqw_bayes.language.terms import per_trial

_LIKE_A_CHOICE = re.compile(r"choi|chos|resp|action|acc|key|press|decis", re.IGNORECASE)
_LABEL = "// scores "
# Marks what has passed through a variable that outlasts the trial, or through a density.
_LEARNED, _SCORED = "learned ", "scored "

# The trial's own cells on which something depends, each with the steps between them.
type Cells = dict[str, int]


@dataclass
class Response:
    """A column that is scored.

    Attributes
    ----------
    line : int
        Of its first term.
    given : set of str
        The other columns that its terms read on the same trial.
    is_argument, is_tested : bool
        Whether a term reads it other than as what a density is of: in the term itself, or in a
        condition around it.
    is_learned_first : bool
        Whether a term may read what was learned from it on the same trial.
    """

    name: str
    is_whole: bool
    line: int
    given: set[str] = field(default_factory=set)
    is_argument: bool = False
    is_tested: bool = False
    is_learned_first: bool = False
    feeds_back: bool = False


def scored_by(term: t.Node) -> list[str]:
    """The responses of a term that `Roles` has labelled."""
    label = term.beside if flow.is_term(term) and isinstance(term, t.Statement) else ""
    return label.removeprefix(_LABEL).split(", ") if label.startswith(_LABEL) else []


def last_loop(body: t.Body) -> t.For | None:
    """The loop over trials that has all the terms, if there is one."""
    holders = [node for node in body if flow.terms_in(node)]
    alone = len(holders) == 1 and isinstance(holders[0], t.For) and is_trial_loop(holders[0])
    return holders[0] if alone else None  # type: ignore[return-value]


def with_loop(
    program: t.Program, loop: t.For, body: t.Body, data: Iterable[t.Declare] = ()
) -> t.Program:
    """With other statements in one of its loops, and any further data."""
    model = tuple(replace(loop, body=body) if x is loop else x for x in program.model)
    return replace(program, data=(*program.data, *data), model=model)


def _joined(*parts: Cells) -> Cells:
    names = {name for part in parts for name in part}
    return {name: min(part[name] for part in parts if name in part) for name in names}


class Roles:
    """Goes through one trial of a program whose terms are all in one loop.

    Attributes
    ----------
    responses : dict of Response
        In the order in which they are scored.
    program : Program
        With a comment beside each term, which `scored_by` reads.
    loop : For
        Its loop over trials.
    carried : set of str
        The variables that take something from one trial to the next.
    """

    def __init__(self, program: t.Program, stated: Collection[str] = ()) -> None:
        loop = last_loop(program.model)
        assert loop
        self.trial, self._stated = loop.name, stated
        columns = per_trial(program.data)
        self._columns = {x.name: x for x in program.data if x.name in columns}
        lasting = [x.name for x in program.model if isinstance(x, t.Declare)]
        self.carried = flow.carried(loop, lasting)
        self.responses: dict[str, Response] = {}
        self._held: dict[Any, Cells] = {}
        self.program = with_loop(program, loop, self._run(loop.body, {}))
        self.loop: t.For = self.program.model[program.model.index(loop)]  # type: ignore[assignment]
        others = tuple(x for x in program.model if x is not loop)
        remembered = t.names_in(others) | {
            name
            for place, cells in self._held.items()
            if (place[0] if isinstance(place, tuple) else place) in self.carried
            for name in cells
        }
        remembered |= {str(t.root_of(x)) for x in flow.reads(loop) if not self._is_own(x)}
        for response in self.responses.values():
            response.feeds_back = response.name in remembered

    def _is_own(self, use: t.Expression) -> bool:
        return flow.indices_of(use)[:1] == (t.Name(self.trial),)

    def _cells(self, node: Any) -> Cells:
        parts: list[Cells] = []
        for use in flow.reads(node):
            name = str(t.root_of(use))
            if name in self._columns:
                parts.append({name: 0} if self._is_own(use) else {})
            own = flow.place(use, self.trial)
            rows = [x for x in self._held if x[0] == name and isinstance(x, tuple)]
            for place in {name, *(rows if own == name else [own])}:
                held = self._held.get(place, {})
                parts.append({cell: steps + 1 for cell, steps in held.items()})
                parts.append({_LEARNED + cell: 0 for cell in held if name in self.carried})
        return _joined(*parts)

    def _run(self, body: t.Body, control: Cells) -> t.Body:
        result = []
        for node in body:
            if flow.bodies(node):
                inner = _joined(control, self._cells(flow.heading(node)))
                node = flow.with_bodies(node, lambda own, inner=inner: self._run(own, inner))  # type: ignore[misc]
            elif flow.is_term(node):
                node = self._labelled(node, control)
            elif isinstance(node, t.Assign | t.Declare):
                target = node.target if isinstance(node, t.Assign) else t.Name(node.name)
                place = flow.place(target, self.trial)
                kept = self._held.get(place, {}) if control or isinstance(target, t.Index) else {}
                scored = {_SCORED + cell: 0 for cell in self._cells(flow.variates(node))}
                self._held[place] = _joined(kept, control, scored, self._cells(node))
            result.append(node)
        return tuple(result)

    def _likeliest(self, cells: Cells, *, whole: bool) -> list[str]:
        """The column that is most plainly a response, or none."""
        found = [x for x in cells if x in self._columns and (not whole or self._is_whole(x))]
        found = [x for x in found if len(self._columns[x].type.shape) == 1]
        found = [x for x in found if x in self._stated or not self._stated]
        found = [x for x in found if not x.endswith("_missing") and x != "fresh"]

        def rank(name: str) -> tuple[Any, ...]:
            named = _LIKE_A_CHOICE.search(name)
            return not named, cells[name], name in self.responses, name

        return sorted(found, key=rank)[:1]

    def _is_whole(self, name: str) -> bool:
        return self._columns[name].type.base == "int"

    def _labelled(self, node: t.Statement, control: Cells) -> t.Statement:
        density, cells = flow.density_of(node), self._cells(node)
        inner = {x.removeprefix(_SCORED): 0 for x in cells if x.startswith(_SCORED)}
        names = self._likeliest(_joined(self._cells(flow.variates(node)), inner), whole=False)
        cells = self._cells(density.arguments) if density and names else cells
        both = _joined(cells, control)
        if density and density.distribution == "wiener":
            names = self._likeliest(both, whole=True) + names
        if not (density and t.names_in(density.left)):
            names = (
                names or self._likeliest(both, whole=True) or self._likeliest(cells, whole=False)
            )
        for name in names:
            own = Response(name, self._is_whole(name), node.line)
            own = self.responses.setdefault(name, own)
            own.given |= (both.keys() & self._columns) - set(names)
            own.is_argument |= name in cells
            own.is_tested |= name in control
            own.is_learned_first |= _LEARNED + name in cells
        return replace(node, beside=_LABEL + ", ".join(names)) if names else node


def skipping_blanks(program: t.Program, flags: Mapping[str, str]) -> t.Program:
    """Leave out a response's terms on the trials on which its flag is 1."""
    loop = last_loop(program.model)
    assert loop

    def change(node: Any) -> Any:
        for name in flags.keys() & scored_by(node):
            flag = t.Index(t.Name(flags[name]), (t.Name(loop.name),))
            node = t.If(t.Unary("!", flag), (node,), line=node.line)
        return node

    kind = t.Type("int", (loop.last,))
    data = program.data + tuple(t.Declare(kind, flag) for flag in flags.values())
    return replace(program, data=data, model=t.transform(program.model, change))
