"""Translates PyPTO's sorts into IR. The parameters are named as in `compute_ops`.

Sorted data is a row of *pairs*: a value in each even column, and in the next column the bits of its
32-bit index, typed as FP32.
"""

from functools import reduce
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Value
from tilewright.numerics.formats import FLOAT32
from tilewright.pypto.arguments import OpCall, as_integer
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.index_ops import select_columns
from tilewright.pypto.values import Ref

_GROUP_VALUES = 32
_MERGED_RUNS = 4


def _require_fp32(ref: Ref) -> None:
    if ref.element is not FLOAT32:
        raise RuleViolation("unsupported", f"only FP32 can be sorted, not the {ref}")


def _sorted_pairs(builder: OpBuilder, values: Value, indices: Value, group: int) -> Value:
    """Sort each group of this many neighbouring values, and return them as pairs."""
    *leading, width = values.type.shape
    groups = (values.type.size // group, group)
    values = builder.reshape(values, groups)
    order = builder.emit("argsort", [values], is_free=True)
    indices = builder.emit(
        "gather", [builder.reshape(indices, groups), order], axis=1, is_free=True
    )
    columns = [builder.reshape(x, (*groups, 1)) for x in (builder.emit("sort", [values]), indices)]
    pairs = builder.emit("concat", columns, axis=2, is_free=True)
    return builder.reshape(pairs, (*leading, 2 * width))


def sort_groups(call: OpCall, src: Any, index: Any) -> Ref:
    """Translate `sort32`, which sorts each group of 32 values by itself."""
    builder = call.builder
    kind = call.check_refs(src, index)
    _require_fp32(src)
    if index.element.is_float or index.element.bits != 32:
        raise RuleViolation("dtype", f"the indices must be UINT32, but got {index}")
    if src.shape != index.shape or src.shape[-1] % _GROUP_VALUES:
        message = f"the {src} and the {index} need one shape, whose last axis is a multiple of 32"
        raise RuleViolation("shape", message)
    bits = builder.emit("bitcast", [builder.read(index)], element=FLOAT32, is_free=True)
    return builder.new_ref(kind, _sorted_pairs(builder, builder.read(src), bits, _GROUP_VALUES))


def merge_runs(
    call: OpCall,
    src0: Any,
    src1: Any = None,
    src2: Any = None,
    src3: Any = None,
    exhausted: Any = False,
    block_len: Any = None,
) -> Ref:
    """Translate `mrgsort`, which merges each four runs of one row, or else two to four rows."""
    builder = call.builder
    rows = [row for row in (src0, src1, src2, src3) if row is not None]
    kind = call.check_refs(*rows)
    if exhausted:
        raise RuleViolation("unsupported", "exhausted=True is not supported")
    for row in rows:
        _require_fp32(row)
    if (block_len is None) == (len(rows) == 1):
        raise RuleViolation("unsupported", "pass either one row and block_len, or several rows")

    def join(left: Value, right: Value) -> Value:
        return builder.emit("concat", [left, right], axis=len(src0.shape) - 1, is_free=True)

    pairs = reduce(join, map(builder.read, rows))
    width = pairs.type.shape[-1]
    merged = width if block_len is None else _MERGED_RUNS * as_integer(block_len, "block_len")
    unit = 2 if block_len is None else _MERGED_RUNS * 2 * _GROUP_VALUES
    if merged < 1 or merged % unit or width % merged:
        message = f"a row of {width} columns cannot be merged in groups of {merged}"
        raise RuleViolation(
            "shape", message, "make block_len a multiple of 64 that divides a quarter of the row"
        )
    values, indices = (select_columns(builder, pairs, slice(first, None, 2)) for first in (0, 1))
    return builder.new_ref(kind, _sorted_pairs(builder, values, indices, merged // 2))
