"""Integer expressions in one canonical form, and conditions on them.

An expression is a polynomial with integer coefficients. Its variables are *atoms*: symbols, and the
operations that do not distribute over a sum, such as a division. No atom is ever negative. A
*monomial* is a product of atoms. Expressions that are equal as polynomials have the same text.
"""

import functools
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilewright.core.comparisons import COMPARISONS, MIRRORED, NEGATED
from tilewright.kernels.arithmetic import cdiv

Monomial = tuple["Atom", ...]
"""The atoms of a product, in canonical order. The empty tuple belongs to the constant term."""

DIVISIONS: dict[str, Callable[[Any, Any], Any]] = {
    "//": operator.floordiv,
    "%": operator.mod,
    "cdiv": cdiv,
}
EXTREMES: dict[str, Callable[[Any, Any], Any]] = {"min": min, "max": max}

_INFIX_DIVISIONS = ("//", "%")
_SYMBOL_PATTERN = re.compile(r"\b[A-Za-z]\w*\b(?!\()")

_cached = functools.lru_cache(maxsize=1 << 14)


class Atom(str):
    """A variable of a polynomial. It is a string, so its text is its identity and its sort key.

    `op` is "symbol" with a name as its argument, "if" with a condition and two expressions, or a
    key of `DIVISIONS` or `EXTREMES` with two expressions.
    """

    op: str
    arguments: tuple[Any, ...]

    def __new__(cls, op: str, *arguments: Any) -> "Atom":
        if op == "symbol":
            (text,) = arguments
        elif op in _INFIX_DIVISIONS:
            dividend, divisor = arguments
            text = f"({dividend.as_dividend()} {op} {divisor.as_divisor()})"
        elif op == "if":
            condition, then, otherwise = arguments
            text = f"({then} if {condition} else {otherwise})"
        else:
            text = f"{op}({', '.join(map(str, arguments))})"
        atom = super().__new__(cls, text)
        atom.op = op
        atom.arguments = arguments
        return atom

    @property
    def operands(self) -> tuple["Expr", ...]:
        """The two expressions of an operation. For "if", they are the two alternatives."""
        return self.arguments[-2:]


class AffineForm(NamedTuple):
    """An expression written as `scale * core + offset`. A constant has a scale of 0.

    The *core* has no constant term, no common factor, and a positive first coefficient. So what is
    known about a core applies to every expression that shares it.
    """

    scale: int
    core: "Expr"
    offset: int


class Expr:
    """A polynomial over atoms. It is immutable, and `==` compares canonical forms."""

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        by_degree = sorted(terms.items(), key=lambda term: (-len(term[0]), term[0]))
        self.terms = {monomial: coefficient for monomial, coefficient in by_degree if coefficient}
        """The coefficient of each monomial, with the highest degree first."""
        self.value = None if any(self.terms) else self.terms.get((), 0)
        """The integer that it equals, or None if it is not a constant."""
        self._key = tuple(self.terms.items())
        self._hash = hash(self._key)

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
    def affine(self) -> AffineForm:
        terms = {monomial: coefficient for monomial, coefficient in self.terms.items() if monomial}
        scale = math.gcd(*terms.values())
        if next(iter(terms.values()), 0) < 0:
            scale = -scale
        return AffineForm(scale, _divide_terms(terms, scale), offset=self.terms.get((), 0))

    @functools.cached_property
    def monomial(self) -> Monomial:
        """Its atoms, if it is nothing but their product. Otherwise this is empty."""
        if len(self.terms) != 1:
            return ()
        ((monomial, coefficient),) = self.terms.items()
        return monomial if coefficient == 1 else ()

    @functools.cached_property
    def symbols(self) -> frozenset[str]:
        """The words in its text that are not functions. They include every symbol, at any depth."""
        return frozenset(_SYMBOL_PATTERN.findall(str(self)))

    def as_divisor(self) -> str:
        """Return its text, in brackets if it needs them on the right of a division."""
        if len(self.monomial) == 1:
            return self.monomial[0]
        return f"({self})" if self.value is None else str(self)

    def as_dividend(self) -> str:
        """Return its text, in brackets if it needs them on the left of a division."""
        if len(self.terms) == 1 and len(self.monomial) != 1:
            return str(self)
        return self.as_divisor()

    def __str__(self) -> str:
        return self._text

    __repr__ = __str__

    @functools.cached_property
    def _text(self) -> str:
        """The expression in Python's syntax, with any common factor taken out of its terms."""
        scale, core, offset = self.affine
        if scale == 0:
            return str(offset)

        terms: list[tuple[int, Sequence[str]]]
        common = functools.reduce(_common_atoms, core.terms)
        if len(core.terms) > 1 and (common or scale != 1):
            rest = {
                remove_atoms(monomial, common): coefficient
                for monomial, coefficient in core.terms.items()
            }
            terms = [(scale, [*common, f"({Expr(rest)})"])]
        else:
            terms = [(scale * coefficient, atoms) for atoms, coefficient in core.terms.items()]
        if offset:
            terms.append((offset, []))

        text = ""
        for coefficient, factors in terms:
            if text:
                text += " + " if coefficient > 0 else " - "
            elif coefficient < 0:
                text = "-"
            text += _format_term(coefficient, factors)
        return text


def _format_term(coefficient: int, factors: Sequence[str]) -> str:
    """Return the text of a term without its sign."""
    if coefficient == 1 and len(factors) == 1:
        (factor,) = factors
        if isinstance(factor, Atom) and factor.op in _INFIX_DIVISIONS:
            return factor[1:-1]  # A division that is added on its own needs no brackets.
    if abs(coefficient) == 1 and factors:
        return "*".join(factors)
    return "*".join([str(abs(coefficient)), *factors])


