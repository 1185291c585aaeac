"""The float functions of libdevice, CUDA's maths library: their values and their allowed errors.

Each is an `ElementwiseFunction`, which also knows its range over intervals of operands. Errors are
in float32 ULPs, where 0 means correctly rounded and None means that no rounding is needed.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.functions import (
    FUNCTIONS,
    ElementwiseFunction,
    monotone,
    piecewise_monotone,
    scipy_function,
    unimodal,
)
from tilewright.numerics import intervals
from tilewright.numerics.formats import FLOAT32
from tilewright.numerics.intervals import ArrayFunction, Interval
from tilewright.triton.flushing import flushed, may_flush

_GAMMA_RISES_FROM = 1.47
"""Just above the gamma function's minimum on the positive axis, which is at 1.4616."""
_BESSEL_ABSOLUTE_ERROR = 2.2e-6
_LGAMMA_ABSOLUTE_ERROR = 2.0**-18
"""CUDA gives `lgammaf` no bound in ULPs from -10.001 to -2.264, where it has zeros."""
_UNIT_ROUNDOFF = 2.0**-24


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
        return np.where(is_zero, x * 0 if trigonometric is np.sin else 0.0, value)

    def enclose(x: Interval) -> Interval:
        if x.is_point:
            return intervals.monotone_range(on_floats, x)
        radians = x.map_ends(lambda end: end * np.pi)
        return intervals.unit_slope_range(lambda angle: on_floats(angle / np.pi), radians)

    return ElementwiseFunction(f"{trigonometric.__name__}pi", on_floats, enclose, ulps=2)


def _with_limit(name: str, at_infinity: float, is_odd: bool = False) -> ArrayFunction:
    """Return a function of SciPy with C's value at infinity, and with the sign of an odd zero."""
    function = scipy_function(name)

    def on_floats(x: Array) -> Array:
        # The Bessel functions of the second kind are not defined below zero.
        is_infinite = x == np.inf if name.startswith("y") else np.isinf(x)
        if not is_odd:
            return np.where(is_infinite, at_infinity, function(x))
        return np.copysign(1, x) * np.where(is_infinite, at_infinity, function(np.abs(x)))

    return on_floats


def _bessel(name: str) -> ElementwiseFunction:
    """Make an oscillating Bessel function, whose error near a zero is absolute."""

    def extra_error(exact: Interval, x: Interval) -> Interval:
        return intervals.widen_absolute(exact, _BESSEL_ABSOLUTE_ERROR)

    on_floats = _with_limit(name, at_infinity=0.0, is_odd=name == "j1")
    return replace(_pointwise(name, on_floats, ulps=9), extra_error=extra_error)


def _lgamma() -> ElementwiseFunction:
    def extra_error(exact: Interval, x: Interval) -> Interval:
        return intervals.widen_absolute(exact, np.where(x.low < 0, _LGAMMA_ABSOLUTE_ERROR, 0))

    on_floats = _with_limit("gammaln", at_infinity=np.inf)
    function = piecewise_monotone("lgamma", on_floats, _gamma_may_break, ulps=8)
    return replace(function, extra_error=extra_error)


def _power_error(
    unit_error: float, exact: Interval, base: Interval, exponent: Interval
) -> Interval:
    """Allow a relative error that grows by `unit_error` for each unit of the exponent."""
    # No finite float32 result has a base other than 1 and an exponent beyond 2^31.
    growth = np.exp(np.minimum(exponent.max_magnitude, 2**31) * unit_error)
    growth = np.where((np.abs(base.low) == 1) & ~base.inexact, 1, np.nan_to_num(growth, nan=1))
    return Interval(
        np.minimum(exact.low / growth, exact.low * growth),
        np.maximum(exact.high / growth, exact.high * growth),
    )


def _positive_difference(a: Array, b: Array) -> Array:
    return np.where(a <= b, 0.0, a - b)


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


def _gamma_may_break(x: Interval) -> Array:
    return x.low < _GAMMA_RISES_FROM


def _round_half_away(x: Array) -> Array:
    truncated = np.trunc(x)
    return np.where(np.abs(x - truncated) >= 0.5, truncated + np.sign(x), truncated)


