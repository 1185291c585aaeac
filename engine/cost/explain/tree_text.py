"""Lays out a symbolic tree as indented `if`, `elif` and `else` lines.

The functions take nodes in the form that `Tree.to_dict` gives, and the names of the counters whose
instructions have no price, which they mark with an asterisk.
"""

import textwrap
from collections.abc import Collection, Iterator
from typing import Any

from tilewright.models.doc_table import LINE_WIDTH

NodeData = dict[str, Any]

_LEVEL_INDENT = "    "
_UNBREAKABLE_SPACE = "\0"
"""This stands for a space at which a line must not be wrapped, until the wrapping is done."""


def tree_lines(node: NodeData, unpriced: Collection[str], indent: str = "") -> Iterator[str]:
    """Yield the lines of a tree. Conditions that are nested on the `else` side become `elif`."""
    if "condition" not in node:
        yield from _leaf_lines(node, unpriced, indent, prefix="")
        return
    keyword = "if"
    while "condition" in node:
        yield from _arm_lines(f"{keyword} {node['condition']}:", node["then"], unpriced, indent)
        keyword = "elif"
        node = node["else"]
    yield from _arm_lines("else:", node, unpriced, indent)


def _arm_lines(label: str, node: NodeData, unpriced: Collection[str], indent: str) -> Iterator[str]:
    if "condition" in node:
        yield indent + label
        yield from tree_lines(node, unpriced, indent + _LEVEL_INDENT)
    else:
        yield from _leaf_lines(node, unpriced, indent, prefix=f"{label} ")


def _leaf_lines(
    leaf: NodeData, unpriced: Collection[str], indent: str, prefix: str
) -> Iterator[str]:
    """Yield a leaf's branch and cycles, followed by its counts and the bounds on its divisors."""
    yield f"{indent}{prefix}{leaf['branch']}, cycles = {leaf['cycles']}"

    items = _count_equations(leaf, unpriced)
    for bound in leaf["divisors"]:
        items.append(_keep_together(f"divisor {bound['divisor']} >= {bound['at_least']}"))
    margin = indent + _LEVEL_INDENT
    width = LINE_WIDTH - len(margin)
    for line in textwrap.wrap(
        "; ".join(items), width, break_long_words=False, break_on_hyphens=False
    ):
        yield margin + line.replace(_UNBREAKABLE_SPACE, " ")


def _count_equations(leaf: NodeData, unpriced: Collection[str]) -> list[str]:
    """Return one equation for each distinct count. Counters that are equal share it: a = b = M."""
    counts = leaf["counts"]
    if leaf["helper_calls"] != "1":
        counts = {"helper_calls": leaf["helper_calls"], **counts}
    names_by_count: dict[str, list[str]] = {}
    for name, count in counts.items():
        label = f"{name}*" if name in unpriced else name
        names_by_count.setdefault(count, []).append(label)
    equals = f"{_UNBREAKABLE_SPACE}= "
    return [equals.join([*names, _keep_together(count)]) for count, names in names_by_count.items()]


def _keep_together(text: str) -> str:
    return text.replace(" ", _UNBREAKABLE_SPACE)
