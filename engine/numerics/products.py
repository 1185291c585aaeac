"""`a @ b + c` as an H100 or H200 gives it, bit for bit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote
from tilewright.kernels.numerics import tensor_core
from tilewright.numerics import codec
from tilewright.numerics.casting import numbers
from tilewright.numerics.conventions import Convention, one_of
from tilewright.numerics.formats import (
    BFLOAT16,
    E4M3,
    E5M2,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FORMATS,
    INT32,
    TFLOAT32,
    Format,
    find_format,
)
from tilewright.numerics.mx import padded
from tilewright.runtime.native import Native

RULES, PRECISIONS = ("fast", "hopper"), ("tf32", "ieee", "tf32x3", "bf16x3", "bf16x6")
TRUNCATING = Convention("trunc", "nonfinite")
_exponents, _tensor_core = Native(tensor_core.stored_exponents), Native(tensor_core.tensor_core)
_chain = Native(tensor_core.fused_chain)
_FP8_SUM = replace(FLOAT32, name="a sum of FP8 products", fraction_bits=13, bits=22)
_PIECES = {
    "tf32x3": [(1, 0), (0, 1)],
    "bf16x3": [(1, 0), (0, 1)],
    "bf16x6": [(1, 1), (2, 0), (0, 2), (1, 0), (0, 1)],
}
"""The products of (a, b) pieces that come before that of the two leading ones."""


@dataclass(frozen=True)
class Dot:
    """Its arrays have one leading axis, and are in their formats' carrier types."""

    a: Format
    b: Format
    result: Format
    precision: str = "ieee"
    window: int | None = None
    """For 8-bit operands: the columns after which the sum moves to a true float32 accumulator."""
    num_warps: int = 4
    is_interleaved: bool = False
    """16-bit operands that were widened from 8 bits, and come in their order."""

    def fast(self, a: Array, b: Array, c: Array | None = None) -> Array:
        """In float64 and rounded once, or exact and wrapped. Leading axes may broadcast."""
        if self.a is FLOAT32 and self.precision == "tf32":
            a, b = (codec.rounded(x, TFLOAT32, TRUNCATING) for x in (a, b))
        is_float = self.result.is_float
        dtype = (
            np.float64
            if is_float or self.a.bits + self.b.bits + b.shape[-2].bit_length() <= 53
            else np.int64
        )
        total = a.astype(dtype) @ b.astype(dtype)
        total = total if is_float else total.astype(np.int64)
        if c is not None:
            total = np.add(total, c, out=total if len(total) >= len(c) else None)
        return (
            codec.rounded(total, self.result)
            if is_float
            else total.astype(self.result.compute_dtype)
        )

    def hopper(self, a: Array, b: Array, c: Array) -> Array:
        (_, m, k), n = a.shape, b.shape[-1]
        if not self.result.is_float:
            return self.fast(a, b, c)
        if self.a is FLOAT64 or (self.a is FLOAT32 and self.precision == "ieee"):
            out = np.array(c, a.dtype, order="C")
            _chain(a.ravel(), b.ravel(), out.reshape(-1), m, k, n)
            return out
        if self.a is FLOAT32 and self.precision == "tf32":
            a, b = _truncated(a, b)
            return replace(self, a=TFLOAT32, b=TFLOAT32).summed(a, b, c)
        if self.a is FLOAT32:
            return self._in_pieces(a, b, c)
        if self.a.bits == 8 and not (m % 64 == 0 and self.num_warps % 4 == 0):
            return replace(self, a=FLOAT16, b=FLOAT16).summed(*_interleaved(a, b), c)
        if (
            self.a.bits == 8
            and self.result is FLOAT32
            and self.window is not None
            and self.window <= k
        ):
            step = max(32, self.window + -self.window % 32)
            for at in range(0, k, step):
                c = c + self.summed(a[..., at : at + step], b[:, at : at + step], np.zeros_like(c))
            return c
        return self.summed(*_interleaved(a, b) if self.is_interleaved else (a, b), c)

    def summed(self, a: Array, b: Array, c: Array) -> Array:
        """Through the tensor core, a block of K at a time."""
        block, kept = {8: (32, 13), 16: (16, 25), 19: (8, 25)}[self.a.bits]
        if self.result is FLOAT16:
            target = codec.target_row(FLOAT16)
        else:
            target = codec.target_row(_FP8_SUM if self.a.bits == 8 else FLOAT32, TRUNCATING)
        operands = *_with_exponents(a, self.a), *_with_exponents(b, self.b)
        out, scratch = np.array(c, np.float64, order="C"), np.empty(c.shape[-1])
        sizes = a.shape[1], a.shape[2], block, kept
        _tensor_core(*operands, out.reshape(-1), scratch.astype(np.int32), scratch, target, *sizes)
        return out.astype(np.float32)

    def _in_pieces(self, a: Array, b: Array, c: Array) -> Array:
        piece = TFLOAT32 if self.precision == "tf32x3" else BFLOAT16
        core, (left, right) = replace(self, a=piece, b=piece), (_split(x, piece) for x in (a, b))
        total = np.zeros_like(c)
        for i, j in _PIECES[self.precision]:
            total = core.summed(left[i], right[j], total)
        return core.summed(left[0], right[0], np.where(np.isnan(total), 0, total)) + c


