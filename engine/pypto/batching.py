"""Rewrites a trace so that the iterations of a parallel loop run as one batch, for values only.

Iterations usually do the same things to different windows. Where the op at one position is the same
in several iterations, and needs only such ops or values from before them, one op computes them all
along the leading axis. That follows from the flow of values alone, so no race can make it wrong.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tilewright.ir.operation import Operation, OpFunction, RunSettings
from tilewright.ir.ops import Op, Value

BATCH_ELEMENTS = 1 << 17
"""The size of an iteration's largest value, over a whole batch, that still stays in the cache."""
_IGNORED_ATTRS = {"kernel", "like", "scratch", "number", "values", "offset", "is_free"}


def batch_iterations(
    ops: Sequence[Op], loops: Sequence[Sequence[int]], value_count: int
) -> list[Op]:
    """Return ops that give the same values. Each loop lists the bounds of its iterations."""
    numbers = itertools.count(value_count)
    result: list[Op] = []
    done = 0
    for bounds in sorted(loops, key=lambda bounds: (bounds[0], -bounds[-1])):
        if bounds[0] < done or len(bounds) <= 2:
            continue
        computed = (op for op in ops[bounds[0] : bounds[1]] if op.name not in ("insert", "reshape"))
        size = BATCH_ELEMENTS // max((op.type.size for op in computed), default=1)
        if size < 2:
            continue
        result += ops[done : bounds[0]]
        iterations = [ops[start:stop] for start, stop in itertools.pairwise(bounds)]
        for first in range(0, len(iterations), size):
            result += _merge(iterations[first : first + size], numbers)
        done = bounds[-1]
    return [*result, *ops[done:]]


def _merge(iterations: Sequence[Sequence[Op]], numbers: Iterator[int]) -> list[Op]:
    """Return the batched ops of some iterations, followed by whatever each must do by itself."""
    if len(iterations) == 1:
        return list(iterations[0])
    local = {op.result for ops in iterations for op in ops}
    batches: dict[Value, Value] = {}
    batched = []
    for peers in zip(*iterations, strict=False):
        operands = _common_operands(peers, local, batches)
        merged = None if operands is None else _merged_op(peers, operands, local)
        if merged:
            merged.results = [Value(next(numbers), merged.type)]
            batched.append(merged)
            batches.update((op.result, merged.result) for op in peers)

    for position, ops in enumerate(iterations):
        attrs = {"operation": _UNBATCH, "position": position}
        for op in ops:
            batch = batches.get(op.result)
            batched.append(Op("unbatch", [batch], op.results, attrs, op.location) if batch else op)
    return batched


def _common_operands(
    peers: Sequence[Op], local: set[Value], batches: dict[Value, Value]
) -> list[Value] | None:
    """Return the operands of one op for all of `peers`, or None if they have none in common."""
    operands = [batches.get(value, value) for value in peers[0].operands]
    are_common = all([batches.get(x, x) for x in op.operands] == operands for op in peers[1:])
    return operands if are_common and local.isdisjoint(operands) else None


def _merged_op(peers: Sequence[Op], operands: list[Value], local: set[Value]) -> Op | None:
    """Return one op that does what each of `peers` does, or None if they differ too much."""
    first = peers[0]
    if first.name == "insert":  # It may write in place, so it has to keep its turn.
        return None
    keys = first.attrs.keys() - _IGNORED_ATTRS
    for op in peers[1:]:
        if (op.name, op.type, op.location) != (first.name, first.type, first.location):
            return None
        if any(op.attrs.get(key) != first.attrs[key] for key in keys):
            return None

    merged = replace(first, operands=operands)
    if first.name == "constant":
        values = [np.asarray(op.attrs["values"]) for op in peers]
        return merged if len({each.tobytes() for each in values}) == 1 else None
    offsets = [op.attrs.get("offset") for op in peers]
    if len(set(offsets)) == 1:
        return merged
    if first.operands[0] in local:
        return None
    return replace(merged, attrs=first.attrs | {"offsets": offsets})


def _unbatch_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    position = op.attrs["position"]
    return lambda x: x if len(x) == 1 else x[position : position + 1]


_UNBATCH = Operation("unbatch", _unbatch_evaluator)
