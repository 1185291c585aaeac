"""Registers the formulas with numba, and emits the LLVM instructions of the intrinsics in `jit.py`.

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
"""The start of the error message for a result that disagrees with its declaration."""

Lowering = Callable[[Any, Any, Any, Any], Any]
"""A function that emits the IR of a call from numba's context, builder, signature and arguments."""

_INT = types.int64


def initialise() -> None:
    """Serve as numba's entry point. Importing the module has already done the work."""


def _intrinsic(
    function: Callable[..., Any], typer: Callable[..., Any], argument_types: tuple[Any, ...]
) -> Callable[[Lowering], Lowering]:
    """Declare `function` to numba, and return the decorator that registers its lowering.

    `typer` takes the types of a call's arguments and returns the call's signature. The lowering is
    used for calls whose signature matches `argument_types`.
    """

    class IntrinsicTemplate(AbstractTemplate):  # type: ignore[misc]
        """The typing template through which numba calls `typer`."""

        key = function
        prefer_literal = True

        def generic(self, args: Any, kwargs: Any) -> Any:
            return typer(*args, **kwargs)

    infer_global(function, types.Function(IntrinsicTemplate))
    return lower_builtin(function, *argument_types)  # type: ignore[no-any-return]


@_intrinsic(
    jit.scaled,
    typer=lambda record, factor: record(record, _INT),
    argument_types=(types.BaseTuple, _INT),
)
def _lower_scale_fields(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    record, factor = arguments
    size = len(signature.return_type)
    products = [builder.mul(builder.extract_value(record, i), factor) for i in range(size)]
    return context.make_tuple(builder, signature.return_type, products)


@_intrinsic(
    jit.window,
    typer=lambda array, start, stop: array(array, _INT, _INT),
    argument_types=(types.Array, _INT, _INT),
)
def _lower_window(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, start, stop = arguments
    view = context.make_array(signature.return_type)(context, builder, array)
    view.data = builder.gep(view.data, [start])
    view.nitems = builder.sub(stop, start)
    view.shape = builder.insert_value(view.shape, view.nitems, 0)
    return view._getvalue()


def _element_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Emit the address of `array[index]` as a void pointer."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)


@_intrinsic(
    jit.copy_16_bytes,
    typer=lambda target, target_start, source, source_start: types.none(target, _INT, source, _INT),
    argument_types=(types.Array, _INT, types.Array, _INT),
)
def _lower_copy_16_bytes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    target, target_start, source, source_start = arguments
    target_type, _, source_type, _ = signature.args
    target_address = _element_address(context, builder, target_type, target, target_start)
    source_address = _element_address(context, builder, source_type, source, source_start)
    cgutils.raw_memcpy(builder, target_address, source_address, cgutils.intp_t(16), itemsize=1)
    return context.get_dummy_value()


@_intrinsic(
    jit.prefetch,
    typer=lambda array, index: types.none(array, _INT),
    argument_types=(types.Array, _INT),
)
def _lower_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, index = arguments
    address = _element_address(context, builder, signature.args[0], array, index)
    for_writing = cgutils.int32_t(1)
    keep_in_all_levels = cgutils.int32_t(3)
    data_cache = cgutils.int32_t(1)
    operands = [address, for_writing, keep_in_all_levels, data_cache]

    function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(function, operands)
    return context.get_dummy_value()


@_intrinsic(jit.trailing_zeros, typer=lambda value: _INT(_INT), argument_types=(_INT,))
def _lower_trailing_zeros(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    zero_is_poison = context.get_constant(types.boolean, False)
    return builder.cttz(arguments[0], zero_is_poison)


@_intrinsic(
    jit.fused,
    typer=lambda a, b, c: c(c, c, c),
    argument_types=(types.Float, types.Float, types.Float),
)
def _lower_fma(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.fma(*arguments)


def _scalar_types(
    result_type: Any, path: tuple[int, ...] = ()
) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Yield the path of indices to each scalar in a nested tuple type, and the scalar's type."""
    if not isinstance(result_type, types.BaseTuple):
        yield path, types.unliteral(result_type)
        return
    for index, member_type in enumerate(result_type):
        yield from _scalar_types(member_type, (*path, index))


def _type_expect_result(result_type: Any, declaration: Any) -> Any:
    """Return the signature of a call to `expect_result`, or raise TypingError for a bad result."""
    if not isinstance(declaration, types.StringLiteral):
        return None
    outputs = json.loads(declaration.literal_value)
    actual_types = dict(_scalar_types(result_type))

    if set(actual_types) != {tuple(output["path"]) for output in outputs}:
        names = ", ".join(output["name"] for output in outputs)
        raise TypingError(f"{BAD_RESULT}{result_type}, but must return a tuple of {names}")

    for output in outputs:
        actual = actual_types[tuple(output["path"])]
        is_integer = isinstance(actual, types.Integer | types.Boolean)
        is_allowed_float = output["is_real"] and isinstance(actual, types.Float)
        if not (is_integer or is_allowed_float):
            expected = "a number" if output["is_real"] else "an integer or a boolean"
            raise TypingError(
                f"{BAD_RESULT}{actual} for {output['name']}, which must be {expected}"
            )
    return types.none(result_type, declaration)


@_intrinsic(
    jit.expect_result,
    typer=_type_expect_result,
    argument_types=(types.Any, types.StringLiteral),
)
def _lower_expect_result(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit nothing, because the check is made when the call is typed."""
    return context.get_dummy_value()


def _register_constructor(function: Callable[..., Any], record: type) -> None:
    """Register `function` as a constructor of `record` that fills in the default of each field."""
    python_signature = inspect.signature(record)
    record_type = types.NamedUniTuple(_INT, len(python_signature.parameters), record)
    # Given the Python signature, numba puts keywords and defaults in their positions by itself.
    call_signature = record_type(*record_type.types).replace(pysig=python_signature)

    @_intrinsic(
        function,
        typer=lambda *args, **kwargs: call_signature,
        argument_types=record_type.types,
    )
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_tuple(builder, record_type, arguments)


def _register_formula(function: Callable[..., Any], definition: jit.Definition) -> None:
    """Make compiled calls to `function` run its definition, inlined."""
    if isinstance(definition.body, type):
        _register_constructor(function, definition.body)
        return

    options = {"forceinline": True, **jit.OPTIONS}
    if jit.is_bundled(function):
        options["pipeline_class"] = InliningCompiler
    if definition.fastmath:
        options["fastmath"] = set(definition.fastmath)

    def select_body(*args: Any, **kwargs: Any) -> Callable[..., Any]:
        if definition.for_floats and any(isinstance(arg, types.Float) for arg in args):
            return definition.for_floats
        return definition.body

    overload(function, jit_options=options, strict=False)(select_body)


jit.LISTENERS.append(_register_formula)
for _function, _definition in list(jit.DEFINITIONS.items()):
    _register_formula(_function, _definition)
