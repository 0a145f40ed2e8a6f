"""Read a program as a simulator: draw each response where the program would score it.

The result writes to arrays of its data, so only our engines run it.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from qqw_bayes.language import flow, printing
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT
from qqw_bayes.language.parse import parse_data, parse_expression, parse_statements
from qqw_bayes.language.readings import RECORD, record
from qqw_bayes.language.roles import Response, Roles, scored_by, with_loop

# With a response's name: the data that list its values and flag the trials that score it, and the
# record of the log of all its values' probabilities together.
CODES, SCORED, MASS = "qqw_codes_", "qqw_scored_", "qqw_mass_"
_UNDOING = {"+": "-", "-": "+", "*": "/", "/": "*"}


class CannotDrawError(Exception):
    """With a line, and a sentence on the smallest change that would allow it."""


def drawing(roles: Roles, consequences: Mapping[str, str] | None) -> t.Program:
    """Draw each response, and record it under its name.

    Without `consequences` the program goes on from the real response. With them it goes on from its
    own, after running the statements that they give for that column, in which ``t`` is the trial.
    """
    program, loop = roles.program, roles.loop
    for node in program.model if consequences is not None else ():
        early = t.names_in(node) & roles.responses.keys()
        if node is not loop and early and not _only_extremes(node, early):
            raise CannotDrawError(
                node.line,
                f"it needs every trial's {min(early)} before the first is drawn. Use only earlier "
                "trials there, or pass that quantity as data",
            )
    body, data, limit = list(loop.body), list[t.Declare](), len(loop.body)
    inserted: dict[int, t.Body] = {}
    for response in reversed(roles.responses.values()):
        drawer = _Drawer(roles, response, consequences)
        first, last = drawer.reach(loop.body)
        data.append(record(response.name))
        if last < limit and drawer.can_draw_in_place(loop.body[first : last + 1]):
            body[first : last + 1] = [
                t.transform(node, drawer.in_place) if flow.bodies(node) else drawer.in_place(node)
                for node in body[first : last + 1]
            ]
        else:
            limit = first = min(first, limit)
            rehearsal = drawer.rehearsed(loop.body[first : last + 1])
            inserted[first] = rehearsal + inserted.get(first, ())
            data += drawer.data
    parts = tuple(x for k, node in enumerate(body) for x in (*inserted.get(k, ()), node))
    return with_loop(program, loop, t.transform(parts, lambda node: node), data)


def extremes_of(names: Iterable[str]) -> set[t.Call]:
    return {t.Call(end, (t.Name(name),)) for name in names for end in ("min", "max")}


def _only_extremes(node: t.Statement, names: set[str]) -> bool:
    """A bound such as the fastest time is taken from the real table."""
    extremes = extremes_of(names)
    rest = t.transform(node, lambda x: t.Number("0") if x in extremes else x)
    return t.names_in(rest).isdisjoint(names)


class _Drawer:
    """Writes the statements that draw one response."""

    def __init__(
        self, roles: Roles, response: Response, consequences: Mapping[str, str] | None
    ) -> None:
        self._response, self._name, self._trial = response, response.name, roles.trial
        self._declared = flow.declarations(roles.program.model)
        self._own_functions = {x.name for x in roles.program.functions}
        self._cell, self._record = (
            parse_expression(f"{prefix}{self._name}[{self._trial}]") for prefix in ("", RECORD)
        )
        self._runs_free = consequences is not None
        follows = parse_statements((consequences or {}).get(self._name, ""))
        self._follows = t.substitute(follows, {"t": t.Name(self._trial)})
        self._terms = [x for x in flow.terms_in(roles.program.model) if self._is_own(x)]
        self.data: list[t.Declare] = []

    def _is_own(self, node: t.Node) -> bool:
        return self._name in scored_by(node)

    def _reads_it(self, node: Any) -> bool:
        return any(use == self._cell for use in flow.reads(node))

    def reach(self, body: t.Body) -> tuple[int, int]:
        """The statements from the first that reads the response to the last that scores it."""
        scoring = [k for k, node in enumerate(body) if any(map(self._is_own, t.statements(node)))]
        reading = [k for k, node in enumerate(body) if self._reads_it(node)]
        return min(scoring + reading), scoring[-1]

    @property
    def _has_own_density(self) -> bool:
        """Whether each term is a density of the response, and which applies is known beforehand."""
        densities = list(map(flow.density_of, self._terms))
        if self._response.is_argument or (self._response.is_tested and len(densities) > 1):
            return False
        plain = not self._response.is_whole
        return all(x and (plain or x.left == self._cell) for x in densities)

    def can_draw_in_place(self, body: t.Body) -> bool:
        """Only a test for a missed trial may read the response before its draw."""
        statements = [node for node, _ in flow.leaves(body)]
        last = max(k for k, node in enumerate(statements) if self._is_own(node))
        early = [x for x in statements[:last] if not self._is_own(x)]
        return (
            self._has_own_density
            and not any(map(self._reads_it, early))
            and not any(
                self._reads_it(tuple(map(flow.heading, around)))
                and not any(map(self._is_own, t.walk(around[0])))
                for _, around in flow.leaves(body)
                if around
            )
        )

    def _draw(self, term: t.Statement, into: t.Expression, body: t.Body = ()) -> t.Statement:
        """Undo whatever was done to the response before it was scored."""
        density = flow.density_of(term)
        assert density
        name, scored = density.distribution, density.left
        if (
            f"{name}_rng" not in self._own_functions
            and {f"{name}_lpdf", f"{name}_lpmf"} & self._own_functions
        ):
            raise CannotDrawError(term.line, f"there is no function {name}_rng. Add it")
        drawn: t.Expression = t.Call(f"{name}_rng", density.arguments)
        settings = {
            x.target if isinstance(x, t.Assign) else t.Name(x.name): x.value
            for x in body
            if isinstance(x, t.Assign | t.Declare) and self._reads_it(x)
        }
        while scored != self._cell:
            match scored:
                case t.Name() | t.Index() if settings.get(scored):
                    scored = settings.pop(scored)  # type: ignore[assignment]
                case t.Call("log" | "logit" as function, (scored,)):
                    drawn = t.Call({"log": "exp", "logit": "inv_logit"}[function], (drawn,))
                case t.Binary(sign, scored, other) if sign in _UNDOING and not self._reads_it(
                    other
                ):
                    drawn = t.Binary(_UNDOING[sign], drawn, other)
                case t.Binary("-", other, scored) if not self._reads_it(other):
                    drawn = t.Binary("-", other, drawn)
                case _:
                    raise self._not_a_density()
        drawing = t.Assign(into, "=", drawn, line=term.line)
        ends = zip("<>", density.truncation or (None, None), strict=True)
        outside = [t.Binary(sign, into, end) for sign, end in ends if end]
        if not outside:
            return drawing
        if density.left != self._cell:
            raise self._not_a_density()
        again = reduce(partial(t.Binary, "||"), outside)
        return t.Block((drawing, t.While(again, (drawing,), line=term.line)))

    def _not_a_density(self) -> CannotDrawError:
        return CannotDrawError(
            self._terms[0].line,
            f"{self._name} is a real number, and this is not a plain density of it. Write it as "
            f"{printing.expression(self._cell)} ~ a distribution, which may be a function of your "
            "own with an _lpdf and an _rng",
        )

    def _adopted(self) -> t.Body:
        """What follows once the record holds the draw."""
        return (t.Assign(self._cell, "=", self._record), *self._follows) if self._runs_free else ()

    def in_place(self, node: Any) -> Any:
        if isinstance(node, tuple):
            return t.transform(node, self.in_place)
        if not self._is_own(node):
            return node
        if self._response.is_whole and self._runs_free:
            noted = t.Assign(self._record, "=", self._cell)
            return self._draw(node, self._cell), noted, node, *self._follows
        # A noise of 0 can be drawn from, though it has no density. NaN still reaches the target.
        nothing = t.Increment(t.Binary("*", t.Number("0"), self._record), line=node.line)
        scored = node if self._response.is_whole else nothing
        return self._draw(node, self._record), *self._adopted(), scored

    def _saved(self, body: t.Body) -> Iterator[tuple[t.Declare, t.Assign]]:
        """Copies of what these statements change, each with the statement that restores it."""
        targets = (x.target for x in t.walk(body) if isinstance(x, t.Assign))
        places = dict.fromkeys(flow.place(x, self._trial) for x in targets)
        for k, place in enumerate(places):
            name, *rows = place if isinstance(place, tuple) else (place,)
            if name in flow.declarations(body):
                continue
            kind, part = self._declared[name].type, t.Name(name)
            cell: t.Expression = part
            if rows:
                inside = t.Call("max", (rows[0], t.Number("1")))
                cell = t.Index(part, (t.Call("min", (inside, kind.shape[0])),))
                base = "row_vector" if kind.base == "matrix" else "real"
                kind = (
                    replace(kind, array=kind.array[1:])
                    if kind.array
                    else t.Type(base, (), kind.sizes[1:])
                )
            copy = f"qqw_saved_{k}"
            yield t.Declare(kind, copy, cell), t.Assign(cell, "=", t.Name(copy))

    def rehearsed(self, body: t.Body) -> t.Body:
        """Run some statements to learn the response's distribution, undo them, and draw it.

        Without a density to draw from, they run once for each value that it can take.
        """
        name, trial, by_density = self._name, self._trial, self._has_own_density
        if not by_density and not self._response.is_whole:
            raise self._not_a_density()
        drawn, body = t.Name("qqw_drawn"), t.transform(body, self._without_others)

        def change(node: Any) -> Any:
            if not self._is_own(node):
                return node
            return self._draw(node, drawn, body) if by_density else self._weighed(node)

        saves, restores = (tuple(x) for x in zip(*self._saved(body), ((), ()), strict=True))
        once = t.For("qqw_once", t.Number("1"), t.Number("1"), t.transform(body, change))
        kind = "int" if self._response.is_whole else "real"
        cell, codes, count = f"{name}[{trial}]", CODES + name, f"qqw_n_{name}"
        self.data += parse_data(f"array[{TRIAL_COUNT}] int {SCORED}{name};")
        steps: tuple[Any, ...] = (*parse_statements(f"{kind} qqw_drawn = {cell};"), *saves)
        if by_density:
            steps += (once, *restores)
        else:
            self.data += [*parse_data(f"int {count}; array[{count}] int {codes};")]
            self.data.append(record(MASS + name))
            setting = parse_statements(f"{cell} = {codes}[qqw_code];")
            each = (*setting, *self._follows, once, *restores)
            steps += (
                *parse_statements(f"vector[{count}] qqw_weight = rep_vector(0, {count});"),
                t.For("qqw_code", t.Number("1"), t.Name(count), each),
                *parse_statements(f"""
                    {cell} = qqw_drawn;
                    {RECORD}{MASS}{name}[{trial}] = log_sum_exp(qqw_weight);
                    qqw_drawn = {codes}[categorical_rng(softmax(qqw_weight))];"""),
            )
        steps += (t.Assign(self._record, "=", drawn),)
        if self._runs_free:
            steps += (t.Assign(self._cell, "=", drawn), *self._follows)
        return (t.If(parse_expression(f"{SCORED}{name}[{trial}]"), steps),)

    def _without_others(self, node: Any) -> Any:
        """Drop other responses' terms, and records with the tests of them."""
        other = flow.is_term(node) and not self._is_own(node)
        return () if other or str(t.written_by(node)).startswith(RECORD) else node

    def _weighed(self, term: t.Statement) -> t.Statement:
        """Add a term to the weight of one value. A time that goes with it is integrated out."""
        density, value = flow.density_of(term), flow.term_value(term)
        if density and density.distribution == "wiener":
            separation, _, start, drift, *_ = density.arguments
            value = t.Call("log", (t.Call("wiener_upper_share", (separation, start, drift)),))
        if value is None:
            raise CannotDrawError(term.line, "this call hides its terms. Return them instead")
        return t.Assign(parse_expression("qqw_weight[qqw_code]"), "+=", value, line=term.line)
