"""Reads type annotations such as `pl.Tensor[[M, 64], pl.FP32]`, and checks values against them."""

import ast
from typing import Any, NamedTuple

from tilewright.ir.diagnostics import RuleViolation
from tilewright.numerics.formats import Format
from tilewright.pypto.alignment import DTYPE_NAMES
from tilewright.pypto.arguments import as_dtype, as_integer
from tilewright.pypto.bindings import LATEST, Imported
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.expressions import ExpressionEvaluator
from tilewright.pypto.frames import CallFrame
from tilewright.pypto.names import FreeNameViolation, pl_value
from tilewright.pypto.scalar_ops import extent_of
from tilewright.pypto.scalars import convert_scalar
from tilewright.pypto.source import dotted_name, excerpt
from tilewright.pypto.values import (
    HANDLE,
    SCALAR,
    TENSOR,
    TILE,
    UNKNOWN,
    CannotCheck,
    DynamicSize,
    EnumMember,
    Ref,
    Symbol,
    Unsure,
    describe,
    is_scalar,
    is_sequence,
)

_KINDS = {"Tensor": TENSOR, "Tile": TILE, "Scalar": SCALAR}
_SCHEDULING_TYPES = ("TASK_ID", "TaskId", "Array")
_PYTHON_SCALAR_TYPES = ("int", "float", "bool", "None")
_NEUTRAL_LAYOUTS = ("Mem", "ND", "TensorLayout.ND")
"""The prefixes of what may follow the dtype: a memory space, or the default row-major layout."""

Extent = int | str | DynamicSize | None
"""An annotated extent: a number, a free name, a dynamic size, or None if it is not determined."""


class TypeAnnotation(NamedTuple):
    """What an annotation says about a value. A field is None where it says nothing."""

    kind: str | None = None
    shape: tuple[Extent, ...] | None = None
    element: Format | None = None
    direction: str = "In"
    """One of "In", "Out" and "InOut"."""


def read_annotation(
    evaluator: ExpressionEvaluator, node: ast.expr | None, frame: CallFrame
) -> TypeAnnotation:
    if node is None:
        return TypeAnnotation()
    base = node.value if isinstance(node, ast.Subscript) else node
    name = frame.pl_name(base)

    if name in _KINDS:
        if isinstance(node, ast.Subscript):
            return _read_type_arguments(evaluator, _KINDS[name], node, frame)
        return TypeAnnotation(_KINDS[name])
    if name in ("Out", "InOut") and isinstance(node, ast.Subscript):
        return read_annotation(evaluator, node.slice, frame)._replace(direction=name)
    if name in _SCHEDULING_TYPES:
        return TypeAnnotation()
    if name and isinstance(element := pl_value(name), Format):
        return TypeAnnotation(SCALAR, element=element)
    if ast.unparse(base) in _PYTHON_SCALAR_TYPES:
        return TypeAnnotation(SCALAR)

    alias = next(frame.scope.candidates(getattr(node, "id", ""), LATEST), None)
    if alias and isinstance(alias.node, ast.Subscript):
        return read_annotation(evaluator, alias.node, frame)
    raise RuleViolation("unsupported", f"the annotation {excerpt(base)} is not supported")


def _read_type_arguments(
    evaluator: ExpressionEvaluator, kind: str, node: ast.Subscript, frame: CallFrame
) -> TypeAnnotation:
    """Read the brackets of `pl.Scalar[dtype]`, or of `pl.Tensor[shape, dtype]` or `pl.Tile`."""
    if kind == SCALAR:
        dtype = evaluator.evaluate(node.slice, frame)
        if isinstance(dtype, EnumMember) and dtype.name in _SCHEDULING_TYPES:
            return TypeAnnotation()
        return TypeAnnotation(SCALAR, element=as_dtype(dtype))

    if not isinstance(node.slice, ast.Tuple) or len(node.slice.elts) < 2:
        raise RuleViolation(
            "unsupported",
            f"the annotation {excerpt(node)} needs a shape and a dtype",
            "write it as in pl.Tensor[[32, 64], pl.FP32]",
        )
    shape_node, dtype_node, *layout_nodes = node.slice.elts
    for layout_node in layout_nodes:
        if isinstance(layout_node, ast.Subscript):  # This is a slot of a `pl.MemRef`.
            layout_node = layout_node.value
        layout = evaluator.evaluate(layout_node, frame)
        is_neutral = isinstance(layout, EnumMember) and layout.path.startswith(_NEUTRAL_LAYOUTS)
        if not is_neutral and layout is not HANDLE:
            raise RuleViolation("unsupported", f"the layout {describe(layout)} is not supported")
    shape = _read_shape(evaluator, shape_node, frame)
    return TypeAnnotation(kind, shape, as_dtype(evaluator.evaluate(dtype_node, frame)))


