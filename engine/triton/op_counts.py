"""The result of `cost` for a Triton kernel: counts of its work by source line."""

import json
import re
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from tilewright.core.text_layout import plural, printable, table
from tilewright.datasets.arrays import Array
from tilewright.ir.ops import Location, Op
from tilewright.ir.table import OPERATIONS
from tilewright.numerics.formats import Format

JSON_VERSION = 1
COLUMNS = (
    "operations",
    "float_elements",
    "integer_elements",
    "products",
    "multiply_adds",
    "bytes_loaded",
    "bytes_stored",
    "masked_lanes",
)
_DATA_MOVEMENT_OPS = ("constant", "move", "broadcast", "reshape", "transpose", "concat", "window")
_SOURCE_LOCATION = re.compile(r"(?P<file>.*):(?P<line>\d{1,18}):[^:]*", re.DOTALL)


class _CountedLine(NamedTuple):
    """A line of the Python source or, with "line" in place of the file, of the TTIR text."""

    file: str
    line: int

    @staticmethod
    def of(location: Location) -> "_CountedLine":
        if match := _SOURCE_LOCATION.fullmatch(location.source):
            return _CountedLine(match["file"], int(match["line"]))
        return _CountedLine("line", location.line)


class OpCounts:
    """Counts of a launch's work by source line. They predict no time.

    Print the object for a table, or read `totals` or `to_dict()`.
    """

    def __init__(self, kernel_name: str, instance_count: int) -> None:
        self._kernel_name = kernel_name
        self._instance_count = instance_count
        self._counts: dict[Location, Counter[str]] = defaultdict(Counter)

    def add_op(self, op: Op, invocations: int) -> None:
        """Count an op that has run. Of the ops of one TTIR operation, only the last one counts."""
        if not op.attrs.get("ends_statement"):
            return
        counts = self._counts[op.location]
        counts["operations"] += invocations
        if op.name == "dot":
            counts["products"] += invocations
            counts["multiply_adds"] += invocations * op.type.size * op.operands[0].type.shape[-1]
        elif (
            op.name in OPERATIONS or "operation" in op.attrs
        ) and op.name not in _DATA_MOVEMENT_OPS:
            types = [value.type for value in (*op.operands, op.result)]
            largest = max(types, key=lambda t: (t.size, t.element.is_float))
            column = "float_elements" if largest.element.is_float else "integer_elements"
            counts[column] += invocations * largest.size

    def add_access(self, op: Op, index: Array, repeats: int, element: Format) -> None:
        """Count the lanes of an access that is made `repeats` times. An atomic loads and stores."""
        counts = self._counts[op.location]
        active = int(np.count_nonzero(index >= 0))
        counts["masked_lanes"] += repeats * (index.size - active)
        size_bytes = repeats * active * element.code_dtype.itemsize
        if op.name != "store":
            counts["bytes_loaded"] += size_bytes
        if op.name != "load":
            counts["bytes_stored"] += size_bytes

    @property
    def totals(self) -> dict[str, int]:
        """Each count, summed over all lines."""
        return {name: sum(counts[name] for counts in self._counts.values()) for name in COLUMNS}

    def to_dict(self) -> dict[str, object]:
        """Return the totals, and under "lines" the counts of each source line."""
        lines = [{"source": source, **counts} for source, counts in self._by_line().items()]
        return {
            "version": JSON_VERSION,
            "programs": self._instance_count,
            **self.totals,
            "lines": lines,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __str__(self) -> str:
        rows: list[tuple[str, ...]] = [("source", *COLUMNS)]
        for source, counts in (self._by_line() | {"total": self.totals}).items():
            rows.append((source, *(f"{count:,}" if count else "" for count in counts.values())))
        title = f"{self._kernel_name}: counts over {plural(self._instance_count, 'program')}"
        numeric_columns = range(1, 1 + len(COLUMNS))
        return f"{printable(title)}\n{table(rows, numeric_columns, '  ')}"

    __repr__ = __str__

    def _by_line(self) -> dict[str, dict[str, int]]:
        """Return the counts under each `file:line`, in the order of the source."""
        merged: dict[_CountedLine, Counter[str]] = defaultdict(Counter)
        for location, counts in self._counts.items():
            merged[_CountedLine.of(location)].update(counts)
        return {
            f"{file}:{line}": {name: counts[name] for name in COLUMNS}
            for (file, line), counts in sorted(merged.items())
        }
