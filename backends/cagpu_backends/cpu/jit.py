"""Compile LLVM functions for this processor, and call them without the GIL."""

import ctypes
import os
import threading
from functools import cache, partial

import llvmlite.binding as llvm

from cagpu_backends.cpu.ir import Function
from cagpu_backends.layout import Packing
from cagpu_backends.program import Program
from cagpu_backends.versions import is_at_least, require_recent

require_recent("llvmlite")
# llvmlite 0.44 has LLVM 15, with other pointers and passes than later ones.
_IS_LLVM_15 = not is_at_least("llvmlite", "0.45")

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


@cache
def _context() -> llvm.ContextRef:
    """The owner of our modules' types, in which a pointer is plain `ptr`."""
    if not _IS_LLVM_15:
        return llvm.get_global_context()
    # The global context must keep its typed pointers, for numba. Ours is never freed either.
    has_opaque_pointers = True
    return llvm.GlobalContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(has_opaque_pointers))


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
        assembly = "\n".join([*declarations, *map(str, functions)])
        with _lock:
            features = _features()
            machine = llvm.Target.from_default_triple().create_target_machine(
                cpu=llvm.get_host_cpu_name(), features=features, opt=2, jit=True
            )
            module = llvm.parse_assembly(assembly, _context())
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
    if _IS_LLVM_15:
        passes = llvm.create_module_pass_manager()
        simplify_control_flow = passes.add_cfg_simplification_pass
        run = passes.run
    else:
        passes = llvm.create_new_module_pass_manager()
        simplify_control_flow = passes.add_simplify_cfg_pass
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
        run = partial(passes.run, pb=builder)
    passes.add_sroa_pass()
    simplify_control_flow()
    passes.add_loop_rotate_pass()
    passes.add_dead_code_elimination_pass()
    run(module)
