"""Reads and writes through subscripts, as in `x[a:b, c]`."""

from dataclasses import replace
from typing import Any, NamedTuple

from tilewright.ir.diagnostics import RuleViolation
from tilewright.pypto import scalar_ops, scalars, windows
from tilewright.pypto.arguments import as_integer, guess_integers
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.memory_ops import fit_box
from tilewright.pypto.values import (
    HANDLE,
    TILE,
    UNKNOWN,
    CannotCheck,
    Ref,
    ScalarArray,
    Symbol,
    Unsure,
    describe,
    is_sequence,
    squeeze,
)


class _Selection(NamedTuple):
    """The part of a tile or a tensor that a subscript selects."""

    offset: list[Any]
    extents: list[Any]
    sliced_axes: list[int]
    """The axes that a single index does not drop."""


def _select(builder: OpBuilder, ref: Ref, subscript: Any) -> _Selection:
    indices = list(subscript) if type(subscript) is tuple else [subscript]
    if ref.storage.is_shape_unknown:
        raise CannotCheck
    if len(indices) > len(ref.shape):
        raise RuleViolation("shape", f"{len(indices)} indices are too many for the {ref}")

    selection = _Selection([], [], [])
    for axis, size in enumerate(ref.shape):
        index = indices[axis] if axis < len(indices) else slice(None)
        if not isinstance(index, slice):
            selection.offset.append(_bound(index, None))
            selection.extents.append(1)
            continue
        if _bound(index.step, 1) != 1:
            raise RuleViolation("unsupported", "a slice with a step is not supported")
        start = _bound(index.start, 0)
        stop = _bound(index.stop, scalar_ops.extent_of(ref, axis))
        extent = scalars.compute(builder, "sub", stop, start)
        if not isinstance(extent, Symbol):
            extent = int(extent)
            if extent <= 0:
                message = f"the slice {start}:{stop} selects nothing from an axis of length {size}"
                raise RuleViolation("bounds", message)
        selection.offset.append(start)
        selection.extents.append(extent)
        selection.sliced_axes.append(axis)
    return selection


def _bound(value: Any, default: Any) -> Any:
    if value is UNKNOWN:
        raise CannotCheck
    if value is None and default is not None:
        return default
    return value if isinstance(value, Symbol) else as_integer(value, "an index")


def read_subscript(builder: OpBuilder, base: Any, subscript: Any) -> Any:
    """Return `base[subscript]`. A tile keeps at least two axes, unless one element is read."""
    if not isinstance(base, Ref):
        return _read_item(base, subscript)
    offset, extents, sliced_axes = _select(builder, base, subscript)
    if not sliced_axes:
        return scalar_ops.read_element(builder, base, offset)

    window = windows.take_window(builder, base, offset, extents)
    rank = len(base.shape)
    kept: list[Any] = sliced_axes
    if base.kind == TILE and len(kept) < 2:
        fits_last_axes = squeeze(window.shape[-2:]) == squeeze((window.shape[kept[0]],))
        kept = list(range(rank))[-2:] if fits_last_axes else [None, *kept]
    if kept != list(range(rank)):
        window = window.with_axes(kept)
    if window.shape[-1:] != base.shape[-1:]:
        builder.check_aligned(window.shape, base.element, "warning")
    return windows.detach_tile(builder, window)


def _read_item(base: Any, index: Any) -> Any:
    if base is UNKNOWN or index is UNKNOWN:
        return UNKNOWN
    if isinstance(base, ScalarArray):
        if not isinstance(index, Symbol):
            return base[scalar_ops.array_position(base, index)]
        return Symbol.new() if any(isinstance(item, int | Symbol) for item in base) else HANDLE
    if isinstance(index, Symbol):
        return Symbol.new()
    if is_sequence(base) or isinstance(base, str | dict):
        try:
            return base[index]
        except (LookupError, TypeError):
            pass
    raise RuleViolation("unsupported", f"{describe(base)} has no item {describe(index)}")


def write_subscript(builder: OpBuilder, base: Any, subscript: Any, value: Any) -> None:
    """Carry out `base[subscript] = value`."""
    if isinstance(base, ScalarArray):
        if isinstance(subscript, Symbol):
            base[:] = [Symbol.new() if isinstance(value, int | Symbol) else value for _ in base]
        else:
            position = scalar_ops.array_position(base, subscript)
            element = getattr(base[position], "element", None)
            base[position] = scalars.convert_scalar(builder, value, element)
        return
    if not isinstance(base, Ref):
        raise RuleViolation("kind", f"cannot write {describe(value)} into {describe(base)}")

    offset, extents, sliced_axes = _select(builder, base, subscript)
    if not isinstance(value, Ref):
        if sliced_axes:
            message = f"cannot write {describe(value)} into a slice, which takes a tile or a tensor"
            raise RuleViolation("kind", message)
        scalar_ops.write_element(builder, base, offset, value)
        return

    shape, doubt = guess_integers(extents, "a shape", 1, Unsure.SHAPE)
    source = replace(value, unsure=value.unsure | doubt) if doubt else value
    box = fit_box(source, shape)
    if box is None:
        visible = [shape[axis] for axis in sliced_axes]
        raise RuleViolation("shape", f"cannot write the {value} into a window of shape {visible}")
    windows.write_window(builder, base, source, offset, box)
