"""Loads a vector loop from the cache, building it if need be, and calls it on a block's columns."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tilewright.cost.codegen.vector.building import (
    VectorLoopRequest,
    build_cache_entry,
    parse_cache_entry,
)
from tilewright.cost.codegen.vector.column_io import ColumnCursor
from tilewright.cost.codegen.vector.emitting import SUCCESS
from tilewright.cost.codegen.vector.graph import LANES, Untraceable
from tilewright.datasets.arrays import Array, allocate
from tilewright.datasets.columns import Repeated, Values
from tilewright.kernels.arithmetic import align_up
from tilewright.runtime import cache, machine_code
from tilewright.runtime.fingerprint import source_digest

_GENERATOR_DIGEST = source_digest(*sorted(Path(__file__).parent.glob("*.py")))


class VectorLoop:
    """A compiled vector loop. Several threads may call it at once."""

    def __init__(self, cache_entry: bytes) -> None:
        """Load the loop. Raises `Untraceable` if the entry records that there is none."""
        self._layout, object_file = parse_cache_entry(cache_entry)
        self._function = machine_code.LoadedFunction(object_file)

    @property
    def has_guards(self) -> bool:
        """Whether a call can return None."""
        return self._layout.has_guards

    @property
    def bytes_per_row(self) -> int:
        """The number of bytes that the loop stores for each row."""
        return sum(np.dtype(dtype).itemsize for dtype in self._layout.output_dtypes.values())

    def __call__(self, columns: Mapping[str, Values], rows: int) -> dict[str, Values] | None:
        """Return the outputs for these columns, or None if any row fails a guard.

        An output that matters on no path is left out.
        """
        layout = self._layout
        full_rows = rows - rows % LANES
        arrays = [
            allocate(full_rows + LANES, dtype, position)
            for position, dtype in enumerate(layout.output_dtypes.values())
        ]
        if full_rows and not self._run(columns, full_rows, arrays):
            return None

        if full_rows < rows:  # A last iteration fills its spare lanes with copies of the last row.
            tail_rows = np.minimum(np.arange(full_rows, full_rows + LANES), rows - 1)
            tail = {name: _gather(columns[name], tail_rows) for name in layout.variable_dtypes}
            if not self._run(tail, LANES, [array[full_rows:] for array in arrays]):
                return None

        outputs: dict[str, Values] = {
            name: array[:rows] for name, array in zip(layout.output_dtypes, arrays, strict=True)
        }
        for name, value in layout.constant_outputs.items():
            outputs[name] = Repeated.constant(value, rows)
        return outputs

    def _run(self, columns: Mapping[str, Values], rows: int, outputs: list[Array]) -> bool:
        """Call the machine code, and return whether every row passed the guards."""
        words = [rows]
        inputs = []  # This keeps the arrays alive while the loop has only their addresses.
        for name, dtype in self._layout.variable_dtypes.items():
            array, cursor = _prepare_input(columns[name], dtype)
            inputs.append(array)
            words += cursor
        words += [array.ctypes.data for array in outputs]
        return self._function(words) == SUCCESS


def _gather(column: Values, rows: Array) -> Array:
    if not isinstance(column, Repeated):
        return column[rows]
    positions = (column.start + rows) // column.stride % len(column.values)
    return column.values[positions]  # type: ignore[no-any-return]


def _prepare_input(column: Values, dtype: str) -> tuple[Array, ColumnCursor]:
    """Return an array from which the loop can read a column, and the cursor that describes it."""
    if not isinstance(column, Repeated):
        array = np.ascontiguousarray(column, dtype)
        period = len(array)
    elif column.stride < LANES:
        # Runs this short are expanded, but only for enough periods to fill an iteration.
        period = align_up(LANES, min(column.stride * len(column.values), column.rows))
        array = column.expanded(dtype, period + LANES)
    else:
        array = np.append(column.values, column.values[0]).astype(dtype)
        return array, ColumnCursor(
            address=array.ctypes.data,
            run_rows=column.stride,
            period=len(column.values),
            first_run_rows=column.stride - column.start,
        )
    return array, ColumnCursor(array.ctypes.data, run_rows=1, period=period, first_run_rows=1)


def vector_loop(request: VectorLoopRequest) -> VectorLoop:
    """Return the loop for a request. Raises `Untraceable` if it has none, which is cached too."""
    identity = (
        f"{request.identity} {dict(request.variables)} {sorted(request.wide_outputs)} "
        f"{request.operations} {_GENERATOR_DIGEST}"
    )

    def load_or_explain() -> VectorLoop | str:
        host_identity = f"{identity} {machine_code.host_identity()}"
        try:
            return VectorLoop(
                cache.load_or_build(host_identity, lambda: build_cache_entry(request))
            )
        except Untraceable as error:
            return str(error)

    loop_or_reason = cache.build_once(identity, load_or_explain)
    if isinstance(loop_or_reason, str):
        raise Untraceable(loop_or_reason)
    return loop_or_reason
