"""The decorators that turn a plain Python function into a formula.

A *formula* can still be called from Python, and numba inlines it into any compiled loop that calls
it. A formula may also be *traced*, which means that it is run on symbolic values that record what
it does. Vector loops and the decision trees of `explain` are both built that way.

This module only records the formulas, because importing numba takes longer than most commands do.
`lowering.py` registers them with numba when something has to be compiled.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

OPTIONS = {
    # Formulas validate their own divisors, so numba need not check for division by zero.
    "error_model": "numpy",
    # Formulas never allocate, and atomic reference counts would make threads wait on shared arrays.
    "_nrt": False,
    # Nothing calls a formula from C, and the wrapper would be one more copy for LLVM to optimise.
    "no_cfunc_wrapper": True,
}
"""The numba options with which every formula and loop is compiled."""


class Definition(NamedTuple):
    """What compiled code runs when it calls a formula."""

    body: Callable[..., Any]
    """A function, or the class of a named tuple that was passed to `constructor_with_defaults`."""
    fastmath: frozenset[str] = frozenset()
    """LLVM's fast-math flags. They also apply to every formula that this one calls."""
    for_floats: Callable[..., Any] | None = None
    """The function that replaces `body` in a call with a float among its positional arguments."""


DEFINITIONS: dict[Callable[..., Any], Definition] = {}
"""The definition of every formula, keyed by the function that Python code calls."""

LISTENERS: list[Callable[[Callable[..., Any], Definition], None]] = []
"""Functions that are called with each new formula and its definition."""


def _define(function: Callable[P, R], definition: Definition) -> Callable[P, R]:
    DEFINITIONS[function] = definition
    for listener in LISTENERS:
        listener(function, definition)
    return function


def is_bundled(function: Callable[..., Any]) -> bool:
    """Return whether a function or class is part of `tilewright.kernels`.

    Such code never needs Python or numba's runtime once it is compiled.
    """
    return str(getattr(function, "__module__", "")).startswith("tilewright.kernels.")


def formula(function: Callable[P, R]) -> Callable[P, R]:
    """Let compiled code call `function`. Use this on a model's formula and on all of its helpers.

    A formula must not allocate memory. It must check its own divisors, because an integer division
    by zero silently gives 0 in compiled code.

    Args:
        function: A function that numba can compile in nopython mode.

    Returns:
        The same function, which Python code can still call. Nothing is compiled until it is needed.
    """
    return _define(function, Definition(function))


def reordering(function: Callable[P, R]) -> Callable[P, R]:
    """Define a formula whose float additions may be regrouped, so that a sum can be vectorised."""
    return _define(function, Definition(function, fastmath=frozenset({"reassoc"})))


def fastmath_formula(function: Callable[P, R]) -> Callable[P, R]:
    """Define a formula whose float arithmetic may be regrouped, fused and done with reciprocals."""
    flags = frozenset({"arcp", "contract", "reassoc", "nsz"})
    return _define(function, Definition(function, fastmath=flags))


def primitive(function: Callable[P, R]) -> Callable[P, R]:
    """Define a formula that tracing records as a single operation, without entering its body.

    Tracing follows both sides of every `if`. A choice that only selects a value, such as the lesser
    of two sizes, goes through a primitive so that it adds no branch to the tree. If an argument is
    symbolic, the call goes to that argument's `apply_primitive` method with the function's name.
    """

    @functools.wraps(function)
    def dispatch(*values: P.args, **kwargs: P.kwargs) -> R:
        for value in values:
            if apply_primitive := getattr(value, "apply_primitive", None):
                return apply_primitive(function.__name__, *values)  # type: ignore[no-any-return]
        return function(*values, **kwargs)

    return _define(dispatch, Definition(function))


def compiled_as(
    *,
    for_integers: Callable[..., Any] | None = None,
    for_floats: Callable[..., Any] | None = None,
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Define a formula that has other bodies in compiled code than it has in Python.

    `for_integers` is a faster equivalent of the decorated function. `for_floats` is used if an
    argument is a float, as it is when a search screens candidates in float vector lanes. Each
    defaults to the decorated function.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        definition = Definition(for_integers or function, for_floats=for_floats or function)
        return _define(function, definition)

    return decorate


def constructor_with_defaults(record: Callable[P, R]) -> Callable[P, R]:
    """Return a constructor for a named tuple of integers that applies its defaults when compiled.

    numba's own constructor needs every field. That would bury the three counters that a Broadcast
    leaf uses under the twenty-seven that it does not.
    """

    def construct(*args: P.args, **kwargs: P.kwargs) -> R:
        return record(*args, **kwargs)

    return _define(construct, Definition(record))


# The functions below are intrinsics. Their bodies serve Python callers, and for compiled code
# `lowering.py` emits the LLVM instructions of each.


def scaled(record: R, factor: int) -> R:
    """Return a named tuple of integers with every field multiplied by `factor`."""
    fields: Any = record
    return fields._make([value * factor for value in fields])  # type: ignore[no-any-return]


def window(values: Any, start: int, stop: int) -> Any:
    """Return `values[start:stop]` without clipping the bounds, which must be in range."""
    return values[start:stop]


def copy_16_bytes(target: Any, target_start: int, source: Any, source_start: int) -> None:
    """Copy 16 bytes between two byte arrays, with one load and one store."""
    target[target_start : target_start + 16] = source[source_start : source_start + 16]


def prefetch(values: Any, index: int) -> None:
    """Start loading the cache line of an element that will be written. Any index is safe."""


def trailing_zeros(value: int) -> int:
    """Return the number of trailing zero bits of an int64.

    numba has such a function too, but numba-cuda cannot call it.
    """
    return (value & -value).bit_length() - 1


def fused(a: float, b: float, c: float) -> float:
    """Return `a * b + c` with a single rounding."""
    raise NotImplementedError("Python has no fused multiply-add; only compiled code can call this")


def expect_result(result: Any, declaration: str) -> None:
    """Refuse to compile unless a formula's result has the declared length and types.

    `declaration` is a JSON list with an object for each value of the result. The object holds the
    value's `name`, its `path` of tuple indices, and `is_real`, which is true if it may be a float.
    """
