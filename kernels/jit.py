"""What makes a plain Python function a formula: callable as it is, and inlined by numba.

This module only records the formulas, because importing numba takes longer than most commands.
`lowering.py` hands them to numba when something has to be compiled.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

# Formulas validate their own divisors, so numba's zero checks are off. They never allocate, so
# reference counting is off too: its atomic updates would make threads wait on shared arrays.
# Nothing calls them from C, and a wrapper for that would be one more copy for LLVM to optimise.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class Definition(NamedTuple):
    """What compiled code runs when it calls a formula."""

    body: Callable[..., Any]
    """A function, or the class of a record whose constructor has defaults."""
    fastmath: frozenset[str] = frozenset()
    """LLVM's fast-math flags. They also hold in every formula that this one calls."""
    for_floats: Callable[..., Any] | None = None
    """Replaces `body` in a call that has a float among its arguments."""


DEFINITIONS: dict[Callable[..., Any], Definition] = {}
LISTENERS: list[Callable[[Callable[..., Any], Definition], None]] = []
"""Each is told of the formulas that are defined after it was added."""


def define(function: Callable[P, R], definition: Definition) -> Callable[P, R]:
    DEFINITIONS[function] = definition
    for listener in LISTENERS:
        listener(function, definition)
    return function


def is_bundled(function: Callable[..., Any]) -> bool:
    """Whether it is one of tilewright's own, which never need Python or numba's runtime."""
    return str(getattr(function, "__module__", "")).startswith("tilewright.kernels.")


def formula(function: Callable[P, R]) -> Callable[P, R]:
    """Let compiled code call `function`. It stays an ordinary function for Python callers."""
    return define(function, Definition(function))


def reordering(function: Callable[P, R]) -> Callable[P, R]:
    """A formula whose float additions may be regrouped, so that a sum vectorises."""
    return define(function, Definition(function, frozenset({"reassoc"})))


def approximate(function: Callable[P, R]) -> Callable[P, R]:
    """A formula whose float arithmetic may be regrouped, and may divide by a reciprocal."""
    flags = frozenset({"arcp", "contract", "reassoc", "nsz"})
    return define(function, Definition(function, flags))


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

    return define(dispatch, Definition(function))


def compiled_as(
    fast: Callable[..., Any] | None = None, for_floats: Callable[..., Any] | None = None
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Python callers get the decorated function, and compiled code the equivalent `fast`.

    A search's screen runs integer formulas on floats, which vectorise. There `for_floats` runs.
    """
    return lambda plain: define(plain, Definition(fast or plain, for_floats=for_floats))


def sparse(record: Callable[P, R]) -> Callable[P, R]:
    """A constructor for a named tuple of integers that honours its defaults in compiled code.

    numba's own constructor needs every field, which would bury the three counters that a
    Broadcast leaf uses under the twenty-seven that it does not.
    """

    def construct(*args: P.args, **kwargs: P.kwargs) -> R:
        return record(*args, **kwargs)

    return define(construct, Definition(record))


# numba cannot compile the functions below, so `lowering.py` emits the instructions for each.


def scaled(record: R, factor: int) -> R:
    """A named tuple of integers, with each field multiplied by `factor`."""
    fields: Any = record
    return fields._make([value * factor for value in fields])  # type: ignore[no-any-return]


def window(values: Any, start: int, stop: int) -> Any:
    """`values[start:stop]`, without the cost of clipping bounds that are known to be in range."""
    return values[start:stop]


def copy_16_bytes(target: Any, at: int, source: Any, start: int) -> None:
    """Between two arrays of bytes, by one load and one store."""
    target[at : at + 16] = source[start : start + 16]


def prefetch(values: Any, index: int) -> None:
    """Start loading the cache line of an element that will be written. Any index is safe."""


def trailing_zeros(value: int) -> int:
    """Of an int64. numba has this too, but numba-cuda cannot call its version."""
    return (value & -value).bit_length() - 1


def fused(a: float, b: float, c: float) -> float:
    """`a * b + c`, rounded once."""
    raise NotImplementedError("Python has no fused multiply-add; only compiled code can call this")


def expect_result(result: Any, declaration: str) -> None:
    """Refuse to compile unless a formula's result has the declared length and types.

    `declaration` is JSON: a `name`, a `path` of tuple indices and `is_real` for each value.
    """
