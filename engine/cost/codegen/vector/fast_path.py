"""Adds a fast path to a tree, on which large sizes skip the tests that only small ones can pass.

A formula tends to compare one size with several small constants in turn: 1, a block, half a
register, a register. Most rows of a sweep are larger than all of them, and a single test shows it.
A comparison of an integer variable with a constant is called a *threshold test* here.
"""

from collections.abc import Iterator, Mapping

from tilewright.core.comparisons import COMPARISONS
from tilewright.cost.codegen.vector.graph import Fork, Guard, LaneType, Leaf, Node, Tree, Variable

_MIN_SKIPPED_TESTS = 3
_SMALL_THRESHOLD_RATIO = 4
"""A threshold is small if the variable's upper bound is at least this many times as large."""


def add_fast_paths(tree: Tree, variables: Mapping[str, Variable]) -> Tree:
    """Return an equivalent tree, with a fast path wherever one would skip enough tests."""
    if isinstance(tree, Leaf):
        return tree

    if _is_threshold_test(tree.condition):
        size = tree.condition.arguments[0]
        (name,) = size.arguments
        max_threshold = variables[name].bounds.high // _SMALL_THRESHOLD_RATIO
        tests = {test for test in _threshold_tests(tree, size) if _threshold(test) <= max_threshold}
        if len(tests) >= _MIN_SKIPPED_TESTS:
            largest_threshold = max(tests, key=_threshold).arguments[1]
            is_large = Node(">", LaneType.BOOL, (size, largest_threshold))
            return Fork(is_large, _specialise_for_large(tree, tests), tree)

    then = add_fast_paths(tree.then, variables)
    if isinstance(tree, Guard):
        return Guard(tree.condition, then)
    return Fork(tree.condition, then, add_fast_paths(tree.otherwise, variables))


def _is_threshold_test(condition: Node) -> bool:
    if condition.op not in COMPARISONS:
        return False
    left, right = condition.arguments
    is_integer = left.lane_type in (LaneType.INT32, LaneType.INT64)
    return bool(is_integer and left.op == "variable" and right.op == "constant")


def _threshold(test: Node) -> int:
    (value,) = test.arguments[1].arguments
    return int(value)


def _threshold_tests(tree: Tree, size: Node) -> Iterator[Node]:
    """Yield the conditions of a tree's forks that compare this variable with a constant."""
    if isinstance(tree, Leaf):
        return
    if isinstance(tree, Fork):
        if _is_threshold_test(tree.condition) and tree.condition.arguments[0] is size:
            yield tree.condition
        yield from _threshold_tests(tree.otherwise, size)
    yield from _threshold_tests(tree.then, size)


def _specialise_for_large(tree: Tree, tests: set[Node]) -> Tree:
    """Return the tree as it is for a size that is above the thresholds of all these tests."""
    if isinstance(tree, Leaf):
        return tree
    if isinstance(tree, Guard):
        return Guard(tree.condition, _specialise_for_large(tree.then, tests))
    if tree.condition in tests:
        holds_for_larger = COMPARISONS[tree.condition.op](1, 0)
        return _specialise_for_large(tree.then if holds_for_larger else tree.otherwise, tests)
    return Fork(
        tree.condition,
        _specialise_for_large(tree.then, tests),
        _specialise_for_large(tree.otherwise, tests),
    )
