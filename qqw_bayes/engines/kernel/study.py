"""The function that runs one subject's program for every subject and every batch of lanes."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from qqw_bayes.engines import faults
from qqw_bayes.engines.kernel import containers, ir, maths
from qqw_bayes.engines.kernel.containers import Container, UnsupportedError
from qqw_bayes.engines.kernel.emitter import Emitter, Needs, Variable
from qqw_bayes.engines.kernel.ir import CODE, INT, REAL, Cell, Code, Number, Value, where
from qqw_bayes.engines.kernel.terms import Term
from qqw_bayes.language import densities
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT

# All are integers, and most are addresses.
ARGUMENTS = (
    "addresses",  # (subject, datum): where each subject's data start, and last its trials' terms
    "strides",  # (datum): the bytes from one batch's data to the next's, or 0 if they share them
    "n_subjects",
    "first_batch",
    "stop_batch",
    "inputs",  # (replicate, input, subject)
    "n_inputs",
    "counts",  # (subject): how many of its replicates are wanted
    "totals",  # (replicate, subject)
    "workspace",
    "fault",  # filled with the subject, the trial and two numbers, if the status is not 0
    "next_uniform",
    "random_state",
)
WORKSPACE_BYTES = 2**27
_MOST_ON_STACK = 64
# So many factors can be multiplied, if each lies between the second number and its inverse.
_FACTORS_AT_ONCE, _EXTREME = 64, 2e4
# LLVM takes some ten seconds over the first, and Python over the second, in all its passes.
_MOST_EFFORT, _MOST_EFFORT_IN_ALL = 15_000, 600_000


@dataclass
class Emitted:
    """LLVM code, and for each status from 1 that it can return, a line and a message."""

    text: str = ""
    faults: list[tuple[int, str]] = field(default_factory=list)


class _Study:
    """Keeps each subject's target, workspace and trial while the emitter goes through it."""

    def __init__(self, program: t.Program, pointwise: bool, strict: bool, needs: Needs) -> None:
        self._program, self._pointwise = program, pointwise
        self._width = CODE.get().width
        self._given = {name: Value(f"%{name}", INT) for name in ARGUMENTS}
        self.emitter, self.emitted = Emitter(program, self, needs, strict=strict), Emitted()

    def _array(self, name: str, kind: str = INT) -> Cell:
        return Cell.at(self._given[name], kind)

    def emit(self, constants: Mapping[str, int]) -> None:
        given, width = self._given, self._width
        with (
            ir.loop(given["first_batch"], given["stop_batch"]) as self._batch,
            ir.loop(0, given["n_subjects"]) as self._subject,
        ):
            last = self._array("counts").shifted(self._subject).load() - 1
            with ir.when(self._batch * width <= last):
                # Lanes to spare repeat the last replicate.
                wanted = (self._batch * width + k for k in range(width))
                replicates = [where(replicate < last, replicate, last) for replicate in wanted]
                total = self._subject_total(constants, replicates)
                for k, replicate in enumerate(replicates):
                    place = replicate * given["n_subjects"] + self._subject
                    self._array("totals", REAL).shifted(place).store(ir.lane(total, k))

    def _subject_total(self, constants: Mapping[str, int], replicates: list[Value]) -> Value:
        program, lanes = self._program, self._width > 1
        self._sum, self._excluded, self._times, self._over = (
            Cell.holding(ir.widen(start, REAL, lanes)) for start in (0, 0, 1, 1)
        )
        self._used, self._trial, self._count = (Cell.holding(0) for _ in range(3))
        self._most_steps: Number = faults.STEPS_AT_LEAST
        self._steps_left = Cell.holding(self._most_steps)
        self._terms = Cell.at(self._address(len(program.data)), REAL, lanes)
        self._bind_data(constants)
        n_trials = self.emitter.names.get(TRIAL_COUNT, 0)
        self._most_steps = faults.STEPS_AT_LEAST + faults.STEPS_PER_TRIAL * n_trials
        self._steps_left.store(self._most_steps)
        self.emitter.run(program.transformed_data)
        self._bind_parameters(replicates)
        self.emitter.run(program.transformed_parameters + program.model)
        total = Term(self._sum.load(), self._times.load() / self._over.load()).value()
        return _or_minus_infinity(total + self._excluded.load())

    def _address(self, datum: int) -> Value:
        row = self._subject * (len(self._program.data) + 1)
        stride = self._array("strides").shifted(datum).load()
        return self._array("addresses").shifted(row + datum).load() + self._batch * stride

    def _bind_data(self, constants: Mapping[str, int]) -> None:
        names = self.emitter.names
        for k, datum in enumerate(self._program.data):
            self.emitter.line = datum.line
            first = Cell.at(self._address(k), INT if datum.type.base == "int" else REAL)
            if shape := self.emitter.shape(datum.type):
                names[datum.name] = Variable(containers.laid_out(first, shape))
            else:
                names[datum.name] = constants.get(datum.name, first.load())

    def _bind_parameters(self, replicates: list[Value]) -> None:
        n_inputs, n_subjects = self._given["n_inputs"], self._given["n_subjects"]
        own = self._array("inputs", REAL).shifted(self._subject)
        starts = [own.shifted(replicate * n_inputs * n_subjects) for replicate in replicates]

        def gathered(first: Number, shape: list[Number]) -> Container | Value:
            if not shape:
                return ir.from_lanes([x.shifted(first * n_subjects).load() for x in starts])
            stride = math.prod(shape[1:])
            return Container(shape[0], lambda k: gathered(first + k * stride, shape[1:]))

        used: Number = 0
        for parameter in self._program.parameters:
            self.emitter.line, shape = parameter.line, self.emitter.shape(parameter.type)
            needed = used + math.prod(shape)
            self.require(n_inputs >= needed, "{} values are given, not {}", n_inputs, needed)
            values = gathered(used, shape)
            self.emitter.names[parameter.name] = self.emitter.variable(None, REAL, shape, values)
            used = needed

    def require(self, holds: Value, message: str, one: Number, two: Number) -> None:
        broken = ~holds if self.emitter.mask is None else self.emitter.mask & ~holds
        if holds.lanes:
            self.rule_out(broken)
        else:
            self._stop_if(ir.any_lane(broken), message, one, two)

    def spend(self, first: Number, last: Number) -> None:
        left, beyond = self._steps_left.load(), ir.widen(last, INT) - first
        runs = ir.compare("<=", first, last)
        # A range that is too long even to count comes out negative.
        too_many = runs & ((beyond >= left) | (beyond < 0))
        self._stop_if(too_many, faults.TOO_MANY_STEPS, self._most_steps, 0)
        self._steps_left.store(left - where(runs, beyond + 1, 0))

    def _stop_if(self, broken: Value, message: str, one: Number, two: Number) -> None:
        self.emitted.faults.append((self.emitter.line, message))
        with ir.when(broken, rarely=True):
            for k, number in enumerate((self._subject, self._trial.load(), one, two)):
                self._array("fault").shifted(k).store(number)
            ir.finish(len(self.emitted.faults))

    def allocate(self, kind: str, lanes: bool, shape: list[Number]) -> Cell:
        """An empty axis has room for one element, which branches that no lane takes may touch."""
        most = _MOST_ON_STACK if CODE.get().stack_bytes < ir.MOST_STACK_BYTES / 4 else 1
        if all(isinstance(x, int) and x > 0 for x in shape) and math.prod(shape) <= most:
            return Cell.on_stack(kind, lanes, math.prod(shape))
        start, size = self._used.load(), ir.widen(1, INT)
        room = ir.instruction("sdiv", WORKSPACE_BYTES - start, 8 * self._width)
        for length in (ir.widen(x, INT) for x in shape):
            self._stop_if(length < 0, "the size {} is below {}", length, 0)
            # One axis at a time, so that the product cannot overflow.
            size = where(length > room, length, size * where(length > 0, length, 1))
            self._stop_if(size > room, "there is no room for {} elements, only for {}", size, room)
        self._used.store(start + size * (8 * self._width))
        return Cell.at(self._given["workspace"] + start, kind, lanes)

    @contextmanager
    def iteration(self, trial: Value | None) -> Iterator[None]:
        used, outer = self._used.load(), self._trial.load()
        if trial is not None:
            self._trial.store(trial)
        yield
        self._used.store(used)
        self._trial.store(outer)

    def add(self, term: Term, mask: Value | None) -> None:
        def masked(x: Number, neutral: float) -> Value:
            return ir.widen(x, REAL) if mask is None else where(mask, x, neutral)

        if self._pointwise:
            term = Term(term.value())
            self._add_to_trial(masked(term.linear, 0.0))
        elif term.scale is not None:
            term = Term(term.linear, self._moderate(masked(term.scale, 1.0)))
        self._sum.store(self._sum.load() + masked(term.linear, 0.0))
        for cell, factor in ((self._times, term.times), (self._over, term.over)):
            if factor is not None:
                cell.store(cell.load() * masked(factor, 1.0))
        if term.times is not None or term.over is not None:
            self._count.store(self._count.load() + 1)
            with ir.when(self._count.load() >= _FACTORS_AT_ONCE, rarely=True):
                self._shrink_products()

    def _moderate(self, scale: Value) -> Value:
        """A factor that is safe to multiply. An extreme one gives its power of two to the sum."""
        usual, factor = (scale > 1 / _EXTREME) & (scale < _EXTREME), Cell.holding(scale)
        with ir.when(ir.any_lane(~usual), rarely=True):
            rest, whole = maths.split_any(scale)
            self._sum.store(self._sum.load() + where(usual, 0.0, whole))
            factor.store(where(usual, scale, rest))
        return factor.load()

    def _add_to_trial(self, amount: Value) -> None:
        trial = self._trial.load()
        with ir.when((trial > 0) & (trial <= self.emitter.names.get(TRIAL_COUNT, 0))):
            cell = self._terms.shifted(trial - 1)
            cell.store(cell.load() + amount + self._excluded.load())

    def _shrink_products(self) -> None:
        """Move their powers of two to the sum, and with them any NaN."""
        for cell, sign in ((self._times, 1), (self._over, -1)):
            factor, whole = maths.split(product := cell.load())
            self._sum.store(self._sum.load() + sign * whole + 0 * product)
            cell.store(factor)
        self._count.store(0)

    def rule_out(self, mask: Value | None) -> None:
        self._excluded.store(where(True if mask is None else mask, math.nan, self._excluded.load()))
        if self._pointwise:
            self._add_to_trial(self._excluded.load())

    def not_ruled_out(self) -> Value:
        return ir.compare("==", self._excluded.load(), 0)

    def uniform(self) -> Value:
        if self._width > 1:
            raise UnsupportedError("random numbers cannot be used in a likelihood")
        function, state = (self._array(name).address for name in ("next_uniform", "random_state"))
        return Value(CODE.get().compute(f"call double {function}(ptr {state})"), REAL)


