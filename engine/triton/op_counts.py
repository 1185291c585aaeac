"""What `cost` counts of a Triton kernel, by source line."""

import json
from collections import Counter, defaultdict

import numpy as np

from tilewright.core.text_layout import plural, printable, table
from tilewright.datasets.arrays import Array
from tilewright.ir.ops import Op
from tilewright.ir.table import OPERATIONS
from tilewright.numerics.formats import Format

JSON_VERSION = 1
COUNTS = (
    "operations",
    "float_elements",
    "integer_elements",
    "products",
    "multiply_adds",
    "bytes_loaded",
    "bytes_stored",
    "masked_lanes",
)
_MOVES = ("constant", "move", "broadcast", "reshape", "transpose", "concat", "window")


class OpCounts:
    """Print it, or read `totals` and `to_dict()`. These are counts, and no times."""

    def __init__(self, label: str, programs: int) -> None:
        self._label, self._programs = label, programs
        self._counts: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)

    def _at(self, op: Op) -> Counter[str]:
        file, _, line = op.location.source.rpartition(":")[0].rpartition(":")
        return self._counts[(file, int(line)) if line.isdecimal() else ("line", op.location.line)]

    def count(self, op: Op, runners: int) -> None:
        """A statement may be several ops, of which the last stands for it."""
        counts = self._at(op)
        if not op.attrs.get("ends_statement"):
            return
        counts["operations"] += runners
        if op.name == "dot":
            counts["products"] += runners
            counts["multiply_adds"] += runners * op.type.size * op.operands[0].type.shape[-1]
        elif (op.name in OPERATIONS or "operation" in op.attrs) and op.name not in _MOVES:
            kind = max(
                (value.type for value in (*op.operands, op.result)),
                key=lambda each: (each.size, each.element.is_float),
            )
            counts["float_elements" if kind.element.is_float else "integer_elements"] += (
                runners * kind.size
            )

    def access(self, op: Op, index: Array, times: int, element: Format) -> None:
        counts, on = self._at(op), int(np.count_nonzero(index >= 0))
        counts["masked_lanes"] += times * (index.size - on)
        for name, other in (("bytes_loaded", "store"), ("bytes_stored", "load")):
            counts[name] += times * on * element.code_dtype.itemsize * (op.name != other)

    @property
    def totals(self) -> dict[str, int]:
        return {name: sum(counts[name] for counts in self._counts.values()) for name in COUNTS}

    def _rows(self) -> list[tuple[str, list[int]]]:
        rows = [
            (f"{file}:{line}", [counts[name] for name in COUNTS])
            for (file, line), counts in sorted(self._counts.items())
        ]
        return [row for row in rows if any(row[1])]

    def to_dict(self) -> dict[str, object]:
        lines = [
            {"source": place} | dict(zip(COUNTS, counts, strict=True))
            for place, counts in self._rows()
        ]
        return {"version": JSON_VERSION, "programs": self._programs, **self.totals, "lines": lines}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __str__(self) -> str:
        rows = [*self._rows(), ("total", list(self.totals.values()))]
        cells = [
            (place, *(f"{count:,}" if count else "" for count in counts)) for place, counts in rows
        ]
        head = printable(f"{self._label}: counts over {plural(self._programs, 'program')}")
        return f"{head}\n{table([('source', *COUNTS), *cells], range(1, 9), '  ')}"

    __repr__ = __str__
