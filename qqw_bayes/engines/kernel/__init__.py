"""Compile a one-subject Stan program to vector machine code, and run it on a study.

A lane is one set of parameter values. The program must have passed stanc.
"""

import ctypes
import threading
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.engines.faults import CannotCompileError, KernelFaultError
from qqw_bayes.engines.kernel import study, unset
from qqw_bayes.engines.kernel.containers import UnsupportedError
from qqw_bayes.engines.kernel.machine import MachineFunction, kept_on_disk
from qqw_bayes.errors import QqwError
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT
from qqw_bayes.language.parse import parse_program

# Enough to hide the latency of each trial's steps.
LANES = 16
# A sampler's chains. Each costs a little more than among 16, and half as many draws pass R-hat.
CHAIN_LANES = 8
# Python sees Ctrl-C only between calls.
_SECONDS_PER_CALL = 0.1
_OWN = threading.local()


@lru_cache(maxsize=256)
def _compiled(
    code: str, constants: tuple[tuple[str, int], ...], width: int, pointwise: bool, strict: bool
) -> tuple[MachineFunction, list[tuple[int, str]]]:
    def emit() -> tuple[str, list[tuple[int, str]]]:
        try:
            emitted = study.emit(parse_program(code), dict(constants), width, pointwise, strict)
        except UnsupportedError as error:
            cause, line = error.args
            raise CannotCompileError.at(code, line, cause) from error.__cause__
        return emitted.text, emitted.faults

    built, faults = kept_on_disk(repr((code, constants, width, pointwise, strict)), emit)
    return MachineFunction(built, "study", len(study.ARGUMENTS)), faults


