"""Building IR for a PyPTO program, with the rules that are checked on the way.

The IR assigns each value once, but tensors and tiles are written in place. So each is a window on a
`Storage`, which knows the value that it holds by now.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilewright.datasets.errors import InputError
from tilewright.ir.diagnostics import Diagnostic, RuleViolation
from tilewright.ir.functions import FunctionDomain
from tilewright.ir.movement import check_window
from tilewright.ir.ops import MAX_ELEMENTS, Location, Op, Shape, Type, Value
from tilewright.ir.ranges import Range, anything, domain_level, range_of
from tilewright.ir.table import OPERATIONS
from tilewright.numerics import codec
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import Format
from tilewright.pypto.alignment import DTYPE_NAMES, aligned

TILE, TENSOR = "tile", "tensor"
GLOBAL, UB, L1, L0A, L0B, L0C = "global", "UB", "L1", "L0A", "L0B", "L0C"
MAX_OPS, MAX_WORK, MAX_RANK = 200_000, 1 << 36, 8
MAX_UB_BYTES = 184 * 1024
"""What PyPTO lets a kernel use of the 910B's unified buffer (hw-native-sys/pypto e2d0f78)."""
_GUARDS = {
    FunctionDomain.NONZERO: "guard it with pl.maximum(b, pl.expands(b, 0.01))",
    FunctionDomain.NONNEGATIVE: "guard it with pl.abs(x)",
    FunctionDomain.POSITIVE: "guard it with pl.add(pl.abs(x), 1e-6)",
    FunctionDomain.MODERATE: "subtract the row's maximum, or clamp it with pl.minimum",
}


class Unknown:
    """Stands for what could not be worked out. Whatever uses it is not checked any further."""


UNKNOWN = Unknown()


@dataclass(eq=False)
class Storage:
    value: Value
    space: str
    is_product: bool = False
    is_private: bool = False
    """Nothing else holds its value's array, which may therefore be written in place."""
    is_read: bool = False
    is_written: bool = False
    is_mask: bool = False
    is_open: bool = False
    """Its shape and type are not known."""


@dataclass(frozen=True, eq=False)
class Ref:
    """A tile or a tensor: the window of `extents` at `offset`, in its storage seen as `whole`."""

    kind: str
    storage: Storage
    whole: Shape
    offset: Shape
    extents: Shape
    shape: Shape
    """The extents, less any axis that an index dropped."""

    @property
    def element(self) -> Format:
        return self.storage.value.type.element

    @property
    def is_whole(self) -> bool:
        return self.extents == self.whole

    def __str__(self) -> str:
        return f"{DTYPE_NAMES[self.element]} {self.kind} {list(self.shape)}"

    def window(self, offset: Sequence[int], extents: Sequence[int]) -> "Ref":
        """It shares the storage. The arguments are along `shape`."""
        check_window(self.shape, offset, extents)
        starts, sizes, axis = list(self.offset), list(self.extents), len(self.shape)
        for i in reversed(range(len(sizes))):
            if axis and sizes[i] == self.shape[axis - 1]:
                axis -= 1
                starts[i], sizes[i] = starts[i] + offset[axis], extents[axis]
        return replace(self, offset=tuple(starts), extents=tuple(sizes), shape=tuple(extents))


