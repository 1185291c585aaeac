"""The log of one launch, which names program instances and lanes in its messages."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from tilewright.core.text_layout import printable
from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import WarningLog
from tilewright.ir.ops import Location, Op, Shape
from tilewright.triton.frames import ValueFrame
from tilewright.triton.sanitizer.findings import Finding, ProgramId


def source_of(op: Op, file: str) -> str:
    """Return an op's place in the kernel's source, or else in the TTIR, which `file` names."""
    return op.location.source or f"{file}:{op.location.line}"


class LaunchLog(WarningLog):
    """The warnings, findings and printed lines of a launch, and the names of their places.

    Program instances are numbered over the launch grid, with the x axis varying fastest.
    """

    def __init__(self, file: str, grid: Sequence[int], ignored: Collection[str]) -> None:
        super().__init__(file)
        self.grid = tuple(grid)
        self.frame = ValueFrame.for_batch(np.zeros(1, np.int64))
        """The frame that ops are running on, which the machine keeps up to date."""
        self.printed: list[str] = []
        self.ignored = ignored
        """The codes of the findings that are dropped."""
        self.findings: dict[tuple[str, str], Finding] = {}
        """The first finding of each code at each place in the source."""

    def find(
        self,
        op: Op,
        code: str,
        message: str,
        instances: Sequence[int],
        address: str | None = None,
        count: int = 0,
    ) -> None:
        """Record a finding about `count` lanes of an op, which is also a warning."""
        if code in self.ignored:
            return
        source = source_of(op, self.file)
        programs = tuple(map(self.program_id, dict.fromkeys(instances)))
        finding = Finding(code, source, message, programs, address)
        if self.findings.setdefault((code, source), finding) is finding:
            self.discard(op, code)  # A finding says more than a plain warning of the same kind.
        self.add(op, code, message, count)

    def find_in_launch(self, source: str, code: str, message: str) -> None:
        """Record a finding about the launch as a whole. `source` is where the kernel starts."""
        self.find(Op("", (), (), {}, Location(1, 0, source), "the launch"), code, message, [])

    def print_lines(self) -> None:
        for line in self.printed:
            print(printable(line))

    def program_ids(self, instances: Array, axis: int) -> Array:
        """Return the coordinates of program instances along one axis of the grid."""
        ids: Array = instances // math.prod(self.grid[:axis]) % self.grid[axis]
        return ids.astype(np.int32)

    def program_id(self, instance: int) -> ProgramId:
        """Return a program instance's coordinates, which print as "(2, 0, 0)"."""
        return tuple(int(self.program_ids(np.array(instance), axis)) for axis in range(3))

    def lane_name(self, lane: int, shape: Shape, instances: Array | None = None) -> str:
        """Name a lane from its flat index into a full run-time value of this shape.

        The value's leading axis runs over `instances`, which by default are those of the frame.
        """
        instances = self.frame.instances if instances is None else instances
        invocation, *index = map(int, np.unravel_index(lane, (len(instances), *shape)))
        program = f"program {self.program_id(instances[invocation])}"
        return f"{program}, lane {index}" if index else program

    def row_name(self, index: list[int]) -> str:
        row = super().row_name(index) if len(index) > 1 else "the row"
        return f"{row} of program {self.program_id(self.frame.instances[index[0]])}"
