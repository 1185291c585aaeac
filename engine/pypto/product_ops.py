"""Translates PyPTO's matrix products into IR. The parameters are named as in `compute_ops`."""

from dataclasses import replace
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.operation import broadcast_shape, widest_format
from tilewright.ir.ops import Shape, Value
from tilewright.ir.table import OPERATIONS
from tilewright.numerics.formats import FLOAT32, INT32, Format
from tilewright.pypto.arguments import OpCall, as_dtype
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.compute_ops import require_same_dtype
from tilewright.pypto.values import L0C, TILE, Ref, Symbol, Unsure, squeeze
from tilewright.pypto.windows import at_least_one, boxed_ref


def matmul(
    call: OpCall,
    lhs: Any,
    rhs: Any,
    out_dtype: Any = None,
    a_trans: Any = False,
    b_trans: Any = False,
) -> Ref:
    """Translate `matmul` and `batch_matmul`. As in NumPy, an operand of one axis is a vector."""
    call.check_operands(lhs, rhs)
    element = _product_dtype(lhs, rhs, None, as_dtype(out_dtype) if out_dtype else None)
    result = _multiply(call.builder, *_as_matrices(lhs, rhs, a_trans, b_trans), element)
    rank = len(result.shape)
    dropped = [axis for axis, x in ((rank - 2, lhs), (rank - 1, rhs)) if len(x.shape) == 1]
    kept = [axis for axis in range(rank) if axis not in dropped]
    return result.with_axes(kept or [0]) if dropped else result


def matmul_acc(
    call: OpCall,
    acc: Any,
    lhs: Any,
    rhs: Any,
    a_trans: Any = False,
    b_trans: Any = False,
    init_cond: Any = False,
) -> Ref:
    """Translate `matmul_acc`, whose product replaces the accumulator if `init_cond` holds."""
    call.check_operands(acc, lhs, rhs)
    element = _product_dtype(lhs, rhs, acc, None)
    left, right = _as_matrices(lhs, rhs, a_trans, b_trans)
    adds = isinstance(init_cond, Symbol) or not init_cond
    result = _multiply(call.builder, left, right, element, acc, adds)
    if acc.kind == TILE and acc.storage.space == L0C and not acc.is_whole:
        # The cube accumulates into a window of a larger accumulator in place.
        call.builder.write(acc, result.storage.value)
        call.builder.ops[-1].attrs["is_free"] = True
    return result


def matmul_bias(call: OpCall, lhs: Any, rhs: Any, bias: Any) -> Ref:
    """Translate `matmul_bias`, which adds a row to every row of a product."""
    builder = call.builder
    call.check_operands(lhs, rhs, bias)
    if bias.shape != (1, rhs.shape[-1]):
        raise RuleViolation("shape", f"the bias must be [1, {rhs.shape[-1]}], but got {bias}")
    shape = (lhs.shape[0], rhs.shape[-1])
    rows = builder.emit("broadcast", [builder.read(bias)], L0C, shape=shape, is_free=True)
    acc = replace(builder.new_ref(TILE, rows), valid=(lhs.valid[0], rhs.valid[-1]))
    return matmul_acc(call, acc, lhs, rhs)


def _accumulator_dtype(lhs: Ref, rhs: Ref) -> Format:
    return FLOAT32 if lhs.element.is_float or rhs.element.is_float else INT32


def _product_dtype(lhs: Ref, rhs: Ref, acc: Ref | None, requested: Format | None) -> Format:
    """Return the dtype of a matrix product, and check `acc` and `out_dtype` against it.

    A product of tiles always has the accumulator's dtype. A product of tensors has the dtype that
    is requested, or else that of its operands, unless it is added to a 32-bit `acc`.
    """
    accumulator = _accumulator_dtype(lhs, rhs)
    if lhs.kind == TILE:
        require_same_dtype(lhs, rhs)
        element = accumulator
    elif acc and acc.element is accumulator:
        element = accumulator
    else:
        element = requested or widest_format([lhs.element, rhs.element], {})

    product = f"the product of {lhs} and {rhs} is {element}"
    if acc and acc.element is not element:
        raise RuleViolation("dtype", f"{product}, so it cannot be added to the {acc}")
    if requested and requested is not element:
        raise RuleViolation("dtype", f"{product}, so out_dtype cannot be {requested}")
    return element


