"""Turn the statements and expressions of a program into code for many lanes at once.

A variable holds one value for all lanes until something shows that it needs more, and the program
is then emitted again. So data, indices and branches on data stay scalar. A branch on lanes runs
both of its sides, each under a mask. Functions are inlined.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from operator import mul
from typing import Any, Protocol, TypeGuard

from qqw_bayes.engines import faults
from qqw_bayes.engines.kernel import containers, functions, ir, matrices, unset
from qqw_bayes.engines.kernel.containers import (
    REQUIRE,
    SPEND,
    Container,
    UnsupportedError,
    elementwise,
    for_each,
)
from qqw_bayes.engines.kernel.distributions import DISTRIBUTIONS
from qqw_bayes.engines.kernel.ir import INT, REAL, TRUTH, Cell, Number, Value
from qqw_bayes.engines.kernel.maths import real
from qqw_bayes.engines.kernel.terms import Term
from qqw_bayes.language import axes, densities
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import is_trial_loop

_DENSITIES = {"lpdf": "density", "lpmf": "density", "lupdf": "density", "lupmf": "density"}
_DENSITIES |= {"lcdf": "lcdf", "lccdf": "lccdf"}
_MOST_IN_A_RESULT = 256
_LARGEST_WHOLE = 2**62

# By place in the program, the kind of value that is kept there and whether it has lanes.
type Needs = dict[Any, tuple[str, bool]]


class Host(Protocol):
    """What surrounds one subject's program."""

    def allocate(self, kind: str, lanes: bool, shape: list[Number]) -> Cell: ...
    def add(self, term: Term, mask: Value | None) -> None: ...
    def rule_out(self, mask: Value | None) -> None: ...
    def not_ruled_out(self) -> Value: ...
    def uniform(self) -> Value: ...
    def iteration(self, trial: Value | None) -> Any: ...


@dataclass(frozen=True)
class Variable:
    """Cells in memory, with their place in the program and the mask under which they were made."""

    cells: Any
    site: Any = None
    mask: Value | None = None

    def read(self) -> Any:
        return elementwise(Cell.load, self.cells)


@dataclass
class _Frame:
    """The names of one call, and flags that say whether to leave it or its innermost loop."""

    names: dict[str, Any]
    axes: dict[str, axes.Axes]
    calls: tuple[t.Node, ...] = ()
    flags: dict[str, Variable] = field(default_factory=dict)
    give_back: Callable[[t.Expression], None] | None = None


def _leaves(node: Any) -> set[str]:
    """The ways in which a statement can skip those after it."""
    match node:
        case t.Leave(keyword):
            return {keyword}
        case t.For(body=body) | t.While(body=body):
            return _leaves(body) & {"return"}
        case t.If(_, then, otherwise):
            return _leaves(then + otherwise)
        case t.Block(body):
            return _leaves(body)
    return set().union(*map(_leaves, node)) if isinstance(node, tuple) else set()


