"""Sets of shapes, as unions of boxes, which can be cut by a condition without listing them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import gcd

Box = Mapping[str, Sequence[int]]
"""The rising values of m, n and k. It stands for their cross product."""
_ENDLESS = 2**62


def between(values: Sequence[int], low: int, high: int = _ENDLESS) -> Sequence[int]:
    return values[bisect_left(values, low) : bisect_right(values, high)]


def multiples(values: Sequence[int], unit: int) -> Sequence[int]:
    if not isinstance(values, range):
        return [value for value in values if value % unit == 0]
    period = unit // gcd(unit, values.step)
    first = next((i for i, value in enumerate(values[:period]) if value % unit == 0), len(values))
    return values[first::period]


def _off_multiples(values: Sequence[int], unit: int) -> Sequence[int]:
    """Only the least and the greatest of them."""
    near = [*values[:2], *values[-2:]] if isinstance(values, range) else values
    found = [value for value in near if value % unit]
    return sorted({min(found), max(found)}) if found else []


@dataclass(frozen=True)
class Region:
    boxes: Sequence[Box]

    @staticmethod
    def of(*boxes: Box) -> "Region":
        return Region([box for box in boxes if all(map(len, box.values()))])

    def __bool__(self) -> bool:
        return bool(self.boxes)

    def __or__(self, other: "Region") -> "Region":
        return Region([*self.boxes, *other.boxes])

    def within(self, axis: str, low: int, high: int = _ENDLESS) -> "Region":
        return Region.of(*({**box, axis: between(box[axis], low, high)} for box in self.boxes))

    def aligned(self, axis: str, unit: int) -> "Region":
        return Region.of(*({**box, axis: multiples(box[axis], unit)} for box in self.boxes))

    def ragged(self, axis: str, unit: int) -> "Region":
        """The ends of the part that is not aligned: enough for its bounds and its corners."""
        return Region.of(*({**box, axis: _off_multiples(box[axis], unit)} for box in self.boxes))

    def with_tiles(self, rows: int, columns: int, least: int, most: int = _ENDLESS) -> "Region":
        """The shapes whose output takes from `least` to `most` tiles."""
        return Region.of(*self._staircase(rows, columns, max(least, 1), most))

    def _staircase(self, rows: int, columns: int, least: int, most: int) -> Iterator[Box]:
        is_open = most == _ENDLESS
        for box in self.boxes:
            for down in range(1, (least if is_open else most) + 1):
                top = _ENDLESS if is_open and down == least else down * rows
                m = between(box["m"], (down - 1) * rows + 1, top)
                fewest = -(-least // down)
                n = between(box["n"], (fewest - 1) * columns + 1, most // down * columns)
                yield {**box, "m": m, "n": n}

    def bounds(self, axis: str) -> tuple[int, int]:
        return min(box[axis][0] for box in self.boxes), max(box[axis][-1] for box in self.boxes)

    def corners(self, end: int = -1) -> list[dict[str, int]]:
        """The largest shape of each box, or with 0 the least; by rising work."""
        shapes = [{axis: values[end] for axis, values in box.items()} for box in self.boxes]
        return sorted(shapes, key=lambda shape: shape["m"] * shape["n"] * shape["k"])

    @property
    def largest(self) -> dict[str, int]:
        return self.corners()[-1]
