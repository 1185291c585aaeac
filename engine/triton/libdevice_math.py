"""The float functions of libdevice, CUDA's maths library: their values and their allowed errors.

Each is an `ElementwiseFunction`, which also knows its range over intervals of operands. Errors are
in float32 ULPs, where 0 means correctly rounded and None means that no rounding is needed.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.functions import (
    FUNCTIONS,
    ElementwiseFunction,
    monotone,
    scipy_function,
    unimodal,
)
from tilewright.numerics import intervals
from tilewright.numerics.intervals import ArrayFunction, Interval

_GAMMA_RISES_FROM = 1.47
"""Just above the gamma function's minimum on the positive axis, which is at 1.4616."""
_BESSEL_ABSOLUTE_ERROR = 2.2e-6


def _piecewise_monotone(
    name: str,
    on_floats: ArrayFunction,
    may_break: Callable[..., Array],
    ulps: float | None,
    arity: int = 1,
) -> ElementwiseFunction:
    """Make a function that is monotone in each operand, except where `may_break` says so.

    `may_break` takes the operands' intervals, and marks those that may hold a pole, a jump or a
    turning point. The result is indeterminate there, unless the operands are exact.
    """

    def enclose(*operands: Interval) -> Interval:
        is_inexact = reduce(np.logical_or, [x.inexact for x in operands])
        return intervals.monotone_range(on_floats, *operands).unbounded_where(
            may_break(*operands) & is_inexact
        )

    return ElementwiseFunction(name, on_floats, enclose, arity, ulps)


def _pointwise(
    name: str, on_floats: ArrayFunction, ulps: float, arity: int = 1
) -> ElementwiseFunction:
    """Make a function whose result is indeterminate wherever an operand is not exact."""
    return ElementwiseFunction(
        name, on_floats, partial(intervals.opaque_range, on_floats), arity, ulps
    )


def _of_half_turns(trigonometric: ArrayFunction) -> ElementwiseFunction:
    """Make `sinpi` from `sin` or `cospi` from `cos`. Their zeros are exact."""

    def on_floats(x: Array) -> Array:
        value = trigonometric(np.pi * np.fmod(x, 2))
        is_zero = (np.fmod(x, 0.5) == 0) & (np.abs(value) < 1e-9)
        return np.where(is_zero, 0.0, value)

    def enclose(x: Interval) -> Interval:
        if x.is_point:
            return intervals.monotone_range(on_floats, x)
        radians = x.map_ends(lambda end: end * np.pi)
        return intervals.unit_slope_range(lambda angle: on_floats(angle / np.pi), radians)

    return ElementwiseFunction(f"{trigonometric.__name__}pi", on_floats, enclose, ulps=2)


def _bessel(name: str) -> ElementwiseFunction:
    """Make an oscillating Bessel function, whose error near a zero is absolute."""

    def extra_error(exact: Interval, x: Interval) -> Interval:
        return intervals.widen_absolute(exact, _BESSEL_ABSOLUTE_ERROR)

    return replace(_pointwise(name, scipy_function(name), ulps=9), extra_error=extra_error)


def _spans_zero(x: Interval) -> Array:
    return (x.low <= 0) & (x.high >= 0) & x.inexact


def _tan_may_break(x: Interval) -> Array:
    return np.not_equal(np.rint(x.low / np.pi), np.rint(x.high / np.pi))


def _pow_may_break(base: Interval, exponent: Interval) -> Array:
    return _spans_zero(base) | ((base.low < 0) & exponent.inexact)


def _atan2_may_break(y: Interval, x: Interval) -> Array:
    return _spans_zero(y) & (x.low <= 0)


def _copysign_may_break(magnitude: Interval, sign: Interval) -> Array:
    return _spans_zero(magnitude) | _spans_zero(sign)


def _fmod_may_break(a: Interval, b: Interval) -> Array:
    return np.not_equal(np.trunc(a.low / b.high), np.trunc(a.high / b.low))


def _gamma_may_break(x: Interval) -> Array:
    return x.low < _GAMMA_RISES_FROM


def _round_half_away(x: Array) -> Array:
    truncated = np.trunc(x)
    return np.where(np.abs(x - truncated) >= 0.5, truncated + np.sign(x), truncated)


def _ieee_remainder(a: Array, b: Array) -> Array:
    """Return a - n * b, where n is the integer nearest to a / b, with ties to even."""
    divisor = np.abs(b)
    reduced = np.fmod(np.abs(a), 2 * divisor)
    remainder = np.where(np.isinf(b), np.abs(a), reduced - np.rint(reduced / divisor) * divisor)
    return np.copysign(1, a) * remainder


