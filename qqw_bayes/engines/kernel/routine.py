"""Compile Stan statements that change a state in place, with a lane for each chain.

A program's data are shared by all lanes. The variables that head its generated quantities are the
state, which lasts from call to call. ``log_likelihood(subject, inputs)`` calls a model's kernel.
These programs are the package's own, so a bad index is not reported.
"""

import ctypes
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.engines.interpreted import Interpreted
from qqw_bayes.engines.kernel import CHAIN_LANES, Kernel, containers, ir, shape_of, study, workspace
from qqw_bayes.engines.kernel.emitter import Emitter, Needs, Variable
from qqw_bayes.engines.kernel.ir import CODE, INT, REAL, Cell, Code, Number, Value
from qqw_bayes.engines.kernel.machine import MachineFunction, kept_on_disk
from qqw_bayes.language import tree as t
from qqw_bayes.language.parse import parse_program

_ARGUMENTS = (
    "addresses",  # (batch, variable): where the data, the state and last the generator lie
    "n_batches",
    "workspace",
    "likelihood",  # the address of `study`'s function, and then some of its arguments
    "subject_addresses",
    "bytes_per_subject",
    "strides",
    "inner_workspace",
    "fault",
)


class _Routine:
    """Keeps the workspace and each lane's random numbers while the emitter goes through."""

    def __init__(self, program: t.Program, body: t.Body, needs: Needs) -> None:
        self._program, self._body = program, body
        self._given = {name: Value(f"%{name}", INT) for name in _ARGUMENTS}
        known = replace(program, data=program.data + _state(program))
        self.emitter = Emitter(known, self, needs, {"log_likelihood": self._log_likelihood})

    def emit(self) -> None:
        program, emitter = self._program, self.emitter
        variables = program.data + _state(program)
        with ir.loop(0, self._given["n_batches"]) as batch:
            row = Cell.at(self._given["addresses"], INT).shifted(batch * (len(variables) + 1))
            self._used = Cell.holding(0)
            for k, variable in enumerate(variables):
                kind, shape = INT if variable.type.base == "int" else REAL, variable.type
                first = Cell.at(row.shifted(k).load(), kind, lanes=k >= len(program.data))
                held = Variable(containers.laid_out(first, emitter.shape(shape)))
                emitter.names[variable.name] = held if first.lanes else held.read()
            generator = Cell.at(row.shifted(len(variables)).load(), INT, lanes=True)
            self._words = [Cell.holding(generator.shifted(k).load()) for k in range(4)]
            emitter.run(self._body)
            for k, word in enumerate(self._words):
                generator.shifted(k).store(word.load())

    def allocate(self, kind: str, lanes: bool, shape: list[Number]) -> Cell:
        if not shape:
            return Cell.on_stack(kind, lanes)
        start, size = self._used.load(), 8 * CHAIN_LANES
        for length in shape:
            size = size * length
        self._used.store(start + size)
        return Cell.at(self._given["workspace"] + start, kind, lanes)

    @contextmanager
    def iteration(self, trial: Value | None) -> Iterator[None]:
        used = self._used.load()
        yield
        self._used.store(used)

    def add(self, term: Any, mask: Value | None) -> None:
        raise containers.UnsupportedError("a routine has no target")

    def rule_out(self, mask: Value | None) -> None:
        raise containers.UnsupportedError("a routine cannot reject")

    def not_ruled_out(self) -> Value:
        return ir.truth(True)

    def uniform(self) -> Value:
        """Doty-Humphrey's SFC64, which gives each lane the stream that NumPy's would."""
        a, b, c, counter = (word.load() for word in self._words)
        drawn = a + b + counter
        rotated = ir.instruction("shl", c, 24) | ir.instruction("lshr", c, 40)
        mixed = ir.instruction("xor", b, ir.instruction("lshr", b, 11))
        for word, x in zip(self._words, (mixed, c * 9, rotated + drawn, counter + 1), strict=True):
            word.store(x)
        # The leading bits, under the exponent of 1.
        return ir.reinterpret(ir.instruction("lshr", drawn, 12) | 1023 << 52) - 1

    def _log_likelihood(self, subject: Value, inputs: containers.Container) -> Value:
        given, code = self._given, CODE.get()
        by_lane, total = (self.allocate(REAL, False, [n]) for n in (inputs.size, 1))
        with ir.loop(0, inputs.size) as k:
            value = inputs.at(k)
            for lane in range(CHAIN_LANES):
                by_lane.shifted(lane * inputs.size + k).store(ir.lane(value, lane))
        passed = dict.fromkeys(study.ARGUMENTS, 0) | {
            "addresses": given["subject_addresses"] + (subject - 1) * given["bytes_per_subject"],
            "strides": given["strides"],
            "n_subjects": 1,
            "stop_batch": 1,
            "inputs": by_lane.place(),
            "n_inputs": inputs.size,
            "counts": Cell.holding(CHAIN_LANES).place(),
            "totals": total.place(),
            "workspace": given["inner_workspace"],
            "fault": given["fault"],
        }
        listed = ", ".join(str(ir.widen(x, INT)) for x in passed.values())
        function = Cell.at(given["likelihood"], INT).address
        status = Value(code.compute(f"call i64 {function}({listed})"), INT)
        with ir.when(status > 0, rarely=True):
            Cell.at(given["fault"], INT).store(subject - 1)
            ir.finish(status)
        return Cell(total.address, REAL, lanes=True).load()


