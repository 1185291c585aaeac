"""Emits the LLVM IR by which a vector loop reads its input columns and writes its outputs.

An input is usually an axis of a grid, in which each value lasts for a *run* of rows and the values
repeat with a *period*. The loop reads such a column without expanding it. It cuts the rows into
*segments*, within which no column starts a new run or a new period. An iteration then needs only
one plain load for each column: from the column's values, or from a buffer filled with the run's.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tilewright.cost.codegen.vector.graph import LANES, LaneType, Variable
from tilewright.cost.codegen.vector.llvm_builder import (
    LlvmBuilder,
    VectorOperand,
    memory_element,
    vector_type,
)

NONTEMPORAL_METADATA = "!0 = !{i32 1}"
"""The line that a module needs for the stores that bypass the cache."""

_LANE_NUMBERS = VectorOperand("i8", "<" + ", ".join(f"i8 {lane}" for lane in range(LANES)) + ">")


class ColumnCursor(NamedTuple):
    """The words that tell the loop how to read one input column."""

    address: int
    """The address of the values. If they repeat, enough follow the period to fill one load."""
    run_rows: int
    """The number of rows for which each value lasts. It is either 1, or at least `LANES`."""
    period: int
    """The number of values after which the loop starts again at the first."""
    first_run_rows: int
    """The number of rows for which the first value lasts."""


class InputEmitter:
    """An emitter of the IR that reads one input column. It must be created in the entry block."""

    def __init__(self, code: LlvmBuilder, variable: Variable, words: Iterator[str]) -> None:
        """Take the fields of the column's `ColumnCursor` from `words`."""
        self._code = code
        self._variable = variable
        self._element = memory_element(variable.dtype)
        address = next(words)
        self._run_rows = next(words)
        self._period = next(words)
        first_run_rows = next(words)

        self._values = code.to_pointer(address)
        self._has_runs = code.scalar("icmp ne", self._run_rows, 1)
        self._elements_per_iteration = code.scalar_select(self._has_runs, 0, LANES)
        self._index = code.stack_slot("index", "i64", 0)
        self._rows_left = code.stack_slot("rows_left_in_run", "i64", first_run_rows)
        self._run_buffer = code.stack_slot("run", vector_type(self._element), "zeroinitializer")
        self._read_pointer = code.stack_slot("read_pointer", "ptr", "null")

    def start_segment(self) -> str:
        """Prepare to read a segment, and return the most rows that this column allows it."""
        code = self._code
        index = code.read(self._index)
        rows_left = code.read(self._rows_left)
        address = code.element_address(self._values, self._element, index)
        code.write(self._read_pointer, address)
        with code.if_then(self._has_runs):
            self._fill_run_buffer(address, rows_left)
            code.write(self._read_pointer, self._run_buffer.address)

        # A segment is a whole number of iterations. It takes at least one, in which a run may end.
        rows_to_period = code.scalar("add", code.scalar("sub", self._period, index), LANES - 1)
        rows_to_run_end = code.scalar("smax", rows_left, LANES)
        rows = code.scalar_select(self._has_runs, rows_to_run_end, rows_to_period)
        return code.scalar("and", rows, -LANES)

    def _fill_run_buffer(self, address: str, rows_left: str) -> None:
        """Fill the lanes with the current run's value, and any past its end with the next value."""
        code = self._code
        current = self._broadcast_value(address, 0)
        following = self._broadcast_value(address, 1)
        lanes_in_run = code.assign(f"trunc i64 {code.scalar('smin', rows_left, LANES)} to i8")
        is_in_run = code.compare("slt", _LANE_NUMBERS, code.broadcast("i8", lanes_in_run))
        code.write(self._run_buffer, code.select(is_in_run, current, following).text)

    def _broadcast_value(self, base: str, index: int) -> VectorOperand:
        code = self._code
        value = code.load(code.element_address(base, self._element, index), self._element)
        return code.broadcast(self._element, value)

    def load_lanes(self) -> VectorOperand:
        """Read one iteration's values, and convert them to the variable's lane type."""
        code = self._code
        address = code.read(self._read_pointer)
        next_address = code.element_address(address, self._element, self._elements_per_iteration)
        code.write(self._read_pointer, next_address)

        values = VectorOperand(self._element, code.load(address, vector_type(self._element)))
        lane_type = self._variable.lane_type
        if lane_type is LaneType.FLOAT64:
            return values
        is_signed = np.dtype(self._variable.dtype).kind == "i"
        return code.resize(values, lane_type.value, is_signed)

    def end_segment(self, rows: str) -> None:
        """Advance the position in the run and in the period by a segment's rows."""
        code = self._code
        rows_left = code.scalar("sub", code.read(self._rows_left), rows)
        run_has_ended = code.scalar("icmp sle", rows_left, 0)
        next_run_rows = code.scalar_select(run_has_ended, self._run_rows, 0)
        code.write(self._rows_left, code.scalar("add", rows_left, next_run_rows))

        runs_passed = code.scalar_select(run_has_ended, 1, 0)
        values_passed = code.scalar_select(self._has_runs, runs_passed, rows)
        index = code.scalar("add", code.read(self._index), values_passed)
        is_past_period = code.scalar("icmp sge", index, self._period)
        wrap = code.scalar_select(is_past_period, self._period, 0)
        code.write(self._index, code.scalar("sub", index, wrap))


class OutputEmitter:
    """An emitter of the IR that collects one output's lanes in an accumulator, and stores them.

    It must be created in the entry block. The accumulator starts every iteration at zero.
    """

    def __init__(self, code: LlvmBuilder, dtype: str, integer_type: LaneType, address: str) -> None:
        """An int64 output is collected as `integer_type`, and widened only when it is stored."""
        self._code = code
        self._stored_element = memory_element(dtype)
        self._element = integer_type.value if dtype == "int64" else self._stored_element
        self._values = code.to_pointer(address)
        self._accumulator = code.stack_slot("output", vector_type(self._element), "zeroinitializer")

    def blend(self, value: VectorOperand, mask: VectorOperand | None) -> None:
        """Set the output in the lanes of `mask`, or in all lanes if there is no mask."""
        code = self._code
        value = code.resize(value, self._element)
        if mask is not None:
            value = code.select(mask, value, self._read_accumulator())
        code.write(self._accumulator, value.text)

    def store_lanes(self, row: str, bypasses_cache: bool) -> None:
        """Store the lanes in the rows from `row` onwards, and clear the accumulator."""
        code = self._code
        lanes = code.resize(self._read_accumulator(), self._stored_element)
        address = code.element_address(self._values, self._stored_element, row)
        is_nontemporal = bypasses_cache and self._stored_element in ("i64", "double")
        attributes = "align 64, !nontemporal !0" if is_nontemporal else "align 1"
        code.emit(f"store {lanes}, ptr {address}, {attributes}")
        code.write(self._accumulator, "zeroinitializer")

    def _read_accumulator(self) -> VectorOperand:
        return VectorOperand(self._element, self._code.read(self._accumulator))
