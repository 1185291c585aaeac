"""Turning LLVM IR into an object file for one processor, and calling the function in it.

llvmlite does both, so code that is already on disk runs without importing numba.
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

ENTRY = "entry"
"""Every module has one public function, `i64 entry(ptr words)`. Its arguments are int64 words."""


class Processor(NamedTuple):
    triple: str
    name: str
    features: str = ""
    """In LLVM's spelling. Left empty, they are those that the name implies."""


class Effort(Enum):
    """How long LLVM may work on a module. The value is its level for generating machine code."""

    LEAST = 0
    """For a loop that runs for milliseconds."""
    QUICK = 1
    """A few cheap passes over the IR, and then ordinary code generation."""
    FULL = 3
    """numba's own optimisation comes first."""


@functools.cache
def host() -> Processor:
    """This machine's processor. numba's variables for choosing another one apply here too."""
    name = os.environ.get("NUMBA_CPU_NAME")
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name else llvm.get_host_cpu_features().flatten()
    return Processor(llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features)


def host_identity() -> str:
    """What machine code depends on, besides its source."""
    return f"{host()} llvmlite {llvmlite.__version__}"


def _target_machine(processor: Processor, level: int) -> Any:
    if processor.triple == host().triple:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(
        processor.name, processor.features, opt=level, codemodel="jitdefault", jit=True
    )


def object_file(module: Any, effort: Effort, processor: Processor | None = None) -> bytes:
    """Tidy and compile a module, which is changed in place."""
    processor = processor or host()
    machine = _target_machine(processor, effort.value)
    module.triple = processor.triple
    module.data_layout = str(machine.target_data)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != ENTRY:
            symbol.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options())
    _cheap_passes().run(module, builder)
    return bytes(machine.emit_object(module))


def _cheap_passes() -> Any:
    """Tidy each function, inline them all, and tidy the result."""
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
    """The entry of an object file, loaded into this process. A call releases the GIL."""

    def __init__(self, object_bytes: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), _target_machine(host(), 0)
        )
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(object_bytes))
        self._engine.finalize_object()
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)
        self._entry = prototype(self._engine.get_function_address(ENTRY))

    def __call__(self, words: Sequence[int]) -> int:
        return self._entry(struct.pack(f"{len(words)}q", *words))  # type: ignore[no-any-return]
