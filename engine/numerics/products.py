"""The public `dot`, and the checks of the formats and options that a matrix product may have."""

from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote
from tilewright.numerics import codec
from tilewright.numerics.casting import as_real_array, format_of
from tilewright.numerics.conventions import parse_option
from tilewright.numerics.formats import (
    BFLOAT16,
    E4M3,
    E5M2,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT32,
    Format,
)
from tilewright.numerics.tensor_core import DotInstruction

DOT_RULES = ("fast", "hopper")
"""The ways to compute a product: in float64 with one rounding, or as a Hopper GPU does."""
INPUT_PRECISIONS = ("tf32", "ieee", "tf32x3", "bf16x3", "bf16x6")
"""The values of Triton's `input_precision`."""

_RESULT_FORMATS = {
    E4M3: (FLOAT32, FLOAT16),
    E5M2: (FLOAT32, FLOAT16),
    FLOAT16: (FLOAT32, FLOAT16),
    BFLOAT16: (FLOAT32,),
    FLOAT32: (FLOAT32,),
    FLOAT64: (FLOAT64,),
    INT8: (INT32,),
}
"""The formats that Hopper can accumulate into, for each format of operand."""


def dot(
    a: Any,
    b: Any,
    c: Any = None,
    rule: str = "hopper",
    *,
    input_precision: str | None = None,
    max_num_imprecise_acc: int | None = None,
    num_warps: int = 4,
) -> Array:
    """Return `a @ b + c`, bit for bit as Triton's `tl.dot` gives it on an H100 or H200.

    Args:
        a, b: Matrices, or batches of matrices, of one NumPy or ml_dtypes type. E4M3 and E5M2 may
            be mixed.
        c: The accumulator. The default is zeros: int32 for int8 operands, float64 for float64
            operands, and otherwise float32.
        rule: "hopper" emulates the GPU. "fast" computes in float64 and rounds once.
        input_precision: How float32 operands are multiplied: "tf32" (the default, as in Triton),
            "ieee", "tf32x3", "bf16x3" or "bf16x6".
        max_num_imprecise_acc: For FP8 operands, how many products are summed at reduced precision
            before their sum is added to the accumulator in float32. The default is all of them.
        num_warps: The warps of the launch. FP8 operands take the `wgmma` path if this is a
            multiple of 4 and M is a multiple of 64. Otherwise they are widened to float16.

    Returns:
        An array of the accumulator's type.

    Raises:
        InputError: The shapes do not match, Hopper cannot multiply these types, or an option is
            invalid.
    """
    a = as_real_array(a, "a")
    b = as_real_array(b, "b")
    shape = _product_shape(a.shape, b.shape)
    a_format = format_of(a, "a")
    b_format = format_of(b, "b")
    c = np.zeros(shape, _default_result(a_format).dtype) if c is None else as_real_array(c, "c")
    if c.shape != shape:
        raise InputError(f"c has the shape {c.shape}, but a @ b has the shape {shape}")
    c_format = format_of(c, "c")
    check_formats(a_format, b_format, c_format)

    instruction = DotInstruction(
        a_format,
        b_format,
        c_format,
        max_num_imprecise_acc=_check_max_num_imprecise_acc(max_num_imprecise_acc),
        input_precision=parse_option(
            "input_precision", input_precision or "tf32", INPUT_PRECISIONS
        ),
        num_warps=check_warps(num_warps),
    )
    is_fast = parse_option("rule", rule, DOT_RULES) == "fast"
    if a.size == 0 or c.size == 0:
        return c.copy()  # type: ignore[no-any-return]

    compute = instruction.compute_fast if is_fast else instruction.compute_hopper
    with np.errstate(all="ignore"):
        result = compute(_as_batch(a, a_format), _as_batch(b, b_format), _as_batch(c, c_format))
        return codec.to_user_dtype(result, c_format).reshape(shape)


def check_formats(a: Format, b: Format, result: Format) -> None:
    """Raise `InputError` unless Hopper can multiply these formats into `result`."""
    if a not in _RESULT_FORMATS:
        reason = f"the operands must be one of {', '.join(map(str, _RESULT_FORMATS))}"
    elif a is not b and {a, b} != {E4M3, E5M2}:
        reason = f"a and b must have the same type, or be {E4M3} and {E5M2}"
    elif result not in _RESULT_FORMATS[a]:
        reason = f"the accumulator must be {' or '.join(map(str, _RESULT_FORMATS[a]))}"
    else:
        return
    raise InputError(f"Hopper has no product of {a} and {b} into {result}: {reason}")


def check_warps(num_warps: Any) -> int:
    """Return a user's `num_warps` as an integer, or raise `InputError` if it is invalid."""
    if num_warps not in (1, 2, 4, 8, 16, 32):
        raise InputError(
            f"num_warps is {quote(num_warps)}, but it must be a power of two from 1 to 32"
        )
    return int(num_warps)


def _check_max_num_imprecise_acc(limit: int | None) -> int | None:
    if limit is not None and not (hasattr(limit, "__index__") and limit >= 0):
        raise InputError(
            f"max_num_imprecise_acc is {quote(limit)}, but it must be an integer of at least 0"
        )
    return limit


def _product_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    if len(a) < 2 or len(b) < 2 or a[-1] != b[-2] or a[:-2] != b[:-2]:
        raise InputError(
            f"cannot multiply {a} by {b}: a must have the shape (..., M, K) and b the shape "
            "(..., K, N), with the same leading axes"
        )
    return (*a[:-1], b[-1])


def _default_result(operand: Format) -> Format:
    if operand is FLOAT64:
        return FLOAT64
    return FLOAT32 if operand.is_float else INT32


def _as_batch(array: Array, element: Format) -> Array:
    """Return an array in its compute dtype, with exactly one axis before its matrices."""
    return codec.to_compute_dtype(array, element).reshape(-1, *array.shape[-2:])
