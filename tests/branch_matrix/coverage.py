"""Which conditions the boundary cases meet, and how closely."""

import functools
import re
from collections import defaultdict

from branch_matrix.cases import boundary_cases, expected_rows
from oracles.broadcast_selector import BYTES
from tilewright.cost.explain.broadcast_path import follow

FLAGS = ("bytes == 1", "P_kept == 1")
"""Conditions with no neighbourhood: they only hold or fail."""


def family_of(branch):
    return branch.partition("_")[0].replace("nlast5", "nlastn")


@functools.cache
def paths():
    """Each case that reaches a family: with the oracle's branch, and the kernel's path."""
    return [
        (case, row["branch"], follow(BYTES[case.dtype], *case.query[1:]))
        for case, row in zip(boundary_cases(), expected_rows(), strict=True)
        if row["branch"] not in ("copy", "duplicate")
    ]


def _offset(test, sizes):
    """How far the tested value is from its threshold, or from the nearest multiple."""
    if remainder := re.fullmatch(r"\w+ % (\w+) == 0", test.condition):
        modulus = sizes.get(remainder[1]) or int(remainder[1])
        return test.left if 2 * test.left <= modulus else test.left - modulus
    return test.left - test.right


@functools.cache
def approaches():
    """By family, condition and dtype: the nearest offset below, 0, and the nearest above.

    Each is None if no case had one.
    """
    offsets = defaultdict(set)
    for case, branch, path in paths():
        for test in path.tests:
            if test.condition not in FLAGS:
                offsets[family_of(branch), test.condition, case.dtype].add(
                    _offset(test, path.sizes)
                )
    return {
        key: (
            max((offset for offset in found if offset < 0), default=None),
            0 if 0 in found else None,
            min((offset for offset in found if offset > 0), default=None),
        )
        for key, found in offsets.items()
    }
