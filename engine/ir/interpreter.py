"""Running a list of ops that has no branch, as every PyPTO program is once unrolled."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright.ir.binding import bound_op, outside
from tilewright.ir.diagnostics import Log
from tilewright.ir.operation import Settings, full, values_of
from tilewright.ir.ops import Op, Value
from tilewright.ir.table import OPERATIONS

Observer = Callable[[Op, Any, list[Any]], None]
"""Is given each op, its result and its operands."""


def last_uses(ops: Sequence[Op], kept: Sequence[Value]) -> list[list[Value]]:
    """For each op, the values that nothing needs after it."""
    seen, ends = set(kept), []
    for op in reversed(ops):
        used = dict.fromkeys((*op.operands, *op.attrs.get("scratch", ()), *op.results))
        ends.append([value for value in used if value not in seen])
        seen.update(used)
    return ends[::-1]


def needed(ops: Sequence[Op], outputs: Sequence[Value]) -> list[Op]:
    wanted, kept = set(outputs), []
    for op in reversed(ops):
        if op.result in wanted:
            wanted.update(op.operands)
            kept.append(op)
    return kept[::-1]


def is_identity(op: Op) -> bool:
    """Whether its result is its last operand."""
    return op.name in ("window", "insert", "move", "reshape") and op.operands[-1].type == op.type


class Interpreter:
    def __init__(
        self,
        ops: Sequence[Op],
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        settings: Settings,
        log: Log,
    ) -> None:
        """Every op is run if there are tolerances, so that none is missing for an observer."""
        same: dict[Value, Value] = {}
        if not settings.rule:
            ops, same = shortened(needed(ops, outputs))
        outputs = [same.get(value, value) for value in outputs]
        self._inputs, self._outputs = (
            [value.number for value in values] for values in (inputs, outputs)
        )
        last = max((v.number for v in (*inputs, *(op.result for op in ops))), default=0)
        self._start: list[Any] = [None] * (last + 1)
        for op in ops if not settings.rule else ():
            if op.name == "constant":
                self._start[op.result.number] = bound_op(op, settings)()
        ops = [op for op in ops if self._start[op.result.number] is None]
        self._steps = [
            (
                op,
                bound_op(op, settings, log),
                [v.number for v in op.operands],
                op.result.number,
                [v.number for v in dead],
            )
            for op, dead in zip(ops, last_uses(ops, outputs), strict=True)
        ]

    def __call__(self, arrays: Sequence[Any], observer: Observer | None = None) -> list[Any]:
        held = self._start.copy()
        for number, array in zip(self._inputs, arrays, strict=True):
            held[number] = array
        for op, run, operands, result, dead in self._steps:
            given = [held[number] for number in operands]
            held[result] = run(*given)
            if observer:
                observer(op, held[result], given)
            for number in dead:
                held[number] = None
        return [held[number] for number in self._outputs]


def shortened(ops: Sequence[Op]) -> tuple[list[Op], dict[Value, Value]]:
    """Without the ops that only hand a value on; and what stands for each of their results."""
    same: dict[Value, Value] = {}
    kept = []
    for op in ops:
        operands = [same.get(value, value) for value in op.operands]
        if is_identity(op):
            same[op.result] = operands[-1]
        else:
            kept.append(Op(op.name, operands, op.results, op.attrs, op.location, op.spelling))
    return kept, same


def note_domain(log: Log, op: Op, operands: list[Any]) -> None:
    if domain := OPERATIONS[op.name].domain:
        value = op.operands[-1]
        broken = outside(
            domain, full(values_of(operands[-1]), value.type.shape), value.type.element
        )
        if count := np.count_nonzero(broken):
            log.add(op, "domain", domain.value, int(count))
