"""The expressions of a spec. Python's parser reads them, and nothing ever runs them as Python."""

import ast
import re
import warnings
from dataclasses import dataclass

from tilewright.core.yaml_tree import YamlNode
from tilewright.datasets.errors import InputError, quote, unknown

MAX_CHARACTERS = 1000
MAX_DEPTH = 50

FUNCTIONS = {"min": None, "max": None, "abs": 1, "cdiv": 2, "align_up": 2, "sizeof": 1}
FUNCTIONS |= {"len": 1, "prod": 1}
"""With the number of arguments. None is two or more."""

_ALLOWED = (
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
_SYMBOLS = {
    "\u2264": "<=",
    "\u2265": ">=",
    "\u2260": "!=",
    "\u00d7": "*",
    "&&": " and ",
    "||": " or ",
}


@dataclass(frozen=True)
class Expression:
    tree: ast.expr
    origin: YamlNode

    def __str__(self) -> str:
        return ast.unparse(self.tree)

    def error(self, message: str) -> InputError:
        return self.origin.error(message)


def names_in(tree: ast.AST) -> list[str]:
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and id(n) not in called]


def parse_expression(text: str, origin: YamlNode) -> Expression:
    if len(text) > MAX_CHARACTERS:
        raise origin.error(f"{len(text):,} characters; an expression's limit is {MAX_CHARACTERS:,}")
    for symbol, spelling in _SYMBOLS.items():
        text = text.replace(symbol, spelling)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        hint = "; compare with ==" if re.search(r"(?<![<>=!])=(?!=)", text) else ""
        raise origin.error(f"{quote(text)} is not an expression{hint}") from None
    _check(tree, text, origin, 0)
    return Expression(tree, origin)


def _check(node: ast.AST, text: str, origin: YamlNode, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise origin.error(f"the expression is nested deeper than the limit of {MAX_DEPTH}")
    is_odd_constant = isinstance(node, ast.Constant) and not isinstance(
        node.value, int | float | str
    )
    if not isinstance(node, _ALLOWED) or is_odd_constant:
        raise origin.error(
            f"{quote(text)}: only arithmetic, comparisons, and, or, not, if-else and "
            f"{', '.join(FUNCTIONS)} are allowed{_HINTS.get(type(node), '')}"
        )
    for child in ast.iter_child_nodes(node):
        _check(child, text, origin, depth + 1)
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func)
        if name not in FUNCTIONS:
            raise origin.error(unknown("function", name, FUNCTIONS))
        wanted = FUNCTIONS[name]
        if len(node.args) < 2 if wanted is None else len(node.args) != wanted:
            count = "2 or more" if wanted is None else wanted
            raise origin.error(f"{name} takes {count} argument(s), not {len(node.args)}")


def expression_texts(node: YamlNode) -> list[tuple[str, YamlNode]]:
    """A list of expressions. YAML splits `[min(a, b) > 1]` at the comma, and this mends it."""
    texts: list[tuple[str, YamlNode]] = []
    for item in node.items():
        if texts and texts[-1][0].count("(") > texts[-1][0].count(")"):
            texts[-1] = f"{texts[-1][0]}, {item.text()}", texts[-1][1]
        else:
            texts.append((item.text(), item))
    return texts
