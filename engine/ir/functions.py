"""The elementwise functions: for each, its value, its domain and what a device may give for it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir import arithmetic
from tilewright.kernels.numerics import arithmetic as op
from tilewright.numerics import codec, intervals
from tilewright.numerics.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Format
from tilewright.numerics.intervals import Interval, Real

_U, _LEAST_NORMAL = 2.0**-24, FLOAT32.least_normal


class FunctionDomain(Enum):
    """Of the last operand."""

    NONZERO = "a divisor must be at least 0.01 in magnitude"
    NONNEGATIVE = "the operand must not be negative"
    POSITIVE = "the operand must be above 0"
    MODERATE = "operands above 10 are not advised"


@dataclass(frozen=True, eq=False)
class ElementwiseFunction:
    name: str
    real: Real
    """Its value on float64 arrays."""
    range: Callable[..., Interval]
    """Its exact values over intervals."""
    arity: int = 1
    ulps: float | None = 0.0
    """A device's error in float32's last places. 0 is correct rounding; None needs no rounding."""
    slack: Callable[..., Interval] | None = None
    """Takes the range and the operands, and adds the errors that are not relative to the result."""
    kernel: int | None = None
    whole: Real | None = None
    """Its value on integers, which wrap. Without it the function takes only floats."""
    domain: FunctionDomain | None = None
    is_basic: bool = False
    """Computing it in float32 and then rounding again is exact."""

    def evaluator(self, result: Format, operands: Sequence[Format]) -> Real:
        """Exact operands give the result rounded once, to nearest even. All are carrier arrays."""
        if not result.is_float:
            assert self.whole
            whole, dtype = self.whole, result.compute_dtype
            return lambda *arrays: whole(*(a.astype(dtype, copy=False) for a in arrays))
        narrower = (FLOAT16, BFLOAT16) if result is FLOAT32 else ()
        is_direct = result in (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
        is_direct &= all(each is result or each in narrower for each in operands)
        if is_direct and self.kernel is not None:
            return partial(arithmetic.combine, self.kernel, result)
        if is_direct and self.ulps is None:
            return self.real
        if is_direct and self.is_basic:
            return lambda x: arithmetic.to_nearest(self.real(x), result)
        return lambda *arrays: codec.rounded(self.real(*map(_wide, arrays)), result)

    def enclosure(
        self, result: Format, operands: Sequence[Interval], looser: float = 0
    ) -> Interval:
        """`looser` gives each rounding that many more last places."""
        found = self.range(*operands)
        if self.slack and result is not FLOAT64:
            found = self.slack(found, *operands)
        if self.ulps is None:
            return found
        looser *= 2.0 ** max(0, FLOAT32.fraction_bits - result.fraction_bits)
        return intervals.widened(found, result, self.ulps + looser)


def _wide(array: Array) -> Array:
    return array.astype(np.float64, copy=False)


def monotone(name: str, real: Real, ulps: float | None, **more: Any) -> ElementwiseFunction:
    return ElementwiseFunction(name, real, partial(intervals.corners, real), ulps=ulps, **more)


def rising(name: str, real: Real, ulps: float, **more: Any) -> ElementwiseFunction:
    return ElementwiseFunction(name, real, partial(intervals.rising, real), ulps=ulps, **more)


def turning(
    name: str, real: Real, at: float, ulps: float | None, **more: Any
) -> ElementwiseFunction:
    return ElementwiseFunction(name, real, partial(intervals.turning, real, at), ulps=ulps, **more)


def special(name: str) -> Real:
    """SciPy takes a fifth of a second to import, so that waits for the first call."""

    def call(*arrays: Array) -> Array:
        import scipy.special

        return getattr(scipy.special, name)(*arrays)  # type: ignore[no-any-return]

    return call


def _arithmetic(name: str, real: Real, code: int, whole: Real, **more: Any) -> ElementwiseFunction:
    return ElementwiseFunction(
        name, real, partial(intervals.combine, code), 2, kernel=code, whole=whole, **more
    )


def _extreme(name: str, real: Real, code: int) -> ElementwiseFunction:
    def ends(a: Interval, b: Interval) -> Interval:
        return intervals.settled(real(a.low, b.low), real(a.high, b.high), a, b)

    return ElementwiseFunction(name, real, ends, 2, None, kernel=code, whole=real)


def _product(a: Interval, b: Interval) -> Interval:
    is_square = a.low is b.low and not a.is_point
    return intervals.turning(np.square, 0, a) if is_square else intervals.combine(op.MUL, a, b)


def truncated_quotient(a: Array, b: Array) -> Array:
    """By 0 it is all ones, as on an NVIDIA GPU."""
    safe = np.where(b == 0, 1, b).astype(b.dtype)
    return np.where(b == 0, ~np.zeros((), a.dtype), (a - np.fmod(a, safe)) // safe)


def _reciprocal(x: Interval) -> Interval:
    return intervals.combine(op.DIV, intervals.point(np.ones(())), x)


def _flushed(found: Interval) -> Interval:
    """A subnormal result may become 0."""
    return Interval(np.where(np.abs(found.low) < _LEAST_NORMAL, 0.0, found.low), found.high)


def _root_slack(real: Real) -> Callable[[Interval, Interval], Interval]:
    """An approximate root counts a subnormal operand as 0."""

    def slack(found: Interval, x: Interval) -> Interval:
        is_tiny = (x.low > 0) & (x.low < _LEAST_NORMAL)
        if not is_tiny.any():
            return found
        return intervals.hull(found, intervals.point(np.where(is_tiny, real(0.0), found.low)))

    return slack


def _cancelling(found: Interval, x: Interval) -> Interval:
    """An activation is computed as x times 1 + something, which cancels where x is negative."""
    return intervals.padded(found, 8 * _U * x.size)


def _rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))  # type: ignore[no-any-return]


def _gelu(x: Array) -> Array:
    return x * special("erfc")(-x / math.sqrt(2)) / 2  # type: ignore[no-any-return]


def _gelu_tanh(x: Array) -> Array:
    return x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))


def _relu(x: Array) -> Array:
    return np.maximum(x, 0) + x.dtype.type(0)  # type: ignore[no-any-return]


_DIVIDING: dict[str, Any] = {"domain": FunctionDomain.NONZERO, "ulps": 2}
FUNCTIONS = {
    function.name: function
    for function in (
        _arithmetic("add", np.add, op.ADD, np.add),
        _arithmetic("sub", np.subtract, op.SUB, np.subtract),
        ElementwiseFunction("mul", np.multiply, _product, 2, kernel=op.MUL, whole=np.multiply),
        _arithmetic("div", np.divide, op.DIV, truncated_quotient, **_DIVIDING),
        _arithmetic(
            "precise_div", np.divide, op.DIV, truncated_quotient, domain=FunctionDomain.NONZERO
        ),
        _extreme("maximum", np.maximum, op.MAXIMUM),
        _extreme("minimum", np.minimum, op.MINIMUM),
        _extreme("maxnum", np.fmax, op.MAXNUM),
        _extreme("minnum", np.fmin, op.MINNUM),
        monotone("neg", np.negative, None, whole=np.negative),
        turning("abs", np.abs, 0, None, whole=np.abs),
        monotone("relu", _relu, None, whole=_relu),
        monotone("floor", np.floor, None),
        monotone("ceil", np.ceil, None),
        ElementwiseFunction("recip", np.reciprocal, _reciprocal, is_basic=True, **_DIVIDING),
        monotone(
            "sqrt",
            np.sqrt,
            1,
            slack=_root_slack(np.sqrt),
            domain=FunctionDomain.NONNEGATIVE,
            is_basic=True,
        ),
        monotone("precise_sqrt", np.sqrt, 0, domain=FunctionDomain.NONNEGATIVE, is_basic=True),
        monotone("rsqrt", _rsqrt, 2, slack=_root_slack(_rsqrt), domain=FunctionDomain.POSITIVE),
        rising("exp", np.exp, 3, slack=intervals.as_devices_exp, domain=FunctionDomain.MODERATE),
        rising("exp2", np.exp2, 3, slack=lambda found, _: _flushed(found)),
        monotone("log", np.log, 4, domain=FunctionDomain.POSITIVE),
        monotone("log2", np.log2, 4, domain=FunctionDomain.POSITIVE),
        ElementwiseFunction("sin", np.sin, partial(intervals.sloped, np.sin), ulps=2),
        ElementwiseFunction("cos", np.cos, partial(intervals.sloped, np.cos), ulps=2),
        monotone("erf", special("erf"), 4),
        monotone("tanh", np.tanh, 4),
        monotone("sigmoid", _sigmoid, 4, slack=lambda found, _: intervals.padded(found, 4 * _U)),
        turning("silu", lambda x: x * _sigmoid(x), -1.2784645427610738, 4, slack=_cancelling),
        turning("gelu", _gelu, -0.7517915246935645, 4, slack=_cancelling),
        turning("gelu_tanh", _gelu_tanh, -0.7524614220710162, 4, slack=_cancelling),
    )
}
