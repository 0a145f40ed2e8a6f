"""Run through stanli, one subject and one replicate at a time, what the kernel cannot compile."""

import ctypes
import json
import re
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qqw_bayes.engines import embedded, for_stanli, rehearsal
from qqw_bayes.engines.faults import CannotCompileError, KernelFaultError
from qqw_bayes.engines.kernel import LANES, study
from qqw_bayes.errors import QqwError
from qqw_bayes.language import printing
from qqw_bayes.language import tree as t
from qqw_bayes.language.conditions import TRIAL_COUNT
from qqw_bayes.language.parse import parse_program

_CALLBACK = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (len(study.ARGUMENTS) + 1))
_OWN_FAULT = re.compile(rf"{for_stanli.FAULT}(\d+): (.*)")
_BAD_INDEX = re.compile(r"index.* out of|out of (range|bounds)|match in size|mismatch", re.I)
# An invalid argument is reported by the name of its function, and only rules out.
_UNSUPPORTED = re.compile(rf"unsupported|not supported|^stanli\b(?!.*{for_stanli.REJECTED})")
_REHEARSED: set[str] = set()


def _listed(values: NDArray) -> Any:
    """stanli reads what is not finite only from strings."""
    return json.loads(json.dumps(values.tolist()), parse_constant=str)


def _array_at(address: int, kind: Any, *shape: int) -> NDArray:
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(kind)), shape)


