"""The part of Python that a model's configuration uses: its values, operators and built-ins.

Only what is listed here can be called, and nothing reads the real environment.
"""

import ast
import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.numerics.formats import Format
from tilewright.pypto.bindings import Scope
from tilewright.pypto.scalars import OPERATORS
from tilewright.pypto.source import KernelDefinition, excerpt
from tilewright.pypto.values import Ref, describe, is_number, is_sequence

if TYPE_CHECKING:
    from tilewright.pypto.frames import CallFrame

MAX_ITEMS = 100_000
"""The limit on the characters of a string, and on the items of a container at any depth."""
_MAX_DIGITS = 400
_PLAIN_FORMAT = re.compile(r"(?!.*\d{4}).*", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Closure:
    """A kernel or a plain function, with the names that it sees."""

    node: ast.FunctionDef
    scope: Scope
    outer: "CallFrame | None"
    """The call of the plain function that defined it, if one did."""
    kernel: KernelDefinition | None
    bound: tuple[Any, ...] = ()
    """The instance that it is a method of, if any."""

    def __repr__(self) -> str:
        return f"the function {self.node.name}"


@dataclass(frozen=True, eq=False)
class DataClass:
    """A class with the decorator `@dataclass`."""

    node: ast.ClassDef
    frame: "CallFrame"
    """Where its defaults are evaluated."""

    @property
    def defaults(self) -> dict[str, ast.expr | None]:
        """The default of each field, in order."""
        fields = (each for each in self.node.body if isinstance(each, ast.AnnAssign))
        return {ast.unparse(field.target): field.value for field in fields}

    def method(self, name: str) -> ast.FunctionDef | None:
        methods = (each for each in reversed(self.node.body) if isinstance(each, ast.FunctionDef))
        return next((method for method in methods if method.name == name), None)

    def __repr__(self) -> str:
        return f"the class {self.node.name}"


@dataclass(frozen=True)
class Instance:
    """An instance of a `DataClass`."""

    owner: DataClass
    fields: dict[str, Any]

    def __repr__(self) -> str:
        return f"a {self.owner.node.name}"


def replace_fields(instance: Any, /, **changes: Any) -> Instance:
    """Stand in for `dataclasses.replace`."""
    if not isinstance(instance, Instance):
        raise TypeError(f"{describe(instance)} is not an instance of a dataclass")
    for name in changes.keys() - instance.fields.keys():
        raise TypeError(f"{instance} has no field {name}")
    return Instance(instance.owner, instance.fields | changes)


def count_items(value: Any) -> int:
    """Return the size of a value, or raise if that is past the limit."""
    count = 0
    pending = [value]
    while pending:
        item = pending.pop()
        item = item.fields if isinstance(item, Instance) else item
        if isinstance(item, str | list | tuple | dict):
            count += len(item)
            _check_count(count)
            if not isinstance(item, str):
                pending += item.items() if isinstance(item, dict) else item
    return count


def _check_count(count: int) -> None:
    if count > MAX_ITEMS:
        raise RuleViolation("unsupported", f"a value may have at most {MAX_ITEMS:,} items")


def as_items(value: Any) -> list[Any]:
    """Return what a loop over a value would give."""
    if not is_sequence(value) and not isinstance(value, str | dict):
        raise TypeError(f"{describe(value)} has no items")
    return list(value)


def _range(*bounds: int) -> tuple[int, ...]:
    numbers = range(*bounds)[: MAX_ITEMS + 1]
    _check_count(len(numbers))
    return tuple(numbers)


def _round(number: float, digits: int | None = None) -> float:
    return round(number, digits and min(max(digits, -_MAX_DIGITS), _MAX_DIGITS))


def _sum(items: Any, start: float = 0) -> Any:
    return sum(as_items(items), +start)


def format_value(value: Any, specification: str) -> str:
    """Format one field of an f-string."""
    if not _PLAIN_FORMAT.fullmatch(specification):
        raise ValueError("a field is too wide")
    return format(value, specification)


def _environment_value(name: str, default: Any = None) -> Any:
    return default


_MATH_FUNCTIONS = ("sqrt", "ceil", "floor", "log", "log2", "exp", "pow", "gcd", "sin", "cos")
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (float, int, bool, str, abs, min, max, len, any, all)},
    **{each.__name__: each for each in (tuple, list, dict, sorted, divmod)},
    "set": lambda items=(): tuple(dict.fromkeys(items)),
    "range": _range,
    "round": _round,
    "sum": _sum,
    "enumerate": lambda items, start=0: tuple(enumerate(items, start)),
    "zip": lambda *items, strict=False: tuple(zip(*items, strict=strict)),
    "reversed": lambda items: tuple(reversed(items)),
    **{f"math.{name}": getattr(math, name) for name in _MATH_FUNCTIONS},
    "os.getenv": _environment_value,
    "os.environ.get": _environment_value,
    "dataclasses.replace": replace_fields,
}
"""The functions that a program may call, by their dotted names."""
CONSTANTS = {"math.inf": math.inf, "math.nan": math.nan, "math.pi": math.pi, "math.e": math.e}
_METHODS: dict[type, tuple[str, ...]] = {
    str: ("lower", "upper", "strip", "split", "startswith", "endswith", "removeprefix"),
    dict: ("get", "keys", "values", "items"),
    list: ("append", "index", "count"),
    tuple: ("index", "count"),
    int: ("bit_length",),
}


def find_method(owner: Any, name: str) -> Callable[..., Any] | None:
    """Return a method of a plain value, or None if it is not one that a program may call."""
    if isinstance(owner, Format) and name in ("get_byte", "get_bit"):
        return lambda: owner.bits // 8 if name == "get_byte" else owner.bits
    if name not in _METHODS.get(type(owner), ()):
        return None
    method: Callable[..., Any] = getattr(owner, name)
    return (lambda: tuple(method())) if name in ("keys", "values", "items") else method


def apply_to_values(node: ast.AST, op: ast.AST, *operands: Any) -> Any:
    """Apply an operator to operands that are not all scalars. `node` is for a diagnostic."""
    left, right = operands[0], operands[-1]
    if isinstance(op, ast.Is | ast.IsNot):
        return (left is right) == isinstance(op, ast.Is)
    if any(isinstance(operand, Ref) for operand in operands):
        if isinstance(node, ast.Compare):
            message = (
                f"{excerpt(node)} compares tiles or tensors, which Python's operators cannot do"
            )
            raise RuleViolation("unsupported", message, "use pl.cmp")
        message = f"Python's operators work only on scalars, but got {describe(*operands)}"
        raise RuleViolation("unsupported", message, "use pl.add, pl.mul and the like")

    if isinstance(op, ast.In | ast.NotIn):
        return (left in right) == isinstance(op, ast.In)
    if isinstance(op, ast.Mult):
        count, items = (left, right) if is_number(left) else (right, left)
        _check_count(count * len(items) if is_number(count) else 0)
    elif not isinstance(op, ast.Add | ast.Not | ast.cmpop):
        message = f"the operator in {excerpt(node)} is not supported for {describe(*operands)}"
        raise RuleViolation("unsupported", message)
    return getattr(operator, OPERATORS[type(op)])(*operands)
