"""`reduce`: the fewest operations of a program on which a command still fails.

Any subset of the unrolled operations is a program. What it needs of the others comes in as inputs,
with the values that they had, and what nothing in it uses goes out.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilewright.cases.case_file import Case
from tilewright.cases.golden import Golden
from tilewright.cases.program import InputSource
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, capture_warnings, first_line
from tilewright.ir.diagnostics import Log
from tilewright.ir.interpreter import shortened
from tilewright.ir.operation import full, values_of
from tilewright.ir.ops import MAX_ELEMENTS, Op, Value
from tilewright.numerics import codec
from tilewright.pypto.generate.writing import written
from tilewright.pypto.program import Pypto
from tilewright.pypto.source import SourceFile

MAX_OPS = 2000
_CARRIED = ("constant", "window", "insert", "move")
"""These are not shrunk. A constant comes along with its user, and the others become inputs."""


class Command(NamedTuple):
    words: Sequence[str]
    timeout: float

    def status(self, case: Path) -> int | str:
        """The folder replaces `{}`, or else comes last. It is in TILEWRIGHT_CASE too."""
        words = [word.replace("{}", str(case)) for word in self.words]
        words += [str(case)] * (words == list(self.words))
        quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        environment = os.environ | {"TILEWRIGHT_CASE": str(case)}
        try:
            return subprocess.run(
                words, env=environment, timeout=self.timeout, check=False, **quiet
            ).returncode
        except subprocess.TimeoutExpired:
            return "a timeout"
        except OSError as error:
            raise InputError(f"cannot run {words[0]}: {first_line(error)}") from None


class Reduced(NamedTuple):
    golden: Golden
    before: int
    after: int
    runs: int


def smallest(items: list[Any], fails: Callable[[list[Any]], bool]) -> list[Any]:
    """Delta debugging: no single item of the result can be left out."""
    parts = 2
    while len(items) > 1:
        size = -(-len(items) // parts)
        starts = range(0, len(items), size)
        pieces = [items[i : i + size] for i in starts]
        others = [items[:i] + items[i + size :] for i in starts]
        if found := next(filter(fails, pieces + others), None):
            items, parts = found, 2 if found in pieces else max(parts - 1, 2)
        elif size == 1:
            break
        else:
            parts *= 2
    return items


class _Subsets:
    def __init__(self, program: Pypto, golden: Golden) -> None:
        runner = program.runner(golden.inputs)
        found, self._is_classic = runner.trace, program.entry.is_classic
        if len(found.ops) > MAX_OPS or sum(op.type.size for op in found.ops) > MAX_ELEMENTS:
            raise InputError(
                f"reduce takes at most {MAX_OPS:,} operations and {MAX_ELEMENTS:,} elements in all"
            )
        start = runner.start(runner.arrays(InputSource(golden.inputs)))
        self._values: dict[Value, Array] = dict(zip(found.parameters.values(), start, strict=True))

        def keep(op: Op, result: Any, operands: list[Any]) -> None:
            self._values[op.result] = values_of(result).copy()

        with np.errstate(all="ignore"):
            runner.machine("drift", Log(""))(start, keep)
        self._all = shortened(found.ops)[0]
        self.ops = [op for op in self._all if op.name not in _CARRIED]

    def golden(self, chosen: Sequence[Op]) -> Golden | None:
        """None where the subset cannot be written as a valid program."""
        used = {value for op in chosen for value in op.operands}
        ops = [
            op for op in self._all if op in chosen or (op.name == "constant" and op.result in used)
        ]
        outputs = [op.result for op in chosen if op.result not in used]
        text, inputs, _ = written(ops, outputs, "Reduced by tilewright.", self._is_classic)
        arrays = {
            n: codec.typed(full(self._values[v], v.type.shape)[0].copy(), v.type.element)
            for v, n in inputs.items()
        }
        try:
            with capture_warnings():
                return Pypto(SourceFile(text, "program.py"), Case(), None, {}).golden(arrays)
        except InputError:
            return None


def reduce(program: Pypto, golden: Golden, command: Command) -> Reduced:
    """A smaller program counts only if the command ends as it did on the whole."""
    subsets = _Subsets(program, golden)
    runs: dict[tuple[Op, ...], bool] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "case")

        def status(candidate: Golden) -> int | str:
            shutil.rmtree(folder, ignore_errors=True)
            candidate.save(folder)
            return command.status(folder)

        def fails(ops: list[Op]) -> bool:
            if (key := tuple(ops)) not in runs:
                candidate = subsets.golden(ops)
                runs[key] = candidate is not None and status(candidate) == failure
            return runs[key]

        if not (failure := status(golden)):
            raise InputError(
                "the command passes on the whole program, so there is nothing to reduce"
            )
        kept = smallest(subsets.ops, fails)
        smaller = subsets.golden(kept) if kept and fails(kept) else None
    count = 1 + sum(result is not None for result in runs.values())
    return Reduced(smaller or golden, len(subsets.ops), len(kept), count)
