"""Builds the IR of a PyPTO program op by op, and collects the diagnostics that arise on the way."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright.datasets.errors import InputError
from tilewright.ir.diagnostics import Diagnostic
from tilewright.ir.functions import FunctionDomain
from tilewright.ir.ops import MAX_ELEMENTS, Location, Op, Shape, Type, Value
from tilewright.ir.ranges import Range, domain_severity, finite_range, range_of
from tilewright.ir.table import OPERATIONS
from tilewright.numerics import codec
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import Format
from tilewright.pypto.alignment import BLOCK_BYTES, DTYPE_NAMES, aligned_width
from tilewright.pypto.values import GLOBAL, TILE, UB, UNKNOWN, CannotCheck, Ref, Storage

MAX_OPS = 200_000
MAX_RANK = 8
MAX_WORK = 1 << 36
"""The limit on the elements that a whole program computes, which bounds its running time."""
MAX_UB_BYTES = 184 * 1024
"""How much of the 910B's unified buffer PyPTO lets a kernel use (hw-native-sys/pypto e2d0f78)."""

_MULTIPLY_ADDS_PER_ELEMENT = 16
"""This many multiply-adds of a matrix product count as one element towards MAX_WORK."""
_TO_INTEGER = Convention("trunc", "saturate")
_DOMAIN_FIXES = {
    FunctionDomain.NONZERO: "replace the divisor b with pl.maximum(b, pl.expands(b, 0.01))",
    FunctionDomain.NONNEGATIVE: "replace the operand x with pl.abs(x)",
    FunctionDomain.POSITIVE: "replace the operand x with pl.add(pl.abs(x), 1e-6)",
    FunctionDomain.MODERATE: "subtract the row's maximum first, or clamp with pl.minimum",
}


class TraceLimitError(InputError):
    """The unrolled program is larger than tilewright can handle."""


