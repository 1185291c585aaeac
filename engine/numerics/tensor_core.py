"""The value of `a @ b + c`, either rounded once or bit for bit as an H100 or H200 computes it.

This module chooses the path that Triton takes on those GPUs for each combination of formats and
options. `kernels/numerics/tensor_core.py` describes the arithmetic of the tensor core itself.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.kernels.arithmetic import align_up
from tilewright.kernels.numerics import tensor_core as kernels
from tilewright.numerics import codec
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, TFLOAT32, Format
from tilewright.numerics.padding import pad_to_multiples
from tilewright.runtime.native import Native

_stored_exponents = Native(kernels.stored_exponents)
_tensor_core_product = Native(kernels.tensor_core_product)
_fma_chain_product = Native(kernels.fma_chain_product)


class _MmaShape(NamedTuple):
    """How the tensor core's multiply-accumulate treats operands of one width."""

    block_k: int
    """The number of products that it adds in one step."""
    kept_bits: int
    """The bits of each term that it keeps below the alignment exponent."""


_FP8_MMA = _MmaShape(block_k=32, kept_bits=13)
_MMA_BY_OPERAND_BITS = {
    8: _FP8_MMA,
    16: _MmaShape(block_k=16, kept_bits=25),
    TFLOAT32.bits: _MmaShape(block_k=8, kept_bits=25),
}
_FP8_SUM = replace(FLOAT32, name="a sum of FP8 products", fraction_bits=13, bits=22)
"""What a float32 accumulator is truncated to after each block of FP8 products."""

# FP8 operands take the wgmma instruction only if M and the warps are multiples of these.
_WGMMA_ROWS = 64
_WGMMA_WARPS = 4

_CROSS_TERMS = {
    "tf32x3": [(1, 0), (0, 1)],
    "bf16x3": [(1, 0), (0, 1)],
    "bf16x6": [(1, 1), (2, 0), (0, 2), (1, 0), (0, 1)],
}
"""For each split precision, the pieces of (a, b) that are multiplied before (0, 0), in order."""


