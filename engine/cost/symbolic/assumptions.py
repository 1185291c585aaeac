"""Parses a user's assumptions about the symbols, such as `N % 16 == 0` or `M in 2..512`."""

import ast
import re
from collections.abc import Collection, Sequence

from tilewright.core.literals import plain
from tilewright.core.yaml_tree import YamlNode
from tilewright.cost.space.expression import parse_expression
from tilewright.cost.symbolic import algebra
from tilewright.cost.symbolic.algebra import Condition, Expr, Monomial
from tilewright.datasets.errors import InputError, quote, unknown

MAX_ASSUMPTIONS = 64
MAX_TERMS = 8
MAX_COEFFICIENT_SUM = 2**31
_MAX_EXPONENT = 63

_COMPARISON_SYMBOLS: dict[type, str] = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.GtE: ">=",
    ast.Gt: ">",
}
_RANGE_SYNTAX = re.compile(
    r"(?P<symbol>\w+)\s*(?:\bin\b|=|:)\s*(?P<low>\d+)\s*\.\.\s*(?P<high>\d+)"
)


def read_assumptions(
    texts: Sequence[str], symbols: Collection[str], multipliable: Collection[str]
) -> list[Condition]:
    """Return the conditions in these texts, each of which may hold several with commas between.

    `multipliable` names the symbols whose product fits in 32 bits whenever the sizes are legal.
    """
    if len(texts) > MAX_ASSUMPTIONS:
        raise InputError(
            f"assume: there are {len(texts)} assumptions, but the limit is {MAX_ASSUMPTIONS}"
        )
    conditions: list[Condition] = []
    for text in texts:
        origin = YamlNode(text, "assume", None)
        python_text = _RANGE_SYNTAX.sub(r"(\g<low> <= \g<symbol> <= \g<high>)", plain(text))
        tree = parse_expression(python_text, origin).tree
        nodes = tree.elts if isinstance(tree, ast.Tuple) else [tree]
        conditions += map(_AssumptionParser(origin, symbols, multipliable).parse_condition, nodes)
    return conditions


class _AssumptionParser:
    """A translator from the syntax tree of one assumption to a `Condition`."""

    def __init__(
        self, origin: YamlNode, symbols: Collection[str], multipliable: Collection[str]
    ) -> None:
        self._origin = origin
        self._symbols = symbols
        self._multipliable = multipliable

    def _error(self, node: ast.AST, problem: str) -> InputError:
        return self._origin.error(f"{quote(ast.unparse(node))} {problem}")

    def parse_condition(self, node: ast.expr) -> Condition:
        match node:
            case ast.BoolOp(op, operands):
                parts = [self.parse_condition(operand) for operand in operands]
                return algebra.join("and" if isinstance(op, ast.And) else "or", parts)
            case ast.UnaryOp(ast.Not(), operand):
                return algebra.negate(self.parse_condition(operand))
            case ast.Compare(left, ops, comparators):
                links = list(map(self._parse_comparison, [left, *comparators], ops, comparators))
                return algebra.join("and", links)
        raise self._error(node, "is not a condition such as N % 16 == 0")

    def _parse_comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Condition:
        if symbol := _COMPARISON_SYMBOLS.get(type(op)):
            return algebra.compare(self._parse_integer(left), symbol, self._parse_integer(right))

        # The operator is `in` or `not in`.
        if isinstance(right, ast.List) and len(right.elts) == 2:
            raise self._error(
                right, "is ambiguous: write a..b for a range, or (a, b) for two values"
            )
        if not isinstance(right, ast.List | ast.Tuple):
            raise self._error(right, "is not a list of values or a range such as 2..512")
        subject = self._parse_integer(left)
        matches = [algebra.compare(subject, "==", self._parse_integer(item)) for item in right.elts]
        is_member = algebra.join("or", matches)
        return is_member if isinstance(op, ast.In) else algebra.negate(is_member)

    def _parse_integer(self, node: ast.expr) -> Expr:
        """Parse an expression, and refuse one that could overflow in C or polars on legal sizes."""
        expr = self._parse_arithmetic(node)
        if len(expr.terms) > MAX_TERMS or sum(map(abs, expr.terms.values())) > MAX_COEFFICIENT_SUM:
            raise self._error(
                node,
                f"is too large: the limit is {MAX_TERMS} terms, "
                "whose constants add up to at most 2**31",
            )
        if not all(self._is_safe_term(*term) for term in expr.terms.items()):
            raise self._error(node, "may multiply only constants and different sizes of dst")
        return expr

    def _is_safe_term(self, atoms: Monomial, coefficient: int) -> bool:
        if abs(coefficient) > 1 and any(atom.op == "//" for atom in atoms):
            return False
        if len(atoms) <= 1:
            return True
        are_distinct = len(set(atoms)) == len(atoms)
        return are_distinct and all(atom in self._multipliable for atom in atoms)

    def _parse_arithmetic(self, node: ast.expr) -> Expr:
        match node:
            case ast.Constant(value=int() as value):
                return algebra.integer(int(value))
            case ast.Name(id=name):
                if name not in self._symbols:
                    raise self._origin.error(unknown("symbol", name, self._symbols))
                return algebra.name(name)
            case ast.UnaryOp(ast.USub(), operand):
                return algebra.integer(0) - self._parse_integer(operand)
            case ast.BinOp(left, op, right):
                result = _apply_operator(op, self._parse_integer(left), self._parse_integer(right))
                if result is not None:
                    return result
        raise self._error(
            node, "is not allowed: use +, - and *, or apply // or % to a sum and a constant above 0"
        )


def _apply_operator(op: ast.operator, left: Expr, right: Expr) -> Expr | None:
    """Return the result of a binary operator, or None if an assumption may not use it like this."""
    match op:
        case ast.Add():
            return left + right
        case ast.Sub():
            return left - right
        case ast.Mult():
            return left * right

    if right.value is None or right.value <= 0:
        return None
    if isinstance(op, ast.Pow) and left.value and right.value <= _MAX_EXPONENT:
        return algebra.integer(left.value**right.value)
    is_never_negative = all(coefficient > 0 for coefficient in left.terms.values())
    if isinstance(op, ast.Mod | ast.FloorDiv) and is_never_negative:
        return algebra.apply("%" if isinstance(op, ast.Mod) else "//", left, right)
    return None