def _state(program: t.Program) -> tuple[t.Declare, ...]:
    return tuple(x for x in program.generated_quantities if isinstance(x, t.Declare))


@cache
def _compiled(shared: str, statements: str) -> MachineFunction:
    def emit() -> tuple[str, None]:
        needs: Needs = {}
        body = parse_program(statements).generated_quantities
        while True:
            with CODE.set(code := Code(CHAIN_LANES)), containers.REQUIRE.set(lambda *_: None):
                routine = _Routine(parse_program(shared), body, needs)
                routine.emit()
            if not routine.emitter.outgrown:
                return code.function("routine", _ARGUMENTS), None

    built, _ = kept_on_disk(shared + statements, emit)
    return MachineFunction(built, "routine", len(_ARGUMENTS))


def _aligned_zeros(shape: tuple[int, ...], kind: type) -> NDArray:
    size = int(np.prod(shape))
    memory: NDArray = np.zeros(size + 8, kind)
    return memory[-memory.ctypes.data % 64 // 8 :][:size].reshape(shape)


class Memory(Mapping[str, NDArray]):
    """A program's data and state, as arrays that may be changed in place between calls.

    Data that are not given start at zero. The state is shaped (batch, ..., lane).
    """

    def __init__(
        self, code: str, data: Mapping[str, Any], n_batches: int, kernel: Kernel | Interpreted
    ) -> None:
        self._code, self._n_batches, self._kernel = code, n_batches, kernel
        self._arrays: dict[str, NDArray] = {}
        program = parse_program(code)
        self._shared = {datum.name for datum in program.data}
        for variable in program.data + _state(program):
            shape, name = shape_of(variable, self._arrays), variable.name
            self._arrays[name] = _aligned_zeros(
                shape if name in self._shared else (n_batches, *shape, CHAIN_LANES),
                np.int64 if variable.type.base == "int" else np.float64,
            )
            self._arrays[name][...] = data.get(name, 0)

    def __getitem__(self, name: str) -> NDArray:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def routine(self, statements: str, rng: np.random.Generator, **own: int) -> Callable[[], None]:
        """Generated quantities to run on this memory, with values of its `own` for some data."""
        function, fault = _compiled(self._code, statements), (ctypes.c_int64 * 4)()
        seeds = rng.integers(2**63, size=self._n_batches * CHAIN_LANES)
        words = np.array([np.random.SFC64(seed).state["state"]["state"] for seed in seeds])
        arrays = self._arrays | {name: np.array(x, np.int64) for name, x in own.items()}
        arrays[""] = np.ascontiguousarray(words.reshape(-1, CHAIN_LANES, 4).mT)
        by_batch = [
            [(x if name in self._shared else x[k]).ctypes.data for name, x in arrays.items()]
            for k in range(self._n_batches)
        ]
        addresses = np.array(by_batch)
        table, likelihood = addresses.ctypes.data, self._kernel.entry()

        # The defaults keep alive what the addresses point to.
        def run(_kept: Any = (arrays, addresses)) -> None:
            with self._kernel.being_called():
                status = function.call(
                    table, self._n_batches, workspace(1), *likelihood, workspace(0),
                    ctypes.addressof(fault),
                )  # fmt: skip
            if status:
                raise self._kernel.fault(status, fault)

        return run
