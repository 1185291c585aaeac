"""Finds the blocks of one launch that access the same elements in no fixed order."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tilewright.ir.ops import Location
from tilewright.pypto.values import Region, Storage

READS = "reads"
WRITES = "writes"
ADDS = "adds to"
_MAX_COMPARISONS = 1 << 27
"""The limit on the pairs of accesses that are compared, for one view of one tensor."""


class Access(NamedTuple):
    """One block's use of a region."""

    block: int
    verb: str
    """READS, WRITES or ADDS."""
    region: Region


class Race(NamedTuple):
    """Two accesses that overlap. The first one writes."""

    file: str
    location: Location
    message: str


class AccessLog:
    """The accesses of one launch to global memory. A barrier starts a new *phase*."""

    def __init__(self) -> None:
        self.block = 0
        self.phase = 0
        self._places: dict[tuple[object, ...], dict[Access, tuple[str, Location]]]
        self._places = defaultdict(dict)

    def add(self, storage: Storage, verb: str, region: Region, file: str, place: Location) -> None:
        view = storage, self.phase, region.start, region.frame
        self._places[view].setdefault(Access(self.block, verb, region), (file, place))

    def races(self) -> Iterator[Race]:
        """Yield the first race on each view of each tensor."""
        for places in self._places.values():
            if pair := _first_overlap(list(places)):
                write, other = pair
                start = list(map(max, write.region.offset, other.region.offset))
                message = (
                    f"block {write.block} {write.verb} the element {start}, which block "
                    f"{other.block} {other.verb} at line {places[other][1].line}, in no fixed order"
                )
                yield Race(*places[write], message)


def _first_overlap(accesses: list[Access]) -> tuple[Access, Access] | None:
    writes = [i for i, access in enumerate(accesses) if access.verb != READS]
    if not writes or accesses[0].block == accesses[-1].block:
        return None
    starts = np.array([access.region.offset for access in accesses]).T
    stops = starts + np.array([access.region.extents for access in accesses]).T
    blocks = np.array([access.block for access in accesses])
    is_atomic = np.array([access.verb == ADDS for access in accesses])
    for i in writes[: math.ceil(_MAX_COMPARISONS / len(accesses))]:
        overlaps = ((starts < stops[:, i, None]) & (starts[:, i, None] < stops)).all(axis=0)
        overlaps &= (blocks != blocks[i]) & ~(is_atomic & is_atomic[i])
        if overlaps.any():
            return accesses[i], accesses[int(overlaps.argmax())]
    return None
