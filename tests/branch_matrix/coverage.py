"""Which conditions of the selector the boundary cases meet, and how near they come to each."""

import functools
import re
from collections import defaultdict
from typing import Any, NamedTuple

from branch_matrix.cases import BoundaryCase, cases_with_rows
from oracles.broadcast_selector import BYTES
from tilewright.cost.explain.broadcast_path import follow

FLAG_CONDITIONS = ("bytes == 1", "P_kept == 1")
"""The conditions that simply hold or fail, and have no threshold to come near to."""


class TracedCase(NamedTuple):
    """A case with the oracle's leaf for it, and the path that it takes through the model."""

    case: BoundaryCase
    branch: str
    path: Any


class NearestOffsets(NamedTuple):
    """The offsets from a threshold that come nearest to it. Each is None if no case has one."""

    below: int | None
    on: int | None
    above: int | None


def family_of(branch):
    return branch.partition("_")[0].replace("nlast5", "nlastn")


@functools.cache
def traced_cases():
    """Return the boundary cases that reach a family of leaves."""
    traced = []
    for case, row in cases_with_rows():
        if row["branch"] not in ("copy", "duplicate"):
            path = follow(BYTES[case.dtype], case.src, case.dst, case.const_rank)
            traced.append(TracedCase(case, row["branch"], path))
    return traced


def _offset(test, sizes):
    """Return how far a tested value is from its threshold, or from the nearest multiple."""
    remainder_test = re.fullmatch(r"\w+ % (\w+) == 0", test.condition)
    if remainder_test is None:
        return test.left - test.right
    divisor = remainder_test[1]
    modulus = sizes[divisor] if divisor in sizes else int(divisor)
    return test.left if 2 * test.left <= modulus else test.left - modulus


def _nearest(offsets):
    return NearestOffsets(
        below=max((offset for offset in offsets if offset < 0), default=None),
        on=0 if 0 in offsets else None,
        above=min((offset for offset in offsets if offset > 0), default=None),
    )


@functools.cache
def nearest_offsets():
    """Return the `NearestOffsets` for each family, condition and dtype that any case meets."""
    offsets = defaultdict(set)
    for case, branch, path in traced_cases():
        for test in path.tests:
            if test.condition not in FLAG_CONDITIONS:
                key = (family_of(branch), test.condition, case.dtype)
                offsets[key].add(_offset(test, path.sizes))
    return {key: _nearest(values) for key, values in offsets.items()}
