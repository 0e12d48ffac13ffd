"""Compile LLVM functions for this processor, and call them without the GIL."""

import ctypes
import os
import threading
from functools import cache

import llvmlite.binding as llvm

from cagpu_backends.cpu.ir import Function
from cagpu_backends.layout import Packing
from cagpu_backends.program import Program

# Held across a fork, so that no child inherits LLVM in the middle of a compilation.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@cache
def _features() -> str:
    """Start LLVM, and list what this processor has, as in "+avx2,-avx512f"."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_features().flatten()


ELEMENT_LANES = 16
"""The lanes of the map and histogram drivers, and of a stencil on bytes."""


def stencil_lanes(program: Program, packing: Packing) -> int:
    """The elements that a stencil's kernel computes at once."""
    if packing != "bytes":
        return vector_lanes()
    # These programs are chains, so several vectors side by side keep more units busy, until a
    # wide neighbourhood's sums no longer fit the registers.
    is_long_and_narrow = program.cost > 100 and max(program.reach) <= 2
    return 2 * ELEMENT_LANES if is_long_and_narrow else ELEMENT_LANES


def vector_lanes() -> int:
    """The 32-bit lanes of a vector. LLVM splits them where registers are narrower."""
    with _lock:
        return 16 if "+avx512f" in _features().split(",") else 8


class Library:
    """The machine code of some functions, which lives as long as this object.

    `addresses` has the address of each function by its name.
    """

    def __init__(self, *functions: Function) -> None:
        declarations = sorted(set().union(*(function.declarations for function in functions)))
        with _lock:
            features = _features()
            machine = llvm.Target.from_default_triple().create_target_machine(
                cpu=llvm.get_host_cpu_name(), features=features, opt=2, jit=True
            )
            module = llvm.parse_assembly("\n".join([*declarations, *map(str, functions)]))
            module.triple = machine.triple
            module.data_layout = str(machine.target_data)
            _optimise(module, machine)
            self._engine = llvm.create_mcjit_compiler(module, machine)
            self._engine.finalize_object()
            self.addresses = {f.name: self._engine.get_function_address(f.name) for f in functions}
        self._callables = {}
        for f in functions:
            signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(f.parameters))
            self._callables[f.name] = signature(self.addresses[f.name])

    def call(self, name: str, *arguments: int) -> None:
        """Call a function with integers and addresses."""
        self._callables[name](*arguments)


def _optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """Tidy up only: programs arrive vectorised and hoisted, and more passes cost time."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_dead_code_elimination_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
