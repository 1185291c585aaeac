"""Works out a matmul's sizes and transposes from the shapes in which Ascend stores its tensors."""

import itertools
import math
from typing import NamedTuple

_NZ_BLOCK_ROWS = 16
_NZ_BLOCK_COLUMNS = (8, 16, 32, 64)
"""A block of the NZ layout is 32 bytes wide, so this depends on the dtype."""


class Extent(NamedTuple):
    """The least and the most that the length of an axis can be, if it may have been padded."""

    least: int
    most: int

    @classmethod
    def of_blocks(cls, count: int, block: int = 1) -> "Extent":
        return cls((count - 1) * block + 1, count * block)

    def overlap(self, other: "Extent") -> "Extent":
        """Return the lengths that both allow. If there are none, `least` exceeds `most`."""
        return Extent(max(self.least, other.least), min(self.most, other.most))


class Matrices(NamedTuple):
    """A tensor, seen as a batch of matrices."""

    batch: int
    rows: Extent
    columns: Extent


class Sizes(NamedTuple):
    """The product that three tensors take part in. A transpose is None if both ways fit."""

    m: int
    n: int
    k: int
    trans_a: bool | None
    trans_b: bool | None
    is_padded: bool
    """Whether a size is known only to the next multiple of an NZ block."""


def as_matrices(shape: tuple[int, ...], is_nz: bool) -> Matrices:
    """Interpret a shape of rank 2 or more.

    An NZ shape ends in column blocks, row blocks, and the rows and columns of one block. Some
    releases report the logical shape instead.
    """
    if is_nz and len(shape) >= 4 and shape[-2] == _NZ_BLOCK_ROWS and shape[-1] in _NZ_BLOCK_COLUMNS:
        return Matrices(
            math.prod(shape[:-4]),
            rows=Extent.of_blocks(shape[-3], shape[-2]),
            columns=Extent.of_blocks(shape[-4], shape[-1]),
        )
    return Matrices(math.prod(shape[:-2]), Extent.of_blocks(shape[-2]), Extent.of_blocks(shape[-1]))


def solve(a: Matrices, b: Matrices, out: Matrices) -> Sizes | None:
    """Return the sizes for which A times B has the output's shape, or None if there are none."""
    fits = {}
    for trans_a, trans_b in itertools.product((False, True), repeat=2):
        a_m, a_k = (a.columns, a.rows) if trans_a else (a.rows, a.columns)
        b_k, b_n = (b.columns, b.rows) if trans_b else (b.rows, b.columns)
        extents = (a_m.overlap(out.rows), b_n.overlap(out.columns), a_k.overlap(b_k))
        if all(extent.least <= extent.most for extent in extents):
            fits[trans_a, trans_b] = extents
    if not fits:
        return None

    m, n, k = next(iter(fits.values()))
    return Sizes(
        m=m.most,
        n=n.most,
        k=k.most,
        trans_a=_sole({trans_a for trans_a, _ in fits}),
        trans_b=_sole({trans_b for _, trans_b in fits}),
        is_padded=any(extent.least < extent.most for extent in (m, n, k)),
    )


def _sole(values: set[bool]) -> bool | None:
    return values.pop() if len(values) == 1 else None
