"""Symbolic integers and booleans, on which an unchanged formula can run.

Arithmetic on them builds expressions, but a constant result is a plain `int` or `bool`.
A value stays symbolic until Python asks for its truth, which the value's `Judge` then decides.
"""

from collections.abc import Callable
from typing import Any, Protocol

from tilewright.cost.symbolic import algebra
from tilewright.cost.symbolic.algebra import Condition, Expr

_PRIMITIVE_OPERATIONS = {"minimum": "min", "maximum": "max", "cdiv": "cdiv"}
"""The algebra's operation for each primitive in `kernels/arithmetic.py` that takes two integers."""


class Judge(Protocol):
    """Something that steers a formula's run on symbolic values."""

    def decide(self, condition: Condition) -> bool:
        """Return the outcome that the run is to take for a condition."""

    def dividing(self, dividend: Expr, divisor: Expr) -> None:
        """Check the operands of a division that the formula is about to make."""


def expression(value: Any) -> Expr:
    """Return the expression of a symbolic or a plain integer."""
    return value.expr if isinstance(value, Number) else algebra.integer(value.__index__())


def _condition(value: Any) -> Condition:
    return value.condition if isinstance(value, SymbolicBool) else bool(value)


class _SymbolicValue:
    """The base of the symbolic types. It wraps results, and handles the formulas' primitives."""

    judge: Judge

    def _wrap_expr(self, expr: Expr) -> "Number | int":
        return Number(expr, self.judge) if expr.value is None else expr.value

    def _wrap_condition(self, condition: Condition) -> "SymbolicBool | bool":
        return condition if isinstance(condition, bool) else SymbolicBool(condition, self.judge)

    def _apply(self, op: str, left: Any, right: Any) -> "Number | int":
        left = expression(left)
        right = expression(right)
        if op in algebra.DIVISIONS:
            self.judge.dividing(left, right)
        return self._wrap_expr(algebra.apply(op, left, right))

    def apply_primitive(self, name: str, *arguments: Any) -> "Number | int":
        """Turn a call to a primitive into an atom, so that it adds no fork to the tree."""
        if name != "choose":
            return self._apply(_PRIMITIVE_OPERATIONS[name], *arguments)
        condition, then, otherwise = arguments
        choice = algebra.select(_condition(condition), expression(then), expression(otherwise))
        return self._wrap_expr(choice)


def _comparison_method(op: str) -> Callable[["Number", Any], Any]:
    def compare(self: "Number", other: Any) -> "SymbolicBool | bool":
        return self._wrap_condition(algebra.compare(self.expr, op, expression(other)))

    return compare


class Number(_SymbolicValue):
    """An integer that depends on the symbols."""

    def __init__(self, expr: Expr, judge: Judge) -> None:
        self.expr = expr
        self.judge = judge

    def __add__(self, other: Any) -> "Number | int":
        return self._wrap_expr(self.expr + expression(other))

    def __sub__(self, other: Any) -> "Number | int":
        return self._wrap_expr(self.expr - expression(other))

    def __rsub__(self, other: Any) -> "Number | int":
        return self._wrap_expr(expression(other) - self.expr)

    def __mul__(self, other: Any) -> "Number | int":
        return self._wrap_expr(self.expr * expression(other))

    def __floordiv__(self, other: Any) -> "Number | int":
        return self._apply("//", self, other)

    def __rfloordiv__(self, other: Any) -> "Number | int":
        return self._apply("//", other, self)

    def __mod__(self, other: Any) -> "Number | int":
        return self._apply("%", self, other)

    def __rmod__(self, other: Any) -> "Number | int":
        return self._apply("%", other, self)

    def __bool__(self) -> bool:
        return bool(self != 0)

    __radd__ = __add__
    __rmul__ = __mul__
    __lt__ = _comparison_method("<")
    __le__ = _comparison_method("<=")
    __eq__ = _comparison_method("==")
    __ne__ = _comparison_method("!=")
    __ge__ = _comparison_method(">=")
    __gt__ = _comparison_method(">")


class SymbolicBool(_SymbolicValue):
    """A condition on the symbols. `&` and `|` combine two of them without deciding either."""

    def __init__(self, condition: Condition, judge: Judge) -> None:
        self.condition = condition
        self.judge = judge

    def __and__(self, other: Any) -> "SymbolicBool | bool":
        return self._wrap_condition(algebra.join("and", (self.condition, _condition(other))))

    def __or__(self, other: Any) -> "SymbolicBool | bool":
        return self._wrap_condition(algebra.join("or", (self.condition, _condition(other))))

    def __eq__(self, other: object) -> bool:
        return bool(self) == bool(other)

    def __bool__(self) -> bool:
        return self.judge.decide(self.condition)

    __rand__ = __and__
    __ror__ = __or__
