"""Optimise LLVM code, and turn it into machine code in this process."""

import ctypes
import os
import threading
from typing import Any

import llvmlite.binding as llvm

# llvmlite's objects share one LLVM context.
_LOCK = threading.Lock()


def target_machine(triple: str | None = None) -> Any:
    """This processor. For tests, QQW_CPU names a plainer one, such as ``haswell`` or ``x86-64``."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    cpu = "generic" if triple else os.environ.get("QQW_CPU")
    features = "" if cpu else llvm.get_host_cpu_features().flatten()
    target = llvm.Target.from_triple(triple or llvm.get_process_triple())
    return target.create_target_machine(cpu or llvm.get_host_cpu_name(), features, opt=2, jit=True)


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


class MachineFunction:
    """A function of integers, which releases the interpreter while it runs."""

    def __init__(self, text: str, name: str, n_arguments: int) -> None:
        with _LOCK:
            machine = target_machine()
            self._engine = llvm.create_mcjit_compiler(optimised(text, machine), machine)
            self._engine.finalize_object()
            address = self._engine.get_function_address(name)
        self.call = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (n_arguments + 1))(address)
