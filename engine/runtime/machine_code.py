"""Compiles LLVM IR into an object file for one processor, and loads such a file to call it.

llvmlite does both, so code that is already on disk runs without importing numba. Every object file
exports one function, `i64 entry(ptr words)`, whose arguments are packed into an array of int64
*words*.
"""

import ctypes
import functools
import os
import struct
from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

ENTRY_SYMBOL = "entry"


class Processor(NamedTuple):
    """A target for code generation, in LLVM's spelling."""

    triple: str
    name: str
    features: str = ""
    """The instruction set's extensions. If this is empty, they are those that the name implies."""


class Effort(Enum):
    """How hard LLVM optimises a module. The value is the level of LLVM's code generator."""

    LEAST = 0
    """The quickest code generator, for a loop that will run for only milliseconds."""
    QUICK = 1
    """A few cheap passes over the IR, and then ordinary code generation."""
    FULL = 3
    """numba's whole optimisation pipeline, and then the best code generation."""


@functools.cache
def host_processor() -> Processor:
    """Return this machine's processor, or the one that numba's environment variables choose."""
    name = os.environ.get("NUMBA_CPU_NAME")
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name else llvm.get_host_cpu_features().flatten()
    return Processor(llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features)


def host_identity() -> str:
    """Return a text that covers what an object file depends on, apart from its source."""
    return f"{host_processor()} llvmlite {llvmlite.__version__}"


def emit_object_file(module: Any, effort: Effort, processor: Processor | None = None) -> bytes:
    """Optimise an LLVM module in place, and return its object file, by default for this machine."""
    processor = processor or host_processor()
    machine = _target_machine(processor, effort)
    module.triple = processor.triple
    module.data_layout = str(machine.target_data)

    # With internal linkage, a function is deleted once all calls to it have been inlined.
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != ENTRY_SYMBOL:
            symbol.linkage = "internal"

    pass_builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
    _cheap_passes().run(module, pass_builder)
    return bytes(machine.emit_object(module))


def _target_machine(processor: Processor, effort: Effort) -> Any:
    if processor.triple == host_processor().triple:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(
        processor.name, processor.features, opt=effort.value, codemodel="jitdefault", jit=True
    )


def _cheap_passes() -> Any:
    """Return a pipeline that simplifies each function, inlines all, and simplifies the result."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()

    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()

    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_aggressive_dce_pass()
    passes.add_simplify_cfg_pass()
    return passes


class LoadedFunction:
    """The entry point of an object file, loaded into this process. A call releases the GIL."""

    def __init__(self, object_file: bytes) -> None:
        machine = _target_machine(host_processor(), Effort.LEAST)
        # The engine owns the executable memory, so it must live as long as the function does.
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
        self._engine.finalize_object()
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)
        self._entry = prototype(self._engine.get_function_address(ENTRY_SYMBOL))

    def __call__(self, words: Sequence[int]) -> int:
        return self._entry(struct.pack(f"{len(words)}q", *words))  # type: ignore[no-any-return]
