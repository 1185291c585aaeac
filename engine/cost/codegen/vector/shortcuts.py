"""Letting large sizes skip the tests that only small ones can pass.

A formula tends to compare one size with several small constants in turn: 1, a block, half a
register, a register. Most rows of a sweep are larger than all of them, and one test shows that.
"""

from collections.abc import Iterator, Mapping

from tilewright.core.comparisons import COMPARISONS
from tilewright.cost.codegen.vector.graph import Fork, Guard, Lane, Leaf, Node, Tree, Variable

_LEAST_SKIPPED = 3
_SMALL_SHARE = 4
"""A constant is small if the variable's range is at least this many times as large."""


def with_shortcuts(tree: Tree, variables: Mapping[str, Variable]) -> Tree:
    """An equivalent tree."""
    if isinstance(tree, Leaf):
        return tree
    if _is_threshold(tree.condition):
        size = tree.condition.arguments[0]
        limit = variables[size.arguments[0]].bounds.high // _SMALL_SHARE
        small = {each for each in _thresholds(tree, size) if _constant(each) <= limit}
        if len(small) >= _LEAST_SKIPPED:
            largest = max(small, key=_constant).arguments[1]
            return Fork(Node(">", Lane.FLAG, (size, largest)), _skipping(tree, small), tree)
    if isinstance(tree, Guard):
        return Guard(tree.condition, with_shortcuts(tree.then, variables))
    return Fork(
        tree.condition,
        with_shortcuts(tree.then, variables),
        with_shortcuts(tree.otherwise, variables),
    )


def _is_threshold(condition: Node) -> bool:
    """Whether it compares an integer variable with a constant."""
    operands = [operand.op for operand in condition.operands]
    is_comparison = condition.op in COMPARISONS and operands == ["variable", "constant"]
    return is_comparison and condition.arguments[0].lane in (Lane.NARROW, Lane.WIDE)


def _constant(threshold: Node) -> int:
    return int(threshold.arguments[1].arguments[0])


def _thresholds(tree: Tree, size: Node) -> Iterator[Node]:
    if isinstance(tree, Leaf):
        return
    if isinstance(tree, Fork):
        if _is_threshold(tree.condition) and tree.condition.arguments[0] is size:
            yield tree.condition
        yield from _thresholds(tree.otherwise, size)
    yield from _thresholds(tree.then, size)


def _skipping(tree: Tree, thresholds: set[Node]) -> Tree:
    """The tree as it is for a size above all of the thresholds."""
    if isinstance(tree, Leaf):
        return tree
    if isinstance(tree, Guard):
        return Guard(tree.condition, _skipping(tree.then, thresholds))
    if tree.condition in thresholds:
        holds = COMPARISONS[tree.condition.op](1, 0)
        return _skipping(tree.then if holds else tree.otherwise, thresholds)
    return Fork(
        tree.condition, _skipping(tree.then, thresholds), _skipping(tree.otherwise, thresholds)
    )
