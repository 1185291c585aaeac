"""A tree laid out as if, elif and else."""

import textwrap
from collections.abc import Collection, Iterator
from typing import Any

WIDTH = 100
_GLUE = "\0"


def tree_lines(node: dict[str, Any], unpriced: Collection[str], indent: str = "") -> Iterator[str]:
    """`node` is in the form that `Tree.to_dict` gives."""
    if "condition" not in node:
        yield from _leaf_lines(node, unpriced, indent, "")
        return
    word = "if"
    while "condition" in node:
        yield from _arm(f"{word} {node['condition']}:", node["then"], unpriced, indent)
        word, node = "elif", node["else"]
    yield from _arm("else:", node, unpriced, indent)


def _arm(label: str, node: dict[str, Any], unpriced: Collection[str], indent: str) -> Iterator[str]:
    if "condition" in node:
        yield indent + label
        yield from tree_lines(node, unpriced, indent + "    ")
    else:
        yield from _leaf_lines(node, unpriced, indent, f"{label} ")


def _leaf_lines(
    leaf: dict[str, Any], unpriced: Collection[str], indent: str, label: str
) -> Iterator[str]:
    """Counters with one formula share it: `a = b = M`."""
    yield f"{indent}{label}{leaf['branch']}, cycles = {leaf['cycles']}"
    sharing: dict[str, list[str]] = {}
    calls = {"helper_calls": leaf["helper_calls"]} if leaf["helper_calls"] != "1" else {}
    for name, count in (calls | leaf["counts"]).items():
        sharing.setdefault(count, []).append(name + "*" * (name in unpriced))
    items = [" = ".join([*names, count.replace(" ", _GLUE)]) for count, names in sharing.items()]
    bounds = [f"divisor {found['divisor']} >= {found['at_least']}" for found in leaf["divisors"]]
    items += [bound.replace(" ", _GLUE) for bound in bounds]
    text = "; ".join(items).replace(" =", f"{_GLUE}=")
    margin = indent + "    "
    lines = textwrap.wrap(text, WIDTH - len(margin), break_long_words=False, break_on_hyphens=False)
    yield from (margin + line.replace(_GLUE, " ") for line in lines)
