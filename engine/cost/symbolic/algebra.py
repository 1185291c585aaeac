"""Integer expressions in one canonical form, and conditions on them.

An expression is a polynomial. Its variables are *atoms*: names, and the operations that do not
distribute, such as a division. No atom is ever negative. Two equal expressions have equal text.
"""

import functools
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tilewright.core.comparisons import COMPARISONS, MIRRORED, NEGATED

Monomial = tuple["Atom", ...]

DIVISIONS: dict[str, Callable[[Any, Any], Any]] = {
    "//": operator.floordiv,
    "%": operator.mod,
    "cdiv": lambda x, unit: (x + unit - 1) // unit,
}
_ON_INTEGERS: dict[str, Callable[[Any, Any], Any]] = {**DIVISIONS, "min": min, "max": max}

_cached = functools.lru_cache(maxsize=1 << 14)


class Atom(str):
    """Its text is its identity. `op` is `name`, one of DIVISIONS, `min`, `max` or `if`."""

    op: str
    arguments: tuple[Any, ...]

    def __new__(cls, op: str, *arguments: Any) -> "Atom":
        if op == "name":
            text = arguments[0]
        elif op in ("//", "%"):
            text = f"({arguments[0].as_operand()} {op} {arguments[1].as_operand(tight=True)})"
        elif op == "if":
            text = "({1} if {0} else {2})".format(*arguments)
        else:
            text = f"{op}({', '.join(map(str, arguments))})"
        atom = super().__new__(cls, text)
        atom.op, atom.arguments = op, arguments
        return atom


def _order(atom: Atom) -> tuple[bool, str]:
    return atom.op != "name", atom


