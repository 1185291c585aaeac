"""What makes a plain Python function a formula: callable as it is, and inlined by numba."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, overload, register_jitable, type_callable

P = ParamSpec("P")
R = TypeVar("R")

# Formulas validate their own divisors, so numba's zero checks are off. They never allocate, so
# reference counting is off too: its atomic updates would make threads wait on shared arrays.
# Nothing calls them from C, and a wrapper for that would be one more copy for LLVM to optimise.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def formula(function: Callable[P, R]) -> Callable[P, R]:
    """Let compiled code call `function`. It stays an ordinary function for Python callers."""
    register_jitable(forceinline=True, **OPTIONS)(function)
    return function


def reordering(function: Callable[P, R]) -> Callable[P, R]:
    """A formula whose float additions may be regrouped, so that a sum vectorises."""
    register_jitable(forceinline=True, fastmath={"reassoc"}, **OPTIONS)(function)
    return function


def primitive(function: Callable[P, R]) -> Callable[P, R]:
    """A formula that a symbolic argument keeps whole, by its method `apply_primitive`.

    Tracing a formula follows both sides of every `if`. A choice that is only a value, such as
    the lesser of two sizes, goes through a primitive so that it adds no branch to the tree.
    """

    @functools.wraps(function)
    def dispatch(*values: P.args, **kwargs: P.kwargs) -> R:
        for value in values:
            if apply := getattr(value, "apply_primitive", None):
                return apply(function.__name__, *values)  # type: ignore[no-any-return]
        return function(*values, **kwargs)

    options = {"forceinline": True, **OPTIONS}
    overload(dispatch, jit_options=options, strict=False)(lambda *values, **kwargs: function)
    return dispatch


def compiled_as(fast: Callable[P, R]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Python callers get the decorated function, and compiled code the equivalent `fast`."""

    def register(plain: Callable[P, R]) -> Callable[P, R]:
        options = {"forceinline": True, **OPTIONS}
        overload(plain, jit_options=options, strict=False)(lambda *values, **kwargs: fast)
        vars(plain)["py_func"] = fast  # what the compile cache fingerprints
        return plain

    return register


def sparse(record: Callable[P, R]) -> Callable[P, R]:
    """A constructor for a named tuple of integers that honours its defaults in compiled code.

    numba's own constructor needs every field, which would bury the three counters that a
    Broadcast leaf uses under the twenty-seven that it does not.
    """
    fields = inspect.signature(record)
    result = types.NamedUniTuple(types.int64, len(fields.parameters), record)

    def construct(*args: P.args, **kwargs: P.kwargs) -> R:
        return record(*args, **kwargs)

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = construct

        def generic(self, args: Any, kwargs: Any) -> Any:
            return result(*result.types).replace(pysig=fields)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_tuple(builder, result, values)

    infer_global(construct, types.Function(Typing))
    lower_builtin(construct, *result.types)(lower)
    return construct


def scaled(values: tuple[int, ...], factor: int) -> tuple[int, ...]:
    """Each value times `factor`. numba cannot build a tuple in a loop, so it is lowered below."""
    return tuple(value * factor for value in values)


@type_callable(scaled)  # type: ignore[untyped-decorator]
def _type_scaled(context: Any) -> Any:
    def typer(values: Any, factor: Any) -> Any:
        result = types.UniTuple(types.int64, len(values))
        return result(values, types.int64)

    return typer


@lower_builtin(scaled, types.BaseTuple, types.int64)  # type: ignore[untyped-decorator]
def _lower_scaled(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    values, factor = arguments
    size = len(signature.return_type)
    products = [builder.mul(builder.extract_value(values, i), factor) for i in range(size)]
    return context.make_tuple(builder, signature.return_type, products)


@intrinsic  # type: ignore[untyped-decorator]
def window(context: Any, values: Any, start: Any, stop: Any) -> Any:
    """`values[start:stop]`, without the cost of clipping bounds that are known to be in range."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, first, end = arguments
        view = context.make_array(values)(context, builder, array)
        view.data = builder.gep(view.data, [first])
        view.nitems = builder.sub(end, first)
        view.shape = builder.insert_value(view.shape, view.nitems, 0)
        return view._getvalue()

    return values(values, types.int64, types.int64), lower


@intrinsic  # type: ignore[untyped-decorator]
def trailing_zeros(context: Any, value: Any) -> Any:
    """Of an int64. numba has this too, but numba-cuda cannot call its version."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.int64), lower


@intrinsic  # type: ignore[untyped-decorator]
def fused(context: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return c(c, c, c), lower
