"""The values of libdevice's float functions, and the error that each is allowed."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.functions import FUNCTIONS, ElementwiseFunction, monotone, special, turning
from tilewright.numerics import intervals
from tilewright.numerics.intervals import Interval, Real


def _between(
    name: str, real: Real, ulps: float | None, breaks: Callable[..., Array], arity: int = 1
) -> ElementwiseFunction:
    """One that is monotone in each argument, wherever `breaks` is false of the intervals."""

    def enclose(*operands: Interval) -> Interval:
        is_open = sum(x.low < x.high for x in operands) > 0
        return intervals.corners(real, *operands).lost(breaks(*operands) & is_open)

    return ElementwiseFunction(name, real, enclose, arity, ulps)


def _spans_zero(x: Interval) -> Array:
    return (x.low <= 0) & (x.high >= 0) & (x.low < x.high)


def _rough(name: str, real: Real, ulps: float | None, arity: int = 1) -> ElementwiseFunction:
    return ElementwiseFunction(name, real, partial(intervals.pointwise, real), arity, ulps)


def _round(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _exact_half_turns(function: Real) -> ElementwiseFunction:
    def real(x: Array) -> Array:
        value = function(np.pi * np.fmod(x, 2))
        return np.where((np.fmod(x, 0.5) == 0) & (np.abs(value) < 1e-9), 0.0, value)

    def enclose(x: Interval) -> Interval:
        return (
            intervals.sloped(lambda t: real(t / np.pi), x.moved(lambda end: end * np.pi))
            if not x.is_point
            else intervals.corners(real, x)
        )

    return ElementwiseFunction(f"{function.__name__}pi", real, enclose, ulps=2)


def _remainder(a: Array, b: Array) -> Array:
    rest = np.fmod(np.abs(a), 2 * np.abs(b))
    return np.copysign(1, a) * np.where(
        np.isinf(b), np.abs(a), rest - np.rint(rest / np.abs(b)) * np.abs(b)
    )


def _hypot(a: Interval, b: Interval) -> Interval:
    return intervals.corners(np.hypot, *(FUNCTIONS["abs"].range(x) for x in (a, b)))


_RISING: dict[str, Real] = {
    "exp10": lambda x: 10.0**x,
    "expm1": np.expm1,
    "log10": np.log10,
    "log1p": np.log1p,
    "cbrt": np.cbrt,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    **{name: special(name) for name in ("erfc", "erfinv", "erfcinv", "erfcx")},
    "normcdf": special("ndtr"),
    "normcdfinv": special("ndtri"),
    "cyl_bessel_i1": special("i1"),
}
FLOATS = {
    **{
        name: FUNCTIONS[name]
        for name in ("exp", "exp2", "log", "log2", "sin", "cos", "tanh", "erf", "rsqrt")
    },
    **{name: FUNCTIONS[name] for name in ("floor", "ceil", "sqrt")},
    "fabs": FUNCTIONS["abs"],
    "fmax": FUNCTIONS["maxnum"],
    "fmin": FUNCTIONS["minnum"],
    **{name: monotone(name, real, 6) for name, real in _RISING.items()},
    **{
        name: monotone(name, real, None)
        for name, real in (
            ("trunc", np.trunc),
            ("rint", np.rint),
            ("nearbyint", np.rint),
            ("round", _round),
        )
    },
    "saturate": monotone("saturate", lambda x: np.fmin(np.fmax(x, 0), 1), None),
    "cosh": turning("cosh", np.cosh, 0, 4),
    "cyl_bessel_i0": turning("i0", special("i0"), 0, 8),
    "sinpi": _exact_half_turns(np.sin),
    "cospi": _exact_half_turns(np.cos),
    "tan": _between("tan", np.tan, 6, lambda x: np.rint(x.low / np.pi) != np.rint(x.high / np.pi)),
    "rcbrt": _between("rcbrt", lambda x: 1 / np.cbrt(x), 4, _spans_zero),
    "pow": _between(
        "pow", np.power, 8, lambda a, b: _spans_zero(a) | ((a.low < 0) & (b.low < b.high)), 2
    ),
    "atan2": _between("atan2", np.arctan2, 4, lambda y, x: _spans_zero(y) & (x.low <= 0), 2),
    "copysign": _between(
        "copysign", np.copysign, None, lambda a, b: _spans_zero(a) | _spans_zero(b), 2
    ),
    "fdim": monotone("fdim", lambda a, b: np.maximum(a - b, 0), 0, arity=2),
    "hypot": ElementwiseFunction("hypot", np.hypot, _hypot, 2, 4),
    "fmod": _between(
        "fmod", np.fmod, None, lambda a, b: np.trunc(a.low / b.high) != np.trunc(a.high / b.low), 2
    ),
    "remainder": _rough("remainder", _remainder, 0, 2),
    "logb": _rough(
        "logb",
        lambda x: np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1.0, np.log(np.abs(x))),
        0,
    ),
    **{
        name: _between(name, special(own), 8, lambda x: x.low < 1.47)
        for name, own in (("tgamma", "gamma"), ("lgamma", "gammaln"))
    },
    **{
        name: replace(
            _rough(name, special(name), 9), slack=lambda found, x: intervals.padded(found, 2.2e-6)
        )
        for name in ("j0", "j1", "y0", "y1")
    },
}
FAST = {
    "exp": 2.0**-126,
    "exp10": 2.0**-126,
    "log": 2.0**-21,
    "log2": 2.0**-21,
    "log10": 2.0**-21,
    "sin": 2.0**-20,
    "cos": 2.0**-20,
    "tan": 2.0**-18,
    "pow": 0,
}
"""The hardware's approximations, with the absolute error that each is allowed."""


def approximate(
    function: ElementwiseFunction, absolute: float, ulps: float = 64
) -> ElementwiseFunction:
    def slack(found: Interval, *operands: Interval) -> Interval:
        found = function.slack(found, *operands) if function.slack else found
        return intervals.padded(found, absolute * np.maximum(1, operands[0].size / math.pi))

    return replace(function, ulps=ulps, slack=slack)