class Interpreted:
    """A program with the data of some subjects, which takes and gives what a `Kernel` does.

    `strict` finds nothing here. A replicate that is ruled out has NaN for all of that subject's
    terms, and writes nothing.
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
        self._code, self._in_place, self._width = code, in_place, 1 if in_place else lanes
        self._n_trials = np.array(n_trials, dtype=np.int64)
        self._edges = np.append(0, np.cumsum(n_trials))
        self._program = for_stanli.scoring(parse_program(code), int(max(n_trials, default=0)))
        self._declared = [x for x in self._program.data if x.name != TRIAL_COUNT]
        self._written = [x.name for x in for_stanli.written(self._program)]
        self.data = {x.name: self._bound(x, data) for x in self._declared}
        # By subject and reading, the written data that a model was loaded with, and that model.
        self._models: dict[tuple[int, bool], tuple[list[bytes], Any]] = {}
        self._texts: dict[bool, str] = {}
        self._generating = in_place
        self._thread, self._signals = threading.local(), list[Any]()

    def _bound(self, datum: t.Declare, data: Mapping[str, Any]) -> NDArray:
        kind = np.int64 if datum.type.base == "int" else np.float64
        values = np.require(data[datum.name], kind, ["C", "W"] if self._in_place else ["C"])
        sizes, known = datum.type.shape, {**data, TRIAL_COUNT: self._edges[-1]}
        found = values.shape[self._in_place and values.ndim > len(sizes) > 0 :]
        # stanli would take data that are transposed. It checks the sizes that are expressions.
        shape = tuple(
            int(x.value if isinstance(x, t.Number) else known.get(printing.expression(x), size))
            for x, size in zip(sizes, (*found, *[0] * len(sizes)), strict=False)
        )
        if found != shape:
            raise QqwError(f"{datum.name} has the shape {values.shape}, but needs {shape}.")
        return values

    def _views(self, subject: int, replicate: int) -> dict[str, NDArray]:
        own, views = slice(*self._edges[subject : subject + 2]), {}
        for datum in self._declared:
            values, sizes = self.data[datum.name], datum.type.shape
            values = values[replicate] if values.ndim > len(sizes) else values
            parts: list[Any] = [own if x == t.Name(TRIAL_COUNT) else slice(None) for x in sizes]
            views[datum.name] = values[*parts, ...]
        return views

    def _for_stan(self, subject: int, views: Mapping[str, NDArray]) -> dict[str, Any]:
        named = {k + for_stanli.GIVEN * (k in self._written): x for k, x in views.items()}
        added = {TRIAL_COUNT: int(self._n_trials[subject]), for_stanli.UNGUARDED: 1}
        return {k: _listed(x) for k, x in named.items()} | added

    def _refusal(self, cause: str, line: int = 0) -> CannotCompileError:
        return CannotCompileError.at(self._code, line, cause)

    def _text(self, generating: bool) -> str:
        """A reading's code, once a child process has survived it on the longest subject."""
        if generating in self._texts:
            return self._texts[generating]
        program = for_stanli.generating(self._program) if generating else self._program
        calls = for_stanli.called(program)
        for name in calls.keys() - {x.name for x in program.functions}:
            if name == "wiener_rng":
                raise self._refusal("only the kernel can draw response times", calls[name])
            if name.endswith("_lp"):
                cause = f"{name} both scores and gives a value, so its terms cannot be told apart"
                raise self._refusal(cause, calls[name])
        for parameter in program.parameters:
            if len(parameter.type.sizes) > 1:
                raise self._refusal("a parameter cannot be a matrix", parameter.line)
        text = printing.program(program)
        longest = int(self._n_trials.argmax())
        data = self._for_stan(longest, self._views(longest, 0))
        if text not in _REHEARSED and not rehearsal.survives(text, data):
            raise self._refusal(f"stanli crashes on it, or passes the limits of {rehearsal.LIMITS}")
        _REHEARSED.add(text)
        return self._texts.setdefault(generating, text)

    def _raise_if_fault(self, error: Exception, subject: int) -> None:
        if own := _OWN_FAULT.search(str(error)):
            raise KernelFaultError.at(self._code, int(own[1]), own[2], subject, 0) from None
        if _BAD_INDEX.search(cause := str(error).strip().removeprefix("stanli compile: ")):
            raise KernelFaultError.at(self._code, 0, cause, subject, 0) from None

    def _loaded(self, subject: int, data: dict[str, Any], generating: bool) -> Any:
        text = self._text(generating)
        for unguarded in (1, 0):
            try:
                model = embedded.bridged(text, data | {for_stanli.UNGUARDED: unguarded})
            except QqwError as error:
                raise self._refusal(str(error).strip().rstrip(".")) from None
            except RuntimeError as error:
                self._raise_if_fault(error, subject)
                if for_stanli.REJECTED in str(error):
                    return None
                raise self._refusal(str(error).strip().rstrip(".")) from None
            if not generating or model.param_num(include_gq=True) > model.param_num():
                return model
        raise self._refusal("stanli cannot give its terms")

    def _model(self, subject: int, replicate: int, generating: bool) -> Any:
        """None if the data alone rule the subject out."""
        views = self._views(subject, replicate) if self._in_place else {}
        state, key = [x.tobytes() for x in views.values()], (subject, generating)
        if key not in self._models or self._models[key][0] != state:
            data = self._for_stan(subject, self._views(subject, replicate))
            self._models[key] = state, self._loaded(subject, data, generating)
        return self._models[key][1]

    def _result(self, subject: int, replicate: int, point: NDArray, rng: Any) -> Any:
        """The log density or, with `rng`, the generated quantities. None if it is ruled out."""
        if (model := self._model(subject, replicate, rng is not None)) is None:
            return None
        if len(point) < (needed := model.param_unc_num() - (rng is not None)):
            cause = f"{len(point)} values are given, not {needed}"
            raise KernelFaultError.at(self._code, 0, cause, subject, 0)
        point = np.array(point[:needed], dtype=float)
        try:
            if rng is None:
                return model.log_density(point)
            source = model.new_rng(int(rng.integers(2**32)))
            point = np.append(point, for_stanli.PASSWORD)
            return model.param_constrain(point, include_gq=True, rng=source)[needed + 1 :]
        except RuntimeError as error:
            self._raise_if_fault(error, subject)
            if _UNSUPPORTED.search(str(error)):
                raise self._refusal(str(error).strip()) from None
        return None

    def _terms(self, subject: int, replicate: int, point: NDArray, rng: Any) -> NDArray:
        """Each trial's, and last the rest of the target."""
        count = self._n_trials[subject]
        if (found := self._result(subject, replicate, point, rng)) is None:
            return np.full(count + 1, np.nan)
        views = self._views(subject, replicate)
        end = len(found)
        for view in (views[name] for name in reversed(self._written)):
            view[...] = found[end - view.size : end].reshape(view.shape, order="F")
            end -= view.size
        return np.append(np.zeros(count + 1 - end), found[:end])

    def _must_generate(self, subject: int) -> bool:
        """stanli takes more of Stan in generated quantities than in a model, if more slowly."""
        if not self._generating:
            try:
                self._model(subject, 0, False)
            except CannotCompileError, KernelFaultError:
                self._generating = True
        return self._generating

    def _total(self, subject: int, replicate: int, point: NDArray, rng: Any) -> float:
        if self._must_generate(subject):
            total = self._terms(subject, replicate, point, rng).sum()
        else:
            total = self._result(subject, replicate, point, None)
        return total if total is not None and np.isfinite(total) else -np.inf

    def compile(self) -> None:
        """Load now what the first call would, or raise a `CannotCompileError`."""
        longest = int(self._n_trials.argmax())
        self._model(longest, 0, self._must_generate(longest))

    def _check(self, inputs: NDArray) -> None:
        several = (
            self.data[x.name] for x in self._declared if self.data[x.name].ndim > len(x.type.shape)
        )
        if inputs.shape[2] != len(self._n_trials) or any(len(x) < len(inputs) for x in several):
            raise ValueError(f"Inputs shaped {inputs.shape} do not suit these data.")

    def totals(self, inputs: NDArray, counts: NDArray | None = None) -> NDArray:
        """The target, by (replicate, subject), for parameters by (replicate, input, subject)."""
        self._check(inputs)
        totals, rng = np.full(inputs.shape[::2], -np.inf), np.random.default_rng(0)
        wanted = np.broadcast_to(len(inputs) if counts is None else counts, len(self._n_trials))
        for subject, k in np.ndindex(totals.T.shape):
            if k < wanted[subject]:
                totals[k, subject] = self._total(subject, k, inputs[k, :, subject], rng)
        return totals

    def terms(self, inputs: NDArray, rows: Any = slice(None), rng: Any = None) -> NDArray:
        """What these trials add to the target, by (replicate, trial)."""
        self._check(inputs)
        terms, rng = np.zeros((len(inputs), self._edges[-1])), rng or np.random.default_rng(0)
        for subject, k in np.ndindex(inputs.shape[::-2]):
            own = slice(*self._edges[subject : subject + 2])
            terms[k, own] = self._terms(subject, k, inputs[k, :, subject], rng)[:-1]
        return terms[:, rows]

    def _called(self, *arguments: int) -> int:
        """An exception cannot pass through compiled code, so it waits for `fault`."""
        try:
            if self._signals:
                raise KeyboardInterrupt
            given = dict(zip(study.ARGUMENTS, arguments, strict=True))
            n_subjects, rng = given["n_subjects"], np.random.default_rng(0)
            for place, count in enumerate(_array_at(given["counts"], ctypes.c_int64, n_subjects)):
                stop = min(count, given["stop_batch"] * self._width)
                inputs = _array_at(
                    given["inputs"], ctypes.c_double, stop, given["n_inputs"], n_subjects
                )
                totals = _array_at(given["totals"], ctypes.c_double, stop, n_subjects)
                for k in range(given["first_batch"] * self._width, stop):
                    totals[k, place] = self._total(
                        given["addresses"] + place, k, inputs[k, :, place], rng
                    )
        except BaseException as error:
            self._thread.raised = error
            return 1
        return 0

    @cached_property
    def _callback(self) -> Any:
        return _CALLBACK(self._called)

    def entry(self) -> tuple[int, ...]:
        """What compiled code needs to call this. A subject's address is its position."""
        self.compile()
        return ctypes.cast(self._callback, ctypes.c_void_p).value or 0, 0, 1, 0

    @contextmanager
    def being_called(self) -> Iterator[None]:
        """Hold back Ctrl-C, which Python would raise and lose at the very start of a callback."""
        usual = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(usual):
            yield
            return
        signal.signal(signal.SIGINT, lambda *received: self._signals.append(received))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)
            received, self._signals = self._signals, []
            if received:
                usual(*received[0])

    def fault(self, status: int, record: Any, pointwise: bool = False) -> BaseException:
        """Whatever was raised in this thread's last call from compiled code."""
        return self._thread.raised
