"""Builds the IR of a PyPTO program op by op, and collects the diagnostics that arise on the way."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from tilewright.datasets.errors import InputError
from tilewright.ir.diagnostics import Diagnostic, RuleViolation
from tilewright.ir.functions import FunctionDomain
from tilewright.ir.ops import MAX_ELEMENTS, Location, Op, Shape, Type, Value
from tilewright.ir.ranges import Range, domain_severity, finite_range, range_of
from tilewright.ir.table import OPERATIONS
from tilewright.numerics import codec
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import Format
from tilewright.pypto.alignment import BLOCK_BYTES, DTYPE_NAMES, aligned_width
from tilewright.pypto.data import ParameterReader, TraceData
from tilewright.pypto.races import READS, WRITES, AccessLog
from tilewright.pypto.values import (
    GLOBAL,
    L0A,
    L0B,
    L0C,
    L1,
    TILE,
    UB,
    CannotCheck,
    Ref,
    Storage,
    Unsure,
    is_number,
)

MAX_OPS = 1_000_000
MAX_RANK = 8
MAX_WORK = 1 << 36
"""The limit on the elements that a whole program computes, which bounds its running time."""
MAX_UB_BYTES = 184 * 1024
"""How much of the 910B's unified buffer PyPTO lets a kernel use (hw-native-sys/pypto e2d0f78)."""

