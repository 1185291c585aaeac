"""The table of PyPTO's operations, and the binding of a call's arguments to one of them.

A call's spelling is its dotted name after `pl.`, such as "add" or "tile.add". The names of both the
classic form and today's are accepted everywhere.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from tilewright.datasets.errors import nearest
from tilewright.ir.diagnostics import RuleViolation
from tilewright.pypto import compute_ops, index_ops, memory_ops, product_ops, scalar_ops, sort_ops
from tilewright.pypto.arguments import OpCall
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.values import TENSOR, TILE, UNKNOWN, CannotCheck, Ref, Unsure, has_unknown


class OpDefinition(NamedTuple):
    """How one PyPTO operation is translated."""

    translate: Callable[..., Any]
    """Takes an `OpCall` and then the program's arguments, and returns the call's value."""
    required_kind: str | None = None
    """TILE or TENSOR, if only that kind has the operation."""


def _memory_definitions() -> dict[str, OpDefinition]:
    return {
        "load": OpDefinition(memory_ops.load),
        "store": OpDefinition(memory_ops.store),
        "l0c_store": OpDefinition(memory_ops.store),
        "assemble": OpDefinition(memory_ops.assemble),
        "move": OpDefinition(memory_ops.move, TILE),
        "create": OpDefinition(memory_ops.create),
        "create_tile": OpDefinition(memory_ops.create, TILE),
        "create_tensor": OpDefinition(memory_ops.create, TENSOR),
        "full": OpDefinition(memory_ops.full),
        "reshape": OpDefinition(memory_ops.reshape),
        "view": OpDefinition(memory_ops.view),
        "slice": OpDefinition(memory_ops.view),
        "transpose": OpDefinition(memory_ops.transpose),
        "transpose_view": OpDefinition(memory_ops.transpose_view, TILE),
        "concat": OpDefinition(memory_ops.concat),
        "create_l1": OpDefinition(memory_ops.create_l1),
        "extract": OpDefinition(memory_ops.extract, TILE),
        "set_validshape": OpDefinition(memory_ops.set_valid_shape),
        "fillpad": OpDefinition(memory_ops.fill_padding),
        "fillpad_inplace": OpDefinition(memory_ops.fill_padding, TILE),
        "fillpad_expand": OpDefinition(memory_ops.expand_padding),
        "reinterpret_view": OpDefinition(memory_ops.reinterpret),
        "arange": OpDefinition(index_ops.arange),
        "ci": OpDefinition(index_ops.arange),
        "tri": OpDefinition(index_ops.triangle, TILE),
        "gather": OpDefinition(index_ops.gather),
        "gather_mask": OpDefinition(index_ops.gather_mask),
        "gather_row": OpDefinition(index_ops.gather_row),
        "paged_gather": OpDefinition(index_ops.paged_gather),
        "scatter": OpDefinition(index_ops.scatter),
        "scatter_update": OpDefinition(index_ops.scatter_rows),
        "mscatter": OpDefinition(index_ops.scatter_to_tensor, TILE),
        "sort32": OpDefinition(sort_ops.sort_groups),
        "mrgsort": OpDefinition(sort_ops.merge_runs),
        "read": OpDefinition(scalar_ops.read),
        "write": OpDefinition(scalar_ops.write),
        "dim": OpDefinition(scalar_ops.dim),
        "const": OpDefinition(scalar_ops.const),
        "no_dep": OpDefinition(scalar_ops.same_value),
        "array.create": OpDefinition(scalar_ops.create_array),
        "system.task_dummy": OpDefinition(scalar_ops.new_task),
        "system.task_invalid": OpDefinition(scalar_ops.new_task),
    }


def _compute_definitions() -> dict[str, OpDefinition]:
    table = {
        "relu": OpDefinition(partial(compute_ops.unary, "relu"), TILE),
        "cmp": OpDefinition(compute_ops.compare),
        "cmps": OpDefinition(compute_ops.compare),
        "sel": OpDefinition(compute_ops.select, TILE),
        "expands": OpDefinition(compute_ops.expand_scalar),
        "cast": OpDefinition(compute_ops.cast),
        "rsqrt": OpDefinition(compute_ops.rsqrt),
        "matmul": OpDefinition(product_ops.matmul),
        "batch_matmul": OpDefinition(product_ops.matmul, TILE),
        "matmul_acc": OpDefinition(product_ops.matmul_acc),
        "matmul_bias": OpDefinition(product_ops.matmul_bias, TILE),
    }
    for op in ("neg", "abs", "exp", "recip", "sqrt", "log", "sin", "cos"):
        table[op] = OpDefinition(partial(compute_ops.unary, op))
    for op in ("add", "sub", "mul", "div", "maximum", "minimum", "fmod"):
        table[op] = OpDefinition(partial(compute_ops.binary, op))
        table[f"{op}s"] = OpDefinition(partial(compute_ops.binary_with_scalar, op))
    for prefix, axis in (("row_expand", -1), ("col_expand", -2)):
        table[prefix] = OpDefinition(partial(compute_ops.expand_vector, axis))
        table[f"{prefix}_expdif"] = OpDefinition(partial(compute_ops.exp_of_difference, axis))
        for name in ("add", "sub", "mul", "div", "max", "min"):
            op = _COMBINING_OPS.get(name, name)
            table[f"{prefix}_{name}"] = OpDefinition(
                partial(compute_ops.binary_with_vector, op, axis)
            )
    for name in ("add", "mul", "max", "min"):
        op = _COMBINING_OPS.get(name, name)
        table[f"part_{name}"] = OpDefinition(partial(compute_ops.partial_binary, op))
    for name in ("sum", "max", "min"):
        table[name] = OpDefinition(partial(compute_ops.reduce, _COMBINING_OPS[name]))
    for name in ("sum", "max", "min", "prod", "argmax", "argmin"):
        op = _COMBINING_OPS.get(name, name)
        table[f"row_{name}"] = OpDefinition(partial(compute_ops.reduce_rows, op))
        table[f"col_{name}"] = OpDefinition(partial(compute_ops.reduce_columns, op))
    return table


_COMBINING_OPS = {"sum": "add", "prod": "mul", "max": "maximum", "min": "minimum"}
DEFINITIONS = _memory_definitions() | _compute_definitions()
_NAMESPACE_KINDS = {"": None, "tile": TILE, "block": TILE, "tensor": TENSOR}
_FIRST_OPERAND_KEYWORDS = ("tile", "input", "tensor", "target", "operand")
_KEYWORD_ALIASES = {
    "offsets": "offset",
    "shapes": "shape",
    "row_vec": "vector",
    "col_vec": "vector",
    "tmp_tile": "tmp",
    "target_dtype": "target_type",
    "a": "lhs",
    "b": "rhs",
    "indices": "index",
    "idx": "index",
    "valid_shapes": "valid_shape",
}
_IGNORED_KEYWORDS = ("high_precision", "tmp", "c_matrix_nz", "name_hint", "stage")
"""Hints and scratch space, which change no result unless the translating function takes them."""
_KEEP_OWN_DOUBTS = (
    memory_ops.load,
    memory_ops.store,
    memory_ops.assemble,
    memory_ops.view,
    memory_ops.extract,
    memory_ops.reshape,
    memory_ops.set_valid_shape,
    memory_ops.fill_padding,
    memory_ops.expand_padding,
    index_ops.gather_row,
    index_ops.scatter_to_tensor,
    scalar_ops.write,
    scalar_ops.same_value,
)
"""The translations that say what is unsure of their results. Any other result inherits it."""
_SCALAR_PARAMETERS = ("rhs", "scalar", "value")
_MIN_SUGGESTION_SIMILARITY = 0.8


def _split_spelling(spelling: str) -> tuple[str, str]:
    """Return the namespace, which may be empty, and the name of the operation."""
    if spelling in DEFINITIONS:
        return "", spelling
    namespace, _, name = spelling.removeprefix("op.").rpartition(".")
    return namespace, name


def find_definition(spelling: str) -> OpDefinition:
    """Return the operation of this spelling, or raise an `unsupported` violation."""
    namespace, name = _split_spelling(spelling)
    if namespace in _NAMESPACE_KINDS and name in DEFINITIONS:
        return DEFINITIONS[name]

    suggestion = nearest(name, DEFINITIONS, _MIN_SUGGESTION_SIMILARITY)
    fix = f"did you mean pl.{suggestion}?" if suggestion and suggestion != name else ""
    raise RuleViolation("unsupported", "tilewright does not support this operation", fix)


@cache
def _parameters(translate: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the parameters that a program's arguments are bound to: all but the `OpCall`."""
    parameters = dict(inspect.signature(translate).parameters)
    del parameters["call"]
    return parameters


