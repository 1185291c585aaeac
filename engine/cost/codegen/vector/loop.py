"""A function of one row as a vector loop: traced and compiled once, and then kept on disk."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.cost.codegen.vector.building import VectorLoopRequest, cache_entry
from tilewright.cost.codegen.vector.graph import LANES, ColumnCursor, Untraceable
from tilewright.datasets.arrays import Array, allocate
from tilewright.datasets.columns import Repeated, Values
from tilewright.runtime import cache, machine_code
from tilewright.runtime.fingerprint import source_digest

_GENERATOR = source_digest(*sorted(Path(__file__).parent.glob("*.py")))


class VectorLoop:
    """Safe to share between threads."""

    def __init__(self, entry: bytes) -> None:
        """Raises `Untraceable` if the cache's entry records that there is no loop."""
        header, _, code = entry.partition(b"\n")
        layout = json.loads(header)
        if "reason" in layout:
            raise Untraceable(layout["reason"])
        self._function = machine_code.LoadedFunction(code)
        self._variables: dict[str, str] = layout["variables"]
        self._constants: dict[str, Any] = layout["constants"]
        self._outputs: dict[str, str] = layout["outputs"]
        """The dtype of each output that varies."""
        self.has_guards: bool = layout["has_guards"]

    @property
    def bytes_a_row(self) -> int:
        return sum(np.dtype(dtype).itemsize for dtype in self._outputs.values())

    def __call__(self, columns: Mapping[str, Values], rows: int) -> dict[str, Values] | None:
        """The outputs, or None if a row fails a guard. One that matters in no row is left out."""
        whole = rows - rows % LANES
        arrays = [
            allocate(whole + LANES, dtype, i) for i, dtype in enumerate(self._outputs.values())
        ]
        if whole and not self._run(columns, whole, arrays):
            return None
        if whole < rows:  # The last iteration fills its spare lanes with the last row.
            last = np.minimum(np.arange(whole, whole + LANES), rows - 1)
            tail = {name: _at(columns[name], last) for name in self._variables}
            if not self._run(tail, LANES, [array[whole:] for array in arrays]):
                return None
        outputs = {name: array[:rows] for name, array in zip(self._outputs, arrays, strict=True)}
        constants = {
            name: Repeated.constant(value, rows) for name, value in self._constants.items()
        }
        return {**outputs, **constants}

    def _run(self, columns: Mapping[str, Values], rows: int, outputs: list[Array]) -> bool:
        """Returns whether every row passed the guards."""
        inputs = [_readable(columns[name], dtype) for name, dtype in self._variables.items()]
        words = [rows, *(word for _, reader in inputs for word in reader)]
        return self._function([*words, *(array.ctypes.data for array in outputs)]) == 0


def _at(column: Values, rows: Array) -> Array:
    if isinstance(column, Repeated):
        return column.values[(column.start + rows) // column.stride % len(column.values)]  # type: ignore[no-any-return]
    return column[rows]


def _readable(column: Values, dtype: str) -> tuple[Array, ColumnCursor]:
    """An array that the loop can read the column from, and how. An axis is kept to one period."""
    stride = remaining = 1
    if not isinstance(column, Repeated):
        array = np.ascontiguousarray(column, dtype)
        period = len(array)
    elif column.stride >= LANES:
        array = np.append(column.values, column.values[0]).astype(dtype)
        stride, period, remaining = column.stride, len(column.values), column.stride - column.start
    else:
        period = min(column.stride * len(column.values), column.rows)
        period *= -(-LANES // period)
        array = column.expanded(dtype, period + LANES)
    return array, ColumnCursor(array.ctypes.data, stride, period, remaining)


def vector_loop(request: VectorLoopRequest) -> VectorLoop:
    """Raises `Untraceable` if there is none. That outcome is cached too."""
    variables, wide = dict(request.variables), sorted(request.wide_outputs)
    identity = f"{request.identity} {variables} {wide} {request.operations} {_GENERATOR}"

    def load() -> VectorLoop | str:
        try:
            on_this_host = f"{identity} {machine_code.host_identity()}"
            return VectorLoop(cache.stored(on_this_host, lambda: cache_entry(request)))
        except Untraceable as error:
            return str(error)

    found = cache.once(identity, load)
    if isinstance(found, str):
        raise Untraceable(found)
    return found
