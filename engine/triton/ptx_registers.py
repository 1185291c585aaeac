"""The registers of inline PTX assembly.

A register is an IR value with one element for each time that the assembly is applied. It holds
plain bits, which each instruction reads as its own type.
"""

import re
import struct
from collections.abc import Sequence

from tilewright.datasets.errors import quote
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Shape, Type, Value
from tilewright.numerics.formats import BOOL, FLOAT32, FLOAT64, FORMATS, Format
from tilewright.triton.checks import refuse_unsupported
from tilewright.triton.emitter import Emitter
from tilewright.triton.literals import parse_float, parse_int

_HEX_FLOAT = re.compile(r"0f[0-9a-f]{8}|0d[0-9a-f]{16}", re.IGNORECASE)
_SPECIAL_REGISTERS = ("%smid", "%globaltimer", "%globaltimer_lo", "%clock", "%clock64")


def integer_format(bits: int) -> Format:
    if bits == 1:
        return BOOL
    if f"int{bits}" not in FORMATS:
        refuse_unsupported(f"a PTX value of {bits} bits")
    return FORMATS[f"int{bits}"]


class PtxRegisters:
    """The registers of one piece of assembly, and the ops that move bits in and out of them."""

    def __init__(self, emit: Emitter, shape: Shape) -> None:
        self.emit = emit
        self.values: dict[str, Value] = {}
        """The registers that have been written, by name."""
        self._shape = shape

    def read(self, operand: str, element: Format) -> Value:
        """Return a source operand: a register, a number, or a vector such as `{low,high}`."""
        if not operand.startswith("{"):
            return self._read_scalar(operand, element)
        names = operand[1:-1].split(",")
        part = integer_format(element.bits // len(names))
        parts = [self._read_scalar(name, part) for name in names]
        return self.reinterpret(self.pack(parts), element)

    def write(self, operand: str, x: Value, is_enabled: Value | None = None) -> None:
        """Set a destination operand: a register, or a vector whose registers share the bits.

        Where `is_enabled` is false, a register keeps its value, or is 0 if it has had none.
        """
        names = operand.strip("{}").split(",")
        parts = [x]
        if len(names) > 1:
            parts = self.unpack(x, integer_format(x.type.element.bits // len(names)), len(names))
        for name, part in zip(names, parts, strict=True):
            if is_enabled is not None:
                old = self.read(name if name in self.values else "0", part.type.element)
                part = self.emit.op("select", is_enabled, part, old)
            self.values[name] = part

    def reinterpret(self, x: Value, element: Format, is_unsigned: bool = True) -> Value:
        """Return the bits of `x` as another format, truncated or extended to its width."""
        if x.type.element.bits != element.bits:
            bits = self.emit.bitcast(x, integer_format(x.type.element.bits))
            x = self.emit.resize(bits, integer_format(element.bits), is_unsigned)
        return self.emit.bitcast(x, element)

    def pack(self, parts: Sequence[Value]) -> Value:
        """Join values of one width into one wide integer, with the first in its lowest bits."""
        if len(parts) == 1:
            return parts[0]
        bits = parts[0].type.element.bits
        wide = integer_format(bits * len(parts))
        packed, *higher = [self.reinterpret(part, wide) for part in parts]
        for i, part in enumerate(higher, start=1):
            packed = self.emit.op("or", packed, self.emit.with_constant("shl", part, i * bits))
        return packed

    def unpack(self, x: Value, element: Format, count: int) -> list[Value]:
        """Split the low bits of `x` into `count` values, the lowest first."""
        if count == 1:
            return [self.reinterpret(x, element)]
        packed = self.reinterpret(x, integer_format(element.bits * count))
        return [
            self.reinterpret(self.emit.with_constant("ushr", packed, i * element.bits), element)
            for i in range(count)
        ]

    def _read_scalar(self, operand: str, element: Format) -> Value:
        if operand in self.values:
            return self.reinterpret(self.values[operand], element)

        if operand in _SPECIAL_REGISTERS:
            scalar = Type(integer_format(element.bits))
            (value,) = self.emit.append("special_register", [], [scalar], register=operand)
            return self.reinterpret(self.emit.op("broadcast", value, shape=self._shape), element)

        if _HEX_FLOAT.fullmatch(operand):
            letter = operand[1].lower()  # `struct` has the same letters for float and double.
            (number,) = struct.unpack(f">{letter}", bytes.fromhex(operand[2:]))
            literal_type = Type(FLOAT32 if letter == "f" else FLOAT64, self._shape)
            return self.reinterpret(self.emit.constant(number, literal_type), element)

        if not operand[:1].isdigit() and not operand.startswith("-"):
            raise RuleViolation("unsupported", f"the register {quote(operand)} has no value")
        number = parse_float(operand) if element.is_float else parse_int(operand.rstrip("U"))
        return self.emit.constant(number, Type(element, self._shape))
