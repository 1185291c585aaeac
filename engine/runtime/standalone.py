"""Compiling a loop into an object file that runs without numba."""

import itertools
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from tilewright.kernels.inlining import InliningCompiler
from tilewright.runtime import cache, machine_code
from tilewright.runtime.compiling import compile_loop
from tilewright.runtime.loop_source import RAISED, LoopSource, Signature
from tilewright.runtime.machine_code import Effort

_WORD = ir.IntType(64)


def compile_standalone(program: LoopSource, signature: Signature) -> bytes:
    # With the same options as a formula, a function that both call is compiled only once.
    loop = program.define(
        cache.entry_name(program.source),
        None,
        pipeline_class=InliningCompiler,
        no_cpython_wrapper=True,
        forceinline=True,
    )
    compile_loop(loop, signature, program.label)
    (result,) = loop.overloads.values()
    with global_compiler_lock:
        module = llvm.parse_assembly(str(_entry_module(result)))
        library = result.library
        is_full = program.effort is Effort.FULL
        module.link_in(
            library.optimised_module() if is_full else library.unoptimised_module(),
            preserve=is_full,
        )
        return machine_code.object_file(module, program.effort)


def _entry_module(result: Any) -> Any:
    """The function that unpacks the words into numba's values, and calls the loop."""
    context, signature = result.target_context, result.signature
    module = context.create_module("entry")
    entry = ir.Function(module, ir.FunctionType(_WORD, [_WORD.as_pointer()]), machine_code.ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())
    addresses = (builder.gep(entry.args[0], [_WORD(i)]) for i in itertools.count())
    words = map(builder.load, addresses)
    arguments = [
        _array(context, builder, kind, words) if isinstance(kind, types.Array) else next(words)
        for kind in signature.args
    ]
    loop = context.declare_function(module, result.fndesc)
    status, value = context.call_conv.call_function(
        builder, loop, signature.return_type, signature.args, arguments
    )
    is_void = signature.return_type == types.none
    value = (
        _WORD(0) if is_void else context.cast(builder, value, signature.return_type, types.int64)
    )
    builder.ret(builder.select(status.is_error, _WORD(RAISED), value))
    return module


def _array(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(next(words), array.data.type)
    shape = [next(words) for _ in range(kind.ndim)]
    item_bytes = _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides = [item_bytes]
    for extent in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], extent))
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=item_bytes, meminfo=None
    )
    return array._getvalue()