@dataclass(frozen=True)
class DotInstruction:
    """The formats and options of one `tl.dot`.

    Its methods take batches of matrices with one leading axis, in their formats' compute dtypes.
    """

    a_format: Format
    b_format: Format
    result_format: Format
    input_precision: str = "ieee"
    """How float32 operands are multiplied. It does not affect other formats."""
    max_num_imprecise_acc: int | None = None
    """For FP8 operands, how many products are summed before a true float32 addition."""
    num_warps: int = 4
    is_interleaved: bool = False
    """Whether the operands were widened from 8 bits, and so are taken in the 8-bit order of K."""

    def compute_fast(self, a: Array, b: Array, c: Array | None = None) -> Array:
        """Compute floats in float64 and round once, or compute integers exactly and wrap.

        The leading axes may broadcast.
        """
        if self.a_format is FLOAT32 and self.input_precision == "tf32":
            a = codec.rounded(a, TFLOAT32, codec.TRUNCATING)
            b = codec.rounded(b, TFLOAT32, codec.TRUNCATING)

        is_float = self.result_format.is_float
        if is_float:
            total = a.astype(np.float64) @ b.astype(np.float64)
        else:
            total = self._integer_product(a, b)
        if c is not None:
            total = np.add(total, c, out=total if len(total) >= len(c) else None)

        if is_float:
            return codec.rounded(total, self.result_format)
        return total.astype(self.result_format.compute_dtype)

    def compute_hopper(self, a: Array, b: Array, c: Array) -> Array:
        """Compute the bits that an H100 or H200 gives."""
        if not self.result_format.is_float:
            return self.compute_fast(a, b, c)
        if self.a_format is FLOAT64:
            return _fma_chain(a, b, c)
        if self.a_format is FLOAT32:
            return self._float32_product(a, b, c)
        if self.a_format.bits == 8:
            return self._fp8_product(a, b, c)
        if self.is_interleaved:
            a, b = _interleave_k(a, b)
        return self._run_tensor_core(a, b, c)

    def _integer_product(self, a: Array, b: Array) -> Array:
        """Return `a @ b` as int64. BLAS computes it in float64 if every sum fits that exactly."""
        sum_bits = self.a_format.bits + self.b_format.bits + b.shape[-2].bit_length()
        dtype = np.float64 if sum_bits <= FLOAT64.fraction_bits + 1 else np.int64
        return (a.astype(dtype) @ b.astype(dtype)).astype(np.int64)

    def _float32_product(self, a: Array, b: Array, c: Array) -> Array:
        if self.input_precision == "ieee":
            return _fma_chain(a, b, c)
        if self.input_precision == "tf32":
            return self._with_operands(TFLOAT32)._run_tensor_core(_to_tf32(a), _to_tf32(b), c)

        # Each operand is split into a sum of narrower pieces, of which piece 0 is the largest.
        is_tf32 = self.input_precision == "tf32x3"
        split = _split_into_tf32 if is_tf32 else _split_into_bfloat16
        narrow = self._with_operands(TFLOAT32 if is_tf32 else BFLOAT16)
        a_pieces = split(a)
        b_pieces = split(b)
        total = np.zeros_like(c)
        for i, j in _CROSS_TERMS[self.input_precision]:
            total = narrow._run_tensor_core(a_pieces[i], b_pieces[j], total)
        total = np.where(np.isnan(total), 0, total)  # The small pieces of an Inf are NaN.
        return narrow._run_tensor_core(a_pieces[0], b_pieces[0], total) + c

    def _fp8_product(self, a: Array, b: Array, c: Array) -> Array:
        _, m, k = a.shape
        if m % _WGMMA_ROWS or self.num_warps % _WGMMA_WARPS:
            return self._with_operands(FLOAT16)._run_tensor_core(*_interleave_k(a, b), c)

        limit = self.max_num_imprecise_acc
        if self.result_format is not FLOAT32 or limit is None or limit > k:
            return self._run_tensor_core(a, b, c)
        step = align_up(max(limit, 1), _FP8_MMA.block_k)
        for start in range(0, k, step):
            chunk = slice(start, start + step)
            c = c + self._run_tensor_core(a[..., chunk], b[:, chunk], np.zeros_like(c))
        return c

    def _with_operands(self, element: Format) -> "DotInstruction":
        return replace(self, a_format=element, b_format=element)

    def _run_tensor_core(self, a: Array, b: Array, c: Array) -> Array:
        mma = _MMA_BY_OPERAND_BITS[self.a_format.bits]
        if self.result_format is FLOAT16:
            target = codec.cast_target_fields(FLOAT16)
        else:
            target = codec.cast_target_fields(
                _FP8_SUM if mma is _FP8_MMA else FLOAT32, codec.TRUNCATING
            )

        _, m, k = a.shape
        n = c.shape[-1]
        out = np.array(c, np.float64, order="C")
        alignment_scratch = np.empty(n, np.int32)
        scale_scratch = np.empty(n, np.float64)
        _tensor_core_product(
            *_values_and_exponents(a, self.a_format),
            *_values_and_exponents(b, self.b_format),
            out.reshape(-1),
            alignment_scratch,
            scale_scratch,
            target,
            m,
            k,
            mma.block_k,
            mma.kept_bits,
        )
        return out.astype(np.float32)


def _fma_chain(a: Array, b: Array, c: Array) -> Array:
    _, m, k = a.shape
    out = np.array(c, a.dtype, order="C")
    _fma_chain_product(a.ravel(), b.ravel(), out.reshape(-1), m, k, b.shape[-1])
    return out


def _values_and_exponents(x: Array, element: Format) -> tuple[Array, Array]:
    """Return an operand as flat float64 values, and the exponents that they are stored with."""
    values = np.array(x, np.float64, order="C").reshape(-1)
    exponents = np.empty(values.shape, np.int32)
    _stored_exponents(values, exponents, element.least_exponent)
    return values, exponents


def _to_tf32(x: Array) -> Array:
    """Clear the low 13 bits of float32 values as the device does, even those of a NaN."""
    return codec.decoded(np.ascontiguousarray(x).view(np.uint32), TFLOAT32)


def _split_into_tf32(x: Array) -> list[Array]:
    high = codec.rounded(x, TFLOAT32, Convention("round", "nonfinite"))
    return [high, _to_tf32(x - high)]


def _split_into_bfloat16(x: Array) -> list[Array]:
    high = codec.rounded(x, BFLOAT16)
    remainder = x - high
    middle = codec.rounded(remainder, BFLOAT16)
    return [high, middle, codec.rounded(remainder - middle, BFLOAT16)]


def _interleave_k(a: Array, b: Array) -> tuple[Array, Array]:
    """Put K in the order of widened 8-bit operands: in each 32, first those with k % 4 < 2."""
    block_k = _FP8_MMA.block_k
    a = pad_to_multiples(a, block_k)
    b = pad_to_multiples(b, block_k, 1)
    order = np.arange(a.shape[-1]).reshape(-1, block_k // 4, 2, 2).swapaxes(1, 2).ravel()
    return a[..., order], b[:, order]