def _as_matrices(lhs: Ref, rhs: Ref, a_trans: Any, b_trans: Any) -> tuple[Ref, Ref]:
    """Return views of the operands that have at least two axes, transposed as asked."""

    def oriented(x: Ref, is_transposed: Any, vector_axes: list[int | None]) -> Ref:
        rank = len(x.shape)
        if rank == 1:
            return x.with_axes(vector_axes)
        return x.with_axes([*range(rank - 2), rank - 1, rank - 2]) if is_transposed else x

    return oriented(lhs, a_trans, [None, 0]), oriented(rhs, b_trans, [0, None])


def _multiply(
    builder: OpBuilder,
    lhs: Ref,
    rhs: Ref,
    element: Format,
    acc: Ref | None = None,
    adds: bool = False,
) -> Ref:
    """Emit `lhs @ rhs` over the valid boxes. With `acc`, the result has its shape and its box."""
    batch = broadcast_shape([lhs.shape[:-2], rhs.shape[:-2]], {})
    shape = (*batch, *OPERATIONS["dot"].shape([lhs.shape[-2:], rhs.shape[-2:]], {}))
    rows, depth = lhs.valid[-2:]
    if depth > rhs.valid[-2] and Unsure.BOX not in lhs.unsure | rhs.unsure:
        message = f"the left's valid K is {depth}, which exceeds the right's {rhs.valid[-2]}"
        raise RuleViolation("shape", message, "pad the right operand with pl.fillpad")
    box = (*batch, rows, rhs.valid[-1])
    extents = at_least_one(box)

    # A batch of one product is computed as a matrix.
    batch = batch if squeeze(batch) else ()
    m, n = extents[-2:]
    operands = [
        _operand(builder, lhs, batch, (m, depth)),
        _operand(builder, rhs, batch, (depth, n)),
    ]
    if acc:
        _check_accumulator(acc, shape, box, Unsure.BOX in lhs.unsure | rhs.unsure)
        if adds:
            operands.append(_operand(builder, acc, batch, (m, n)))

    # A product that goes from floats to integers, or the reverse, is summed first and then cast.
    accumulator = _accumulator_dtype(lhs, rhs)
    sum_dtype = element if element.is_float == accumulator.is_float else accumulator
    value = builder.emit("dot", operands, L0C, element=sum_dtype, accumulator=FLOAT32)
    value = builder.convert(value, element)
    if not acc:
        return boxed_ref(builder, lhs, builder.reshape(value, extents), shape, box, is_product=True)

    value = builder.reshape(value, (*acc.shape[:-2], m, n))
    if any(map(int.__gt__, acc.valid[-2:], box[-2:])):
        before = builder.read(acc)
        updated = builder.overlay(before, value, L0C, is_free=True)
        value = updated if all(box) else before
    return boxed_ref(builder, lhs, value, acc.shape, acc.valid, is_product=True)


def _check_accumulator(acc: Ref, shape: Shape, box: Shape, is_box_unsure: bool) -> None:
    if acc.shape[-2:] != shape[-2:] or squeeze(acc.shape) != squeeze(shape):
        message = f"the accumulator is {list(acc.shape)}, but the product is {list(shape)}"
        raise RuleViolation("shape", message, "give the accumulator the product's shape")
    if any(map(int.__lt__, acc.valid[-2:], box[-2:])) and not is_box_unsure:
        message = f"the accumulator's valid box {list(acc.valid)} must contain {list(box)}"
        raise RuleViolation("shape", message)


def _operand(builder: OpBuilder, ref: Ref, batch: Shape, matrix: Shape) -> Value:
    """Return the first rows and columns of each matrix of an operand, broadcast over the batch."""
    if not all(matrix):  # A sum of no terms is 0.
        return builder.constant(0, ref.element, (*batch, *at_least_one(matrix)))
    value = builder.read(ref, box=(*ref.shape[:-2], *matrix))
    if not batch:
        return builder.reshape(value, matrix)
    return builder.emit("broadcast", [value], shape=(*batch, *matrix), is_free=True)
