"""PyPTO's operations by name, old and new, and how a call's arguments reach them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from tilewright.datasets.errors import nearest
from tilewright.ir.diagnostics import RuleViolation
from tilewright.pypto import computing, moving
from tilewright.pypto.arguments import Call
from tilewright.pypto.builder import TENSOR, TILE, UNKNOWN, OpBuilder, Ref


class Entry(NamedTuple):
    translate: Callable[..., Any]
    only: str | None = None


_ARITHMETIC = ("add", "sub", "mul", "div")
_BINARY = (*_ARITHMETIC, "maximum", "minimum")
_REDUCTIONS = {"sum": "add", "max": "maximum", "min": "minimum"}
_SIDES = {"row": -1, "col": -2}
ENTRIES = {
    **{op: Entry(partial(computing.binary, op)) for op in _BINARY},
    **{f"{op}s": Entry(partial(computing.with_scalar, op)) for op in _BINARY},
    **{
        op: Entry(partial(computing.unary, op))
        for op in ("neg", "abs", "exp", "recip", "sqrt", "rsqrt", "log")
    },
    "relu": Entry(partial(computing.unary, "relu"), TILE),
    **dict.fromkeys(("cmp", "cmps"), Entry(computing.compare)),
    "sel": Entry(computing.select, TILE),
    **{
        f"{side}_expand_{op}": Entry(partial(computing.expanding, op, axis))
        for side, axis in _SIDES.items()
        for op in _ARITHMETIC
    },
    **{f"{side}_expand": Entry(partial(computing.expand, axis)) for side, axis in _SIDES.items()},
    **{name: Entry(partial(computing.reduce, op)) for name, op in _REDUCTIONS.items()},
    **{
        f"row_{name}": Entry(partial(computing.reduce_rows, op)) for name, op in _REDUCTIONS.items()
    },
    **{
        f"col_{name}": Entry(partial(computing.reduce_columns, op))
        for name, op in _REDUCTIONS.items()
    },
    **{
        f.__name__: Entry(f)
        for f in (computing.expands, computing.cast, computing.matmul, computing.matmul_acc)
    },
    **{
        f.__name__: Entry(f)
        for f in (moving.load, moving.store, moving.assemble, moving.create, moving.full)
    },
    **{
        f.__name__: Entry(f) for f in (moving.reshape, moving.view, moving.transpose, moving.concat)
    },
    **{f.__name__: Entry(f, TILE) for f in (moving.move, moving.transpose_view)},
    "l0c_store": Entry(moving.store),
    "slice": Entry(moving.view),
    "create_tile": Entry(moving.create, TILE),
    "create_tensor": Entry(moving.create, TENSOR),
}
_NAMESPACES = {"": None, "tile": TILE, "block": TILE, "tensor": TENSOR}
_KEYWORDS = {
    **dict.fromkeys(("input", "tensor", "target", "operand"), "tile"),
    "offsets": "offset",
    "shapes": "shape",
    "row_vec": "vector",
    "col_vec": "vector",
    "tmp_tile": "tmp",
    "target_dtype": "target_type",
    "a": "lhs",
    "b": "rhs",
}
_IGNORED = ("high_precision", "c_matrix_nz", "name_hint", "stage")
_SCALARS = ("rhs", "scalar", "value")


def split_name(spelling: str) -> tuple[str, str]:
    namespace, _, name = spelling.removeprefix("op.").rpartition(".")
    return namespace, name


def find_entry(spelling: str) -> Entry:
    namespace, name = split_name(spelling)
    if namespace not in _NAMESPACES or name not in ENTRIES:
        meant = nearest(name, ENTRIES, 0.8) if name not in ENTRIES else None
        raise RuleViolation(
            "unsupported",
            "this operation is not supported",
            f"did you mean pl.{meant}?" * bool(meant),
        )
    return ENTRIES[name]


@cache
def _parameters(translate: Callable[..., Any]) -> tuple[list[str], list[str]]:
    """All of them, and those that are required."""
    found = list(inspect.signature(translate).parameters.values())[1:]
    return [p.name for p in found], [p.name for p in found if p.default is p.empty]


def _bound(entry: Entry, positional: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    names, required = _parameters(entry.translate)
    if len(positional) > len(names):
        raise RuleViolation(
            "unsupported", f"{len(positional)} arguments; it takes {', '.join(names)}"
        )
    given = dict(zip(names, positional, strict=False))
    if isinstance(given.get("shape"), Ref) and "output_tensor" not in given:
        given["output_tensor"] = given.pop("shape")
    for keyword, value in keywords.items():
        name = _KEYWORDS.get(keyword, keyword)
        name = names[0] if name == "tile" and name not in names else name
        if keyword in _IGNORED or (name == "tmp" and name not in names):
            continue
        if name not in names or name in given:
            raise RuleViolation(
                "unsupported", f"the argument {keyword}{' is given twice' * (name in given)}"
            )
        given[name] = value
    if missing := [name for name in required if name not in given]:
        raise RuleViolation("unsupported", f"a call without its argument {missing[0]}")
    return given


def has_unknown(value: Any) -> bool:
    return value is UNKNOWN or (isinstance(value, list | tuple) and any(map(has_unknown, value)))


def translate(
    builder: OpBuilder,
    spelling: str,
    positional: Sequence[Any],
    keywords: Mapping[str, Any],
    is_classic: bool,
) -> Any:
    entry, (namespace, name) = find_entry(spelling), split_name(spelling)
    given = _bound(entry, positional, keywords)
    call = Call(builder, name, entry.only or _NAMESPACES[namespace], is_classic, not namespace)
    if entry.only and _NAMESPACES[namespace] not in (None, entry.only):
        raise RuleViolation("kind", f"only {entry.only}s have this operation")
    is_scalar_call = name.endswith("s") or name == "full"
    for key, value in given.items():
        is_open = (
            isinstance(value, Ref)
            and value.storage.is_open
            and entry.translate not in (moving.load, moving.store)
        )
        if is_open or (has_unknown(value) and not (is_scalar_call and key in _SCALARS)):
            return given.get("output_tensor", UNKNOWN)
    return entry.translate(call, **given)