class OpBuilder:
    def __init__(self, file: str) -> None:
        self.file, self.location, self.spelling, self.kernel = file, Location(0), "", 0
        self.ops: list[Op] = []
        self.diagnostics: dict[tuple[Any, ...], Diagnostic] = {}
        self.spaces: dict[Value, str] = {}
        self._ranges: list[Range] = []
        self._work = 0

    def report(self, level: str, rule: str, message: str, fix: str = "") -> None:
        text = f"{self.spelling}: {message}" if self.spelling else message
        found = Diagnostic(self.file, *self.location[:2], level, rule, text, fix)
        self.diagnostics.setdefault(found[:5], found)

    def refusal(self, problem: str) -> InputError:
        return InputError(f"{self.file}:{self.location.line}: {problem}")

    def new_value(self, kind: Type, known: Range | None = None, name: str = "") -> Value:
        if kind.size > MAX_ELEMENTS or len(kind.shape) > MAX_RANK:
            raise self.refusal(
                f"{kind} is past the limit of {MAX_ELEMENTS:,} elements or {MAX_RANK} axes"
            )
        self._ranges.append(known or anything(kind.element))
        return Value(len(self._ranges) - 1, kind, name)

    def emit(self, name: str, operands: Sequence[Value], space: str = UB, **attrs: Any) -> Value:
        operation = OPERATIONS[name]
        value = self.new_value(operation.infer([x.type for x in operands], attrs))
        attrs["kernel"] = self.kernel
        op = value.origin = Op(name, operands, [value], attrs, self.location, self.spelling)
        ranges = [self._ranges[x.number] for x in operands]
        self._ranges[-1], self.spaces[value] = range_of(op, ranges), space
        if operation.domain:
            self._check_domain(operation.domain, ranges[-1], op)
        self.ops.append(op)
        written = operands[1].type.size if attrs.get("in_place") else value.type.size
        self._work += written * (max(1, operands[0].type.shape[-1] // 16) if name == "dot" else 1)
        if len(self.ops) > MAX_OPS or self._work > MAX_WORK:
            limits = f"{MAX_OPS:,} operations or 2^36 elements"
            raise self.refusal(f"unrolled, the program is past the limit of {limits}")
        return value

    def _check_domain(self, domain: FunctionDomain, operand: Range, op: Op) -> None:
        if level := domain_level(domain, operand, op.operands[-1].type.element):
            found = f"is {operand}" if operand.low == operand.high else f"may be {operand}"
            self.report(level, "domain", f"{domain.value}, and it {found}", _GUARDS[domain])
        if level == "error":  # so that the fault is not reported again further on
            self._ranges[op.result.number] = anything(op.type.element)

    def scalar(self, number: Any, element: Format, shape: Shape = (), space: str = UB) -> Value:
        """A number first takes the type that it is used with."""
        if number is UNKNOWN:
            return self.new_value(Type(element, shape))
        cast = codec.NEAREST if element.is_float else Convention("trunc", "saturate")
        held = codec.rounded(np.array([float(number)]), element, cast)[0]
        return self.emit(
            "constant", [], space, values=held, element=element, shape=shape, number=number
        )

    def hold(self, kind: str, value: Value, is_product: bool = False) -> Ref:
        shape, space = value.type.shape, self.spaces.get(value, GLOBAL)
        if kind == TILE and space == UB and value.type.size_bytes > MAX_UB_BYTES:
            operands = value.origin.operands if value.origin else ()
            if all(self.spaces.get(x) != UB or x.type.size_bytes <= MAX_UB_BYTES for x in operands):
                message = (
                    f"{value.type} takes {value.type.size_bytes:,} bytes; Vec has {MAX_UB_BYTES:,}"
                )
                self.report("warning", "memory", message, "work in smaller tiles")
        return Ref(kind, Storage(value, space, is_product), shape, (0,) * len(shape), shape, shape)

    def reshaped(self, value: Value, shape: Shape) -> Value:
        if value.type.shape == shape:
            return value
        return self.emit("reshape", [value], self.spaces.get(value, GLOBAL), shape=shape)

    def read(self, ref: Ref, space: str | None = None) -> Value:
        """What is in global memory is loaded."""
        storage = ref.storage
        if storage.is_open:
            raise RuleViolation("", "")
        storage.is_read = True
        storage.is_private &= not ref.is_whole
        value = self.reshaped(storage.value, ref.whole)
        if storage.space == GLOBAL or not ref.is_whole:
            target = space or (UB if storage.space == GLOBAL else storage.space)
            value = self.emit("window", [value], target, offset=ref.offset, shape=ref.extents)
        return self.reshaped(value, ref.shape)

    def write(self, ref: Ref, value: Value) -> None:
        storage = ref.storage
        operands = self.reshaped(storage.value, ref.whole), self.reshaped(value, ref.extents)
        in_place = storage.is_private and not ref.is_whole
        storage.value = self.emit(
            "insert", operands, storage.space, offset=ref.offset, in_place=in_place
        )
        storage.is_private, storage.is_written = not ref.is_whole, True

    def returned(self, ref: Ref) -> Value:
        """A result that is still on the chip has to be stored."""
        if ref.storage.space == GLOBAL and ref.is_whole:
            return self.reshaped(ref.storage.value, ref.shape)
        value = self.read(ref)
        target = self.scalar(0, ref.element, ref.shape, GLOBAL)
        return self.emit(
            "insert", [target, value], GLOBAL, offset=(0,) * len(ref.shape), in_place=False
        )

    def check_aligned(self, shape: Shape, element: Format, level: str) -> None:
        if shape and (fixed := aligned(shape, element)) != shape:
            row = shape[-1] * element.bits // 8
            what = f"{list(shape)} in {DTYPE_NAMES[element]}"
            message = f"{what} has rows of {row} bytes, which is no multiple of 32"
            self.report(level, "align", message, f"use a last axis of 1 or {fixed[-1]}")
