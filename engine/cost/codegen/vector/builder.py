"""Writing LLVM IR as text, with vectors of LANES elements."""

import itertools
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tilewright.cost.codegen.vector.graph import LANES

_REALS = f"<{LANES} x double>"
DECLARATIONS = [
    "declare i64 @llvm.smin.i64(i64, i64)",
    "declare i64 @llvm.smax.i64(i64, i64)",
    f"declare i1 @llvm.vector.reduce.or.v{LANES}i1(<{LANES} x i1>)",
    *(
        f"declare {_REALS} @llvm.{name}.v{LANES}f64({_REALS})"
        for name in ("floor", "ceil", "trunc", "sqrt")
    ),
]


class VectorOperand(NamedTuple):
    """An operand: the type of its elements, and its name or literal."""

    element: str
    text: str

    @property
    def type(self) -> str:
        return vector_type(self.element)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def vector_type(element: str) -> str:
    return f"<{LANES} x {element}>"


def splat(element: str, value: float) -> VectorOperand:
    literal = f"0x{struct.pack('>d', value).hex()}" if element == "double" else int(value)
    return VectorOperand(element, f"splat ({element} {literal})")


def stored_element(dtype: str) -> str:
    """LLVM's type for one stored value."""
    return "double" if dtype == "float64" else f"i{8 * np.dtype(dtype).itemsize}"


class LlvmBuilder:
    """Lines of IR, with a fresh name for each result and each block."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers = itertools.count()

    def name(self) -> str:
        return f"v{next(self._numbers)}"

    def let(self, instruction: str) -> str:
        name = f"%{self.name()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def vector(self, element: str, instruction: str) -> VectorOperand:
        return VectorOperand(element, self.let(instruction))

    def binary(self, instruction: str, left: VectorOperand, right: VectorOperand) -> VectorOperand:
        element = "i1" if "cmp " in instruction else left.element
        return self.vector(element, f"{instruction} {left}, {right.text}")

    def cast(self, instruction: str, value: VectorOperand, element: str) -> VectorOperand:
        return self.vector(element, f"{instruction} {value} to {vector_type(element)}")

    def resize(self, value: VectorOperand, element: str, is_signed: bool = True) -> VectorOperand:
        if value.element == element:
            return value
        if int(value.element[1:]) > int(element[1:]):
            return self.cast("trunc", value, element)
        return self.cast("sext" if is_signed and value.element != "i1" else "zext", value, element)

    def select(
        self, condition: VectorOperand, then: VectorOperand, otherwise: VectorOperand
    ) -> VectorOperand:
        return self.vector(then.element, f"select {condition}, {then}, {otherwise}")

    def call(self, name: str, value: VectorOperand) -> VectorOperand:
        return self.vector("double", f"call {value.type} @llvm.{name}.v{LANES}f64({value})")

    def negate(self, flags: VectorOperand) -> VectorOperand:
        return self.binary("xor", flags, splat("i1", 1))

    def broadcast(self, element: str, scalar: str) -> VectorOperand:
        kind = vector_type(element)
        first = self.let(f"insertelement {kind} poison, {element} {scalar}, i32 0")
        zeros = f"{vector_type('i32')} zeroinitializer"
        return self.vector(element, f"shufflevector {kind} {first}, {kind} poison, {zeros}")

    def any(self, flags: VectorOperand) -> str:
        return self.let(f"call i1 @llvm.vector.reduce.or.v{LANES}i1({flags})")

    def scalar(self, instruction: str, left: object, right: object) -> str:
        """An operation on two int64. `smin` and `smax` count as instructions."""
        if instruction in ("smin", "smax"):
            return self.let(f"call i64 @llvm.{instruction}.i64(i64 {left}, i64 {right})")
        return self.let(f"{instruction} i64 {left}, {right}")

    def choose(self, condition: str, then: object, otherwise: object) -> str:
        """One of two int64."""
        return self.let(f"select i1 {condition}, i64 {then}, i64 {otherwise}")

    def offset(self, address: str, element: str, count: object) -> str:
        return self.let(f"getelementptr {element}, ptr {address}, i64 {count}")

    def load(self, address: str, kind: str = "i64") -> str:
        return self.let(f"load {kind}, ptr {address}, align 1")

    def store(self, address: str, value: object, kind: str = "i64") -> None:
        self.lines.append(f"store {kind} {value}, ptr {address}, align 1")

    def label(self, name: str) -> None:
        """End the block in hand with a jump to a new one."""
        self.lines += [f"br label %{name}", f"{name}:"]

    def branch(self, condition: str, elsewhere: str) -> None:
        """Jump to a block if the condition holds, and otherwise go on in a new one."""
        following = self.name()
        self.lines += [
            f"br i1 {condition}, label %{elsewhere}, label %{following}",
            f"{following}:",
        ]

    def slot(self, kind: str, initial: object) -> str:
        """A mutable variable. Only the entry block may make one."""
        address = self.let(f"alloca {kind}")
        self.store(address, initial, kind)
        return address

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        then, after = self.name(), self.name()
        self.lines += [f"br i1 {condition}, label %{then}, label %{after}", f"{then}:"]
        yield
        self.label(after)
