"""Translates the PyPTO operations that make indices, or that gather and scatter by them, into IR.

The parameters are named as in `compute_ops`. An index that is out of range makes a run fail.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.elementwise import COMPARISONS
from tilewright.ir.ops import MAX_ELEMENTS, Shape, Type, Value
from tilewright.numerics.formats import INT32, Format
from tilewright.pypto import windows
from tilewright.pypto.arguments import (
    OpCall,
    as_axis,
    as_choice,
    as_dtype,
    as_integer,
    as_integers,
    as_shape,
)
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.memory_ops import require_kind
from tilewright.pypto.scalar_ops import known_array
from tilewright.pypto.values import TENSOR, TILE, UB, Ref, Symbol, Unsure, describe
from tilewright.pypto.windows import boxed_ref, read_valid

_MASK_PATTERNS = {
    "P0101": slice(0, None, 2),
    "P1010": slice(1, None, 2),
    "P0001": slice(0, None, 4),
    "P0010": slice(1, None, 4),
    "P0100": slice(2, None, 4),
    "P1000": slice(3, None, 4),
    "P1111": slice(0, None, 1),
}
"""The columns that each member of `MaskPattern` selects. PyPTO numbers them from 1."""


def _table(builder: OpBuilder, values: Any, element: Format, shape: Shape) -> Value:
    """Return a constant whose elements differ."""
    array = np.broadcast_to(values, shape).astype(element.compute_dtype)
    return builder.emit("constant", [], values=array, element=element, shape=shape)


def _small_shape(builder: OpBuilder, shape: Any) -> Shape:
    extents = as_shape(shape)
    if math.prod(extents) > MAX_ELEMENTS:
        raise builder.limit_error(f"{list(extents)} is past the limit of {MAX_ELEMENTS:,} elements")
    return extents


def arange(
    call: OpCall, start: Any, shape: Any, dtype: Any = INT32, descending: Any = False
) -> Ref:
    """Translate `arange` and `ci`, which count along the last axis."""
    builder = call.builder
    extents = _small_shape(builder, shape)
    element = as_dtype(dtype)
    if math.prod(extents[:-1]) != 1 or extents[-1] == 1:
        message = f"only the last axis must be longer than 1, but the shape is {list(extents)}"
        raise RuleViolation("shape", message)
    if element.is_float or element.bits not in (16, 32):
        raise RuleViolation(
            "dtype", f"the dtype must be an integer of 16 or 32 bits, not {element}"
        )
    kind = call.required_kind or TENSOR
    if isinstance(start, Symbol):
        return builder.new_ref(kind, builder.opaque(Type(element, extents), UB))
    counts = as_integer(start, "the start") + np.arange(extents[-1]) * (-1 if descending else 1)
    return builder.new_ref(kind, _table(builder, counts, element, extents))


def triangle(
    call: OpCall,
    diagonal: Any,
    shape: Any,
    valid_shape: Any = None,
    dtype: Any = INT32,
    upper: Any = False,
) -> Ref:
    """Translate `tri`, which gives 1 on and below a diagonal, or on and above it."""
    builder = call.builder
    extents = _small_shape(builder, shape)
    if len(extents) != 2:
        raise RuleViolation("shape", f"the shape must have two axes, not {list(extents)}")
    offset = 0 if isinstance(diagonal, Symbol) else as_integer(diagonal, "the diagonal")
    rows, columns = np.indices(extents)
    is_set = columns >= rows + offset if upper else columns <= rows + offset
    result = builder.new_ref(TILE, _table(builder, is_set, as_dtype(dtype), extents))
    return windows.take_window(builder, result, (0, 0), extents, valid_shape)


def _emit_indexed(builder: OpBuilder, name: str, operands: list[Value], axis: int) -> Value:
    """Emit a `gather` or a `scatter`, whose second operand is its indices."""
    if operands[1].type.element.is_float:
        raise RuleViolation("dtype", f"the indices must be integers, not {operands[1].type}")
    place = f"{builder.file}:{builder.location.line}"
    return builder.emit(name, operands, axis=axis, failure_place=place)


def _flat(builder: OpBuilder, value: Value) -> Value:
    return builder.reshape(value, (value.type.size,))


def _row_indices(builder: OpBuilder, rows: Value, width: int) -> Value:
    """Return indices that pick whole rows of this width."""
    column = builder.reshape(rows, (rows.type.size, 1))
    return builder.emit("broadcast", [column], shape=(rows.type.size, width), is_free=True)


def gather(
    call: OpCall,
    tile: Any,
    dim: Any = None,
    index: Any = None,
    mask_pattern: Any = None,
    output_dtype: Any = None,
    kvalue: Any = None,
    cmp_mode: Any = None,
    out_cols: Any = None,
    offset: Any = 0,
    count_dtype: Any = INT32,
) -> Any:
    """Translate the four forms of `gather`: along an axis, flat, by a pattern and by comparison."""
    builder = call.builder
    call.check_refs(tile)
    if mask_pattern is not None:
        return gather_mask(call, tile, mask_pattern, output_dtype)
    if kvalue is not None:
        if offset:
            raise RuleViolation("unsupported", "the argument offset is not supported")
        return _gather_matches(call, tile, kvalue, cmp_mode, out_cols, as_dtype(count_dtype))

    is_flat = isinstance(dim, Ref) or dim is None  # The tile form is `gather(x, indices, tmp)`.
    indices = dim if isinstance(dim, Ref) else index
    call.check_refs(tile, indices)
    positions = read_valid(builder, indices)
    if is_flat:
        operands = [_flat(builder, builder.read(tile)), _flat(builder, positions)]
        value = builder.reshape(_emit_indexed(builder, "gather", operands, 0), positions.type.shape)
    else:
        axis = as_axis(dim, tile)
        others = [i for i in range(len(tile.shape)) if i != axis]
        if len(indices.shape) != len(tile.shape) or any(
            indices.shape[i] > tile.shape[i] for i in others
        ):
            message = f"the {indices} must fit the {tile} on every axis but axis {axis}"
            raise RuleViolation("shape", message)
        box = positions.type.shape
        source = builder.read(tile, box=(*box[:axis], tile.shape[axis], *box[axis + 1 :]))
        value = _emit_indexed(builder, "gather", [source, positions], axis)
    return boxed_ref(builder, tile, value, indices.shape, indices.valid)


def _pattern_columns(pattern: Any, ref: Ref) -> slice:
    columns = _MASK_PATTERNS[as_choice(pattern, ("", *_MASK_PATTERNS), "mask pattern")]
    if ref.shape[-1] % columns.step:
        message = f"the last axis of the {ref} must be a multiple of {columns.step}"
        raise RuleViolation("shape", message)
    return columns


def select_columns(builder: OpBuilder, value: Value, columns: slice) -> Value:
    """Return every second or fourth column of a value."""
    *leading, width = value.type.shape
    groups = builder.reshape(value, (value.type.size // columns.step, columns.step))
    chosen = builder.crop(groups, (groups.type.shape[0], 1), (0, columns.start))
    if chosen.origin and chosen is not groups:
        chosen.origin.attrs["unpriced"] = "picking columns by a pattern"
    return builder.reshape(chosen, (*leading, width // columns.step))


def gather_mask(call: OpCall, tile: Any, mask_pattern: Any, output_dtype: Any = None) -> Ref:
    """Translate `gather_mask`. An `output_dtype` reinterprets the bits of the columns."""
    builder = call.builder
    kind = call.check_refs(tile)
    columns = _pattern_columns(mask_pattern, tile)
    value = select_columns(builder, builder.read(tile), columns)
    element = tile.element if output_dtype is None else as_dtype(output_dtype)
    if element.bits != tile.element.bits:
        raise RuleViolation("dtype", f"output_dtype must be as wide as the {tile}, not {element}")
    if element is not tile.element:
        value = builder.emit("bitcast", [value], element=element, is_free=True)
    valid = (*tile.valid[:-1], len(range(tile.valid[-1])[columns]))
    return replace(builder.new_ref(kind, value), valid=valid)


def _gather_matches(
    call: OpCall, tile: Ref, threshold: Any, mode: Any, out_cols: Any, count_dtype: Format
) -> tuple[Ref, Ref]:
    """Return the columns of each row at which a comparison holds, and their counts."""
    builder = call.builder
    if len(tile.shape) != 2:
        raise RuleViolation("shape", f"the operand must have two axes, but got {tile}")
    shape = as_shape((tile.shape[0], out_cols))
    operands = [read_valid(builder, tile), builder.constant(threshold, tile.element)]
    test = as_choice(mode, list(COMPARISONS), "cmp_mode")
    matches = builder.emit("compare", operands, test=test, element=INT32)
    counts = builder.emit("reduce", [matches], combine="add", axis=1, keepdims=True)

    rows, width = matches.type.shape
    used = (rows, min(width, shape[1]))
    columns = builder.crop(builder.emit("argsort", [matches], is_stable=True), used)
    places = _table(builder, np.arange(used[1]), INT32, used)
    is_used = builder.emit("compare", [places, counts], test="lt")
    unused = builder.emit("undefined", [], element=INT32, shape=used)
    listed = builder.pad(builder.emit("select", [is_used, columns, unused]), shape)
    counts = builder.pad(
        builder.reshape(builder.convert(counts, count_dtype), (1, rows)), (1, shape[0])
    )
    results = builder.new_ref(tile.kind, listed), builder.new_ref(tile.kind, counts)
    known = known_array(builder, counts)
    if known is not None and known.max() > shape[1]:
        raise RuleViolation(
            "bounds", f"a row has {known.max()} matches, but out_cols is {shape[1]}"
        )
    return results


def scatter(
    call: OpCall,
    tile: Any,
    dim: Any = -1,
    index: Any = None,
    src: Any = None,
    mask_pattern: Any = None,
    dst: Any = None,
) -> Ref:
    """Translate `scatter`, by indices along the last axis or by a pattern. It returns a copy."""
    builder = call.builder
    if mask_pattern is not None:
        kind = call.check_refs(tile, dst)
        columns = np.arange(dst.shape[-1])[_pattern_columns(mask_pattern, dst)]
        if tile.shape != (*dst.shape[:-1], len(columns)):
            raise RuleViolation("shape", f"the {tile} does not fill that pattern in the {dst}")
        target, source = dst, tile
        positions = _table(builder, columns, INT32, tile.shape)
    else:
        kind = call.check_refs(tile, index, src)
        is_last = len(tile.shape) == 2 and as_axis(dim, tile) == 1
        if not is_last or index.shape != src.shape or index.shape[:-1] > tile.shape[:-1]:
            message = f"cannot scatter the {src} by the {index} along axis {dim} of the {tile}"
            raise RuleViolation("shape", message, "scatter along the last of two axes")
        target, source = tile, src
        positions = read_valid(builder, index)

    _require_dtype_of(target, source)
    whole = builder.read(target)
    box = positions.type.shape
    rows = builder.crop(whole, (*box[:-1], target.shape[-1]))
    operands = [rows, positions, builder.read(source, box=box)]
    rows = _emit_indexed(builder, "scatter", operands, len(box) - 1)
    result = builder.new_ref(kind, builder.overlay(whole, rows, is_free=True))
    return replace(result, valid=target.valid)


def _require_dtype_of(target: Ref, source: Ref) -> None:
    if source.element is not target.element:
        raise RuleViolation("dtype", f"cannot write the {source} into the {target}")


def scatter_rows(call: OpCall, tile: Any, dim: Any, index: Any, src: Any) -> Ref:
    """Translate `scatter_update`, which returns a copy with some rows replaced."""
    builder = call.builder
    kind = call.check_refs(tile, index, src)
    _require_dtype_of(tile, src)
    width = tile.shape[-1]
    count = math.prod(index.shape)
    if dim != -2 or src.shape[-1] != width or math.prod(src.shape) != count * width:
        message = f"the {src} must have a row of the {tile} for each element of the {index}"
        raise RuleViolation("shape", message, "also pass dim=-2")
    operands = [
        builder.reshape(builder.read(tile), (math.prod(tile.shape[:-1]), width)),
        _row_indices(builder, builder.read(index), width),
        builder.reshape(builder.read(src), (count, width)),
    ]
    value = _emit_indexed(builder, "scatter", operands, 0)
    return builder.new_ref(kind, builder.reshape(value, tile.shape))


def scatter_to_tensor(call: OpCall, tile: Any, index: Any, output_tensor: Any) -> Ref:
    """Translate `mscatter`, which writes each element at a flat position of a tensor."""
    builder = call.builder
    call.check_refs(tile, index)
    target = require_kind(TENSOR, output_tensor, "the target")
    _require_dtype_of(target, tile)
    if tile.shape != index.shape:
        raise RuleViolation("shape", f"the {index} must have the shape of the {tile}")
    if not all(tile.valid):
        return target
    target = replace(target, unsure=target.unsure | Unsure.OFFSET)  # Only some elements change.
    target.storage.is_added_to |= not target.storage.written
    first_op = len(builder.ops)
    parts = builder.read(target), builder.read(index, box=tile.valid), read_valid(builder, tile)
    builder.write(target, _emit_indexed(builder, "scatter", [_flat(builder, x) for x in parts], 0))
    for op in builder.ops[first_op:]:
        op.attrs["is_free"] = op.name != "scatter"
    return output_tensor  # type: ignore[no-any-return]


def gather_row(
    call: OpCall,
    acc: Any,
    src: Any,
    dst_offset: Any,
    src_offset: Any,
    shape: Any,
    transpose: Any = False,
    valid_shape: Any = None,
) -> Any:
    """Translate `gather_row`, which copies a window of a tensor into `acc`, and returns that."""
    call.check_refs(acc)
    source = require_kind(TENSOR, src, "the source")
    window = windows.take_window(call.builder, source, src_offset, shape, valid_shape)
    if transpose:
        window = window.with_axes(range(len(window.shape))[::-1])
    windows.write_window(call.builder, acc, window, dst_offset, window.valid)
    return acc


def paged_gather(
    call: OpCall,
    src: Any,
    index: Any,
    block_table: Any,
    block_size: Any,
    size: Any,
    max_indices: Any,
    space: Any = None,
    col_off: Any = 0,
    is_trans: Any = False,
    is_b_matrix: Any = False,
) -> Ref:
    """Translate `paged_gather`, which collects the rows of some tokens from a paged cache."""
    builder = call.builder
    kind = call.check_refs(src, index, block_table)
    shape = as_shape((max_indices, size))
    page, first_column = as_integers((block_size, col_off), "the sizes")
    if len(src.shape) != 2 or page < 1 or math.prod(index.shape) > shape[0]:
        message = f"cannot gather {describe(index)} from {describe(src)} into {list(shape)}"
        raise RuleViolation("shape", message)

    tokens = _flat(builder, read_valid(builder, index))
    rows_per_page = builder.constant(page, tokens.type.element)
    pages = builder.emit("div", [tokens, rows_per_page])
    table = _flat(builder, builder.read(block_table))
    shifts = builder.emit("sub", [_emit_indexed(builder, "gather", [table, pages], 0), pages])
    rows = builder.emit("add", [tokens, builder.emit("mul", [shifts, rows_per_page])])
    columns = windows.take_window(builder, src, (0, first_column), (src.shape[0], shape[1]))
    first_op = len(builder.ops)
    operands = [builder.read(columns), _row_indices(builder, rows, shape[1])]
    for op in builder.ops[first_op:]:
        op.attrs["is_free"] = True  # Only the rows that are picked are loaded.
    value = builder.pad(_emit_indexed(builder, "gather", operands, 0), shape)
    return builder.new_ref(kind, builder.transpose(value, (1, 0)) if is_trans else value)