def _read_shape(
    evaluator: ExpressionEvaluator, node: ast.expr, frame: CallFrame
) -> tuple[Extent, ...]:
    def as_extent(value: Any) -> Extent:
        if value is UNKNOWN or isinstance(value, Symbol):
            return None
        return (
            value if isinstance(value, DynamicSize) else as_integer(value, "each item of a shape")
        )

    def read_extent(item: ast.expr) -> Extent:
        try:
            value = evaluator.evaluate_raw(item, frame)
            is_imported = isinstance(value, Imported)
            return as_extent(evaluator.names.resolve(value, frame) if is_imported else value)
        except FreeNameViolation as violation:
            return violation.name if violation.name == getattr(item, "id", None) else None

    if isinstance(node, ast.List | ast.Tuple):
        return tuple(map(read_extent, node.elts))
    shape = evaluator.evaluate(node, frame)
    if shape is UNKNOWN:
        raise CannotCheck
    if not is_sequence(shape):
        message = f"a shape must be a list of whole numbers, not {describe(shape)}"
        raise RuleViolation("shape", message)
    return tuple(map(as_extent, shape))


def annotate(
    evaluator: ExpressionEvaluator,
    node: ast.expr | None,
    value: Any,
    what: str,
    frame: CallFrame,
    role: str = "variable",
) -> Any:
    """Apply the annotation `node` to a value, or a `tuple[...]` annotation to each item."""
    if node is None or frame.kernel is None:
        return value
    item_nodes = _tuple_annotation_items(node)
    if item_nodes is None and not isinstance(value, tuple):
        annotation = read_annotation(evaluator, node, frame)
        return apply_annotation(evaluator.builder, annotation, value, what, frame, role)
    if item_nodes is None or not isinstance(value, tuple) or len(value) != len(item_nodes):
        return value
    return tuple(
        annotate(evaluator, item_node, item, what, frame, role)
        for item_node, item in zip(item_nodes, value, strict=True)
    )


def _tuple_annotation_items(node: ast.expr) -> list[ast.expr] | None:
    """Return the item types of a `tuple[...]` annotation, or None for any other annotation."""
    if isinstance(node, ast.Subscript) and dotted_name(node.value)[-1:] in (["tuple"], ["Tuple"]):
        return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    return None


def apply_annotation(
    builder: OpBuilder,
    annotation: TypeAnnotation,
    value: Any,
    what: str,
    frame: CallFrame,
    role: str = "variable",
) -> Any:
    """Check `value` against an annotation and return it, converted to the dtype if it is a scalar.

    Free sizes in the annotated shape get the extents of the value, within `frame`. `what` names the
    value in a diagnostic. `role` is "variable", "argument" or "result". A result may be None, or
    may be a tile where the annotation says a tensor.
    """
    is_result = role == "result"
    if value is UNKNOWN or annotation.kind is None or (is_result and value is None):
        return value
    if annotation.kind == SCALAR and is_scalar(value):
        return convert_scalar(builder, value, annotation.element)

    allowed_kinds = (TENSOR, TILE) if is_result and annotation.kind == TENSOR else [annotation.kind]
    if not isinstance(value, Ref) or value.kind not in allowed_kinds:
        message = f"{what} is annotated as a {annotation.kind}, but its value is {describe(value)}"
        raise RuleViolation("kind", message)

    # Today's form packs a tile's mask into bits, so its annotation differs from the IR's type.
    is_packed_mask = value.storage.is_mask and value.kind == TILE and not frame.is_classic
    if value.storage.is_shape_unknown or is_packed_mask:
        return value

    if annotation.shape is not None and (problem := _shape_problem(annotation.shape, value, frame)):
        message = f"{what} is annotated with {problem}, but has the shape {list(value.shape)}"
        fix = "correct the annotation or the value"
        # PyPTO takes the shapes in a function that is called from its arguments.
        is_called = role == "argument" or (is_result and frame.outer is not None)
        if not is_called or frame.is_classic:
            raise RuleViolation("shape", message, fix)
        builder.report("warning", "shape", message, fix)
    if annotation.element is not None and annotation.element is not value.element:
        raise RuleViolation(
            "dtype",
            f"{what} is annotated as {DTYPE_NAMES[annotation.element]}, but its value is {value}",
            "correct the annotation, or convert the value with pl.cast",
        )
    return value


def _shape_problem(annotated: tuple[Extent, ...], ref: Ref, frame: CallFrame) -> str | None:
    """Bind the free sizes of an annotated shape, and describe it if the value has another."""
    expected: list[Any] = list(annotated)
    for axis, extent in enumerate(annotated[: len(ref.shape)]):
        if isinstance(extent, str):
            expected[axis] = frame.variables.setdefault(extent, extent_of(ref, axis))
        elif isinstance(extent, DynamicSize):
            expected[axis] = frame.dynamic_sizes.setdefault(extent.name, extent_of(ref, axis))
    matches = len(expected) == len(ref.shape) and all(
        extent == size or not isinstance(extent, int) or Unsure.SHAPE in ref.unsure
        for extent, size in zip(expected, ref.shape, strict=True)
    )
    return None if matches else f"the shape {[getattr(x, 'name', x) for x in expected]}"