@cache
def _required_parameters(translate: Callable[..., Any]) -> list[str]:
    return [name for name, each in _parameters(translate).items() if each.default is each.empty]


def _bind_arguments(
    definition: OpDefinition, positional: Sequence[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """Return a call's arguments by the names of the translating function's parameters."""
    parameters = _parameters(definition.translate)
    if len(positional) > len(parameters):
        raise RuleViolation(
            "unsupported",
            f"got {len(positional)} arguments, but only these are supported: "
            f"{', '.join(parameters)}",
        )
    arguments = dict(zip(parameters, positional, strict=False))
    if isinstance(arguments.get("shape"), Ref) and "output_tensor" not in arguments:
        # Today's `store` has its tensor where the classic one has the shape.
        arguments["output_tensor"] = arguments.pop("shape")

    if definition.translate is index_ops.scatter_rows and isinstance(arguments.get("dim"), Ref):
        # `scatter_update` may have its axis last.
        arguments = dict(zip(("tile", "index", "src", "dim"), positional, strict=False))

    for keyword, value in keywords.items():
        if keyword in _FIRST_OPERAND_KEYWORDS:
            name = next(iter(parameters))
        else:
            name = _KEYWORD_ALIASES.get(keyword, keyword)
        if name in _IGNORED_KEYWORDS and name not in parameters:
            continue
        if name in arguments:
            raise RuleViolation("unsupported", f"the argument {keyword} is given twice")
        if name not in parameters:
            raise RuleViolation("unsupported", f"the argument {keyword} is not supported")
        arguments[name] = value

    for name in _required_parameters(definition.translate):
        if name not in arguments:
            raise RuleViolation("unsupported", f"the argument {name} is missing")
    return arguments


def _can_check(name: str, definition: OpDefinition, arguments: Mapping[str, Any]) -> bool:
    """Return whether enough is known about the arguments to give the result a type."""
    takes_unknown_shape = definition.translate in (memory_ops.load, memory_ops.store)
    takes_unknown_scalar = name.endswith("s") or name == "full"  # Such as `adds` and `expands`.
    for parameter, value in arguments.items():
        if isinstance(value, Ref) and value.storage.is_shape_unknown and not takes_unknown_shape:
            return False
        if has_unknown(value) and not (takes_unknown_scalar and parameter in _SCALAR_PARAMETERS):
            return False
    return True


def translate(
    builder: OpBuilder,
    spelling: str,
    positional: Sequence[Any],
    keywords: Mapping[str, Any],
    is_classic: bool,
) -> Any:
    """Emit the IR for one call to an operation, and return the call's value."""
    definition = find_definition(spelling)
    arguments = _bind_arguments(definition, positional, keywords)

    namespace, name = _split_spelling(spelling)
    namespace_kind = _NAMESPACE_KINDS[namespace]
    kind = definition.required_kind or namespace_kind
    if namespace_kind not in (None, kind):
        raise RuleViolation("kind", f"this operation exists only for {kind}s")
    if not _can_check(name, definition, arguments):
        # A store returns its tensor whatever it stores.
        return arguments.get("output_tensor", UNKNOWN)

    call = OpCall(builder, name, kind, is_classic=is_classic, is_generic=not namespace)
    doubts = Unsure.NOTHING
    if builder.is_checking:
        for argument in arguments.values():
            if isinstance(argument, Ref) and argument.unsure:
                doubts |= argument.unsure & ~Unsure.OFFSET
    try:
        result = definition.translate(call, **arguments)
    except RuleViolation as violation:
        if Unsure.SHAPE in doubts and violation.rule in ("shape", "bounds"):
            raise CannotCheck from None
        raise
    if doubts and isinstance(result, Ref) and definition.translate not in _KEEP_OWN_DOUBTS:
        return replace(result, unsure=result.unsure | doubts)
    return result
