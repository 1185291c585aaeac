"""`make mutate`: change each threshold and count of the selector in turn, and see the tests fail.

Each mutant is a copy of `kernels/broadcast` with one change, put through the check behind
`test_the_formula_as_plain_python`. A mutant that passes is printed, and fails the run unless it is
listed below as giving the same result for every input.
"""

import ast
import copy
import importlib
import multiprocessing
import shutil
import sys
import tempfile
from pathlib import Path

import tilewright.kernels
from branch_matrix.check import first_disagreement, trials

SOURCE = Path(tilewright.kernels.__file__).parent / "broadcast"
FILES = ("shape.py", "selector.py", "counts.py", "cost.py", "limits.py")
SWAPS = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt, ast.Eq: ast.NotEq}
SWAPS |= {ast.NotEq: ast.Eq, ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add}
SWAPS |= {ast.FloorDiv: ast.Mult, ast.Mod: ast.FloorDiv}

_CAP = "any cap past the limit will do"
_START = "an extent this small is never the longest that matters"
_EIGHTS = "with L one block and P a multiple of 8, P * L is a multiple of V"
EQUIVALENT = {  # by a piece of the changed line
    "settle(": "this only sets where a tree branches, which test_tree.py checks",
    "axes.rank < HELPER_RANK - 1": "the strides of rank 3 are within the limit",
    "choose(axes.kept1, stride1, (": "any stride within the limit will do",
    "(1) <= const_rank": "a query of rank 1 reaches no leaf that has a dyn_ twin",
    "MAX_LANES + 1), MAX_LANES + (2))": _CAP,
    "minimum(dst[i], MAX_LANES + (2))": _CAP,
    "longest_outer=(2),": _START,
    "longest_outer=(0),": _START,
    "plane >= register.half": _EIGHTS,
    "plane > register.half + 1": _EIGHTS,
    "plane > register.half - 1": _EIGHTS,
    "plane > register.lanes + 1": _EIGHTS,
    "GATHERB_ONE if (before * last < register.lanes - 1)": "an aligned P * L is never V - 1",
}


def _moved(node, step):
    if isinstance(node, ast.Constant):
        return ast.Constant(node.value + step)
    return ast.BinOp(node, ast.Add() if step > 0 else ast.Sub(), ast.Constant(1))


def _changes(node):
    """Replacements for one node: a number off by one, a threshold or count moved, an operator."""
    if isinstance(node, ast.Constant) and type(node.value) is int:
        yield from (_moved(node, step) for step in (1, -1))
    if isinstance(node, ast.keyword) and not isinstance(node.value, ast.Constant):
        yield from (ast.keyword(node.arg, _moved(node.value, step)) for step in (1, -1))
    if isinstance(node, ast.BinOp) and type(node.op) in SWAPS:
        yield ast.BinOp(node.left, SWAPS[type(node.op)](), node.right)
    for i, op in enumerate(node.ops if isinstance(node, ast.Compare) else ()):
        swapped = copy.deepcopy(node)
        swapped.ops[i] = SWAPS[type(op)]()
        yield swapped
        for step in (1, -1) if not isinstance(node.comparators[i], ast.Constant) else ():
            moved = copy.deepcopy(node)
            moved.comparators[i] = _moved(node.comparators[i], step)
            yield moved


def mutants():
    """The file, its changed text, and the change: where it is, from what, and to what."""
    for name in FILES:
        text = (SOURCE / name).read_text()
        lines = text.splitlines(keepends=True)
        for owner in ast.parse(text).body:
            for node in ast.walk(owner):
                for change in _changes(node):
                    start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
                    end = sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset
                    new = (
                        ast.unparse(change)
                        if isinstance(change, ast.keyword)
                        else f"({ast.unparse(change)})"
                    )
                    changed = text[:start] + new + text[end:]
                    yield name, changed, changed.splitlines()[node.lineno - 1].strip()


def is_killed(mutant):
    name, text, _ = mutant
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(SOURCE, f"{folder}/broadcast", ignore=shutil.ignore_patterns("__pycache__"))
        Path(folder, "broadcast", name).write_text(text)
        tilewright.kernels.__path__ = [folder]
        for module in [m for m in sys.modules if m.startswith("tilewright.kernels.broadcast")]:
            del sys.modules[module]
        try:
            formula = importlib.import_module("tilewright.kernels.broadcast.cost").broadcast
            return first_disagreement(formula) is not None
        except Exception:
            return True


def main():
    trials()  # once, for every process to inherit
    control = ("cost.py", (SOURCE / "cost.py").read_text(), "no change")
    everything = [control, *mutants()]
    with multiprocessing.get_context("fork").Pool(maxtasksperchild=1) as pool:
        control_fails, *killed = pool.map(is_killed, everything, chunksize=1)
    if control_fails:
        sys.exit("the check fails with no mutation")
    survivors = [m for m, dead in zip(everything[1:], killed, strict=True) if not dead]
    unexplained = 0
    for name, _, line in survivors:
        reason = next((why for piece, why in EQUIVALENT.items() if piece in line), None)
        print(f"{name}: {line}\n    {reason or 'SURVIVED'}")
        unexplained += not reason
    tally = f"{sum(killed)} killed, {len(survivors) - unexplained} equivalent"
    print(f"{len(killed)} mutants: {tally}, {unexplained} survived")
    sys.exit(bool(unexplained))


if __name__ == "__main__":
    main()