_CAPACITIES = {UB: MAX_UB_BYTES, L1: 512 << 10, L0A: 64 << 10, L0B: 64 << 10, L0C: 256 << 10}
"""The bytes of each buffer. Those of the matrix unit are the largest chip's, the ascend950."""
_BUFFER_NAMES = {
    UB: "the unified buffer (pl.Mem.Vec)",
    L1: "L1 (pl.Mem.Mat)",
    L0A: "L0A (pl.Mem.Left)",
    L0B: "L0B (pl.Mem.Right)",
    L0C: "L0C (pl.Mem.Acc)",
}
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
        file: The file that is being traced, which may be one that the program imports.
        is_checking: Whether the trace is only for its diagnostics, so that no data has to fit.
        data: The values of the ops, or None if there are no arrays.
        accesses: The accesses of the launch that is being traced, if there is one.
        parallel_loops: For each launch or parallel loop, the number of ops before each of its
            iterations, and then the number at its end.
        location: The place in the source that new ops and diagnostics are attributed to.
        spelling: The operation at that place as the source spells it, such as "pl.tile.add".
        kernel: The number of the in-core kernel that new ops belong to, or 0 outside any.
        spaces: The memory space of each value. A value that is not listed is in global memory.
    """

    def __init__(
        self, file: str, is_checking: bool = False, read_parameter: ParameterReader | None = None
    ) -> None:
        self.file = file
        self.is_checking = is_checking
        self.location = Location(0)
        self.spelling = ""
        self.kernel = 0
        self.ops: list[Op] = []
        self.spaces: dict[Value, str] = {}
        self.diagnostics: dict[tuple[str, Location, str, str], Diagnostic] = {}
        self.data = TraceData(self.ops, read_parameter) if read_parameter else None
        self.accesses: AccessLog | None = None
        self.parallel_loops: list[list[int]] = []
        self._ranges: list[Range] = []  # Indexed by the value's number.
        self._work = 0

    def report(self, level: str, rule: str, message: str, fix: str = "") -> None:
        """Record a diagnostic, unless this location already has one of that level and rule."""
        text = f"{self.spelling}: {message}" if self.spelling else message
        self.report_at(self.file, self.location, level, rule, text, fix)

    def report_at(
        self, file: str, location: Location, level: str, rule: str, message: str, fix: str
    ) -> None:
        diagnostic = Diagnostic(file, location.line, location.column, level, rule, message, fix)
        self.diagnostics.setdefault((file, location, level, rule), diagnostic)

    def input_error(self, problem: str) -> InputError:
        """Return an error at the current line. Unlike a diagnostic, it ends the trace."""
        return InputError(f"{self.file}:{self.location.line}: {problem}")

    def limit_error(self, problem: str) -> TraceLimitError:
        """Return the error for a limit that the program exceeds at the current line."""
        return TraceLimitError(f"{self.file}:{self.location.line}: {problem}")

    def new_value(self, value_type: Type, name: str = "") -> Value:
        """Return a new IR value, whose elements may be anything that its dtype holds."""
        is_too_large = not self.is_checking and value_type.size > MAX_ELEMENTS
        if is_too_large or len(value_type.shape) > MAX_RANK:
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
        if not self.is_checking:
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
        if not is_number(number):
            return self.opaque(Type(element, shape), space)
        if computed := getattr(number, "value", None):  # The scalar may have a tolerance.
            value = self.convert(computed, element)
            return self.emit("broadcast", [value], space, shape=shape) if shape else value
        number = float(number) if isinstance(number, float) else int(number)
        converted = _converted(number, math.copysign(1, number), element)
        return self.emit(
            "constant", [], space, values=converted, element=element, shape=shape, number=number
        )

    def opaque(self, value_type: Type, space: str) -> Value:
        """Return a value of which a check knows only the type."""
        value = self.new_value(value_type)
        self.spaces[value] = space
        return value

    def pad(self, value: Value, shape: Shape) -> Value:
        """Return a value of `shape` that has `value` at its origin, and is undefined elsewhere."""
        if value.type.shape == shape:
            return value
        space = self.spaces.get(value, UB)
        target = self.emit("undefined", [], space, element=value.type.element, shape=shape)
        return self.overlay(target, value, space, is_free=True, is_padding=True)

    def overlay(self, target: Value, part: Value, space: str = UB, **attrs: Any) -> Value:
        """Return a copy of `target` that has `part` at its origin."""
        origin = (0,) * len(target.type.shape)
        return self.emit("insert", [target, part], space, offset=origin, in_place=False, **attrs)

    def crop(self, value: Value, shape: Shape, offset: Shape | None = None) -> Value:
        """Return a window of a value, by default at its origin, as a step that costs nothing."""
        if value.type.shape == shape:
            return value
        offset = offset or (0,) * len(shape)
        space = self.spaces.get(value, GLOBAL)
        return self.emit("window", [value], space, offset=offset, shape=shape, is_free=True)

    def transpose(self, value: Value, order: Sequence[int], is_free: bool = True) -> Value:
        space = self.spaces.get(value, UB)
        return self.emit("transpose", [value], space, order=tuple(order), is_free=is_free)

    def convert(self, value: Value, element: Format, space: str = UB) -> Value:
        """Return `value` in the dtype `element`, rounded to nearest even if that differs."""
        if value.type.element is element:
            return value
        convention = codec.NEAREST if element.is_float else _TO_INTEGER
        return self.emit("cast", [value], space, element=element, convention=convention)

    def reshape(self, value: Value, shape: Shape) -> Value:
        if value.type.shape == shape:
            return value
        return self.emit("reshape", [value], self.spaces.get(value, GLOBAL), shape=shape)

    def new_ref(self, kind: str, value: Value, is_product: bool = False) -> Ref:
        """Return a tile or a tensor with storage of its own, which holds `value`."""
        if kind == TILE and self._overflows(value):
            self._report_large_tile(value)
        storage = Storage(value, self.spaces.get(value, GLOBAL), is_product)
        if self.data:
            self.data.storages.add(storage)
        return Ref.whole(kind, storage, value.type.shape)

    def _overflows(self, value: Value) -> bool:
        return value.type.size_bytes > _CAPACITIES.get(self.spaces.get(value, GLOBAL), math.inf)

    def _report_large_tile(self, value: Value) -> None:
        """Warn of a tile that is too large, unless one of its operands already was."""
        space = self.spaces[value]
        operands = value.origin.operands if value.origin else ()
        if any(self.spaces.get(each) == space and self._overflows(each) for each in operands):
            return
        message = (
            f"a tile of {value.type} takes {value.type.size_bytes:,} bytes, but a kernel may use "
            f"only {_CAPACITIES[space]:,} bytes of {_BUFFER_NAMES[space]}"
        )
        self.report("warning", "memory", message, "work in smaller tiles")

    def read(self, ref: Ref, space: str | None = None, box: Shape | None = None) -> Value:
        """Return the current contents of `ref`, or of a `box` at its origin.

        Only the valid elements are read. A load goes to `space`, or else to the unified buffer.
        """
        storage = ref.storage
        if storage.is_shape_unknown:
            raise CannotCheck
        storage.is_read = True
        box = box or ref.shape
        is_plain = box == ref.valid == ref.frame == storage.value.type.shape
        if is_plain and storage.space != GLOBAL and ref.is_whole:  # This is by far the commonest.
            storage.is_exclusive = False
            return storage.value
        if space is None:
            space = UB if storage.space == GLOBAL else storage.space

        inside = tuple(map(min, box, ref.valid, ref.room))
        if min(inside, default=1) < 1:
            return self.emit("undefined", [], space, element=ref.element, shape=box)
        part = ref if inside == ref.shape else replace(ref, shape=inside)
        return self.pad(self._read_inside(part, space, is_cropped=inside != ref.shape), box)

    def _read_inside(self, ref: Ref, space: str, is_cropped: bool) -> Value:
        storage = ref.storage
        region = ref.region
        is_global = storage.space == GLOBAL
        if region.extents == region.frame:
            storage.is_exclusive = False  # The value that is returned shares the array.
        self.log_access(ref, READS)

        value = self.framed(ref)
        origin = value.origin
        is_padded = origin and origin.attrs.get("is_padding") and not any(region.offset)
        if origin and is_padded and origin.operands[1].type.shape == region.extents:
            value = origin.operands[1]
        elif is_global or region.extents != region.frame:
            is_free = is_cropped and not is_global
            value = self.emit(
                "window",
                [value],
                space,
                offset=region.offset,
                shape=region.extents,
                is_free=is_free,
            )

        order = ref.order
        if order != sorted(order):
            value = self.reshape(value, tuple(ref.shape[axis] for axis in order))
            value = self.transpose(value, np.argsort(order).tolist())
        return self.reshape(value, ref.shape)

    def framed(self, ref: Ref) -> Value:
        """Return the part of a storage that `ref` is a window on, in the shape of its frame."""
        storage = ref.storage
        if storage.value.type.shape == ref.frame:
            return storage.value
        size = math.prod(ref.frame)
        if size == storage.value.type.size:
            storage.value = self.reshape(storage.value, ref.frame)
            return storage.value
        flat = self.reshape(storage.value, (storage.value.type.size,))
        return self.reshape(self.crop(flat, (size,), (ref.start,)), ref.frame)

    def write(self, ref: Ref, value: Value, verb: str = WRITES) -> None:
        """Replace the elements in the window `ref` with `value`."""
        storage = ref.storage
        if storage.is_detached:
            raise RuleViolation(
                "shape",
                f"cannot write through the {ref}, which is a reinterpreted view or the reshape of "
                "a slice that is not contiguous",
                "convert the value instead, and write it to the original",
            )
        region = ref.region
        self.log_access(ref, verb)
        order = ref.order
        if order != sorted(order):
            value = self.reshape(value, tuple(ref.shape[axis] for axis in sorted(order)))
            value = self.transpose(value, [sorted(order).index(axis) for axis in order])

        is_part = region.extents != region.frame
        is_framed_in_full = math.prod(ref.frame) == storage.value.type.size
        operands = [self.framed(ref), self.reshape(value, region.extents)]
        in_place = storage.is_exclusive and is_part
        result = self.emit("insert", operands, storage.space, offset=ref.offset, in_place=in_place)
        if not is_framed_in_full:
            operands = [self.reshape(x, (x.type.size,)) for x in (storage.value, result)]
            attrs: dict[str, Any] = {"in_place": False, "is_free": True}
            result = self.emit("insert", operands, storage.space, offset=(ref.start,), **attrs)
        storage.value = result
        # Writing a part makes a copy of the target, but writing the whole adopts `value`'s array.
        storage.is_exclusive = is_part or not is_framed_in_full
        storage.is_written = True
        if storage.space == GLOBAL:
            storage.written[region] = None

    def log_access(self, ref: Ref, verb: str) -> None:
        if self.accesses and ref.storage.space == GLOBAL and Unsure.OFFSET not in ref.unsure:
            self.accesses.add(ref.storage, verb, ref.region, self.file, self.location)

    def store_result(self, ref: Ref) -> Value:
        """Return the contents of `ref` as a whole tensor in global memory, storing if necessary."""
        if ref.storage.space == GLOBAL and ref.is_whole:
            return self.reshape(ref.storage.value, ref.shape)
        value = self.read(ref)
        target = self.constant(0, ref.element, ref.shape, GLOBAL)
        return self.overlay(target, value, GLOBAL)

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


@lru_cache(maxsize=4096, typed=True)
def _converted(number: float, sign: float, element: Format) -> Any:
    """Return a number in a dtype. `sign` keeps the two zeros apart in the cache."""
    if isinstance(number, int) and not element.is_float:
        return element.compute_dtype.type(min(max(number, element.lowest), element.largest))
    convention = codec.NEAREST if element.is_float else _TO_INTEGER
    return codec.rounded(np.array([float(number)]), element, convention)[0]


def _work_of(op: Op) -> int:
    """Return the number of elements that `op` counts as towards MAX_WORK."""
    if op.name == "reshape":
        return 0
    if op.attrs.get("in_place"):
        return op.operands[1].type.size
    if op.name == "dot":
        depth = op.operands[0].type.shape[-1]
        return op.type.size * max(1, depth // _MULTIPLY_ADDS_PER_ELEMENT)
    return op.type.size
