"""Compiles a loop with numba into an object file that runs without numba."""

import itertools
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from tilewright.kernels.inlining import InliningCompiler
from tilewright.runtime import cache
from tilewright.runtime.compiling import compile_loop
from tilewright.runtime.loop_source import EXCEPTION_RESULT, LoopSource, Signature
from tilewright.runtime.machine_code import ENTRY_SYMBOL, Effort, emit_object_file

_WORD = ir.IntType(64)


def compile_standalone(loop: LoopSource, signature: Signature) -> bytes:
    """Return an object file whose entry point runs the loop."""
    # The loop has the same options as a formula, so a function that both call is compiled once.
    dispatcher = loop.define(
        cache.entry_name(loop.source),
        path=None,
        pipeline_class=InliningCompiler,
        no_cpython_wrapper=True,
        forceinline=True,
    )
    compile_loop(dispatcher, signature, loop)
    (overload,) = dispatcher.overloads.values()

    with global_compiler_lock:
        module = llvm.parse_assembly(str(_entry_module(overload)))
        if loop.effort is Effort.FULL:
            # The library keeps its optimised module, so the linker must not consume it.
            module.link_in(overload.library.optimised_module(), preserve=True)
        else:
            module.link_in(overload.library.unoptimised_module())
        return emit_object_file(module, loop.effort)


def _entry_module(overload: Any) -> Any:
    """Return the IR of an entry point that unpacks its words as arguments and calls the loop."""
    context = overload.target_context
    argument_types = overload.signature.args
    return_type = overload.signature.return_type
    module = context.create_module("entry")
    entry = ir.Function(module, ir.FunctionType(_WORD, [_WORD.as_pointer()]), ENTRY_SYMBOL)
    builder = ir.IRBuilder(entry.append_basic_block())

    words = (builder.load(builder.gep(entry.args[0], [_WORD(i)])) for i in itertools.count())
    arguments = []
    for argument_type in argument_types:
        if isinstance(argument_type, types.Array):
            arguments.append(_unpack_array(context, builder, argument_type, words))
        else:
            arguments.append(next(words))

    loop = context.declare_function(module, overload.fndesc)
    status, value = context.call_conv.call_function(
        builder, loop, return_type, argument_types, arguments
    )
    if return_type == types.none:
        result = _WORD(0)
    else:
        result = context.cast(builder, value, return_type, types.int64)
    builder.ret(builder.select(status.is_error, _WORD(EXCEPTION_RESULT), result))
    return module


def _unpack_array(context: Any, builder: Any, array_type: Any, words: Iterator[Any]) -> Any:
    """Build numba's structure for a C-contiguous array from the words of its address and shape."""
    array = context.make_array(array_type)(context, builder)
    data = builder.inttoptr(next(words), array.data.type)
    shape = [next(words) for _ in range(array_type.ndim)]

    item_bytes = _WORD(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
    strides = [item_bytes]
    for extent in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], extent))

    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=item_bytes, meminfo=None
    )
    return array._getvalue()