class Emitter:
    """Emits statements in order. `needs` grows if the code that it emits must be thrown away.

    Calls of the functions in `outside` are left to them. If it is `strict`, reading what was never
    set is a fault.
    """

    def __init__(
        self,
        program: t.Program,
        host: Host,
        needs: Needs,
        outside: functions.Table | None = None,
        strict: bool = False,
    ) -> None:
        self._numbered = {x: k for k, x in enumerate(unset.names(program))} if strict else {}
        self._outside = outside or {}
        self._own = {function.name: function for function in program.functions}
        self._overloaded = {x.name for x in program.functions if self._own[x.name] is not x}
        self._host, self._needs = host, needs
        self._program, self._frame = program, _Frame({}, axes.of_program(program))
        self.names = self._frame.names
        self.mask: Value | None = None
        self.line = 0
        self.outgrown = False

    def _site(self, node: t.Node, role: str) -> Any:
        return id(node), role, *map(id, self._frame.calls)

    def variable(self, site: Any, kind: str, shape: list[Number], start: Any) -> Variable:
        """A new variable, as wide as anything that is ever stored in it."""
        first = containers.specimen(start)
        kind, lanes = self._needs.get(site, (kind, False))
        kind, lanes = ir.widest(kind, ir.kind_of(first)), lanes or ir.has_lanes(first)
        memory = self._host.allocate(kind, lanes, shape)
        variable = Variable(containers.laid_out(memory, shape), site, self.mask)
        self._store(variable, variable.cells, start)
        return variable

    def _store(self, variable: Variable, cells: Any, values: Any) -> None:
        mask = None if self.mask is variable.mask else self.mask

        def store(cell: Cell, value: Number) -> None:
            value = value if mask is None else ir.where(mask, value, cell.load())
            needed = ir.widest(cell.kind, ir.kind_of(value)), cell.lanes or ir.has_lanes(value)
            if needed == (cell.kind, cell.lanes):
                cell.store(value)
            elif variable.site is None:
                raise UnsupportedError("data cannot be changed")
            else:
                kind, lanes = self._needs.get(variable.site, needed)
                self._needs[variable.site] = ir.widest(kind, needed[0]), lanes or needed[1]
                self.outgrown = True

        for_each(store, cells, values)

    @contextmanager
    def _only_if(self, condition: Value) -> Iterator[None]:
        if condition.lanes:
            outer, self.mask = self.mask, condition if self.mask is None else self.mask & condition
            yield
            self.mask = outer
        else:
            with ir.when(condition):
                yield

    def _skipped_if_idle(self, body: t.Body) -> AbstractContextManager[None]:
        """Loops are worth a test of whether any lane needs them."""
        if self.mask is None or not any(isinstance(node, t.For | t.While) for node in t.walk(body)):
            return nullcontext()
        return ir.when(ir.any_lane(self.mask))

    def _still_going(self, keywords: set[str]) -> Value:
        flags = [self._frame.flags[keyword].read() for keyword in sorted(keywords)]
        return ~ir.truth(functions.total(containers.listed([False, *flags])))

    def _new_flags(self, node: t.Node, keywords: set[str]) -> None:
        for keyword in keywords:
            self._frame.flags[keyword] = self.variable(self._site(node, keyword), TRUTH, [], False)

    def run(self, body: t.Body) -> None:
        for place, statement in enumerate(body):
            self.line = statement.line or self.line
            self._statement(statement)
            if (ways := _leaves(statement)) and body[place + 1 :]:
                with self._only_if(self._still_going(ways)):
                    self.run(body[place + 1 :])
                return

    def _statement(self, node: t.Statement) -> None:
        match node:
            case t.Declare(declared, name, value):
                kind = INT if declared.base == "int" else REAL
                start = self._blank(name, kind) if value is None else self._copied(value, kind)
                site, shape = self._site(node, "declared"), self.shape(declared)
                self._frame.names[name] = self.variable(site, kind, shape, start)
                self._frame.axes[name] = axes.declared(declared)
            case t.Assign(target, operator, value):
                self._assign(target, operator, value)
            case t.Tilde(left, name, arguments):
                suffix = densities.suffix_of(name, self._program)
                self._score(t.Call(name + suffix, (left, *arguments)))
            case t.Increment(value):
                self._score(value)
            case t.If(condition, then, otherwise):
                holds = ir.truth(self.value(condition))
                for side, body in ((holds, then), (~holds, otherwise)):
                    with self._only_if(side), self._skipped_if_idle(body):
                        self.run(body)
            case t.Block(body):
                self.run(body)
            case t.For():
                self._for(node)
            case t.While(condition, body):
                stop = t.If(t.Unary("!", condition), (t.Leave("break"),), line=node.line)
                self._loop(node, (stop, *body), 0, _LARGEST_WHOLE, lambda _: None)
            case t.Leave(keyword, value):
                if value is not None and self._frame.give_back:
                    self._frame.give_back(value)
                flag = self._frame.flags[keyword]
                self._store(flag, flag.cells, True)
            case t.Perform(t.Call("reject")):
                self._host.rule_out(self.mask)
            case t.Perform(t.Call("fatal_error") as call):
                message = faults.fatal(call).replace("{", "{{").replace("}", "}}")
                REQUIRE.get()(~self._any_of(self._host.not_ruled_out()), message, 0, 0)
            case t.Perform(t.Call("print")):
                pass
            case t.Perform(call) if call.function in self._own:
                self._inline(call, None)
            case t.Perform(call):
                raise UnsupportedError(f"{call.function} cannot be used")

    def _any_of(self, lanes: Value) -> Value:
        return ir.any_lane(lanes & (True if self.mask is None else self.mask))

    def _blank(self, name: str, kind: str) -> Number:
        if self._numbered:
            return unset.blank(self._numbered[name], kind)
        return -(2**31) if kind == INT else math.nan

    def _copied(self, node: t.Expression, kind: str) -> Any:
        """A value that is only passed on, and so may hold elements that were never set."""
        if self._numbered and isinstance(self._frame.names.get(str(t.root_of(node))), Variable):
            cells = self._cells(node)
            if containers.specimen(cells).kind == kind:
                return elementwise(Cell.load, cells)
        return self.value(node)

    def shape(self, declared: t.Type) -> list[Number]:
        if declared.base.startswith("complex"):
            raise UnsupportedError("complex numbers cannot be used")
        return [self._whole(size, "a size") for size in declared.shape]

    def _whole(self, node: Any, what: str) -> Number:
        if ir.has_lanes(value := self.value(node)):
            raise UnsupportedError(f"{what} cannot depend on a parameter")
        return value

    def _assign(self, target: t.Expression, operator: str, node: t.Expression) -> None:
        name = str(t.root_of(target))
        if name == "jacobian" and name not in self._frame.names:
            raise UnsupportedError("jacobian += cannot be used")
        variable = self._frame.names[name]
        if operator == "=" and self._numbered:
            value = self._copied(node, containers.specimen(variable.cells).kind)
        else:
            value = self.value(node if operator == "=" else t.Binary(operator[:-1], target, node))
        if isinstance(value, Container) and name in t.names_in(node):
            # Stan computes the whole right side before it changes the left.
            shape = containers.shape_of(value)
            value = self.variable(self._site(node, "copy"), INT, shape, value).read()
        self._store(variable, self._cells(target), value)

    def _cells(self, node: t.Expression) -> Any:
        if isinstance(node, t.Index):
            return containers.select(self._cells(node.base), self._values(node.indices))
        return self._frame.names[str(t.root_of(node))].cells

    def _for(self, node: t.For) -> None:
        items = self.value(node.first) if node.last is None else None
        if items is None:
            first, last = (self._whole(end, "a loop's range") for end in (node.first, node.last))
        elif len(containers.shape_of(items)) == 1:
            first, last = 0, items.size - 1
        else:
            raise UnsupportedError("loop over the indices of a matrix or of a nested array")

        def enter(index: Value) -> None:
            self._frame.names[node.name] = index if items is None else items.at(index)
            self._frame.axes[node.name] = ()

        self._loop(node, node.body, first, last, enter)

    def _loop(
        self,
        node: t.Node,
        body: t.Body,
        first: Number,
        last: Number,
        enter: Callable[[Value], None],
    ) -> None:
        ways, outer = _leaves(body), dict(self._frame.flags)
        exits = ways - {"continue"}
        self._new_flags(node, ways & {"break"})

        def some_remain() -> Value:
            if isinstance(node, t.While):
                # It may be `reject` that ends the loop.
                return self._any_of(self._still_going(exits) & self._host.not_ruled_out())
            return self._any_of(self._still_going(exits))

        if not exits:
            SPEND.get()(first, last)
        with (
            ir.loop(first, last + 1, some_remain if exits else None) as index,
            self._host.iteration(index if is_trial_loop(node) else None),
            self._only_if(self._still_going(exits)),
        ):
            if exits:
                SPEND.get()(1, 1)
            enter(index)
            self._new_flags(node, ways & {"continue"})
            self.run(body)
        self._frame.flags = outer

    def _score(self, node: t.Expression) -> None:
        """Add to the target. A density is added as its parts, also from inside a function."""
        if isinstance(node, t.Call) and (own := self._function(node.function)):
            self._inline(t.Call(own, node.arguments), self._score)
        elif self._is_density(node):
            for_each(lambda term: self._host.add(term, self.mask), self._terms(node))
        elif isinstance(node, t.Call) and node.function == "log":
            terms = elementwise(lambda x: Term(0.0, scale=real(x)), self.value(node.arguments[0]))
            for_each(lambda term: self._host.add(term, self.mask), terms)
        else:
            self._host.add(Term(functions.total(self.value(node))), self.mask)

    def _function(self, name: str) -> str | None:
        name = name.replace("_lupdf", "_lpdf").replace("_lupmf", "_lpmf")
        return name if name in self._own else None

    def _is_density(self, node: t.Expression) -> TypeGuard[t.Call]:
        """Whether it calls one of Stan's own."""
        name = node.function if isinstance(node, t.Call) else ""
        return name.rpartition("_")[2] in _DENSITIES and not self._function(name)

    def _terms(self, node: t.Call) -> Any:
        name, _, suffix = node.function.rpartition("_")
        function = getattr(DISTRIBUTIONS.get(name), _DENSITIES[suffix], None)
        if function is None:
            raise UnsupportedError(f"{node.function} is not among the densities that can be used")
        response, *arguments = self._values(node.arguments)
        if DISTRIBUTIONS[name].takes_vector:
            vector = arguments.pop()
            return elementwise(lambda *each: function(*each, vector), response, *arguments)
        return elementwise(function, response, *arguments)

    def _values(self, nodes: tuple[t.Expression, ...]) -> list[Any]:
        return [self.value(node) for node in nodes]

    def value(self, node: t.Expression | None) -> Any:
        found = self._value(node)
        if isinstance(found, int) and abs(found) > _LARGEST_WHOLE:
            raise UnsupportedError("an integer is too large")
        return found

    def _value(self, node: t.Expression | None) -> Any:
        match node:
            case t.Number():
                return node.value
            case t.Name(name):
                known = self._frame.names[name]
                if not isinstance(known, Variable):
                    return known
                checked = self._numbered and known.site
                return elementwise(unset.checked_load, known.cells) if checked else known.read()
            case t.Index(base, indices):
                return containers.select(self.value(base), self._values(indices))
            case t.Span(first, last):
                return slice(self.value(first), self.value(last))
            case t.Listing(brackets, items):
                values = containers.listed(self._values(items))
                is_real = brackets == "[]" or ir.kind_of(containers.specimen(values)) == REAL
                return elementwise(lambda x: ir.widen(x, REAL), values) if is_real else values
            case t.Unary("'", operand):
                return functions.transposed(self.value(operand))
            case t.Unary("!", operand):
                return ~ir.truth(self.value(operand))
            case t.Unary(sign, operand):
                return elementwise(lambda x: -x if sign == "-" else x, self.value(operand))
            case t.Binary("&&", left, right):
                return self._either(node, left, t.Unary("!", t.Unary("!", right)), t.Number("0"))
            case t.Binary("||", left, right):
                return self._either(node, left, t.Number("1"), t.Unary("!", t.Unary("!", right)))
            case t.Binary(operator, left, right):
                operands = self._values((left, right))
                if operator in "*/\\" and all(isinstance(x, Container) for x in operands):
                    if operator != "*":
                        raise UnsupportedError("a matrix cannot be a divisor")
                    return self._oriented(matrices.product, (left, right), operands)
                return elementwise(functions.OPERATORS[operator], *operands)
            case t.Conditional(condition, then, otherwise):
                return self._either(node, condition, then, otherwise)
            case t.Call():
                return self._call(node)
        return None

    def _oriented(self, function: Any, nodes: tuple[t.Expression, ...], values: list[Any]) -> Any:
        known = (axes.of(node, self._frame.axes) for node in nodes)
        return function(self._host.allocate, *map(matrices.Oriented, values, known, strict=True))

    def _result(self, node: t.Node, kind: str) -> tuple[Callable[[Any], None], list[Variable]]:
        """A way to give a value from several branches, and the list in which its variable lands."""
        site, mask = self._site(node, "result"), self.mask
        made: list[Variable] = []

        def give(own: t.Expression) -> None:
            value = self.value(own)
            if not made:
                shape = containers.shape_of(value)
                fixed = all(isinstance(size, int) and size > 0 for size in shape)
                if not fixed or math.prod(shape) > _MOST_IN_A_RESULT:
                    raise UnsupportedError("branches can give only small containers of fixed size")
                memory = Cell.on_stack(*self._needs.get(site, (kind, False)), math.prod(shape))
                made.append(Variable(containers.laid_out(memory, shape), site, mask))
            self._store(made[0], made[0].cells, value)

        return give, made

    def _either(self, node: t.Node, condition: Any, then: Any, otherwise: Any) -> Any:
        holds, (give, made) = ir.truth(self.value(condition)), self._result(node, INT)
        for side, own in ((holds, then), (~holds, otherwise)):
            with self._only_if(side):
                give(own)
        return made[0].read()

    def _call(self, node: t.Call) -> Any:
        name, (stem, _, suffix) = node.function, node.function.rpartition("_")
        if name in self._outside:
            return self._outside[name](*self._values(node.arguments))
        if own := self._function(name):
            return self._call_own(node, self._own[own])
        if suffix in _DENSITIES:
            return functions.total(elementwise(Term.value, self._terms(node)))
        if suffix == "cdf" and stem in DISTRIBUTIONS:
            return functions.ELEMENTWISE["exp"](self._call(t.Call(f"{stem}_lcdf", node.arguments)))
        if name == "exp" and self._is_density(inner := node.arguments[0]):
            return containers.fold(mul, elementwise(Term.density, self._terms(inner)), 1.0)
        if name == "is_nan":
            # This is how a program asks whether something has been set.
            return functions.ELEMENTWISE[name](self._copied(node.arguments[0], REAL))
        arguments = self._values(node.arguments)
        if suffix == "rng" and stem in DISTRIBUTIONS:
            if sum(isinstance(x, Container) for x in arguments) > DISTRIBUTIONS[stem].takes_vector:
                raise UnsupportedError(f"{name} can draw only one number at a time")
            return DISTRIBUTIONS[stem].draw(self._host.uniform, *arguments)
        if name in matrices.OF_MATRICES:
            return self._oriented(matrices.OF_MATRICES[name], node.arguments, arguments)
        if name in functions.OF_CONTAINERS:
            return functions.OF_CONTAINERS[name](*arguments)
        if name in functions.ELEMENTWISE:
            return elementwise(functions.ELEMENTWISE[name], *arguments)
        raise UnsupportedError(f"{name} is not among the functions that can be used")

    def _call_own(self, node: t.Call, function: t.Function) -> Any:
        kind = INT if function.returns.base == "int" else REAL
        call = t.Call(function.name, node.arguments)
        if _leaves(function.body[:-1]) or not isinstance(function.body[-1], t.Leave):
            give, made = self._result(node, kind)
            self._inline(call, give)
            return made[0].read()
        given: list[Any] = []
        self._inline(call, lambda own: given.append(self.value(own)))
        return _as_kind(given[0], kind)

    def _inline(self, call: t.Call, give_back: Callable[[t.Expression], None] | None) -> None:
        function, caller, line = self._own[call.function], self._frame, self.line
        if any(function is running for running in caller.calls):
            raise UnsupportedError(f"{function.name} cannot call itself")
        if function.name in self._overloaded:
            raise UnsupportedError(f"two functions are called {function.name}. Rename one")
        names = {
            argument.name: _as_kind(value, INT if argument.type.base == "int" else REAL)
            for argument, value in zip(
                function.arguments, self._values(call.arguments), strict=True
            )
        }
        calls = (*caller.calls, function, *call.arguments)
        known = caller.axes | {x.name: axes.declared(x.type) for x in function.arguments}
        self._frame = _Frame(names, known, calls, give_back=give_back)
        self._new_flags(function, {"return"})
        self.run(function.body)
        self._frame, self.line = caller, line


def _as_kind(value: Any, kind: str) -> Any:
    return elementwise(lambda x: x if ir.kind_of(x) == kind else ir.widen(x, kind), value)
