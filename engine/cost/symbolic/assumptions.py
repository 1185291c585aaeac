"""What the user says about the symbols: `N % 16 == 0`, `2 <= M <= 512`, `M in 2..512`."""

import ast
import re
from collections.abc import Collection, Sequence

from tilewright.core.literals import plain
from tilewright.core.yaml_tree import YamlNode
from tilewright.cost.space.expression import parse_expression
from tilewright.cost.symbolic import algebra
from tilewright.cost.symbolic.algebra import Condition, Expr
from tilewright.datasets.errors import InputError, quote, unknown

MAX_ASSUMPTIONS = 64
MAX_CONSTANT = 2**31
MAX_TERMS = 8

_OPERATORS: dict[type, str] = {ast.Lt: "<", ast.LtE: "<=", ast.Eq: "==", ast.NotEq: "!="}
_OPERATORS |= {ast.GtE: ">=", ast.Gt: ">"}
_RANGE = re.compile(r"(\w+)\s*(?:\bin\b|=|:)\s*(\d+)\s*\.\.\s*(\d+)")


def read_assumptions(
    texts: Sequence[str], symbols: Collection[str], factors: Collection[str]
) -> list[Condition]:
    """`factors` are the symbols whose product fits 32 bits whenever the sizes are legal."""
    if len(texts) > MAX_ASSUMPTIONS:
        raise InputError(f"assume: {len(texts)} assumptions; the limit is {MAX_ASSUMPTIONS}")
    conditions: list[Condition] = []
    for text in texts:
        origin = YamlNode(text, "assume", None)
        tree = parse_expression(_RANGE.sub(r"(\2 <= \1 <= \3)", plain(text)), origin).tree
        reader = _AssumptionParser(origin, symbols, factors)
        conditions += map(reader.condition, tree.elts if isinstance(tree, ast.Tuple) else [tree])
    return conditions


class _AssumptionParser:
    def __init__(
        self, origin: YamlNode, symbols: Collection[str], factors: Collection[str]
    ) -> None:
        self._origin, self._symbols, self._factors = origin, symbols, factors

    def _error(self, node: ast.AST, message: str) -> InputError:
        return self._origin.error(f"{quote(ast.unparse(node))} {message}")

    def condition(self, node: ast.expr) -> Condition:
        match node:
            case ast.BoolOp(op, parts):
                word = "and" if isinstance(op, ast.And) else "or"
                return algebra.join(word, [self.condition(part) for part in parts])
            case ast.UnaryOp(ast.Not(), operand):
                return algebra.negate(self.condition(operand))
            case ast.Compare(left, operators, rights):
                pairs = zip([left, *rights], operators, rights, strict=False)
                return algebra.join("and", [self._compare(*pair) for pair in pairs])
        raise self._error(node, "is not a condition such as N % 16 == 0")

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Condition:
        if type(op) in _OPERATORS:
            return algebra.compare(self._number(left), _OPERATORS[type(op)], self._number(right))
        if isinstance(right, ast.List) and len(right.elts) == 2:
            raise self._error(
                right, "is ambiguous: write a..b for a range, or (a, b) for two values"
            )
        if not isinstance(right, ast.List | ast.Tuple):
            raise self._error(right, "is not a list of values or a range such as 2..512")
        subject, options = self._number(left), [self._number(item) for item in right.elts]
        found = algebra.join("or", [algebra.compare(subject, "==", item) for item in options])
        return found if isinstance(op, ast.In) else algebra.negate(found)

    def _number(self, node: ast.expr) -> Expr:
        """Kept small enough that C and polars cannot overflow on legal sizes."""
        found = self._unchecked(node)
        terms = found.terms.items()
        if len(terms) > MAX_TERMS or sum(abs(f) for _, f in terms) > MAX_CONSTANT:
            raise self._error(
                node, f"is past the limit of {MAX_TERMS} terms and 2**31 in constants"
            )
        for atoms, factor in terms:
            is_plain = len(set(atoms)) == len(atoms) and all(a in self._factors for a in atoms)
            is_scaled = abs(factor) > 1 and any(atom.op == "//" for atom in atoms)
            if is_scaled or (len(atoms) > 1 and not is_plain):
                raise self._error(node, "may multiply only constants and different sizes of dst")
        return found

    def _unchecked(self, node: ast.expr) -> Expr:
        match node:
            case ast.Constant(value=int() as value):
                return algebra.integer(int(value))
            case ast.Name(id=name) if name in self._symbols:
                return algebra.name(name)
            case ast.Name(id=name):
                raise self._origin.error(unknown("symbol", name, self._symbols))
            case ast.UnaryOp(ast.USub(), operand):
                return algebra.integer(0) - self._number(operand)
            case ast.BinOp(left, op, right):
                a, b = self._number(left), self._number(right)
                if isinstance(op, ast.Add | ast.Sub | ast.Mult):
                    return a + b if type(op) is ast.Add else a - b if type(op) is ast.Sub else a * b
                if isinstance(op, ast.Pow) and a.value and b.value and 0 < b.value < 64:
                    return algebra.integer(a.value**b.value)
                is_safe = (b.value or 0) > 0 and min(a.terms.values(), default=0) >= 0
                if isinstance(op, ast.Mod | ast.FloorDiv) and is_safe:
                    return algebra.apply("%" if isinstance(op, ast.Mod) else "//", a, b)
        raise self._error(
            node, "is not allowed: use + - *, and // or % of a sum by a constant above 0"
        )
