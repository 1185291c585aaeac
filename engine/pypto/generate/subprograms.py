"""Turns a subset of a program's operations into a program of its own.

Whatever the subset needs from the other operations becomes an input, with the values that it had
in the whole program. Each result that the subset does not use itself becomes an output.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.cases.golden import Golden
from tilewright.cases.program import InputSource
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, capture_warnings
from tilewright.ir.diagnostics import WarningLog
from tilewright.ir.functions import FUNCTIONS
from tilewright.ir.interpreter import remove_identity_ops
from tilewright.ir.operation import expand, values_of
from tilewright.ir.ops import MAX_ELEMENTS, Op, Value
from tilewright.numerics import codec
from tilewright.pypto.generate.program_printer import print_program
from tilewright.pypto.program import PyptoProgram
from tilewright.pypto.runner import TraceRunner
from tilewright.pypto.values import GLOBAL

MAX_OPS = 4000
"""A program with twice as many operations would print as more source than can be read again."""
_CHOSEN_OPS = (
    *FUNCTIONS,
    *("broadcast", "compare", "select", "cast", "reduce", "dot", "transpose", "reshape", "concat"),
    *("product", "gather"),
)
"""The ops that can be printed alone. A constant follows its user, and the others become inputs."""


class Subprograms:
    """The programs that can be made from subsets of one program's unrolled operations.

    Attributes:
        ops: The operations from which a subset is chosen.
    """

    def __init__(self, program: PyptoProgram, golden: Golden) -> None:
        runner = program.runner(InputSource(golden.inputs))
        ops = runner.trace.ops
        elements = sum(op.type.size for op in ops)
        if len(ops) > MAX_OPS or elements > MAX_ELEMENTS:
            raise InputError(
                f"{program.source.file}: the unrolled program has {len(ops):,} operations and "
                f"{elements:,} elements in all, but reduce takes at most {MAX_OPS:,} operations "
                f"and {MAX_ELEMENTS:,} elements"
            )
        self._is_classic = program.entry.is_classic
        self._data = _record_values(runner, golden)
        self._all_ops, _ = remove_identity_ops(ops)
        self.ops = [
            op
            for op in self._all_ops
            if op.name in _CHOSEN_OPS and op.type.shape and runner.trace.spaces[op.result] != GLOBAL
        ]

    def golden(self, subset: Sequence[Op]) -> Golden | None:
        """Return the golden of the program for `subset`, or None if that program is invalid."""
        subset = [self._with_literal_scalars(op) for op in subset]
        used = {operand for op in subset for operand in op.operands}
        constants = (x.origin for x in used if x.origin and "number" in x.origin.attrs)
        ops = sorted([*constants, *subset], key=lambda op: op.result.number)
        outputs = [op.result for op in subset if op.result not in used]
        printed = print_program(ops, outputs, "Reduced by tilewright.", self._is_classic)
        inputs = {name: self._input_array(value) for value, name in printed.inputs.items()}
        try:
            with capture_warnings():
                return PyptoProgram.from_text(printed.text).golden(inputs)
        except InputError:
            return None

    def _with_literal_scalars(self, op: Op) -> Op:
        """Return an op in which each scalar that was read from a tensor is a literal."""
        operands = list(op.operands)
        for position, value in enumerate(operands):
            if not _is_printable(value):
                operands[position] = literal = Value(value.number, value.type)
                number = self._data[value].item()
                attrs = {"number": number, "values": number}
                literal.origin = Op("constant", [], [literal], attrs, op.location)
        return replace(op, operands=operands)

    def _input_array(self, value: Value) -> Array:
        array = expand(self._data[value], value.type.shape)[0].copy()
        return codec.to_user_dtype(array, value.type.element)


def _is_printable(value: Value) -> bool:
    """Return whether source can name `value`. An annotation needs at least one axis."""
    is_constant = value.origin is not None and value.origin.name == "constant"
    return is_constant or bool(value.type.shape)


def _record_values(runner: TraceRunner, golden: Golden) -> dict[Value, Array]:
    """Run a program on the golden's inputs, and return the data of every value in it."""
    initial_values = runner.initial_values(runner.read_inputs(InputSource(golden.inputs)))
    data = dict(zip(runner.trace.parameters.values(), initial_values, strict=True))

    def record(op: Op, result: Any, operands: list[Any]) -> None:
        data[op.result] = values_of(result).copy()

    # Only an interpreter with a tolerance rule runs every op.
    with np.errstate(all="ignore"):
        runner.interpreter("drift", WarningLog(""))(initial_values, record)
    return data
