"""Finds the fields of the record that a formula returns, from its return annotation.

A *record* is a `NamedTuple`, which may hold further records. The *path* of a field is the sequence
of tuple indices that leads to it from the outermost record.
"""

from collections.abc import Callable
from typing import Any, get_type_hints

FieldPaths = dict[str, tuple[int, ...]]


def returned_field_paths(formula: Callable[..., Any]) -> FieldPaths:
    """Return the path of each field that a formula returns. A plain tuple has no fields."""
    function = getattr(formula, "py_func", formula)  # numba's dispatchers wrap the function.
    return _field_paths(_annotations(function).get("return"))


def _field_paths(record_type: Any) -> FieldPaths:
    if not hasattr(record_type, "_fields"):
        return {}
    field_types = _annotations(record_type)
    paths: FieldPaths = {}
    for index, name in enumerate(record_type._fields):
        nested = _field_paths(field_types.get(name))
        if nested:
            paths |= {nested_name: (index, *path) for nested_name, path in nested.items()}
        else:
            paths[name] = (index,)
    return paths


def _annotations(owner: Any) -> dict[str, Any]:
    try:
        return get_type_hints(owner)
    except (NameError, TypeError):  # An annotation in quotes may name something local.
        return {}
