"""The elementwise functions: the value of each, its domain, and how far a device may be from it.

To add a function, add an entry to `_DEFINITIONS`. It then becomes an operation of the same name,
with a tolerance. Choose the constructor by the shape of the function's graph:

- `monotone` if it only rises or only falls, like `log`
- `unimodal` if it has one minimum or maximum, like `gelu`
- `ElementwiseFunction` itself otherwise, with a function that gives its exact range, like `sin`
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial, reduce

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.arithmetic import apply_arithmetic, round_to_nearest
from tilewright.kernels.numerics import arithmetic as opcodes
from tilewright.numerics import codec, intervals
from tilewright.numerics.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Format
from tilewright.numerics.intervals import ArrayFunction, Interval

IntervalFunction = Callable[..., Interval]

_UNIT_ROUNDOFF = 2.0**-24
"""The largest relative error of one rounding to nearest in float32."""


class FunctionDomain(Enum):
    """A restriction on a function's last operand. The value is the text of the diagnostic."""

    NONZERO = "a divisor must be at least 0.01 in magnitude"
    NONNEGATIVE = "the operand must not be negative"
    POSITIVE = "the operand must be above 0"
    MODERATE = "operands above 10 are not advised"


@dataclass(frozen=True, eq=False)
class ElementwiseFunction:
    """A mathematical function of one or more operands, and the error that a device may add."""

    name: str
    on_floats: ArrayFunction
    """Computes the function on float arrays. The golden value is its float64 result, rounded."""
    exact_range: IntervalFunction
    """Takes an `Interval` for each operand, and encloses the function's exact values over them."""
    arity: int = 1
    """The number of operands."""
    ulps: float | None = 0.0
    """A device's largest error, in float32 ULPs (in float64 ULPs for a float64 result).

    0 means that the device rounds correctly. None means that the exact result is always a value
    of the operands' format, as that of `floor` is, so that there is nothing to round.
    """
    extra_error: IntervalFunction | None = None
    """Adds the errors that ULPs of the result cannot express, such as flushing to zero.

    It takes the exact range and then the operands' intervals. float64 results do not get it.
    """
    domain: FunctionDomain | None = None
    """The restriction on the last operand, which is checked before and during a run."""
    on_integers: ArrayFunction | None = None
    """Computes the function on integer arrays, which wrap. If it is None, integers are refused."""
    opcode: int | None = None
    """The opcode of the compiled arithmetic kernel, if it has one. This only adds speed."""
    float32_suffices: bool = False
    """Whether a 16-bit result can be computed in float32 and rounded again. This only adds speed.

    That is so for one correctly rounded IEEE operation on one operand, such as the square root.
    """

    def evaluator(self, result: Format, operands: Sequence[Format]) -> ArrayFunction:
        """Return the function that computes golden values for operands of these formats.

        It takes and returns arrays in their compute dtypes. Floats round once, to nearest even.
        """
        if not result.is_float:
            on_integers = self.on_integers
            assert on_integers
            dtype = result.compute_dtype
            return lambda *arrays: on_integers(*(x.astype(dtype, copy=False) for x in arrays))

        if _needs_no_conversion(result, operands):
            if self.opcode is not None:
                return partial(apply_arithmetic, self.opcode, result)
            if self.ulps is None:
                return self.on_floats
            if self.float32_suffices:
                return lambda x: round_to_nearest(self.on_floats(x), result)
        return lambda *arrays: codec.rounded(self.on_floats(*map(_as_float64, arrays)), result)

    def enclosure(
        self, result: Format, operands: Sequence[Interval], extra_ulps: float = 0
    ) -> Interval:
        """Return the intervals that enclose every float result that a correct device may give.

        `extra_ulps` is added to the error, and counts ULPs of the result's own format.
        """
        interval = self.exact_range(*operands)
        if self.extra_error and result is not FLOAT64:
            interval = self.extra_error(interval, *operands)
        if self.ulps is None:
            return interval
        float32_ulps_per_ulp = 2.0 ** max(0, FLOAT32.fraction_bits - result.fraction_bits)
        return intervals.widen_by_ulps(
            interval, result, self.ulps + extra_ulps * float32_ulps_per_ulp
        )


def _needs_no_conversion(result: Format, operands: Sequence[Format]) -> bool:
    """Return whether the result is a standard float whose format holds every operand as it is."""
    if result is FLOAT32:
        return all(operand in (FLOAT32, FLOAT16, BFLOAT16) for operand in operands)
    return result in (FLOAT16, BFLOAT16, FLOAT64) and all(operand is result for operand in operands)


def _as_float64(array: Array) -> Array:
    return array.astype(np.float64, copy=False)


# Constructors that derive the exact range. Their other arguments are the fields of the same name.


