"""Rewrites a trace so that it reads and writes the caller's arrays tile by tile, for values only.

The interpreter computes 16-bit floats in float32. A tensor that is only loaded from and stored to
need not be widened as a whole: it can stay as its 16-bit codes, and each tile is converted while it
is in the cache. A tile of a tensor that is never written need not be copied either, and a cast that
only feeds stores is fused with them.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import mul, sub
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tilewright.datasets.arrays import Array
from tilewright.ir.movement import window_index
from tilewright.ir.operation import Operation, OpFunction, RunSettings, expand
from tilewright.ir.ops import Op, Shape, Value
from tilewright.ir.table import OPERATIONS
from tilewright.numerics import codec
from tilewright.numerics.formats import FLOAT32


class DirectAccess(NamedTuple):
    """A rewritten trace."""

    ops: list[Op]
    encoded: set[Value]
    """The parameters, and their later contents, whose arrays hold codes."""


def access_directly(ops: Sequence[Op], parameters: Collection[Value]) -> DirectAccess:
    """Rewrite the windows on the parameters, and those that `batching` has merged."""
    owners = {value: value for value in parameters}
    written = set()
    widened = {value for value in parameters if not _is_narrow(value)}
    for op in ops:
        for position, owner in enumerate(map(owners.get, op.operands)):
            if owner is None:
                continue
            if position == 0 and op.name in ("reshape", "insert"):
                owners[op.result] = owner
            elif position or op.name != "window":
                widened.add(owner)
            if op.name == "insert":
                written.add(owner)

    rewritten = []
    for op in ops:
        owner = owners.get(op.operands[0]) if op.operands else None
        is_encoded = owner is not None and owner not in widened
        if op.name == "window" and (owner or "offsets" in op.attrs):
            attrs = {"is_encoded": is_encoded, "is_constant": owner and owner not in written}
            op = replace(op, name="load", attrs=op.attrs | attrs | {"operation": _LOAD})
        elif op.name == "insert" and is_encoded:
            op = replace(op, name="store", attrs=op.attrs | {"operation": _STORE})
        rewritten.append(op)
    return DirectAccess(rewritten, {value for value in owners if owners[value] not in widened})


def fuse_casts_with_stores(ops: Sequence[Op], outputs: Collection[Value]) -> list[Op]:
    """Skip each rounding from float32 whose result is only stored, since a store rounds alike."""
    must_be_rounded = set(outputs)
    fused = []
    for op in reversed(ops):
        is_only_stored = op.result not in must_be_rounded
        if op.name == "store":
            must_be_rounded.add(op.operands[0])
        elif not (is_only_stored and op.name in ("unbatch", "reshape")):
            must_be_rounded.update(op.operands)

        is_rounding = op.name == "cast" and op.attrs["convention"] == codec.NEAREST
        if is_only_stored and is_rounding and op.operands[0].type.element is FLOAT32:
            op = replace(op, name="move")
        fused.append(op)
    return fused[::-1]


def _is_narrow(value: Value) -> bool:
    return value.type.element.is_float and value.type.element.bits == 16


def _load_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Give the window at `offset`, or a batch of those at `offsets`."""
    whole = op.operands[0].type.shape
    offsets = op.attrs.get("offsets", [op.attrs["offset"]])
    indices = [window_index(offset, op.type.shape) for offset in offsets]
    is_encoded = op.attrs["is_encoded"]
    step = _common_step(offsets) if is_encoded or op.attrs["is_constant"] else None

    def evaluate(x: Array) -> Array:
        x = expand(x, whole)
        if step is None:
            tiles = np.concatenate([x[index] for index in indices])
        elif len(indices) == 1:
            tiles = x[indices[0]]
        else:
            strides = (sum(map(mul, step, x.strides[1:])), *x.strides[1:])
            shape = (len(indices), *op.type.shape)
            tiles = as_strided(x[indices[0]], shape, strides, writeable=False)
        return codec.decoded(tiles, op.type.element) if is_encoded else tiles

    return evaluate


def _common_step(offsets: Sequence[Shape]) -> Shape | None:
    """Return the distance from each offset to the next, or None if they are unevenly spaced."""
    steps = {tuple(map(sub, after, before)) for before, after in pairwise(offsets)}
    return None if len(steps) > 1 else next(iter(steps), ())


def _store_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    insert = OPERATIONS["insert"].evaluator(op, settings)
    return lambda target, part: insert(target, codec.codes_of(part, op.type.element))


_LOAD = Operation("load", _load_evaluator)
_STORE = Operation("store", _store_evaluator)
