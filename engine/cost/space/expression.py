"""Parses and validates the expressions of a spec.

Python's parser builds the syntax tree, but nothing ever runs it as Python. `interpreter.py`
evaluates it.
"""

import ast
import re
import warnings
from dataclasses import dataclass
from typing import NamedTuple

from tilewright.core.text_layout import plural
from tilewright.core.yaml_tree import YamlNode
from tilewright.datasets.errors import InputError, quote, unknown

MAX_CHARACTERS = 1000
MAX_DEPTH = 50

_ARGUMENT_COUNTS = {
    "min": None,
    "max": None,
    "abs": 1,
    "cdiv": 2,
    "align_up": 2,
    "sizeof": 1,
    "len": 1,
    "prod": 1,
}
"""The functions that an expression may call. None stands for two or more arguments."""

_ALLOWED_NODES = (
    *(ast.Name, ast.Constant, ast.Call, ast.IfExp, ast.List, ast.Tuple, ast.Load),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.USub, ast.UAdd, ast.Not, ast.BoolOp, ast.And, ast.Or),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.In, ast.NotIn),
)
_HINTS: dict[type, str] = {
    ast.BitXor: "; write a power as a ** b",
    ast.BitAnd: "; write `and`",
    ast.BitOr: "; write `or`",
}
"""What the user probably meant by each operator that is not allowed."""
_PYTHON_SPELLINGS = {
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{NOT EQUAL TO}": "!=",
    "\N{MULTIPLICATION SIGN}": "*",
    "&&": " and ",
    "||": " or ",
}
_SINGLE_EQUALS_SIGN = re.compile(r"(?<![<>=!])=(?!=)")


@dataclass(frozen=True)
class Expression:
    """A validated syntax tree, and the node of the spec at which its errors are reported."""

    tree: ast.expr
    origin: YamlNode

    def __str__(self) -> str:
        return ast.unparse(self.tree)

    def error(self, message: str) -> InputError:
        return self.origin.error(message)


class ExpressionText(NamedTuple):
    """The text of an expression, and the node of the spec at which it starts."""

    text: str
    origin: YamlNode


def names_in(tree: ast.AST) -> list[str]:
    """Return the names that an expression reads, without those of the functions that it calls."""
    callees = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return [name.id for name in names if name not in callees]


def parse_expression(text: str, origin: YamlNode) -> Expression:
    """Parse an expression and validate its syntax. Its names are checked when it is evaluated."""
    if len(text) > MAX_CHARACTERS:
        raise origin.error(
            f"the expression has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}"
        )
    for symbol, spelling in _PYTHON_SPELLINGS.items():
        text = text.replace(symbol, spelling)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The parser warns about text such as `1or 2`.
            tree = ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        hint = "; compare with ==" if _SINGLE_EQUALS_SIGN.search(text) else ""
        raise origin.error(f"{quote(text)} is not an expression{hint}") from None
    _validate(tree, text, origin, depth=0)
    return Expression(tree, origin)


def _validate(node: ast.AST, text: str, origin: YamlNode, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise origin.error(f"the expression is nested deeper than the limit of {MAX_DEPTH}")
    if not _is_allowed(node):
        raise origin.error(
            f"{quote(text)}: only arithmetic, comparisons, and, or, not, if-else and "
            f"{', '.join(_ARGUMENT_COUNTS)} are allowed{_HINTS.get(type(node), '')}"
        )
    for child in ast.iter_child_nodes(node):
        _validate(child, text, origin, depth + 1)
    if isinstance(node, ast.Call):
        _validate_call(node, origin)


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float | str)
    return isinstance(node, _ALLOWED_NODES)


def _validate_call(call: ast.Call, origin: YamlNode) -> None:
    name = ast.unparse(call.func)
    if name not in _ARGUMENT_COUNTS:
        raise origin.error(unknown("function", name, _ARGUMENT_COUNTS))
    expected = _ARGUMENT_COUNTS[name]
    given = len(call.args)
    if expected is None and given < 2:
        raise origin.error(f"{name} takes 2 or more arguments, not {given}")
    if expected is not None and given != expected:
        raise origin.error(f"{name} takes {plural(expected, 'argument')}, not {given}")


def expression_texts(node: YamlNode) -> list[ExpressionText]:
    """Read a list of expressions.

    YAML splits `[min(a, b) > 1]` at the comma, so an item with an unclosed parenthesis is joined
    to the next one.
    """
    expressions: list[ExpressionText] = []
    for item in node.items():
        if expressions and _has_unclosed_parenthesis(expressions[-1].text):
            start = expressions.pop()
            expressions.append(ExpressionText(f"{start.text}, {item.text()}", start.origin))
        else:
            expressions.append(ExpressionText(item.text(), item))
    return expressions


def _has_unclosed_parenthesis(text: str) -> bool:
    return text.count("(") > text.count(")")
