"""Computes values while a program is traced, for the scalars that it reads from tensors.

Such a scalar may decide a branch or an offset, so the trace then holds only for these inputs.
"""

from collections.abc import Callable, Iterable, Sequence
from weakref import WeakSet

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.binding import bind_op
from tilewright.ir.interpreter import last_uses
from tilewright.ir.operation import RunSettings, expand
from tilewright.ir.ops import Op, Value
from tilewright.pypto.values import Storage

ParameterReader = Callable[[Value], Array | None]
"""Returns the initial array of a parameter in its compute dtype, or None if there is none."""


class TraceData:
    """The values of the ops that have been traced so far, computed when one is asked for.

    Attributes:
        arrays_read: The parameters on which the trace may depend, with their arrays.
        storages: The storages in use, whose contents must be kept.
    """

    def __init__(self, ops: Sequence[Op], read_parameter: ParameterReader) -> None:
        self.arrays_read: dict[Value, Array] = {}
        self.storages: WeakSet[Storage] = WeakSet()
        self._ops = ops
        self._read_parameter = read_parameter
        self._done = 0
        self._arrays: dict[Value, Array | None] = {}
        self._kept: set[Value] = set()

    def array(self, value: Value) -> Array | None:
        """Return the elements of a value, or None if it depends on an array that is missing."""
        source = value
        while source.origin and source.origin.name == "reshape":
            source = source.origin.operands[0]
        if source.origin:
            source = value
            if value not in self._arrays:
                self._run_new_ops(value)
        array = self._known(source)
        return None if array is None else expand(array, source.type.shape).reshape(value.type.shape)

    def _known(self, value: Value) -> Array | None:
        if value.origin:
            return self._arrays.get(value)
        if value not in self.arrays_read:
            array = self._read_parameter(value)
            if array is None:
                return None
            self.arrays_read[value] = array
        return self.arrays_read[value][None]

    def _run_new_ops(self, wanted: Value) -> None:
        ops = self._ops[self._done :]
        self._done = len(self._ops)
        kept = {wanted, *(value for each in self.storages for value in _reachable(each))}
        with np.errstate(all="ignore"):
            for op, dead in zip(ops, last_uses(ops, list(kept)), strict=True):
                operands = list(map(self._known, op.operands))
                is_known = all(x is not None for x in operands)
                self._arrays[op.result] = (
                    bind_op(op, RunSettings())(*operands) if is_known else None
                )
                self._free(dead)
        self._free(self._kept - kept)
        self._kept = kept

    def _free(self, values: Iterable[Value]) -> None:
        for value in values:
            if value.type.shape:  # A scalar may be used at any later time.
                self._arrays.pop(value, None)


def _reachable(storage: Storage) -> Iterable[Value]:
    """Yield the values that a later op may get from a storage."""
    yield storage.value
    if storage.value.origin and storage.value.origin.attrs.get("is_padding"):
        yield storage.value.origin.operands[1]
    yield from (each.magnitudes for each in storage.written.values() if each)


def inputs_behind(values: Iterable[Value]) -> list[str]:
    """Return the names of the parameters from which some values are computed."""
    return sorted(value.name for value in ancestors(values) if not value.origin and value.name)


def ancestors(values: Iterable[Value]) -> set[Value]:
    """Return some values, and all that they are computed from."""
    found = set(values)
    pending = list(found)
    while pending:
        origin = pending.pop().origin
        for operand in origin.operands if origin else ():
            if operand not in found:
                found.add(operand)
                pending.append(operand)
    return found