def workspace(depth: int = 0) -> int:
    """Each thread's own, for a kernel or for its caller. Memory that is untouched costs nothing."""
    if not hasattr(_OWN, "start"):
        _OWN.memory = np.empty(2 * study.WORKSPACE_BYTES + 64, dtype=np.uint8)
        _OWN.start = -(-_OWN.memory.ctypes.data // 64) * 64
    return _OWN.start + depth * study.WORKSPACE_BYTES


def shape_of(datum: t.Declare, data: Mapping[str, Any]) -> tuple[int, ...]:
    sizes = datum.type.shape
    if not all(isinstance(x, t.Name | t.Number) for x in sizes):
        raise CannotCompileError.at("", datum.line, "a size of data must be a name or a number")
    return tuple(int(data[x.name] if isinstance(x, t.Name) else vars(x)["text"]) for x in sizes)


class Kernel:
    """A program with the data of some subjects.

    Parameters
    ----------
    code : str
        The program. Its arrays of size ``n_trials`` hold one subject's trials.
    data : mapping
        Those arrays for all subjects, end to end, and whatever else the program declares. With
        `in_place`, an array may have a first axis more, for replicates.
    n_trials : array of int
        How many trials each subject has.
    fixed_sizes : collection of str
        Integers that are compiled in, so that loops over them are unrolled.
    in_place : bool
        Run one replicate at a time, and let the program draw and write to its arrays.
    strict : bool
        With `in_place`, make it a fault to read an element that was never set.
    lanes : int
        How many replicates run at once otherwise.
    """

    def __init__(
        self,
        code: str,
        data: Mapping[str, Any],
        n_trials: NDArray,
        fixed_sizes: tuple[str, ...] = (),
        *,
        in_place: bool = False,
        strict: bool = False,
        lanes: int = LANES,
    ) -> None:
        self._strict = strict and in_place
        self._code, self._in_place, self._width = code, in_place, 1 if in_place else lanes
        self._n_trials = np.array(n_trials, dtype=np.int64)
        self._starts, self._n_rows = np.cumsum(n_trials) - n_trials, int(np.sum(n_trials))
        declared = parse_program(code).data
        self._constants = tuple(
            (x.name, int(data[x.name])) for x in declared if x.name in fixed_sizes
        )
        self.data: dict[str, NDArray] = {}
        self._addresses = np.zeros((len(n_trials), len(declared) + 1), dtype=np.int64)
        self._strides = np.zeros(len(declared) + 1, dtype=np.int64)
        self._most_replicates = np.inf
        for k, datum in enumerate(declared):
            if datum.name == TRIAL_COUNT:
                self._addresses[:, k] = self._n_trials.ctypes.data + 8 * np.arange(len(n_trials))
            else:
                self._bind(k, datum, data)

    def _bind(self, k: int, datum: t.Declare, data: Mapping[str, Any]) -> None:
        sizes, shape = datum.type.shape, shape_of(datum, {**data, TRIAL_COUNT: self._n_rows})
        if t.Name(TRIAL_COUNT) in sizes[1:] or 0 in shape or "complex" in datum.type.base:
            cause = "data must be real or whole, not empty, and have any trials on their first axis"
            raise CannotCompileError.at(self._code, datum.line, cause)
        kind = np.int64 if datum.type.base == "int" else np.float64
        values = np.require(data[datum.name], kind, ["C", "W"] if self._in_place else ["C"])
        if self._in_place and shape and values.shape[1:] == shape:
            self._strides[k] = values[0].nbytes
            self._most_replicates = min(self._most_replicates, len(values))
        elif values.shape != shape:
            raise QqwError(f"{datum.name} has the shape {values.shape}, but needs {shape}.")
        self.data[datum.name] = values
        self._addresses[:, k] = values.ctypes.data
        if sizes[:1] == (t.Name(TRIAL_COUNT),):
            self._addresses[:, k] += self._starts * 8 * int(np.prod(shape[1:]))

    def _built(self, pointwise: bool) -> tuple[MachineFunction, list[tuple[int, str]]]:
        return _compiled(self._code, self._constants, self._width, pointwise, self._strict)

    def compile(self) -> None:
        """Compile now what the first call would, or raise a `CannotCompileError`."""
        self._built(self._in_place)

    @cached_property
    def _scoring(self) -> MachineFunction:
        return self._built(False)[0]

    def entry(self) -> tuple[int, ...]:
        """What compiled code needs to call this kernel for one subject."""
        table = self._addresses
        return self._scoring.address, table.ctypes.data, table.strides[0], self._strides.ctypes.data

    def being_called(self) -> AbstractContextManager[None]:
        """What must hold while compiled code calls the `entry`."""
        return nullcontext()

    def fault(self, status: int, record: Any, pointwise: bool = False) -> KernelFaultError:
        line, message = self._built(pointwise)[1][status - 1]
        subject, trial, *numbers = record
        if message == unset.MESSAGE:
            numbers = [unset.names(parse_program(self._code))[numbers[0]]]
        fault = KernelFaultError.at(self._code, line, message.format(*numbers), subject, trial)
        fault.unset = message == unset.MESSAGE
        return fault

    def totals(self, inputs: NDArray, counts: NDArray | None = None) -> NDArray:
        """The target, by (replicate, subject), for parameters by (replicate, input, subject).

        What is ruled out scores minus infinity, as do a subject's replicates beyond its `counts`.
        """
        return self._run(inputs, counts, None, None)

    def terms(self, inputs: NDArray, rows: Any = slice(None), rng: Any = None) -> NDArray:
        """What these trials add to the target, by (replicate, trial), and NaN once ruled out."""
        width = self._width
        terms = np.zeros((-(-len(inputs) // width), self._n_rows, width))
        self._run(inputs, None, terms, rng)
        # Each trial's replicates stay side by side in memory, which makes sums over them fast.
        by_trial = terms.swapaxes(0, 1)[rows].reshape(-1, len(terms) * width)
        return by_trial[:, : len(inputs)].T

    def _run(self, inputs: NDArray, counts: Any, terms: NDArray | None, rng: Any) -> NDArray:
        inputs, width = np.ascontiguousarray(inputs, dtype=float), self._width
        replicates, n_inputs, n_subjects = inputs.shape
        if n_subjects != len(self._n_trials) or replicates > self._most_replicates:
            raise ValueError(f"Inputs shaped {inputs.shape} do not suit these data.")
        wanted = np.full(n_subjects, replicates, dtype=np.int64)
        if counts is not None:
            np.minimum(wanted, counts, out=wanted)
        function, _ = self._built(terms is not None)
        addresses, strides, random = self._addresses, self._strides, (0, 0)
        if terms is not None:
            addresses, strides = addresses.copy(), np.append(strides[:-1], terms[0].nbytes)
            addresses[:, -1] = terms.ctypes.data + self._starts * 8 * width
        if self._in_place:
            source = (rng := rng or np.random.default_rng(0)).bit_generator.ctypes
            random = (
                ctypes.cast(source.next_double, ctypes.c_void_p).value or 0,
                source.state_address,
            )
        totals, fault = np.full((replicates, n_subjects), -np.inf), (ctypes.c_int64 * 4)()
        first, at_once, n_batches = 0, 1, -(-replicates // width)
        start = time.perf_counter()
        while first < n_batches:
            status = function.call(
                addresses.ctypes.data, strides.ctypes.data, n_subjects,
                first, min(first + at_once, n_batches),
                inputs.ctypes.data, n_inputs, wanted.ctypes.data, totals.ctypes.data,
                workspace(), ctypes.addressof(fault), *random,
            )  # fmt: skip
            if status:
                raise self.fault(status, fault, terms is not None)
            first += at_once
            at_once = 1 + int(_SECONDS_PER_CALL * first / (time.perf_counter() - start + 1e-9))
        return totals
