"""Finds the *suspects*: the ops whose values are faulty only if an output depends on them.

A masked load without `other` is harmless if its undefined lanes are dropped later, and so is an
offset that wraps in a lane that is masked off. So a run only notes such ops. `reruns` then *varies*
them, which means that they give other values, and sees whether the outputs change.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.elementwise import ELEMENTWISE_OPERATIONS
from tilewright.ir.operation import OpFunction, values_of, with_aligned_ranks
from tilewright.ir.ops import Op, Type, Value
from tilewright.numerics.formats import INT32, INT64
from tilewright.triton.dataflow import ACCESSES, Dataflow
from tilewright.triton.frames import ValueFrame

_OTHER_FLOATS = np.array([96.0, -40.0])
"""Every float format holds these. They are finite, so that multiplying by zero still drops them."""
_LANE_BY_LANE = {
    *(operation.name for operation in ELEMENTWISE_OPERATIONS),
    *("cast", "resize", "bitcast", "to_integer", "move", "and", "or", "xor", "shl", "shr", "ushr"),
}
_OFFSET_ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "shl": np.left_shift}
_REARRANGEMENTS = ("broadcast", "reshape", "transpose", "move", "window", "concat")
_SUSPECT_PRODUCT = 2**30
"""A sum of a few terms cannot wrap all the way back into a buffer unless one is this large."""


class Suspicion(NamedTuple):
    """Why an op is a suspect."""

    code: str
    reason: str
    instance: int


@dataclass
class Suspects:
    """The suspects of one run, and those of an earlier run that this one treats differently."""

    varied: Collection[Op] = ()
    indeterminate: Collection[Op] = ()
    """The ops whose undefined lanes get an unbounded tolerance."""
    noted: dict[Op, Suspicion] = field(default_factory=dict)


def other_values(value_type: Type) -> Array:
    """Return what a varied op gives in its undefined lanes. As an index, 1 is seldom a fault."""
    dtype = value_type.element.compute_dtype
    if not value_type.element.is_float:
        return np.ones((1, *value_type.shape), dtype)
    return np.resize(_OTHER_FLOATS, (1, *value_type.shape)).astype(dtype)


def find_leaking_loads(dataflow: Dataflow) -> set[Op]:
    """Return the masked loads without `other` whose undefined lanes may not all be dropped."""
    loads = [op for op in dataflow.named("load") if len(op.operands) == 2]
    return {op for op in loads if _leaks(dataflow, op) and not _checks_boundary(dataflow, op)}


def _checks_boundary(dataflow: Dataflow, load: Op) -> bool:
    """Return whether a load has the mask that Triton makes of a block pointer's `boundary_check`.

    Libraries rely on zeros there. That mask tests whether a 64-bit index is at least 0.
    """

    def conjuncts(op: Op) -> Sequence[Value]:
        return op.operands if op.name in ("and", *_REARRANGEMENTS) else ()

    tests = [x.origin for x in dataflow.sources(load.operands[1:], conjuncts) if x.origin]
    return any(
        op.attrs.get("test") == "ge" and op.operands[0].type.element is INT64 for op in tests
    )


def _leaks(dataflow: Dataflow, load: Op) -> bool:
    mask = load.operands[1]
    seen = {load.result}
    pending = [load.result]
    while pending:
        value = pending.pop()
        for user in dataflow.users[value]:
            if user.name == "hint" or _drops_masked_lanes(user, value, mask):
                continue
            is_lane_by_lane = user.name in _LANE_BY_LANE or "operation" in user.attrs
            if not is_lane_by_lane or user.type.shape != load.type.shape:
                return True
            if user.result not in seen:
                seen.add(user.result)
                pending.append(user.result)
    return False


def _drops_masked_lanes(op: Op, value: Value, mask: Value) -> bool:
    if op.name in ("store", "atomic"):
        return mask in op.operands[2:3]
    if op.name == "load":
        return mask in op.operands[1:2] and value not in op.operands[2:]
    return op.name == "select" and op.operands[0] is mask and op.operands[2] is not value


def find_offset_ops(dataflow: Dataflow) -> set[Op]:
    """Return the ops that compute addresses by plain arithmetic.

    A remainder or a bitwise operation ends the search, since a hash before it may wrap on purpose.
    """

    def is_plain(op: Op) -> bool:
        return op.name in (*_OFFSET_ARITHMETIC, *_REARRANGEMENTS) or _is_widening(op)

    pointers = [op.operands[0] for op in dataflow.named(*ACCESSES)]
    values = dataflow.sources(pointers, lambda op: op.operands if is_plain(op) else ())
    origins = (value.origin for value in values if value.origin and is_plain(value.origin))
    return {op for op in origins if op.type.element is INT32 or _is_widening(op)}


def _is_widening(op: Op) -> bool:
    is_signed_resize = op.name == "resize" and not op.attrs.get("unsigned")
    return is_signed_resize and op.operands[0].type.element is INT32 and op.type.element is INT64


def may_wrap(op: Op, a: Any, b: Any) -> bool:
    """Return whether a product or a shift among the offset ops is large enough to be a suspect."""
    factor = _largest_magnitude(b) if op.name == "mul" else 1 << min(_largest_magnitude(b), 32)
    return _largest_magnitude(a) * factor >= _SUSPECT_PRODUCT


def _largest_magnitude(x: Any) -> int:
    values = values_of(x)
    if values.size == 1:
        return abs(int(values.item()))
    return int(np.abs(values).view(np.uint32).max())


def without_wrapping(
    op: Op,
    run: OpFunction,
    offset_ops: Collection[Op],
    current_frame: Callable[[], ValueFrame],
    on_wrap: Callable[[Op, Array, Array], None],
) -> OpFunction:
    """Return a function for an offset op with which addresses are computed as if in 64 bits.

    An int32 result stays as it is, and its 64-bit twin goes into the frame under the complement of
    its number. The op that widens an offset gives the twin.
    """
    has_twin = [x.origin in offset_ops and x.type.element is INT32 for x in op.operands]
    arithmetic = _OFFSET_ARITHMETIC.get(op.name)
    run_wide = with_aligned_ranks(op, arithmetic) if arithmetic else run

    def run_with_twin(*operands: Array) -> Array:
        frame = current_frame()
        twins: Sequence[Array] = [
            frame[~value.number] if is_twinned else x.astype(np.int64)
            for value, x, is_twinned in zip(op.operands, operands, has_twin, strict=True)
        ]
        if op.name == "resize":
            return twins[0]
        result: Array = run(*operands)
        frame[~op.result.number] = twin = run_wide(*twins)
        if arithmetic and (twin != result).any():
            on_wrap(op, result, twin)
        return result

    return run_with_twin