def _logb(x: Array) -> Array:
    """Return the binary exponent. For zero, an infinity or NaN, the logarithm gives C's answer."""
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1.0, np.log(np.abs(x)))


def _ldexp(x: Array, exponent: Array) -> Array:
    """Return x * 2**exponent. The exponent comes as a float, and past 4,096 changes nothing."""
    clipped: Array = np.clip(np.nan_to_num(exponent), -4096, 4096).astype(int)
    return np.ldexp(x, clipped)


def _hypot_range(a: Interval, b: Interval) -> Interval:
    return intervals.monotone_range(
        np.hypot, FUNCTIONS["abs"].exact_range(a), FUNCTIONS["abs"].exact_range(b)
    )


_SAME_AS_IN_THE_IR = (
    *("floor", "ceil", "sqrt", "rsqrt", "exp", "exp2", "log", "log2"),
    *("sin", "cos", "tanh", "erf"),
)
_MONOTONE: dict[str, ArrayFunction] = {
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
    "erfc": scipy_function("erfc"),
    "erfinv": scipy_function("erfinv"),
    "erfcinv": scipy_function("erfcinv"),
    "erfcx": scipy_function("erfcx"),
    "normcdf": scipy_function("ndtr"),
    "normcdfinv": scipy_function("ndtri"),
    "cyl_bessel_i1": scipy_function("i1"),
}
FLOAT_FUNCTIONS = {
    **{name: FUNCTIONS[name] for name in _SAME_AS_IN_THE_IR},
    "fabs": FUNCTIONS["abs"],
    "fmax": FUNCTIONS["maxnum"],
    "fmin": FUNCTIONS["minnum"],
    **{name: monotone(name, on_floats, ulps=6) for name, on_floats in _MONOTONE.items()},
    "trunc": monotone("trunc", np.trunc, ulps=None),
    "rint": monotone("rint", np.rint, ulps=None),
    "nearbyint": monotone("nearbyint", np.rint, ulps=None),
    "round": monotone("round", _round_half_away, ulps=None),
    "saturate": monotone("saturate", lambda x: np.fmin(np.fmax(x, 0), 1), ulps=None),
    "fdim": monotone("fdim", lambda a, b: np.maximum(a - b, 0), ulps=0, arity=2),
    "cosh": unimodal("cosh", np.cosh, 0, ulps=4),
    "cyl_bessel_i0": unimodal("i0", scipy_function("i0"), 0, ulps=8),
    "sinpi": _of_half_turns(np.sin),
    "cospi": _of_half_turns(np.cos),
    "hypot": ElementwiseFunction("hypot", np.hypot, _hypot_range, arity=2, ulps=4),
    "tan": _piecewise_monotone("tan", np.tan, _tan_may_break, ulps=6),
    "rcbrt": _piecewise_monotone("rcbrt", lambda x: 1 / np.cbrt(x), _spans_zero, ulps=4),
    "tgamma": _piecewise_monotone("tgamma", scipy_function("gamma"), _gamma_may_break, ulps=8),
    "lgamma": _piecewise_monotone("lgamma", scipy_function("gammaln"), _gamma_may_break, ulps=8),
    "pow": _piecewise_monotone("pow", np.power, _pow_may_break, ulps=8, arity=2),
    "atan2": _piecewise_monotone("atan2", np.arctan2, _atan2_may_break, ulps=4, arity=2),
    "fmod": _piecewise_monotone("fmod", np.fmod, _fmod_may_break, ulps=None, arity=2),
    "copysign": _piecewise_monotone(
        "copysign", np.copysign, _copysign_may_break, ulps=None, arity=2
    ),
    "remainder": _pointwise("remainder", _ieee_remainder, ulps=0, arity=2),
    "logb": _pointwise("logb", _logb, ulps=0),
    **{name: _bessel(name) for name in ("j0", "j1", "y0", "y1")},
}
"""The functions whose operands are all floats, by the name of their float64 form."""

LDEXP = monotone("ldexp", _ldexp, ulps=0, arity=2)

FAST_ABSOLUTE_ERRORS = {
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
"""The functions that have a `fast_` form in hardware, with the absolute error allowed to it."""


def approximate(
    function: ElementwiseFunction, absolute_error: float, ulps: float = 64
) -> ElementwiseFunction:
    """Return the function with the wider tolerance of a hardware approximation.

    The absolute error holds while the first operand is within pi of zero, and then grows with it.
    """

    def extra_error(exact: Interval, *operands: Interval) -> Interval:
        interval = function.extra_error(exact, *operands) if function.extra_error else exact
        return intervals.widen_absolute(
            interval, absolute_error * np.maximum(1, operands[0].max_magnitude / math.pi)
        )

    return replace(function, ulps=ulps, extra_error=extra_error)