def _or_minus_infinity(x: Value) -> Value:
    return where(ir.call("llvm.fabs", x) < math.inf, x, -math.inf)


def emit(
    program: t.Program,
    constants: Mapping[str, int],
    width: int,
    pointwise: bool,
    strict: bool = False,
) -> Emitted:
    """The function ``study``, which takes `ARGUMENTS` and returns 0 or the number of a fault."""
    program = densities.without_truncation(program)
    needs: Needs = {}
    left: float = _MOST_EFFORT_IN_ALL
    while True:
        with CODE.set(code := Code(width, min(_MOST_EFFORT, left))):
            code.pure.add("lgamma")  # It is slow, and often in a density's constant.
            study = _Study(program, pointwise, strict, needs)
            try:
                with containers.REQUIRE.set(study.require), containers.SPEND.set(study.spend):
                    study.emit(constants)
            except UnsupportedError as error:
                raise UnsupportedError(str(error), study.emitter.line) from None
            except ir.TooLargeError:
                raise UnsupportedError(
                    f"the program is too large to compile. The limit is about {_MOST_EFFORT:,} "
                    "instructions, with each call of a function written out. Use loops",
                    study.emitter.line,
                ) from None
            except (
                ArithmeticError, AssertionError, AttributeError, LookupError, RecursionError,
                TypeError, ValueError,
            ) as error:  # fmt: skip
                # Stan's functions have more signatures than the tables' rows take.
                raise UnsupportedError(
                    "this form cannot be compiled", study.emitter.line
                ) from error
        if not study.emitter.outgrown:
            break
        left -= code.effort
    study.emitted.text = code.function("study", ARGUMENTS)
    return study.emitted
