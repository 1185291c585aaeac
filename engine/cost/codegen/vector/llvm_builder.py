"""Writes LLVM IR as text. Every vector has `LANES` elements, and a scalar is an i64 by default."""

import itertools
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tilewright.cost.codegen.vector.graph import LANES

_DOUBLES = f"<{LANES} x double>"
INTRINSIC_DECLARATIONS = [
    "declare i64 @llvm.smin.i64(i64, i64)",
    "declare i64 @llvm.smax.i64(i64, i64)",
    f"declare i1 @llvm.vector.reduce.or.v{LANES}i1(<{LANES} x i1>)",
    *(
        f"declare {_DOUBLES} @llvm.{name}.v{LANES}f64({_DOUBLES})"
        for name in ("floor", "ceil", "trunc", "sqrt")
    ),
]

ScalarOperand = str | int
"""The name of a register, or an integer literal."""


class VectorOperand(NamedTuple):
    """A vector in the IR. It prints with its type, as most instructions expect."""

    element: str
    """LLVM's type for one lane."""
    text: str
    """The name of a register, or a literal."""

    @property
    def type(self) -> str:
        return vector_type(self.element)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


class StackSlot(NamedTuple):
    """A mutable variable in the IR. LLVM's optimiser turns it into registers."""

    address: str
    type: str


def vector_type(element: str) -> str:
    return f"<{LANES} x {element}>"


def splat(element: str, value: float) -> VectorOperand:
    """Return a constant with the same value in every lane."""
    literal = f"0x{struct.pack('>d', value).hex()}" if element == "double" else int(value)
    return VectorOperand(element, f"splat ({element} {literal})")


def memory_element(dtype: str) -> str:
    """Return LLVM's type for an element of a NumPy array. A boolean takes a byte there."""
    return "double" if dtype == "float64" else f"i{8 * np.dtype(dtype).itemsize}"


def _integer_bits(element: str) -> int:
    return int(element.removeprefix("i"))


class LlvmBuilder:
    """The body of one function. A method that adds an instruction returns its result."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers = itertools.count()

    def _unique_name(self, stem: str) -> str:
        return f"{stem}.{next(self._numbers)}"

    def emit(self, instruction: str) -> None:
        """Add an instruction that has no result."""
        self.lines.append(instruction)

    def assign(self, instruction: str, stem: str | None = None) -> str:
        """Add an instruction, and return its register, named after `stem` or the opcode."""
        register = f"%{self._unique_name(stem or instruction.partition(' ')[0])}"
        self.emit(f"{register} = {instruction}")
        return register

    # Vectors

    def _assign_vector(self, element: str, instruction: str) -> VectorOperand:
        return VectorOperand(element, self.assign(instruction))

    def binary(self, opcode: str, left: VectorOperand, right: VectorOperand) -> VectorOperand:
        return self._assign_vector(left.element, f"{opcode} {left}, {right.text}")

    def compare(self, predicate: str, left: VectorOperand, right: VectorOperand) -> VectorOperand:
        opcode = "fcmp" if left.element == "double" else "icmp"
        return self._assign_vector("i1", f"{opcode} {predicate} {left}, {right.text}")

    def cast(self, opcode: str, value: VectorOperand, element: str) -> VectorOperand:
        return self._assign_vector(element, f"{opcode} {value} to {vector_type(element)}")

    def resize(self, value: VectorOperand, element: str, is_signed: bool = True) -> VectorOperand:
        """Truncate or extend integers to another width. A boolean is extended with zeros."""
        if value.element == element:
            return value
        if _integer_bits(value.element) > _integer_bits(element):
            return self.cast("trunc", value, element)
        return self.cast("sext" if is_signed and value.element != "i1" else "zext", value, element)

    def select(
        self, mask: VectorOperand, then: VectorOperand, otherwise: VectorOperand
    ) -> VectorOperand:
        return self._assign_vector(then.element, f"select {mask}, {then}, {otherwise}")

    def freeze(self, value: VectorOperand) -> VectorOperand:
        """Turn the poison in any lane into an arbitrary number."""
        return self._assign_vector(value.element, f"freeze {value}")

    def float_intrinsic(self, name: str, value: VectorOperand) -> VectorOperand:
        return self._assign_vector("double", f"call {value.type} @llvm.{name}.v{LANES}f64({value})")

    def invert(self, mask: VectorOperand) -> VectorOperand:
        return self.binary("xor", mask, splat("i1", 1))

    def broadcast(self, element: str, scalar: str) -> VectorOperand:
        """Copy a scalar register into every lane."""
        vector = vector_type(element)
        first_lane = self.assign(f"insertelement {vector} poison, {element} {scalar}, i32 0")
        lane_zero = f"{vector_type('i32')} zeroinitializer"
        shuffle = f"shufflevector {vector} {first_lane}, {vector} poison, {lane_zero}"
        return self._assign_vector(element, shuffle)

    def any_lane(self, mask: VectorOperand) -> str:
        return self.assign(f"call i1 @llvm.vector.reduce.or.v{LANES}i1({mask})", "any_lane")

    # Scalars

    def scalar(self, opcode: str, left: ScalarOperand, right: ScalarOperand) -> str:
        """Apply an instruction, or one of the intrinsics `smin` and `smax`, to two scalars."""
        if opcode in ("smin", "smax"):
            return self.assign(f"call i64 @llvm.{opcode}.i64(i64 {left}, i64 {right})", opcode)
        return self.assign(f"{opcode} i64 {left}, {right}")

    def scalar_select(self, condition: str, then: ScalarOperand, otherwise: ScalarOperand) -> str:
        return self.assign(f"select i1 {condition}, i64 {then}, i64 {otherwise}")

    # Memory

    def to_pointer(self, word: str) -> str:
        return self.assign(f"inttoptr i64 {word} to ptr", "column")

    def element_address(self, base: str, element: str, index: ScalarOperand) -> str:
        return self.assign(f"getelementptr {element}, ptr {base}, i64 {index}", "address")

    def load(self, address: str, value_type: str) -> str:
        return self.assign(f"load {value_type}, ptr {address}, align 1")

    def stack_slot(self, stem: str, value_type: str, initial: ScalarOperand) -> StackSlot:
        """Add a mutable variable. This may be called only while writing the entry block."""
        slot = StackSlot(self.assign(f"alloca {value_type}", stem), value_type)
        self.write(slot, initial)
        return slot

    def read(self, slot: StackSlot) -> str:
        return self.load(slot.address, slot.type)

    def write(self, slot: StackSlot, value: ScalarOperand) -> None:
        self.emit(f"store {slot.type} {value}, ptr {slot.address}, align 1")

    # Control flow

    def start_block(self, label: str) -> None:
        """End the current block with a jump to a new one."""
        self.emit(f"br label %{label}")
        self.emit(f"{label}:")

    def jump_if(self, condition: str, label: str) -> None:
        """Jump to a block if the condition holds, and otherwise carry on in a new one."""
        fallthrough = self._unique_name("fallthrough")
        self.emit(f"br i1 {condition}, label %{label}, label %{fallthrough}")
        self.emit(f"{fallthrough}:")

    @contextmanager
    def if_then(self, condition: str) -> Iterator[None]:
        """Make the instructions that are added inside the context depend on a condition."""
        then = self._unique_name("then")
        end = self._unique_name("end_if")
        self.emit(f"br i1 {condition}, label %{then}, label %{end}")
        self.emit(f"{then}:")
        yield
        self.start_block(end)
