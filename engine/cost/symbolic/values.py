"""Stand-ins for integers and booleans, on which an unchanged formula can run.

They stay symbolic until Python asks for a truth value. Then their *judge* decides.
"""

from collections.abc import Callable
from typing import Any, Protocol

from tilewright.cost.symbolic import algebra
from tilewright.cost.symbolic.algebra import Condition, Expr


class Judge(Protocol):
    def decide(self, condition: Condition) -> bool: ...

    def dividing(self, dividend: Expr, divisor: Expr) -> None:
        """Called before each division."""


def expression(value: Any) -> Expr:
    return value.expr if isinstance(value, Number) else algebra.integer(value.__index__())


def condition(value: Any) -> Condition:
    return value.condition if isinstance(value, Flag) else bool(value)


class _Symbolic:
    judge: Judge

    def _number(self, expr: Expr) -> "Number | int":
        return Number(expr, self.judge) if expr.value is None else expr.value

    def _flag(self, found: Condition) -> "Flag | bool":
        return found if isinstance(found, bool) else Flag(found, self.judge)

    def apply_primitive(self, name: str, *values: Any) -> "Number | int":
        op = {"minimum": "min", "maximum": "max", "choose": "if"}.get(name, name)
        *tests, left, right = values
        left, right = expression(left), expression(right)
        if op in algebra.DIVISIONS:
            self.judge.dividing(left, right)
        return self._number(algebra.apply(op, *map(condition, tests), left, right))


def _comparison(op: str) -> Callable[["Number", Any], Any]:
    return lambda self, other: self._flag(algebra.compare(self.expr, op, expression(other)))


class Number(_Symbolic):
    def __init__(self, expr: Expr, judge: Judge) -> None:
        self.expr, self.judge = expr, judge

    def __add__(self, other: Any) -> "Number | int":
        return self._number(self.expr + expression(other))

    def __sub__(self, other: Any) -> "Number | int":
        return self._number(self.expr - expression(other))

    def __rsub__(self, other: Any) -> "Number | int":
        return self._number(expression(other) - self.expr)

    def __mul__(self, other: Any) -> "Number | int":
        return self._number(self.expr * expression(other))

    def __floordiv__(self, other: Any) -> "Number | int":
        return self.apply_primitive("//", self, other)

    def __rfloordiv__(self, other: Any) -> "Number | int":
        return self.apply_primitive("//", other, self)

    def __mod__(self, other: Any) -> "Number | int":
        return self.apply_primitive("%", self, other)

    def __rmod__(self, other: Any) -> "Number | int":
        return self.apply_primitive("%", other, self)

    def __bool__(self) -> bool:
        return bool(self != 0)

    __radd__, __rmul__ = __add__, __mul__
    __lt__, __le__, __ge__, __gt__ = map(_comparison, ("<", "<=", ">=", ">"))
    __eq__, __ne__ = map(_comparison, ("==", "!="))


class Flag(_Symbolic):
    def __init__(self, condition: Condition, judge: Judge) -> None:
        self.condition, self.judge = condition, judge

    def __and__(self, other: Any) -> "Flag | bool":
        return self._flag(algebra.join("and", (self.condition, condition(other))))

    def __or__(self, other: Any) -> "Flag | bool":
        return self._flag(algebra.join("or", (self.condition, condition(other))))

    def __eq__(self, other: object) -> bool:
        return bool(self) == bool(other)

    def __bool__(self) -> bool:
        return self.judge.decide(self.condition)

    __rand__, __ror__ = __and__, __or__