@_cached
def integer(value: int) -> Expr:
    return Expr({(): value})


@_cached
def product(atoms: Monomial) -> Expr:
    return Expr({atoms: 1})


def name(text: str) -> Expr:
    """Return the expression that consists of one symbol."""
    return product((Atom("symbol", text),))


def remove_atoms(monomial: Monomial, atoms: Iterable[Atom]) -> Monomial:
    """Return the monomial less one occurrence of each of these atoms, as far as it has them."""
    rest = list(monomial)
    for atom in atoms:
        if atom in rest:
            rest.remove(atom)
    return tuple(rest)


def _common_atoms(left: Monomial, right: Monomial) -> Monomial:
    return remove_atoms(left, remove_atoms(left, right))


def _divide_terms(terms: Mapping[Monomial, int], divisor: int) -> Expr:
    return Expr({monomial: coefficient // divisor for monomial, coefficient in terms.items()})


@_cached
def _add(left: Expr, right: Expr) -> Expr:
    terms = dict(left.terms)
    for monomial, coefficient in right.terms.items():
        terms[monomial] = terms.get(monomial, 0) + coefficient
    return Expr(terms)


@_cached
def _multiply(left: Expr, right: Expr) -> Expr:
    terms: dict[Monomial, int] = {}
    for left_atoms, left_coefficient in left.terms.items():
        for right_atoms, right_coefficient in right.terms.items():
            monomial = tuple(sorted(left_atoms + right_atoms, key=_symbols_first))
            terms[monomial] = terms.get(monomial, 0) + left_coefficient * right_coefficient
    return Expr(terms)


def _symbols_first(atom: Atom) -> tuple[bool, str]:
    return atom.op != "symbol", atom


@_cached
def apply(op: str, left: Expr, right: Expr) -> Expr:
    """Return a division, a minimum or a maximum, folded as far as its operands alone allow."""
    if left.value is not None and right.value is not None:
        operation = EXTREMES[op] if op in EXTREMES else DIVISIONS[op]
        return integer(operation(left.value, right.value))
    if op in EXTREMES:
        return left if left == right else product((Atom(op, left, right),))

    common_factor = math.gcd(*left.terms.values(), *right.terms.values())
    dividend = _divide_terms(left.terms, common_factor)
    divisor = _divide_terms(right.terms, common_factor)
    if divisor.value == 1:
        return integer(0) if op == "%" else dividend
    result = product((Atom(op, dividend, divisor),))
    return result * integer(common_factor) if op == "%" else result


@_cached
def select(condition: "Condition", then: Expr, otherwise: Expr) -> Expr:
    """Return the expression `then if condition else otherwise`."""
    if isinstance(condition, bool):
        return then if condition else otherwise
    if then == otherwise:
        return otherwise
    return product((Atom("if", condition, then, otherwise),))


class Constraint(NamedTuple):
    """The normal form of a comparison, `core op limit`. See `AffineForm` for the core."""

    core: Expr
    op: str
    limit: int


@dataclass(frozen=True)
class Relation:
    """A comparison of two expressions."""

    left: Expr
    op: str
    right: Expr

    def __str__(self) -> str:
        return f"{self.left} {self.op} {self.right}"

    @functools.cached_property
    def normal_form(self) -> Constraint | bool:
        """The equivalent constraint, or the comparison's truth if that is always the same."""
        scale, core, offset = (self.left - self.right).affine
        if scale == 0:
            return bool(COMPARISONS[self.op](offset, 0))
        op = self.op if scale > 0 else MIRRORED[self.op]
        limit, remainder = divmod(-offset, scale)
        if remainder == 0:
            return Constraint(core, op, limit)

        # The true limit lies between two integers, and `limit` is the lower one.
        if op in ("==", "!="):
            return op == "!="
        return Constraint(core, "<=" if op in ("<", "<=") else ">", limit)


@dataclass(frozen=True)
class Junction:
    """Two or more conditions that are joined by the same `op`, which is "and" or "or"."""

    op: str
    parts: tuple["Relation | Junction", ...]

    def __str__(self) -> str:
        texts = (f"({part})" if isinstance(part, Junction) else str(part) for part in self.parts)
        return f" {self.op} ".join(texts)


Condition = Relation | Junction | bool


@_cached
def compare(left: Expr, op: str, right: Expr) -> Condition:
    """Return a comparison, or its truth if that does not depend on any atom."""
    relation = Relation(left, op, right)
    return relation.normal_form if isinstance(relation.normal_form, bool) else relation


def join(op: str, conditions: Iterable[Condition]) -> Condition:
    """Return the "and" or the "or" of conditions, flattened and without constants or repeats."""
    deciding_value = op == "or"
    parts: dict[Relation | Junction, None] = {}  # The dict serves as an ordered set.
    for condition in conditions:
        if isinstance(condition, bool):
            if condition == deciding_value:
                return condition
        elif isinstance(condition, Junction) and condition.op == op:
            parts |= dict.fromkeys(condition.parts)
        else:
            parts[condition] = None

    if not parts:
        return not deciding_value
    if len(parts) == 1:
        return next(iter(parts))
    return Junction(op, tuple(parts))


def negate(condition: Condition) -> Condition:
    if isinstance(condition, Relation):
        return compare(condition.left, NEGATED[condition.op], condition.right)
    if isinstance(condition, Junction):
        return join("or" if condition.op == "and" else "and", map(negate, condition.parts))
    return not condition