class OpBuilder:
    """The ops, memory spaces, value ranges and diagnostics of a program that is being traced.

    Attributes:
        location: The place in the source that new ops and diagnostics are attributed to.
        spelling: The operation at that place as the source spells it, such as "pl.tile.add".
        kernel: The number of the in-core kernel that new ops belong to, or 0 outside any.
        spaces: The memory space of each value. A value that is not listed is in global memory.
    """

    def __init__(self, file: str) -> None:
        self.file = file
        self.location = Location(0)
        self.spelling = ""
        self.kernel = 0
        self.ops: list[Op] = []
        self.spaces: dict[Value, str] = {}
        self.diagnostics: dict[tuple[Location, str, str], Diagnostic] = {}
        self._ranges: list[Range] = []  # Indexed by the value's number.
        self._work = 0

    def report(self, level: str, rule: str, message: str, fix: str = "") -> None:
        """Record a diagnostic, unless this location already has one of that level and rule."""
        diagnostic = Diagnostic(
            file=self.file,
            line=self.location.line,
            column=self.location.column,
            level=level,
            rule=rule,
            message=f"{self.spelling}: {message}" if self.spelling else message,
            fix=fix,
        )
        self.diagnostics.setdefault((self.location, level, rule), diagnostic)

    def input_error(self, problem: str) -> InputError:
        """Return an error at the current line. Unlike a diagnostic, it ends the trace."""
        return InputError(f"{self.file}:{self.location.line}: {problem}")

    def limit_error(self, problem: str) -> TraceLimitError:
        """Return the error for a limit that the program exceeds at the current line."""
        return TraceLimitError(f"{self.file}:{self.location.line}: {problem}")

    def new_value(self, value_type: Type, name: str = "") -> Value:
        """Return a new IR value, whose elements may be anything that its dtype holds."""
        if value_type.size > MAX_ELEMENTS or len(value_type.shape) > MAX_RANK:
            raise self.limit_error(
                f"a value of {value_type} is past the limit of {MAX_ELEMENTS:,} elements "
                f"or {MAX_RANK} axes"
            )
        self._ranges.append(finite_range(value_type.element))
        return Value(len(self._ranges) - 1, value_type, name)

    def emit(self, name: str, operands: Sequence[Value], space: str = UB, **attrs: Any) -> Value:
        """Append an op whose result is in the memory `space`, and return that result."""
        operation = OPERATIONS[name]
        result = self.new_value(operation.infer([operand.type for operand in operands], attrs))
        attrs["kernel"] = self.kernel
        op = Op(name, operands, [result], attrs, self.location, self.spelling)
        result.origin = op
        self.spaces[result] = space

        operand_ranges = [self._ranges[operand.number] for operand in operands]
        self._ranges[result.number] = range_of(op, operand_ranges)
        if operation.domain:
            self._check_domain(operation.domain, operand_ranges[-1], op)

        self.ops.append(op)
        self._work += _work_of(op)
        if len(self.ops) > MAX_OPS or self._work > MAX_WORK:
            raise self.limit_error(
                f"with its loops unrolled, the program is past the limit of {MAX_OPS:,} "
                "operations or 2^36 computed elements"
            )
        return result

    def _check_domain(self, domain: FunctionDomain, operand: Range, op: Op) -> None:
        """Report an operand that is, or may be, outside the domain of the op's function."""
        level = domain_severity(domain, operand, op.operands[-1].type.element)
        if level is None:
            return
        if operand.low == operand.high:
            verb = "is"
        else:
            verb = "ranges" if level == "error" else "may range"
        message = f"{domain.value}, but this one {verb} {operand}"
        self.report(level, "domain", message, _DOMAIN_FIXES[domain])
        if level == "error":
            # Forget the result's range, so that later ops do not report the same fault.
            self._ranges[op.result.number] = finite_range(op.type.element)

    def constant(self, number: Any, element: Format, shape: Shape = (), space: str = UB) -> Value:
        """Return a value that is filled with `number`, converted to the dtype `element`."""
        if number is UNKNOWN:
            return self.new_value(Type(element, shape))
        convention = codec.NEAREST if element.is_float else _TO_INTEGER
        converted = codec.rounded(np.array([float(number)]), element, convention)[0]
        return self.emit(
            "constant", [], space, values=converted, element=element, shape=shape, number=number
        )

    def convert(self, value: Value, element: Format, space: str = UB) -> Value:
        """Return `value` in the dtype `element`, rounded to nearest even if that differs."""
        if value.type.element is element:
            return value
        return self.emit("cast", [value], space, element=element, convention=codec.NEAREST)

    def reshape(self, value: Value, shape: Shape) -> Value:
        if value.type.shape == shape:
            return value
        return self.emit("reshape", [value], self.spaces.get(value, GLOBAL), shape=shape)

    def new_ref(self, kind: str, value: Value, is_product: bool = False) -> Ref:
        """Return a tile or a tensor with storage of its own, which holds `value`."""
        if kind == TILE and self._overflows_ub(value):
            self._report_large_tile(value)
        storage = Storage(value, self.spaces.get(value, GLOBAL), is_product)
        return Ref.whole(kind, storage, value.type.shape)

    def _overflows_ub(self, value: Value) -> bool:
        return self.spaces.get(value) == UB and value.type.size_bytes > MAX_UB_BYTES

    def _report_large_tile(self, value: Value) -> None:
        """Warn of a tile that is too large, unless one of its operands already was."""
        if value.origin and any(map(self._overflows_ub, value.origin.operands)):
            return
        message = (
            f"a tile of {value.type} takes {value.type.size_bytes:,} bytes, but a kernel may use "
            f"only {MAX_UB_BYTES:,} bytes of the unified buffer (pl.Mem.Vec)"
        )
        self.report("warning", "memory", message, "work in smaller tiles")

    def read(self, ref: Ref, space: str | None = None) -> Value:
        """Return the current contents of `ref`, loading them if they are in global memory.

        A load goes to the memory `space`, or by default to the unified buffer.
        """
        storage = ref.storage
        if storage.is_shape_unknown:
            raise CannotCheck
        storage.is_read = True
        if ref.is_whole:
            storage.is_exclusive = False  # The value that is returned shares the array.

        value = self.reshape(storage.value, ref.storage_shape)
        if storage.space == GLOBAL or not ref.is_whole:
            if space is None:
                space = UB if storage.space == GLOBAL else storage.space
            value = self.emit("window", [value], space, offset=ref.offset, shape=ref.extents)
        return self.reshape(value, ref.shape)

    def write(self, ref: Ref, value: Value) -> None:
        """Replace the elements in the window `ref` with `value`."""
        storage = ref.storage
        target = self.reshape(storage.value, ref.storage_shape)
        part = self.reshape(value, ref.extents)
        in_place = storage.is_exclusive and not ref.is_whole
        storage.value = self.emit(
            "insert", [target, part], storage.space, offset=ref.offset, in_place=in_place
        )
        # Writing a part makes a copy of the target, but writing the whole adopts `value`'s array.
        storage.is_exclusive = not ref.is_whole
        storage.is_written = True

    def store_result(self, ref: Ref) -> Value:
        """Return the contents of `ref` as a whole tensor in global memory, storing if necessary."""
        if ref.storage.space == GLOBAL and ref.is_whole:
            return self.reshape(ref.storage.value, ref.shape)
        value = self.read(ref)
        target = self.constant(0, ref.element, ref.shape, GLOBAL)
        origin = (0,) * len(ref.shape)
        return self.emit("insert", [target, value], GLOBAL, offset=origin, in_place=False)

    def check_aligned(self, shape: Shape, element: Format, level: str) -> None:
        """Report an `align` diagnostic of the given level if `shape` is not aligned."""
        if not shape:
            return
        width = aligned_width(shape[-1], element)
        if width != shape[-1]:
            message = (
                f"the last axis of {list(shape)} takes {shape[-1] * element.bits // 8} bytes in "
                f"{DTYPE_NAMES[element]}, which is not a multiple of {BLOCK_BYTES}"
            )
            self.report(level, "align", message, f"use a last axis of 1 or {width}")


def _work_of(op: Op) -> int:
    """Return the number of elements that `op` counts as towards MAX_WORK."""
    if op.attrs.get("in_place"):
        return op.operands[1].type.size
    if op.name == "dot":
        depth = op.operands[0].type.shape[-1]
        return op.type.size * max(1, depth // _MULTIPLY_ADDS_PER_ELEMENT)
    return op.type.size
