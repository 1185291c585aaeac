"""Hands the formulas to numba, and emits the instructions that numba has no Python for.

Importing this module does both. numba also imports it through the `numba_extensions` entry point,
so that a user's own compiled functions can call formulas.
"""

import inspect
import json
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, overload

from tilewright.kernels import jit
from tilewright.kernels.inlining import InliningCompiler

BAD_RESULT = "the formula returns "
"""The start of the message when a result disagrees with its declaration."""


def _register(function: Callable[..., Any], definition: jit.Definition) -> None:
    if isinstance(definition.body, type):
        _register_constructor(function, definition.body)
        return
    options = {"forceinline": True, **jit.OPTIONS}
    if jit.is_bundled(function):
        options["pipeline_class"] = InliningCompiler
    if definition.fastmath:
        options["fastmath"] = set(definition.fastmath)

    def choose(*values: Any, **named: Any) -> Callable[..., Any]:
        if definition.for_floats and any(isinstance(value, types.Float) for value in values):
            return definition.for_floats
        return definition.body

    overload(function, jit_options=options, strict=False)(choose)


def _builtin(function: Callable[..., Any], typer: Callable[..., Any], *accepted: Any) -> Any:
    """Declare a function's signature by `typer`. Returns the decorator for its lowering."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = function
        prefer_literal = True

        def generic(self, args: Any, kwargs: Any) -> Any:
            return typer(*args, **kwargs)

    infer_global(function, types.Function(Typing))
    return lower_builtin(function, *accepted)


def _register_constructor(function: Callable[..., Any], record: type) -> None:
    fields = inspect.signature(record)
    result = types.NamedUniTuple(types.int64, len(fields.parameters), record)
    signature = result(*result.types).replace(pysig=fields)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_tuple(builder, result, values)

    _builtin(function, lambda *values, **named: signature, *result.types)(lower)


def _scaled(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    record, factor = arguments
    size = len(signature.return_type)
    products = [builder.mul(builder.extract_value(record, i), factor) for i in range(size)]
    return context.make_tuple(builder, signature.return_type, products)


def _window(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, start, stop = arguments
    view = context.make_array(signature.return_type)(context, builder, array)
    view.data = builder.gep(view.data, [start])
    view.nitems = builder.sub(stop, start)
    view.shape = builder.insert_value(view.shape, view.nitems, 0)
    return view._getvalue()


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)


def _copy_16_bytes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    target = _address(context, builder, signature.args[0], *arguments[:2])
    source = _address(context, builder, signature.args[2], *arguments[2:])
    cgutils.raw_memcpy(builder, target, source, cgutils.intp_t(16), 1)
    return context.get_dummy_value()


def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _address(context, builder, signature.args[0], *arguments)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    for_writing, keep_in_all_levels, is_data = map(cgutils.int32_t, (1, 3, 1))
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, for_writing, keep_in_all_levels, is_data])
    return context.get_dummy_value()


def _trailing_zeros(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.cttz(arguments[0], context.get_constant(types.boolean, False))


def _fused(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.fma(*arguments)


def _nothing(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.get_dummy_value()


def _value_types(result: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    if not isinstance(result, types.BaseTuple):
        yield path, types.unliteral(result)
        return
    for index, member in enumerate(result):
        yield from _value_types(member, (*path, index))


def _check_result(result: Any, declaration: Any) -> Any:
    if not isinstance(declaration, types.StringLiteral):
        return None
    declared = json.loads(declaration.literal_value)
    found = dict(_value_types(result))
    if set(found) != {tuple(value["path"]) for value in declared}:
        names = ", ".join(value["name"] for value in declared)
        raise TypingError(f"{BAD_RESULT}{result}, but must return a tuple of {names}")
    for value in declared:
        kind = found[tuple(value["path"])]
        is_whole = isinstance(kind, types.Integer | types.Boolean)
        if not (is_whole or (value["is_real"] and isinstance(kind, types.Float))):
            wanted = "a number" if value["is_real"] else "an integer or a boolean"
            raise TypingError(f"{BAD_RESULT}{kind} for {value['name']}, which must be {wanted}")
    return types.none(result, declaration)


def initialise() -> None:
    """numba calls this entry point. Importing the module has done the work."""


_INT = types.int64
_builtin(jit.scaled, lambda record, factor: record(record, _INT), types.BaseTuple, _INT)(_scaled)
_builtin(jit.window, lambda array, *_: array(array, _INT, _INT), types.Array, _INT, _INT)(_window)
_builtin(jit.prefetch, lambda array, _: types.none(array, _INT), types.Array, _INT)(_prefetch)
_builtin(
    jit.copy_16_bytes,
    lambda target, _, source, __: types.none(target, _INT, source, _INT),
    *(types.Array, _INT) * 2,
)(_copy_16_bytes)
_builtin(jit.trailing_zeros, lambda value: _INT(_INT), _INT)(_trailing_zeros)
_builtin(jit.fused, lambda a, b, c: c(c, c, c), types.Float, types.Float, types.Float)(_fused)
_builtin(jit.expect_result, _check_result, types.Any, types.StringLiteral)(_nothing)

jit.LISTENERS.append(_register)
for _function, _definition in list(jit.DEFINITIONS.items()):
    _register(_function, _definition)