class Expr:
    """A sum of terms. Arithmetic takes expressions; `==` compares their forms."""

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        ordered = sorted(terms.items(), key=lambda term: (-len(term[0]), term[0]))
        self.terms = {monomial: factor for monomial, factor in ordered if factor}
        self._key = tuple(self.terms.items())
        self._hash = hash(self._key)
        self.value = None if any(self.terms) else self.terms.get((), 0)
        """The integer, if it is one."""

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self._key == other._key

    def __add__(self, other: "Expr") -> "Expr":
        return _add(self, other)

    def __sub__(self, other: "Expr") -> "Expr":
        return _add(self, _multiply(other, integer(-1)))

    def __mul__(self, other: "Expr") -> "Expr":
        return _multiply(self, other)

    @functools.cached_property
    def linear(self) -> tuple[int, "Expr", int]:
        """As `scale * core + offset`, where the core has no common factor and leads with a plus."""
        terms = {monomial: factor for monomial, factor in self.terms.items() if monomial}
        scale = math.gcd(*terms.values()) * (-1 if next(iter(terms.values()), 0) < 0 else 1)
        return scale, Expr({m: f // scale for m, f in terms.items()}), self.terms.get((), 0)

    @functools.cached_property
    def monomial(self) -> Monomial:
        """Its atoms, if it is nothing but their product."""
        return self._key[0][0] if len(self._key) == 1 and self._key[0][1] == 1 else ()

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """The symbols in it, at any depth."""
        return frozenset(re.findall(r"\b[A-Za-z]\w*\b(?!\()", str(self)))

    def as_operand(self, tight: bool = False) -> str:
        """Its text, bracketed for the left of a division, or if `tight` for the right."""
        if len(self.monomial) == 1:
            return self.monomial[0]
        is_simple = self.value is not None or (len(self.terms) == 1 and not tight)
        return str(self) if is_simple else f"({self})"

    def __str__(self) -> str:
        return self._text

    __repr__ = __str__

    @functools.cached_property
    def _text(self) -> str:
        """Python syntax, with what the terms have in common taken out."""
        scale, core, offset = self.linear
        if not scale:
            return str(offset)
        shared = functools.reduce(common_atoms, core.terms)
        if len(core.terms) > 1 and (shared or scale != 1):
            rest = Expr({without(m, shared): factor for m, factor in core.terms.items()})
            products = [(scale, [*shared, f"({rest})"])]
        else:
            products = [(factor * scale, list(m)) for m, factor in core.terms.items()]
        text = ""
        for factor, parts in [*products, *([(offset, [])] if offset else [])]:
            words = [*([str(abs(factor))] if abs(factor) != 1 or not parts else []), *parts]
            is_bare = factor == 1 and len(parts) == 1 and getattr(parts[0], "op", "") in ("//", "%")
            text += (" + " if factor > 0 else " - ") + (
                parts[0][1:-1] if is_bare else "*".join(words)
            )
        return text[3:] if text[1] == "+" else f"-{text[3:]}"


@_cached
def integer(value: int) -> Expr:
    return Expr({(): value})


@_cached
def product(atoms: Monomial) -> Expr:
    return Expr({atoms: 1})


def name(text: str) -> Expr:
    return product((Atom("name", text),))


def common_atoms(left: Monomial, right: Monomial) -> Monomial:
    return without(left, without(left, right))


def without(monomial: Monomial, atoms: Iterable[Atom]) -> Monomial:
    rest = list(monomial)
    for atom in atoms:
        if atom in rest:
            rest.remove(atom)
    return tuple(rest)


@_cached
def _add(left: Expr, right: Expr) -> Expr:
    return Expr(left.terms | {m: left.terms.get(m, 0) + f for m, f in right.terms.items()})


@_cached
def _multiply(left: Expr, right: Expr) -> Expr:
    terms: dict[Monomial, int] = {}
    for first, a in left.terms.items():
        for second, b in right.terms.items():
            monomial = tuple(sorted(first + second, key=_order))
            terms[monomial] = terms.get(monomial, 0) + a * b
    return Expr(terms)


@_cached
def apply(op: str, *arguments: Any) -> Expr:
    """An atom's operation, worked out as far as its arguments alone allow."""
    if op == "if":
        test, then, otherwise = arguments
        if isinstance(test, bool) or then == otherwise:
            return then if test is True else otherwise  # type: ignore[no-any-return]
        return product((Atom(op, *arguments),))
    left: Expr = arguments[0]
    right: Expr = arguments[1]
    if left.value is not None and right.value is not None:
        return integer(_ON_INTEGERS[op](left.value, right.value))
    if op not in DIVISIONS:
        return left if left == right else product((Atom(op, left, right),))
    shared = math.gcd(*left.terms.values(), *right.terms.values())
    left, right = (Expr({m: f // shared for m, f in side.terms.items()}) for side in (left, right))
    if right.value == 1:
        return integer(0) if op == "%" else left
    return product((Atom(op, left, right),)) * integer(shared if op == "%" else 1)


@dataclass(frozen=True)
class Relation:
    left: Expr
    op: str
    right: Expr

    def __str__(self) -> str:
        return f"{self.left} {self.op} {self.right}"

    @functools.cached_property
    def normal(self) -> "tuple[Expr, str, int] | bool":
        """The same condition as `core op limit`, or its truth if that is fixed."""
        scale, core, offset = (self.left - self.right).linear
        if not scale:
            return bool(COMPARISONS[self.op](offset, 0))
        op = self.op if scale > 0 else MIRRORED[self.op]
        limit, remainder = divmod(-offset, scale)
        if remainder:  # the limit lies between two integers, and has been rounded down
            return op == "!=" if op in ("==", "!=") else (core, "<=" if "<" in op else ">", limit)
        return core, op, limit


@dataclass(frozen=True)
class Junction:
    op: str
    """`and` or `or`."""
    parts: tuple["Relation | Junction", ...]

    def __str__(self) -> str:
        texts = (f"({part})" if isinstance(part, Junction) else str(part) for part in self.parts)
        return f" {self.op} ".join(texts)


Condition = Relation | Junction | bool


@_cached
def compare(left: Expr, op: str, right: Expr) -> Condition:
    comparison = Relation(left, op, right)
    return comparison.normal if isinstance(comparison.normal, bool) else comparison


def join(op: str, conditions: Iterable[Condition]) -> Condition:
    parts: dict[Relation | Junction, None] = {}
    for condition in conditions:
        if condition is (op == "or"):
            return condition
        if isinstance(condition, Junction) and condition.op == op:
            parts |= dict.fromkeys(condition.parts)
        elif not isinstance(condition, bool):
            parts[condition] = None
    return Junction(op, tuple(parts)) if len(parts) > 1 else next(iter(parts), op == "and")


def negate(condition: Condition) -> Condition:
    if isinstance(condition, Relation):
        return compare(condition.left, NEGATED[condition.op], condition.right)
    if isinstance(condition, Junction):
        return join("or" if condition.op == "and" else "and", map(negate, condition.parts))
    return not condition
