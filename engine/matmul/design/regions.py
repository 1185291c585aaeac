"""Sets of matmul shapes that can be cut by a condition without listing their members.

A *box* is the cross product of some values of m, n and k. A *region* is a union of boxes.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import gcd

from tilewright.kernels.arithmetic import cdiv

Shape = Mapping[str, int]
"""One value each of m, n and k."""
Box = Mapping[str, Sequence[int]]
"""The values of m, n and k, each in ascending order. They may be a very long `range`."""

_UNBOUNDED = 2**62


def between(values: Sequence[int], low: int, high: int = _UNBOUNDED) -> Sequence[int]:
    """Return those of the ascending values that are from `low` to `high`, inclusive."""
    return values[bisect_left(values, low) : bisect_right(values, high)]


def _multiples(values: Sequence[int], unit: int) -> Sequence[int]:
    """Return the values that are multiples of `unit`. A range stays a range."""
    if not isinstance(values, range):
        return [value for value in values if value % unit == 0]
    period = unit // gcd(unit, values.step)
    for index, value in enumerate(values[:period]):
        if value % unit == 0:
            return values[index::period]
    return []


def _extreme_non_multiples(values: Sequence[int], unit: int) -> Sequence[int]:
    """Return the least and the greatest of the values that are not multiples of `unit`."""
    # If two neighbours in a range are multiples then all its values are, so its ends suffice.
    candidates = [*values[:2], *values[-2:]] if isinstance(values, range) else values
    found = [value for value in candidates if value % unit != 0]
    return sorted({min(found), max(found)}) if found else []


def _work(shape: Shape) -> int:
    return shape["m"] * shape["n"] * shape["k"]


@dataclass(frozen=True)
class Region:
    """A set of shapes, held as a union of boxes. An empty region is false."""

    boxes: Sequence[Box]

    @staticmethod
    def of(boxes: Iterable[Box]) -> "Region":
        """Return the union of the boxes, leaving out the empty ones."""
        return Region([box for box in boxes if all(box.values())])

    def __bool__(self) -> bool:
        return bool(self.boxes)

    def __or__(self, other: "Region") -> "Region":
        return Region([*self.boxes, *other.boxes])

    def within(self, axis: str, low: int, high: int = _UNBOUNDED) -> "Region":
        """Return the shapes whose size along `axis` is from `low` to `high`."""
        return Region.of({**box, axis: between(box[axis], low, high)} for box in self.boxes)

    def aligned(self, axis: str, unit: int) -> "Region":
        """Return the shapes whose size along `axis` is a multiple of `unit`."""
        return Region.of({**box, axis: _multiples(box[axis], unit)} for box in self.boxes)

    def unaligned(self, axis: str, unit: int) -> "Region":
        """Return the extreme shapes among those whose size is not a multiple of `unit`.

        Only the least and the greatest such size of each box are kept. The result therefore has
        the right bounds and corners, but does not hold every unaligned shape.
        """
        return Region.of(
            {**box, axis: _extreme_non_multiples(box[axis], unit)} for box in self.boxes
        )

    def with_tile_count(
        self, base_m: int, base_n: int, least: int, most: int = _UNBOUNDED
    ) -> "Region":
        """Return the shapes whose output takes from `least` to `most` tiles of this size."""
        return Region.of(self._boxes_by_tile_rows(base_m, base_n, max(least, 1), most))

    def _boxes_by_tile_rows(self, base_m: int, base_n: int, least: int, most: int) -> Iterator[Box]:
        """Yield a box for each number of tiles along m, with the values of n that suit it."""
        is_unbounded = most == _UNBOUNDED
        # With no upper limit, every n qualifies from `least` tiles along m, so one box ends it.
        last_tile_rows = least if is_unbounded else most
        for box in self.boxes:
            for tile_rows in range(1, last_tile_rows + 1):
                min_m = (tile_rows - 1) * base_m + 1
                max_m = _UNBOUNDED if is_unbounded and tile_rows == least else tile_rows * base_m
                min_n = (cdiv(least, tile_rows) - 1) * base_n + 1
                max_n = most // tile_rows * base_n
                yield {
                    **box,
                    "m": between(box["m"], min_m, max_m),
                    "n": between(box["n"], min_n, max_n),
                }

    def bounds(self, axis: str) -> tuple[int, int]:
        """Return the least and the greatest size along `axis`."""
        return min(box[axis][0] for box in self.boxes), max(box[axis][-1] for box in self.boxes)

    def top_corners(self) -> list[Shape]:
        """Return the largest shape of each box, in ascending order of m * n * k."""
        return self._corners(-1)

    @property
    def smallest(self) -> Shape:
        """The shape with the least m * n * k."""
        return self._corners(0)[0]

    @property
    def largest(self) -> Shape:
        """The shape with the greatest m * n * k."""
        return self.top_corners()[-1]

    def _corners(self, index: int) -> list[Shape]:
        shapes = [{axis: values[index] for axis, values in box.items()} for box in self.boxes]
        return sorted(shapes, key=_work)
