"""The log of one launch, which names program instances and lanes in its messages."""

import math
from collections.abc import Sequence

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import WarningLog
from tilewright.ir.ops import Shape
from tilewright.triton.frames import ValueFrame


class LaunchLog(WarningLog):
    """The warnings and the printed lines of a launch, with what it takes to say where they arose.

    Program instances are numbered over the launch grid, with the x axis varying fastest.
    """

    def __init__(self, file: str, grid: Sequence[int]) -> None:
        super().__init__(file)
        self.grid = tuple(grid)
        self.frame = ValueFrame.for_batch(np.zeros(1, np.int64))
        """The frame that ops are running on, which the machine keeps up to date."""
        self.printed: list[str] = []

    def program_ids(self, instances: Array, axis: int) -> Array:
        """Return the coordinates of program instances along one axis of the grid."""
        ids: Array = instances // math.prod(self.grid[:axis]) % self.grid[axis]
        return ids.astype(np.int32)

    def instance_name(self, instance: int) -> str:
        """Return a program instance's coordinates, as in "(2, 0, 0)"."""
        return str(tuple(int(self.program_ids(np.array(instance), axis)) for axis in range(3)))

    def lane_name(self, lane: int, shape: Shape) -> str:
        """Name a lane from its flat index into a full run-time value of this shape."""
        invocation, *index = map(int, np.unravel_index(lane, (self.frame.count, *shape)))
        program = f"program {self.instance_name(self.frame.instances[invocation])}"
        return f"{program}, lane {index}" if index else program

    def row_name(self, index: list[int]) -> str:
        row = super().row_name(index) if len(index) > 1 else "the row"
        return f"{row} of program {self.instance_name(self.frame.instances[index[0]])}"
