"""Type annotations: reading them, and holding values to them."""

import ast
from typing import Any, NamedTuple

import numpy as np

from tilewright.ir.diagnostics import RuleViolation
from tilewright.numerics import codec
from tilewright.numerics.formats import Format
from tilewright.pypto.alignment import DTYPE_NAMES
from tilewright.pypto.arguments import Name, described, dtype_of, is_number, whole
from tilewright.pypto.builder import TENSOR, TILE, UNKNOWN, Ref
from tilewright.pypto.expressions import CallFrame, ExpressionEvaluator, FreeName, construct

SCALAR = "scalar"
_KINDS = {"Tensor": TENSOR, "Tile": TILE, "Scalar": SCALAR}


class Declared(NamedTuple):
    """Any part may be left open. An extent that is text is a free name."""

    kind: str | None = None
    shape: tuple[int | str | None, ...] | None = None
    element: Format | None = None
    direction: str = "In"


def declared(evaluator: ExpressionEvaluator, node: ast.expr | None, frame: CallFrame) -> Declared:
    head = node.value if isinstance(node, ast.Subscript) else node
    name = evaluator.source.pl_name(head) if head else None
    if head is None or (name is None and ast.unparse(head) in ("int", "float", "bool", "None")):
        return Declared(SCALAR if head else None)
    if name in ("Out", "InOut") and isinstance(node, ast.Subscript):
        return declared(evaluator, node.slice, frame)._replace(direction=name)
    if name not in _KINDS:
        found = frame.scope.find(head.id) if isinstance(head, ast.Name) else None
        if found and isinstance(found[1].value, ast.Subscript) and head is node:
            return declared(evaluator, found[1].value, frame)
        raise RuleViolation("unsupported", f"the annotation {construct(head)} is not supported")
    if not isinstance(node, ast.Subscript):
        return Declared(_KINDS[name])
    if name == "Scalar":
        element = evaluator.value(node.slice, frame)
        return Declared(SCALAR, None, element if isinstance(element, Format) else dtype_of(element))
    parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else []
    if len(parts) < 2:
        raise RuleViolation("unsupported", f"{construct(node)} needs a shape and a type")
    for extra in (evaluator.value(part, frame) for part in parts[2:]):
        if not (isinstance(extra, Name) and extra.text.startswith(("Mem", "ND"))):
            raise RuleViolation("unsupported", f"the layout {described(extra)} is not supported")
    return Declared(
        _KINDS[name],
        _extents(evaluator, parts[0], frame),
        dtype_of(evaluator.value(parts[1], frame)),
    )


def _extents(
    evaluator: ExpressionEvaluator, node: ast.expr, frame: CallFrame
) -> tuple[int | str | None, ...]:
    def extent(part: ast.expr) -> int | str | None:
        try:
            value = evaluator.value(part, frame)
        except FreeName as free:
            return free.name if isinstance(part, ast.Name) else None
        return None if value is UNKNOWN else whole(value, "an extent")

    if isinstance(node, ast.List | ast.Tuple):
        return tuple(map(extent, node.elts))
    return tuple(whole(value, "an extent") for value in evaluator.value(node, frame))


def held_to(
    wanted: Declared, value: Any, what: str, frame: CallFrame, is_returned: bool = False
) -> Any:
    """The value, if it is as declared. Free names take its sizes, and a scalar takes the type."""
    if value is UNKNOWN or wanted.kind is None or (value is None and is_returned):
        return value
    kind = value.kind if isinstance(value, Ref) else SCALAR if is_number(value) else None
    if kind != wanted.kind and not (is_returned and (kind, wanted.kind) == (TILE, TENSOR)):
        raise RuleViolation(
            "kind", f"{what} is declared a {wanted.kind}, and is {described(value)}"
        )
    if kind == SCALAR:
        return as_scalar(value, wanted.element)
    if value.storage.is_open or (
        value.storage.is_mask and kind == TILE and not frame.kernel.is_classic
    ):
        return value  # today a tile's mask is packed, and its annotation says so
    if wanted.shape is not None:
        for extent, size in zip(wanted.shape, value.shape, strict=False):
            if isinstance(extent, str):
                frame.names.setdefault(extent, size)
        shape = [frame.names.get(e) if isinstance(e, str) else e for e in wanted.shape]
        pairs = zip(shape, value.shape, strict=False)
        if len(shape) != len(value.shape) or any(e not in (None, size) for e, size in pairs):
            raise RuleViolation(
                "shape",
                f"{what} is declared {shape}, and is {list(value.shape)}",
                "correct one of them",
            )
    if wanted.element not in (None, value.element):
        assert wanted.element
        raise RuleViolation(
            "dtype",
            f"{what} is declared {DTYPE_NAMES[wanted.element]}, and is {value}",
            "correct it, or cast",
        )
    return value


def as_scalar(value: float, element: Format | None) -> float:
    if element is None:
        return value
    return (
        float(codec.rounded(np.array([float(value)]), element)[0])
        if element.is_float
        else int(value)
    )
