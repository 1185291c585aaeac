"""`make mutate`: change each number, threshold and operator of Broadcast, and see the tests fail.

A *mutant* is a copy of `kernels/broadcast` with one change. It is *killed* if it fails the check
behind `test_the_formula_as_plain_python`. A mutant that survives is printed, and it fails the run
unless it is listed below as giving the same result for every input.
"""

import ast
import copy
import importlib
import multiprocessing
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import tilewright.kernels
from branch_matrix.check import first_disagreement, formula_checks

SOURCE = Path(tilewright.kernels.__file__).parent / "broadcast"
FILES = ("shape.py", "selector.py", "counts.py", "cost.py", "limits.py")
OPERATOR_SWAPS = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.FloorDiv: ast.Mult,
    ast.Mod: ast.FloorDiv,
}

_ANY_CAP = "any cap past the limit will do"
_SMALL_EXTENT = "an extent this small is never the longest that matters"
_WHOLE_REGISTERS = "with L one block and P a multiple of 8, P * L is a multiple of V"
EQUIVALENT = {
    "branch_on(": "this only sets where a tree branches, which test_tree.py checks",
    "axes.rank < HELPER_RANK - 1": "the strides of rank 3 are within the limit",
    "choose(axes.kept1, stride1, (": "any stride within the limit will do",
    "(1) <= const_rank": "a query of rank 1 reaches no leaf that has a dyn_ twin",
    "MAX_LANES + 1), MAX_LANES + (2))": _ANY_CAP,
    "minimum(dst[i], MAX_LANES + (2))": _ANY_CAP,
    "longest_outer=(2),": _SMALL_EXTENT,
    "longest_outer=(0),": _SMALL_EXTENT,
    "plane >= register.half": _WHOLE_REGISTERS,
    "plane > register.half + 1": _WHOLE_REGISTERS,
    "plane > register.half - 1": _WHOLE_REGISTERS,
    "plane > register.lanes + 1": _WHOLE_REGISTERS,
    "GATHERB_ONE if (plane < register.lanes - 1)": "an aligned P * L is never V - 1",
}
"""Why a mutant cannot change any result, keyed by a fragment of its changed line."""


class Mutant(NamedTuple):
    file_name: str
    source: str
    changed_line: str


def _off_by_one(node):
    """Return the expressions for one more and one less than `node`."""
    if isinstance(node, ast.Constant):
        return [ast.Constant(node.value + 1), ast.Constant(node.value - 1)]
    return [ast.BinOp(node, operator, ast.Constant(1)) for operator in (ast.Add(), ast.Sub())]


def _comparison_replacements(node):
    """Yield a comparison with each operator swapped, and with each threshold off by one."""
    for i, operator in enumerate(node.ops):
        swapped = copy.deepcopy(node)
        swapped.ops[i] = OPERATOR_SWAPS[type(operator)]()
        yield swapped

        # A literal threshold is a node of its own, which is changed when it is visited.
        if not isinstance(node.comparators[i], ast.Constant):
            for threshold in _off_by_one(node.comparators[i]):
                moved = copy.deepcopy(node)
                moved.comparators[i] = threshold
                yield moved


def _replacements(node):
    """Yield the small changes to one node of the syntax tree."""
    if isinstance(node, ast.Constant) and type(node.value) is int:
        yield from _off_by_one(node)
    elif isinstance(node, ast.keyword) and not isinstance(node.value, ast.Constant):
        yield from (ast.keyword(node.arg, value) for value in _off_by_one(node.value))
    elif isinstance(node, ast.BinOp) and type(node.op) in OPERATOR_SWAPS:
        yield ast.BinOp(node.left, OPERATOR_SWAPS[type(node.op)](), node.right)
    elif isinstance(node, ast.Compare):
        yield from _comparison_replacements(node)


def _replace_node(source, node, replacement):
    """Return the source with the text of `node` replaced."""
    lines = source.splitlines(keepends=True)
    start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
    end = sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset
    text = ast.unparse(replacement)
    if not isinstance(replacement, ast.keyword):
        text = f"({text})"
    return source[:start] + text + source[end:]


def mutants():
    for file_name in FILES:
        source = (SOURCE / file_name).read_text()
        for node in ast.walk(ast.parse(source)):
            for replacement in _replacements(node):
                changed = _replace_node(source, node, replacement)
                yield Mutant(file_name, changed, changed.splitlines()[node.lineno - 1].strip())


def is_killed(mutant):
    """Import a mutant in place of the real package, and check it. This needs a fresh process."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(SOURCE, f"{folder}/broadcast", ignore=shutil.ignore_patterns("__pycache__"))
        Path(folder, "broadcast", mutant.file_name).write_text(mutant.source)
        tilewright.kernels.__path__ = [folder]
        for module in list(sys.modules):
            if module.startswith("tilewright.kernels.broadcast"):
                del sys.modules[module]
        try:
            formula = importlib.import_module("tilewright.kernels.broadcast.cost").broadcast
            return first_disagreement(formula) is not None
        except Exception:
            return True


def _equivalence(mutant):
    """Return the reason why a mutant changes no result, or None if none is listed."""
    for fragment, reason in EQUIVALENT.items():
        if fragment in mutant.changed_line:
            return reason
    return None


def main():
    formula_checks()  # This fills the cache once, for every forked process to inherit.
    control = Mutant("cost.py", (SOURCE / "cost.py").read_text(), "no change")
    all_mutants = list(mutants())
    with multiprocessing.get_context("fork").Pool(maxtasksperchild=1) as pool:
        control_fails, *kills = pool.map(is_killed, [control, *all_mutants], chunksize=1)
    if control_fails:
        sys.exit("the check fails even without a mutation")

    equivalent = 0
    survived = 0
    for mutant, killed in zip(all_mutants, kills, strict=True):
        if killed:
            continue
        reason = _equivalence(mutant)
        print(f"{mutant.file_name}: {mutant.changed_line}\n    {reason or 'SURVIVED'}")
        if reason:
            equivalent += 1
        else:
            survived += 1
    print(
        f"{len(kills)} mutants: {sum(kills)} killed, {equivalent} equivalent, {survived} survived"
    )
    sys.exit(1 if survived else 0)


if __name__ == "__main__":
    main()
