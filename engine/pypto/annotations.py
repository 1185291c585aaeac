"""Reads type annotations such as `pl.Tensor[[M, 64], pl.FP32]`, and checks values against them."""

import ast
from typing import Any, NamedTuple

import numpy as np

from tilewright.ir.diagnostics import RuleViolation
from tilewright.numerics import codec
from tilewright.numerics.formats import Format
from tilewright.pypto.alignment import DTYPE_NAMES
from tilewright.pypto.arguments import as_dtype, as_integer, as_integers
from tilewright.pypto.expressions import CallFrame, ExpressionEvaluator, FreeNameViolation
from tilewright.pypto.source import excerpt
from tilewright.pypto.values import (
    SCALAR,
    TENSOR,
    TILE,
    UNKNOWN,
    CannotCheck,
    EnumMember,
    Ref,
    describe,
    is_number,
)

_KINDS = {"Tensor": TENSOR, "Tile": TILE, "Scalar": SCALAR}
_PYTHON_SCALAR_TYPES = ("int", "float", "bool", "None")
_NEUTRAL_LAYOUTS = ("Mem", "ND")
"""The prefixes of what may follow the dtype: a memory space, or the default row-major layout."""

Extent = int | str | None
"""An annotated extent: a number, a free name, or None if it cannot be determined."""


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
    name = evaluator.source.pl_name(base)

    if name in _KINDS:
        if isinstance(node, ast.Subscript):
            return _read_type_arguments(evaluator, _KINDS[name], node, frame)
        return TypeAnnotation(_KINDS[name])
    if name in ("Out", "InOut") and isinstance(node, ast.Subscript):
        return read_annotation(evaluator, node.slice, frame)._replace(direction=name)
    if ast.unparse(base) in _PYTHON_SCALAR_TYPES:
        return TypeAnnotation(SCALAR)

    alias = frame.scope.find(node.id) if isinstance(node, ast.Name) else None
    if alias and isinstance(alias.expression, ast.Subscript):
        return read_annotation(evaluator, alias.expression, frame)
    raise RuleViolation("unsupported", f"the annotation {excerpt(base)} is not supported")


def _read_type_arguments(
    evaluator: ExpressionEvaluator, kind: str, node: ast.Subscript, frame: CallFrame
) -> TypeAnnotation:
    """Read the brackets of `pl.Scalar[dtype]`, or of `pl.Tensor[shape, dtype]` or `pl.Tile`."""
    if kind == SCALAR:
        dtype = evaluator.evaluate(node.slice, frame)
        # A scalar may also have a dtype that no tile has, such as pl.INDEX.
        element = dtype if isinstance(dtype, Format) else as_dtype(dtype)
        return TypeAnnotation(SCALAR, element=element)

    if not isinstance(node.slice, ast.Tuple) or len(node.slice.elts) < 2:
        raise RuleViolation(
            "unsupported",
            f"the annotation {excerpt(node)} needs a shape and a dtype",
            "write it as in pl.Tensor[[32, 64], pl.FP32]",
        )
    shape_node, dtype_node, *layout_nodes = node.slice.elts
    for layout_node in layout_nodes:
        layout = evaluator.evaluate(layout_node, frame)
        if not (isinstance(layout, EnumMember) and layout.path.startswith(_NEUTRAL_LAYOUTS)):
            raise RuleViolation("unsupported", f"the layout {describe(layout)} is not supported")
    shape = _read_shape(evaluator, shape_node, frame)
    return TypeAnnotation(kind, shape, as_dtype(evaluator.evaluate(dtype_node, frame)))


def _read_shape(
    evaluator: ExpressionEvaluator, node: ast.expr, frame: CallFrame
) -> tuple[Extent, ...]:
    def read_extent(item: ast.expr) -> Extent:
        try:
            value = evaluator.evaluate(item, frame)
        except FreeNameViolation as violation:
            return violation.name if isinstance(item, ast.Name) else None
        return None if value is UNKNOWN else as_integer(value, "each item of a shape")

    if isinstance(node, ast.List | ast.Tuple):
        return tuple(map(read_extent, node.elts))
    shape = evaluator.evaluate(node, frame)
    if shape is UNKNOWN:
        raise CannotCheck
    return as_integers(shape, "a shape")


def apply_annotation(
    annotation: TypeAnnotation, value: Any, what: str, frame: CallFrame, is_result: bool = False
) -> Any:
    """Check `value` against an annotation and return it, converted to the dtype if it is a scalar.

    Free names in the annotated shape become variables of `frame`, with the extents of the value.
    `what` names the value in a diagnostic. A function's result may be None, or may be a tile where
    the annotation says a tensor.
    """
    if value is UNKNOWN or annotation.kind is None or (is_result and value is None):
        return value
    if annotation.kind == SCALAR and is_number(value):
        return convert_scalar(value, annotation.element)

    allowed_kinds = (TENSOR, TILE) if is_result and annotation.kind == TENSOR else [annotation.kind]
    if not isinstance(value, Ref) or value.kind not in allowed_kinds:
        message = f"{what} is annotated as a {annotation.kind}, but its value is {describe(value)}"
        raise RuleViolation("kind", message)

    # Today's form packs a tile's mask into bits, so its annotation differs from the IR's type.
    is_packed_mask = value.storage.is_mask and value.kind == TILE and not frame.kernel.is_classic
    if value.storage.is_shape_unknown or is_packed_mask:
        return value

    if annotation.shape is not None:
        _check_shape(annotation.shape, value, what, frame)
    if annotation.element is not None and annotation.element is not value.element:
        raise RuleViolation(
            "dtype",
            f"{what} is annotated as {DTYPE_NAMES[annotation.element]}, but its value is {value}",
            "correct the annotation, or convert the value with pl.cast",
        )
    return value


def _check_shape(annotated: tuple[Extent, ...], ref: Ref, what: str, frame: CallFrame) -> None:
    for extent, size in zip(annotated, ref.shape, strict=False):
        if isinstance(extent, str):
            frame.variables.setdefault(extent, size)
    expected = [
        frame.variables.get(extent) if isinstance(extent, str) else extent for extent in annotated
    ]
    matches = len(expected) == len(ref.shape) and all(
        extent in (None, size) for extent, size in zip(expected, ref.shape, strict=True)
    )
    if not matches:
        raise RuleViolation(
            "shape",
            f"{what} is annotated with the shape {expected}, but has the shape {list(ref.shape)}",
            "correct the annotation or the value",
        )


def convert_scalar(value: float, element: Format | None) -> float:
    """Return `value` rounded to a float dtype or truncated to an integer, if it has a dtype."""
    if element is None:
        return value
    if not element.is_float:
        return int(value)
    return float(codec.rounded(np.array([float(value)]), element)[0])