def monotone(
    name: str,
    on_floats: ArrayFunction,
    ulps: float | None,
    *,
    arity: int = 1,
    extra_error: IntervalFunction | None = None,
    domain: FunctionDomain | None = None,
    on_integers: ArrayFunction | None = None,
    float32_suffices: bool = False,
) -> ElementwiseFunction:
    """Define a function that only rises or only falls in each operand."""
    return ElementwiseFunction(
        name,
        on_floats,
        partial(intervals.monotone_range, on_floats),
        arity=arity,
        ulps=ulps,
        extra_error=extra_error,
        domain=domain,
        on_integers=on_integers,
        float32_suffices=float32_suffices,
    )


def unimodal(
    name: str,
    on_floats: ArrayFunction,
    turning_point: float,
    ulps: float | None,
    *,
    extra_error: IntervalFunction | None = None,
    on_integers: ArrayFunction | None = None,
) -> ElementwiseFunction:
    """Define a function of one operand whose only minimum or maximum is at `turning_point`."""
    exact_range = partial(intervals.unimodal_range, on_floats, turning_point)
    return ElementwiseFunction(
        name, on_floats, exact_range, ulps=ulps, extra_error=extra_error, on_integers=on_integers
    )


def piecewise_monotone(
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


def _fmod_may_break(a: Interval, b: Interval) -> Array:
    return np.not_equal(np.trunc(a.low / b.high), np.trunc(a.high / b.low))


def _add_or_subtract(name: str, ufunc: ArrayFunction, opcode: int) -> ElementwiseFunction:
    exact_range = partial(intervals.arithmetic_range, opcode)
    return ElementwiseFunction(name, ufunc, exact_range, arity=2, on_integers=ufunc, opcode=opcode)


def _division(name: str, ulps: float) -> ElementwiseFunction:
    return ElementwiseFunction(
        name,
        np.divide,
        partial(intervals.arithmetic_range, opcodes.DIV),
        arity=2,
        ulps=ulps,
        domain=FunctionDomain.NONZERO,
        on_integers=truncated_quotient,
        opcode=opcodes.DIV,
    )


def _maximum_or_minimum(name: str, ufunc: ArrayFunction, opcode: int) -> ElementwiseFunction:
    def exact_range(a: Interval, b: Interval) -> Interval:
        return intervals.range_from_ends(ufunc(a.low, b.low), ufunc(a.high, b.high), a, b)

    return ElementwiseFunction(
        name, ufunc, exact_range, arity=2, ulps=None, on_integers=ufunc, opcode=opcode
    )


# Values.


def scipy_function(name: str) -> ArrayFunction:
    """Return a function of `scipy.special`. SciPy is slow to import, so that waits for a call."""

    def call(*arrays: Array) -> Array:
        import scipy.special

        return getattr(scipy.special, name)(*arrays)  # type: ignore[no-any-return]

    return call


def truncated_quotient(a: Array, b: Array) -> Array:
    """Divide integers, rounding toward zero. Dividing by 0 sets every bit, as on an NVIDIA GPU."""
    divisor = np.where(b == 0, 1, b).astype(b.dtype)
    all_ones = ~np.zeros((), a.dtype)
    return np.where(b == 0, all_ones, (a - np.fmod(a, divisor)) // divisor)


def _rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x)


def _relu(x: Array) -> Array:
    zero = x.dtype.type(0)  # Adding this turns -0 into +0.
    return np.maximum(x, 0) + zero  # type: ignore[no-any-return]


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))  # type: ignore[no-any-return]


def _silu(x: Array) -> Array:
    return x * _sigmoid(x)


def _gelu(x: Array) -> Array:
    return x * scipy_function("erfc")(-x / math.sqrt(2)) / 2  # type: ignore[no-any-return]


def _gelu_tanh(x: Array) -> Array:
    """Return GELU's tanh approximation, with (1 + tanh(y)) / 2 written as sigmoid(2y)."""
    return x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))


# Exact ranges.


def _product_range(a: Interval, b: Interval) -> Interval:
    """Return the range of a * b. A value times itself is a square, which is never negative."""
    if a.low is b.low and not a.is_point:
        return intervals.unimodal_range(np.square, 0, a)
    return intervals.arithmetic_range(opcodes.MUL, a, b)


def _reciprocal_range(x: Interval) -> Interval:
    return intervals.arithmetic_range(opcodes.DIV, intervals.point(np.ones(())), x)


# Errors that ULPs of the result cannot express.


def _may_flush_result(exact: Interval, x: Interval) -> Interval:
    """Allow a subnormal result to become 0."""
    is_subnormal = np.abs(exact.low) < FLOAT32.least_normal
    return Interval(np.where(is_subnormal, 0.0, exact.low), exact.high)