def _ieee_remainder(a: Array, b: Array) -> Array:
    """Return a - n * b, where n is the integer nearest to a / b, with ties to even."""
    divisor = np.abs(b)
    reduced = np.fmod(np.abs(a), 2 * divisor)
    multiple = np.where(np.isinf(b), 0, np.rint(reduced / divisor) * divisor)
    remainder = reduced - multiple
    return np.copysign(1, a) * remainder  # type: ignore[no-any-return]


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
    "erfinv": _with_limit("erfinv", at_infinity=np.nan, is_odd=True),
    "erfcinv": lambda x: scipy_function("erfcinv")(x) + 0.0,
    "erfcx": scipy_function("erfcx"),
    "normcdf": scipy_function("ndtr"),
    "normcdfinv": scipy_function("ndtri"),
    "cyl_bessel_i1": _with_limit("i1", at_infinity=np.inf, is_odd=True),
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
    "saturate": monotone("saturate", lambda x: np.where(x > 0, np.minimum(x, 1), 0), ulps=None),
    "fdim": monotone("fdim", _positive_difference, ulps=0, arity=2),
    "cosh": unimodal("cosh", np.cosh, 0, ulps=4),
    "cyl_bessel_i0": unimodal("i0", _with_limit("i0", at_infinity=np.inf), 0, ulps=8),
    "sinpi": _of_half_turns(np.sin),
    "cospi": _of_half_turns(np.cos),
    "hypot": ElementwiseFunction("hypot", np.hypot, _hypot_range, arity=2, ulps=4),
    "tan": piecewise_monotone("tan", np.tan, _tan_may_break, ulps=6),
    "rcbrt": piecewise_monotone("rcbrt", lambda x: 1 / np.cbrt(x), _spans_zero, ulps=4),
    "tgamma": piecewise_monotone("tgamma", scipy_function("gamma"), _gamma_may_break, ulps=8),
    "lgamma": _lgamma(),
    "pow": replace(
        piecewise_monotone("pow", np.power, _pow_may_break, ulps=8, arity=2),
        extra_error=partial(_power_error, _UNIT_ROUNDOFF / 4),
    ),
    "atan2": piecewise_monotone("atan2", np.arctan2, _atan2_may_break, ulps=4, arity=2),
    "fmod": FUNCTIONS["fmod"],
    "copysign": piecewise_monotone(
        "copysign", np.copysign, _copysign_may_break, ulps=None, arity=2
    ),
    "remainder": _pointwise("remainder", _ieee_remainder, ulps=0, arity=2),
    "logb": _pointwise("logb", _logb, ulps=0),
    **{name: _bessel(name) for name in ("j0", "j1", "y0", "y1")},
}
"""The functions whose operands are all floats, by the name of their float64 form."""

FLUSHED_FUNCTIONS = ("floor", "ceil", "sqrt", "rsqrt", "fabs", "fmax", "fmin", "saturate", "fdim")
"""The functions whose float32 form is known to flush both its operands and its result."""
_UNDEFINED_FOR_SUBNORMALS = ("cbrt", "rcbrt", "logb", "pow")
"""The code of these float32 functions mixes steps that flush with steps that do not."""
_EXACT_FOR_SUBNORMALS = ("log", "log2", "log10", "trunc", "rint", "nearbyint", "round", "copysign")
FLOAT32_FUNCTIONS = {
    name: may_flush(function, name not in _UNDEFINED_FOR_SUBNORMALS)
    for name, function in FLOAT_FUNCTIONS.items()
} | {name: FLOAT_FUNCTIONS[name] for name in _EXACT_FOR_SUBNORMALS}

LDEXP = may_flush(monotone("ldexp", _ldexp, ulps=0, arity=2), is_subnormal_defined=False)


def next_after(x: Array, toward: Array) -> Array:
    """Return the next float. For float32 the step from zero skips the subnormals."""
    if x.dtype != np.float32:
        return np.nextafter(x, toward)
    x = flushed(x)
    toward = flushed(toward)
    leaves_zero = (x == 0) & (np.abs(toward) > 0)
    return np.where(leaves_zero, np.copysign(FLOAT32.least_normal, toward), np.nextafter(x, toward))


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


def _fast_power(base: Array, exponent: Array) -> Array:
    return np.exp2(exponent * np.log2(flushed(base)))  # type: ignore[no-any-return]


def _fast_power_error(exact: Interval, base: Interval, exponent: Interval) -> Interval:
    """Allow for the error of the logarithm, which the exponent multiplies."""
    log_size = np.maximum(*(np.abs(np.log2(end)) for end in base))
    exponent_error = exponent.max_magnitude * (1 + 2 * log_size) * 4 * _UNIT_ROUNDOFF
    factor = np.where(np.isfinite(exponent_error), np.exp2(np.minimum(exponent_error, 512)), 1)
    return Interval(exact.low / factor, exact.high * factor)


def _fast_quotient(a: Array, b: Array) -> Array:
    """Divide as `div.approx` does, in which the reciprocal of a divisor above 2^126 is zero."""
    return np.where(np.abs(b) > 2.0**126, a * np.copysign(0, b), a / b)


def _integer_power_error(exact: Interval, base: Interval, exponent: Interval) -> Interval:
    """Allow for repeated squaring, in which each step doubles the error so far.

    For a negative exponent the result is a reciprocal, which is infinite if the power was flushed.
    """
    interval = _power_error(_UNIT_ROUNDOFF, exact, base, exponent)
    limit = np.where(exponent.low < 0, 1 / FLOAT32.least_normal, np.inf)
    return Interval(
        low=np.where(interval.low < -limit, -np.inf, interval.low),
        high=np.where(interval.high > limit, np.inf, interval.high),
    )


INTEGER_POWER = may_flush(replace(FLOAT_FUNCTIONS["pow"], extra_error=_integer_power_error))
FAST_DIVISION = piecewise_monotone(
    "div", _fast_quotient, lambda a, b: _spans_zero(b), ulps=2, arity=2
)
_FAST_ABSOLUTE_ERRORS = {
    "exp": 2.0**-126,
    "exp10": 2.0**-126,
    "log": 2.0**-21,
    "log2": 2.0**-21,
    "log10": 2.0**-21,
    "sin": 2.0**-20,
    "cos": 2.0**-20,
    "tan": 2.0**-18,
}
FAST_FUNCTIONS = {
    name: approximate(FLOAT_FUNCTIONS[name], error) for name, error in _FAST_ABSOLUTE_ERRORS.items()
}
"""The functions of one operand that have a `fast_` form, which the hardware approximates."""
FAST_POWER = may_flush(
    replace(
        piecewise_monotone("pow", _fast_power, _pow_may_break, ulps=4, arity=2),
        extra_error=_fast_power_error,
    )
)