def _with_exponents(x: Array, element: Format) -> tuple[Array, Array]:
    wide = np.array(x, np.float64, order="C").reshape(-1)
    _exponents(wide, exponents := np.empty(wide.shape, np.int32), element.least_exponent)
    return wide, exponents


def _truncated(*arrays: Array) -> list[Array]:
    """The low 13 bits are cleared, even those of a NaN."""
    return [codec.decoded(np.ascontiguousarray(x).view(np.uint32), TFLOAT32) for x in arrays]


def _split(x: Array, piece: Format) -> list[Array]:
    if piece is TFLOAT32:
        high = codec.rounded(x, piece, Convention("round", "nonfinite"))
        return [high, *_truncated(x - high)]
    pieces = []
    for _ in range(3):
        pieces.append(codec.rounded(x, piece))
        x = x - pieces[-1]
    return pieces


def _interleaved(a: Array, b: Array) -> tuple[Array, Array]:
    """Of each 32 columns, first those with k % 4 < 2, and then the rest."""
    a, b = padded(a, 32), padded(b, 32, 1)
    order = np.arange(a.shape[-1]).reshape(-1, 8, 2, 2).swapaxes(1, 2).ravel()
    return a[..., order], b[:, order]


def check_warps(num_warps: Any) -> int:
    if num_warps not in (1, 2, 4, 8, 16, 32):
        raise InputError(f"num_warps is a power of two from 1 to 32, not {quote(num_warps)}")
    return int(num_warps)


def check_formats(a: Format, b: Format, result: Format) -> None:
    if a in (E4M3, E5M2, FLOAT16):
        results = [FLOAT32, FLOAT16]
    else:
        results = {
            BFLOAT16: [FLOAT32],
            FLOAT32: [FLOAT32],
            FLOAT64: [FLOAT64],
            FORMATS["int8"]: [INT32],
        }.get(a, [])
    if result not in results or (a is not b and {a, b} != {E4M3, E5M2}):
        raise InputError(f"Hopper has no product of {a} and {b} into {result}")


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
    """`a @ b + c`, as Triton's `tl.dot` gives it on an H100 or H200.

    Args:
        a, b: Matrices, or batches of them, of a NumPy or ml_dtypes type.
        c: The accumulator, whose type the result has. By default zeros: float32, float64 or int32.
        rule: "hopper", or "fast" for a float64 product that is rounded once.
        input_precision: For float32 operands: "tf32" (the default, as in Triton), "ieee",
            "tf32x3", "bf16x3" or "bf16x6".
        max_num_imprecise_acc: For FP8 operands, as in Triton.
        num_warps: With M, it decides whether FP8 operands take the `wgmma` path.
    """
    arrays = [numbers(a, "a"), numbers(b, "b")]
    if (
        min(x.ndim for x in arrays) < 2
        or arrays[0].shape[-1] != arrays[1].shape[-2]
        or arrays[0].shape[:-2] != arrays[1].shape[:-2]
    ):
        raise InputError(f"cannot multiply {arrays[0].shape} by {arrays[1].shape}")
    shape, left = (*arrays[0].shape[:-1], arrays[1].shape[-1]), find_format(arrays[0].dtype)
    usual = FLOAT64 if left is FLOAT64 else FLOAT32 if left.is_float else INT32
    arrays.append(np.zeros(shape, usual.dtype) if c is None else numbers(c, "c"))
    if arrays[2].shape != shape:
        raise InputError(f"c has the shape {arrays[2].shape}, and the product {shape}")
    formats, window = [find_format(x.dtype) for x in arrays], max_num_imprecise_acc
    check_formats(*formats)
    if window is not None and not (hasattr(window, "__index__") and window >= 0):
        raise InputError(f"max_num_imprecise_acc is a whole number from 0, not {quote(window)}")
    precision = one_of("input_precision", input_precision or "tf32", PRECISIONS)
    product = Dot(formats[0], formats[1], formats[2], precision, window, check_warps(num_warps))
    run = getattr(product, one_of("rule", rule, RULES))
    if not (arrays[0].size and arrays[2].size):
        return arrays[2].copy()
    with np.errstate(all="ignore"):
        flat = [
            codec.carried(x, f).reshape(-1, *x.shape[-2:])
            for x, f in zip(arrays, formats, strict=True)
        ]
        return codec.typed(run(*flat), product.result).reshape(shape)