def _may_flush_operand(value_at_zero: float, exact: Interval, x: Interval) -> Interval:
    """Allow a subnormal operand to count as 0, as it does in an approximate square root."""
    is_subnormal = (x.low > 0) & (x.low < FLOAT32.least_normal)
    if not is_subnormal.any():
        return exact
    return intervals.hull(exact, intervals.point(np.where(is_subnormal, value_at_zero, exact.low)))


def _sigmoid_error(exact: Interval, x: Interval) -> Interval:
    """Allow an absolute error of a few roundings of 1, however small the sigmoid is."""
    return intervals.widen_absolute(exact, 4 * _UNIT_ROUNDOFF)


def _cancellation_error(exact: Interval, x: Interval) -> Interval:
    """Allow for an activation that is computed as x * (1 + f(x)).

    The sum cancels where x is negative, so the error scales with x and not with the result.
    """
    return intervals.widen_absolute(exact, 8 * _UNIT_ROUNDOFF * x.max_magnitude)


_DEFINITIONS = (
    _add_or_subtract("add", np.add, opcodes.ADD),
    _add_or_subtract("sub", np.subtract, opcodes.SUB),
    ElementwiseFunction(
        "mul", np.multiply, _product_range, arity=2, on_integers=np.multiply, opcode=opcodes.MUL
    ),
    _division("div", ulps=2),
    _division("precise_div", ulps=0),
    piecewise_monotone("fmod", np.fmod, _fmod_may_break, ulps=0, arity=2),
    _maximum_or_minimum("maximum", np.maximum, opcodes.MAXIMUM),
    _maximum_or_minimum("minimum", np.minimum, opcodes.MINIMUM),
    _maximum_or_minimum("maxnum", np.fmax, opcodes.MAXNUM),
    _maximum_or_minimum("minnum", np.fmin, opcodes.MINNUM),
    monotone("neg", np.negative, ulps=None, on_integers=np.negative),
    unimodal("abs", np.abs, turning_point=0, ulps=None, on_integers=np.abs),
    monotone("relu", _relu, ulps=None, on_integers=_relu),
    monotone("floor", np.floor, ulps=None),
    monotone("ceil", np.ceil, ulps=None),
    ElementwiseFunction(
        "recip",
        np.reciprocal,
        _reciprocal_range,
        ulps=2,
        domain=FunctionDomain.NONZERO,
        float32_suffices=True,
    ),
    monotone(
        "sqrt",
        np.sqrt,
        ulps=1,
        extra_error=partial(_may_flush_operand, 0.0),
        domain=FunctionDomain.NONNEGATIVE,
        float32_suffices=True,
    ),
    monotone(
        "precise_sqrt", np.sqrt, ulps=0, domain=FunctionDomain.NONNEGATIVE, float32_suffices=True
    ),
    monotone(
        "rsqrt",
        _rsqrt,
        ulps=2,
        extra_error=partial(_may_flush_operand, math.inf),
        domain=FunctionDomain.POSITIVE,
    ),
    ElementwiseFunction(
        "exp",
        np.exp,
        partial(intervals.increasing_range, np.exp),
        ulps=3,
        extra_error=intervals.widen_exp,
        domain=FunctionDomain.MODERATE,
    ),
    ElementwiseFunction(
        "exp2",
        np.exp2,
        partial(intervals.increasing_range, np.exp2),
        ulps=3,
        extra_error=_may_flush_result,
    ),
    monotone("log", np.log, ulps=4, domain=FunctionDomain.POSITIVE),
    monotone("log2", np.log2, ulps=4, domain=FunctionDomain.POSITIVE),
    ElementwiseFunction("sin", np.sin, partial(intervals.unit_slope_range, np.sin), ulps=2),
    ElementwiseFunction("cos", np.cos, partial(intervals.unit_slope_range, np.cos), ulps=2),
    monotone("erf", scipy_function("erf"), ulps=4),
    monotone("tanh", np.tanh, ulps=4),
    monotone("sigmoid", _sigmoid, ulps=4, extra_error=_sigmoid_error),
    unimodal(
        "silu", _silu, turning_point=-1.2784645427610738, ulps=4, extra_error=_cancellation_error
    ),
    unimodal(
        "gelu", _gelu, turning_point=-0.7517915246935645, ulps=4, extra_error=_cancellation_error
    ),
    unimodal(
        "gelu_tanh",
        _gelu_tanh,
        turning_point=-0.7524614220710162,
        ulps=4,
        extra_error=_cancellation_error,
    ),
)
FUNCTIONS = {function.name: function for function in _DEFINITIONS}
"""Every elementwise function, by the name of its operation."""
