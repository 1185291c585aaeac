"""Translates the PyPTO operations on single elements, extents, arrays of scalars and tasks.

The parameters are named as in `compute_ops`.
"""

from typing import Any

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Value
from tilewright.numerics.formats import Format
from tilewright.pypto import windows
from tilewright.pypto.arguments import OpCall, as_axis, as_integer
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.data import inputs_behind
from tilewright.pypto.races import READS
from tilewright.pypto.scalars import RuntimeInt, convert_scalar, runtime_scalar
from tilewright.pypto.values import (
    HANDLE,
    UB,
    Ref,
    ScalarArray,
    Symbol,
    Unsure,
    describe,
    is_scalar,
    is_sequence,
)

MAX_ARRAY_ITEMS = 100_000


class ArraysNeeded(InputError):
    """The program's control flow depends on arrays that it was not given."""


def known_array(builder: OpBuilder, value: Value) -> Array | None:
    """Return the elements of a value. Only a check may lack them, and gets None."""
    array = builder.data.array(value) if builder.data else None
    if array is None and not builder.is_checking:
        raise ArraysNeeded(
            f"{builder.file}:{builder.location.line}: what the program does depends on the values "
            f"of {', '.join(inputs_behind([value]))}; give those arrays in the inputs.npz of a case"
        )
    return array


def _element_window(builder: OpBuilder, ref: Ref, indices: Any) -> Ref:
    indices = indices if is_sequence(indices) else (indices,)
    whole = ref.window((0,) * len(ref.shape), ref.shape)  # An element need not be valid.
    whole.unsure = ref.unsure
    return windows.take_window(builder, whole, indices, (1,) * len(ref.shape))


def read_element(builder: OpBuilder, ref: Ref, indices: Any) -> Any:
    """Return one element as a scalar, or a symbol if a check cannot know it."""
    window = _element_window(builder, ref, indices)
    window.storage.is_read = True
    builder.log_access(window, READS)
    if window.unsure or (builder.is_checking and not builder.data):
        return Symbol.new()
    source = builder.framed(window)
    array = known_array(builder, source)
    if array is None:
        return Symbol.new()
    element = ref.element
    value = builder.emit(
        "element", [source], index=window.offset, decides_trace=not element.is_float
    )
    return runtime_scalar(array[window.offset].item(), element, value)


def read(call: OpCall, tile: Any, index: Any) -> Any:
    call.check_refs(tile)
    return read_element(call.builder, tile, index)


def write_element(builder: OpBuilder, ref: Ref, indices: Any, scalar: Any) -> None:
    if not is_scalar(scalar):
        raise RuleViolation("kind", f"the value must be a scalar, not {describe(scalar)}")
    window = _element_window(builder, ref, indices)
    value = builder.constant(convert_scalar(builder, scalar, ref.element), ref.element, (), UB)
    builder.write(window, value)
    builder.ops[-1].attrs |= {"is_free": True, "unpriced": "writing one element"}


def write(call: OpCall, tile: Any, index: Any, value: Any) -> Any:
    """Translate `write`, which sets one element in place and returns its operand."""
    call.check_refs(tile)
    write_element(call.builder, tile, index, value)
    return tile


def extent_of(ref: Ref, axis: int) -> Any:
    """Return an extent, which is a constant unless its axis is dynamic."""
    if Unsure.SHAPE in ref.unsure and (axis in ref.dynamic_axes or not ref.dynamic_axes):
        return Symbol.new(ref.shape[axis], quantity=("extent", ref.shape[axis]))
    return RuntimeInt(ref.shape[axis]) if axis in ref.dynamic_axes else ref.shape[axis]


def dim(call: OpCall, tile: Any, axis: Any) -> Any:
    call.check_refs(tile)
    return extent_of(tile, as_axis(axis, tile))


def const(call: OpCall, value: Any, dtype: Any) -> Any:
    if not is_scalar(value) or not isinstance(dtype, Format):
        raise RuleViolation("kind", f"expected a number and a dtype, not {describe(value, dtype)}")
    return convert_scalar(call.builder, value, dtype)


def create_array(call: OpCall, extent: Any, dtype: Any) -> ScalarArray:
    """Translate `array.create`. An item that is never written is 0, or the empty task id."""
    count = as_integer(extent, "the length")
    if not 0 <= count <= MAX_ARRAY_ITEMS:
        raise RuleViolation("shape", f"the length {count:,} is not from 0 to {MAX_ARRAY_ITEMS:,}")
    return ScalarArray([runtime_scalar(0, dtype) if isinstance(dtype, Format) else None] * count)


def array_position(array: ScalarArray, index: Any) -> int:
    position = as_integer(index, "an index")
    if not 0 <= position < len(array):
        raise RuleViolation("bounds", f"an array of {len(array)} items has no item {position}")
    return position


def same_value(call: OpCall, tile: Any) -> Any:
    """Translate `no_dep`, which affects only scheduling."""
    return tile


def new_task(call: OpCall) -> Any:
    return HANDLE
