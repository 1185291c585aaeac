"""Fits a small decision tree that picks a kernel from a problem's sizes.

A split is judged by the loss of the kernels that its two sides would get, and not by how many
problems get their best kernel, since a wrong kernel may be almost as fast as the right one.
"""

from typing import NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array

MAX_DEPTH = 6
LEAF_COST = 0.001
"""The loss that a further leaf must save, which is 0.1% of the mean speed."""


class Split(NamedTuple):
    """The test of whether a size is at most a threshold."""

    size: int
    """The index of the size."""
    threshold: int
    at_most: "Node"
    above: "Node"


Node = Split | int
"""A leaf is the number of a kernel."""


def fit_tree(sizes: Array, costs: Array) -> Node:
    """Return a tree for problems (rows) with these sizes and these costs under each kernel."""
    return _grow(sizes, costs, MAX_DEPTH)[0]


def kernel_of(node: Node, sizes: Array) -> int:
    while isinstance(node, Split):
        node = node.at_most if sizes[node.size] <= node.threshold else node.above
    return node


def leaf_count(node: Node) -> int:
    return leaf_count(node.at_most) + leaf_count(node.above) if isinstance(node, Split) else 1


def _grow(sizes: Array, costs: Array, depth: int) -> tuple[Node, float]:
    """Return a subtree, and its loss plus the cost of its leaves.

    A split that saves nothing is still tried, because the splits below it may.
    """
    totals = costs.sum(axis=0)
    leaf = int(totals.argmin())
    leaf_cost = float(totals[leaf]) + LEAF_COST
    avoidable = totals[leaf] - costs.min(axis=1).sum()
    test = _best_test(sizes, costs) if depth and avoidable > LEAF_COST else None
    if test is None:
        return leaf, leaf_cost

    size, threshold = test
    is_small = sizes[:, size] <= threshold
    at_most, small_cost = _grow(sizes[is_small], costs[is_small], depth - 1)
    above, large_cost = _grow(sizes[~is_small], costs[~is_small], depth - 1)
    if small_cost + large_cost >= leaf_cost:
        return leaf, leaf_cost
    return Split(size, threshold, at_most, above), small_cost + large_cost


def _best_test(sizes: Array, costs: Array) -> tuple[int, int] | None:
    """Return the size and the threshold that leave the least loss. Ties go to the evenest split."""
    tests = []
    for size in range(sizes.shape[1]):
        order = np.argsort(sizes[:, size], kind="stable")
        values = sizes[order, size]
        below = costs[order].cumsum(axis=0)
        losses = below.min(axis=1) + (below[-1] - below).min(axis=1)
        for last in np.flatnonzero(np.diff(values)).tolist():
            unevenness = abs(2 * (last + 1) - len(values))
            tests.append((round(losses[last], 9), unevenness, size, int(values[last])))
    return min(tests)[2:] if tests else None
