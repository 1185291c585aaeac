"""The interpreter that runs the ops of both front ends.

`BlockInterpreter` binds a list of ops once and then runs it any number of times. It keeps the
run-time values in a *frame*, by their numbers. `Interpreter` applies it to a whole program that has
no branch, as every PyPTO program is once unrolled. Triton's machine applies it to each basic block
of a kernel, and binds the ops for memory and control flow to handlers of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.ir.binding import bind_op, is_outside_domain
from tilewright.ir.diagnostics import WarningLog
from tilewright.ir.operation import OpFunction, RunSettings, expand, values_of
from tilewright.ir.ops import Op, Value, values_read
from tilewright.ir.table import OPERATIONS

Observer = Callable[[Op, Any, list[Any]], None]
"""A function that is called after each op with the op, its result and its operands."""


@dataclass(slots=True)
class _BoundStep:
    """An op that is ready to run. Values are given by their numbers."""

    op: Op
    run: OpFunction
    operands: list[int]
    result: int | None
    """None if the op has regions or no result. `run` then returns a sequence of any results."""
    dead: list[int]
    """The values that no later op reads."""


class BlockInterpreter:
    """A list of ops without a branch, bound and ready to run on any frame."""

    def __init__(
        self,
        ops: Sequence[Op],
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        bind: Callable[[Op], OpFunction],
        frees_results: bool = True,
    ) -> None:
        """Bind each op with `bind`.

        A result is freed after its last use, so that later ops reuse memory that is still in the
        cache. Turn `frees_results` off if other blocks may read the results from the frame.
        """
        self._inputs = [value.number for value in inputs]
        self._outputs = [value.number for value in outputs]

        freeable = {value for op in ops for value in op.results} if frees_results else set()
        self._steps = []
        for op, dead_values in zip(ops, last_uses(ops, outputs), strict=True):
            operands = [value.number for value in op.operands]
            result = op.results[0].number if op.results and not op.regions else None
            dead = [value.number for value in dead_values if value in freeable]
            self._steps.append(_BoundStep(op, bind(op), operands, result, dead))

    def run(
        self,
        frame: list[Any] | dict[int, Any],
        inputs: Sequence[Any],
        observer: Observer | None = None,
    ) -> list[Any]:
        """Store the inputs in the frame, run the ops, and return the outputs."""
        for number, x in zip(self._inputs, inputs, strict=True):
            frame[number] = x

        for step in self._steps:
            operands = []
            for number in step.operands:  # This is faster than a comprehension in Python 3.11.
                operands.append(frame[number])
            result = step.run(*operands)
            if step.result is not None:
                frame[step.result] = result
            elif step.op.results:
                for value, x in zip(step.op.results, result, strict=True):
                    frame[value.number] = x
            if observer:
                observer(step.op, result, operands)
            for number in step.dead:
                frame[number] = None

        return [frame[number] for number in self._outputs]


class Interpreter(BlockInterpreter):
    """A whole program without branches or side effects, as a function from inputs to outputs.

    Without tolerances the program is simplified first, and its constants are evaluated once. With
    tolerances every op runs, so that an observer misses none.
    """

    def __init__(
        self,
        ops: Sequence[Op],
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        settings: RunSettings,
        log: WarningLog,
    ) -> None:
        constants = []
        if not settings.rule:
            ops, replacements = remove_identity_ops(remove_dead_ops(ops, outputs))
            outputs = [replacements.get(value, value) for value in outputs]
            constants = [op for op in ops if op.name == "constant"]
            ops = [op for op in ops if op.name != "constant"]
        super().__init__(ops, inputs, outputs, lambda op: bind_op(op, settings, lambda: log))

        numbers = self._inputs + [op.result.number for op in (*constants, *ops)]
        self._initial_frame: list[Any] = [None] * (max(numbers, default=0) + 1)
        for op in constants:
            self._initial_frame[op.result.number] = bind_op(op, settings)()

    def __call__(self, arrays: Sequence[Any], observer: Observer | None = None) -> list[Any]:
        return self.run(self._initial_frame.copy(), arrays, observer)


def last_uses(ops: Sequence[Op], kept: Sequence[Value]) -> list[list[Value]]:
    """Return, for each op, the values that it is the last to use. Those in `kept` never end."""
    live = set(kept)
    dead_after = []
    for op in reversed(ops):
        used = dict.fromkeys((*values_read(op), *op.attrs.get("scratch", ()), *op.results))
        dead_after.append([value for value in used if value not in live])
        live.update(used)
    return dead_after[::-1]


def remove_dead_ops(ops: Sequence[Op], outputs: Sequence[Value]) -> list[Op]:
    """Return the ops that the outputs depend on, in their order."""
    live = set(outputs)
    live_ops = []
    for op in reversed(ops):
        if op.result in live:
            live.update(op.operands)
            live_ops.append(op)
    return live_ops[::-1]


def remove_identity_ops(ops: Sequence[Op]) -> tuple[list[Op], dict[Value, Value]]:
    """Return the ops without those that only pass a value on, and what replaces their results."""
    replacements: dict[Value, Value] = {}
    remaining = []
    for op in ops:
        operands = [replacements.get(value, value) for value in op.operands]
        if _is_identity(op):
            replacements[op.result] = operands[-1]
        else:
            remaining.append(Op(op.name, operands, op.results, op.attrs, op.location, op.spelling))
    return remaining, replacements


def _is_identity(op: Op) -> bool:
    """Return whether the op's result equals its last operand."""
    return op.name in ("window", "insert", "move", "reshape") and op.operands[-1].type == op.type


def warn_outside_domain(log: WarningLog, op: Op, operands: list[Any]) -> None:
    """Log a warning if the last operand has elements outside the domain of the op's function."""
    domain = OPERATIONS[op.name].domain
    if domain is None:
        return
    operand_type = op.operands[-1].type
    values = expand(values_of(operands[-1]), operand_type.shape)
    count = int(np.count_nonzero(is_outside_domain(domain, values, operand_type.element)))
    if count:
        log.add(op, "domain", domain.value, count)
