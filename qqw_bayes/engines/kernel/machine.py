"""Optimise LLVM code, and turn it into machine code in this process."""

import ctypes
import hashlib
import json
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from qqw_bayes.cache import cache_root

# llvmlite's objects share one LLVM context.
_LOCK = threading.Lock()
# Programs kept on disk, at about 13 kB each.
_MOST_KEPT = 5000


def target_machine(triple: str | None = None, effort: int = 2) -> Any:
    """This processor. For tests, QQW_CPU names a plainer one, such as ``haswell`` or ``x86-64``."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    cpu = "generic" if triple else os.environ.get("QQW_CPU")
    features = "" if cpu else llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(triple or llvm.get_process_triple())
    name = cpu or llvm.get_host_cpu_name()
    return target.create_target_machine(name, features, opt=effort, jit=True)


def optimised(text: str, machine: Any) -> Any:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    # The code is vectors already, so these would only add to the time of compiling.
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module


def machine_code(text: str) -> bytes:
    with _LOCK:
        machine = target_machine()
        return machine.emit_object(optimised(text, machine))


@cache
def _compiler() -> bytes:
    """All else that machine code depends on: our own sources, LLVM's version and the processor."""
    package = Path(__file__).parents[2]
    sources = [*(package / "engines" / "kernel").glob("*.py"), *(package / "language").glob("*.*")]
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    setting = llvm.llvm_version_info, llvm.get_process_triple(), processor
    return b"".join(map(Path.read_bytes, sorted(sources))) + repr(setting).encode()


def kept_on_disk[Notes](source: str, emit: Callable[[], tuple[str, Notes]]) -> tuple[bytes, Notes]:
    """A source's machine code and plain notes, which are emitted only if the cache lacks them."""
    key = _compiler() + repr((os.getenv("QQW_CPU"), source)).encode()
    path = cache_root() / "kernels" / hashlib.sha256(key).hexdigest()
    try:
        stored = path.read_bytes()
    except OSError:
        stored = b""
    digest, body = stored[:32], stored[32:]
    # Damaged code would crash the interpreter.
    if hashlib.sha256(body).digest() != digest:
        text, notes = emit()
        body = json.dumps(notes).encode() + b"\n" + machine_code(text)
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(hashlib.sha256(body).digest() + body)
            kept = list(path.parent.glob("[0-9a-f]" * len(path.name)))
            if len(kept) > _MOST_KEPT:
                for oldest in sorted(kept, key=os.path.getmtime)[:-_MOST_KEPT]:
                    oldest.unlink()
    first_line, _, code = body.partition(b"\n")
    return code, json.loads(first_line)


class MachineFunction:
    """A function of integers, which releases the interpreter while it runs."""

    def __init__(self, code: bytes, name: str, n_arguments: int) -> None:
        with _LOCK:
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            self.address = self._engine.get_function_address(name)
        self.call = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (n_arguments + 1))(self.address)
