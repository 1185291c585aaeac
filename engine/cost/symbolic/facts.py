"""What is known on one path through a tree: ranges, remainders, and either-or conditions.

The reasoning is sound and incomplete. What it cannot decide stays in the tree as a condition.
"""

import functools
from typing import Any

from tilewright.core.comparisons import COMPARISONS
from tilewright.core.literals import INT64_MAX
from tilewright.cost.symbolic import algebra
from tilewright.cost.symbolic.algebra import Atom, Condition, Expr, Junction, Monomial, Relation
from tilewright.cost.symbolic.domain import Contradiction, IntegerDomain

_SIZE = IntegerDomain(1, INT64_MAX)


class Facts:
    """Never changed once it has been handed out, so that each node of a tree can keep its own."""

    def __init__(self) -> None:
        self._known: dict[Expr, IntegerDomain] = {}
        self._products: tuple[Monomial, ...] = ()  # those of several atoms among the known
        self._clauses: list[Junction] = []
        self._domains: dict[Expr, IntegerDomain] = {}  # what `domain` has worked out

    def given(self, *conditions: Condition) -> "Facts | None":
        """These facts and the conditions, or None if they cannot all hold."""
        facts = Facts()
        facts._known, facts._clauses = dict(self._known), list(self._clauses)
        facts._domains, facts._products = dict(self._domains), self._products
        try:
            for condition in conditions:
                facts._assume(condition)
            facts._resolve_clauses()
            for core in facts._known:
                if len(core.monomial) != 1:  # its parts may have narrowed since
                    facts.domain(core)
        except Contradiction:
            return None
        return facts

    def domain(self, expr: Expr) -> IntegerDomain:
        if expr not in self._domains:
            scale, core, offset = expr.linear
            if core != expr:
                found = (
                    self.domain(core).scaled(scale, offset)
                    if scale
                    else IntegerDomain(offset, offset)
                )
            else:
                found = self._structural(core)
                found = found.meet(self._known[core]) if core in self._known else found
            self._domains[expr] = found
        return self._domains[expr]

    def _structural(self, core: Expr) -> IntegerDomain:
        """The values of an expression, going by its parts."""
        atoms = core.monomial
        if len(atoms) == 1:
            return self._operation(atoms[0])
        if not atoms:
            terms = [self._product(m).scaled(factor, 0) for m, factor in core.terms.items()]
            return IntegerDomain(sum(term.low for term in terms), sum(term.high for term in terms))
        found = functools.reduce(IntegerDomain.times, (self._product((atom,)) for atom in atoms))
        for part in self._products_within(atoms):
            if part != atoms:
                rest = self._product(algebra.without(atoms, part))
                found = found.meet(self._product(part).times(rest))
        return found

    def _product(self, atoms: Monomial) -> IntegerDomain:
        return self.domain(algebra.product(atoms))

    def _products_within(self, atoms: Monomial) -> list[Monomial]:
        present = set(atoms).issuperset
        return [p for p in self._products if present(p) and not algebra.without(p, atoms)]

    def _operation(self, atom: Atom) -> IntegerDomain:
        if atom.op == "name":
            return _SIZE
        a, b = map(self.domain, atom.arguments[-2:])
        if atom.op == "if":
            truth = self.truth(atom.arguments[0])
            either = IntegerDomain(min(a.low, b.low), max(a.high, b.high))
            return either if truth is None else a if truth else b
        if atom.op in ("min", "max"):
            pick = min if atom.op == "min" else max
            return IntegerDomain(pick(a.low, b.low), pick(a.high, b.high))
        if atom.op != "%":
            divide = algebra.DIVISIONS[atom.op]
            return IntegerDomain(divide(a.low, max(b.high, 1)), divide(a.high, max(b.low, 1)))
        if b.low == b.high > 0 and (a.modulus % b.low == 0 or a.low == a.high):
            return IntegerDomain(a.low % b.low, a.low % b.low)
        return IntegerDomain(0, min(a.high, b.high - 1))

    def truth(self, condition: Condition) -> bool | None:
        """What the ranges alone say. `given` sees further, at a price."""
        if isinstance(condition, Junction):
            found = {self.truth(part) for part in condition.parts}
            decisive = condition.op == "or"
            return decisive if decisive in found else None if None in found else not decisive
        normal = condition if isinstance(condition, bool) else condition.normal
        if isinstance(normal, bool):
            return normal
        core, op, limit = normal
        domain = self.domain(core)
        if op in ("==", "!=") and domain.low < domain.high:
            return None if domain.allows(limit) else op == "!="
        ends = {COMPARISONS[op](end, limit) for end in (domain.low, domain.high)}
        return ends.pop() if len(ends) == 1 else None

    def _assume(self, condition: Condition) -> None:
        if isinstance(condition, Junction):
            if condition.op == "or":
                self._clauses.append(condition)
            for part in condition.parts if condition.op == "and" else ():
                self._assume(part)
            return
        normal = condition if isinstance(condition, bool) else condition.normal
        if normal is False:
            raise Contradiction
        if normal is not True:
            self._compare(*normal)

    def _compare(self, core: Expr, op: str, limit: int) -> None:
        low, high, *_ = self.domain(core)
        if op == "!=":
            self._narrow(core, IntegerDomain(low, high, holes=frozenset({(0, limit)})))
        else:
            least = limit + (op == ">") if op in (">", ">=", "==") else low
            most = limit - (op == "<") if op in ("<", "<=", "==") else high
            self._narrow(core, IntegerDomain(least, most))
        if len(core.monomial) == 1 and core.monomial[0].op == "%" and op == "!=":
            dividend, divisor = core.monomial[0].arguments
            if divisor.value and dividend == dividend.linear[1]:
                low, high, *_ = self.domain(dividend)
                self._narrow(
                    dividend, IntegerDomain(low, high, holes=frozenset({(divisor.value, limit)}))
                )

    def _narrow(self, core: Expr, limits: IntegerDomain) -> None:
        """Restrict a quantity, and pass on to its parts what that says of them."""
        before = self.domain(core)
        if (after := before.meet(limits)) == before:
            return
        self._known[core] = after
        self._domains = {e: d for e, d in self._domains.items() if core.names.isdisjoint(e.names)}
        if len(core.monomial) > 1 and core.monomial not in self._products:
            self._products += (core.monomial,)
        atoms = core.monomial
        if len(atoms) == 1:
            self._narrow_arguments(atoms[0], after)
        for atom in atoms if len(atoms) > 1 else ():
            rest, own = self._product(algebra.without(atoms, [atom])), self._product((atom,))
            most = after.high // rest.low if rest.low else own.high
            self._narrow(
                algebra.product((atom,)), IntegerDomain(-(-after.low // (rest.high or 1)), most)
            )

    def _narrow_arguments(self, atom: Atom, values: IntegerDomain) -> None:
        if atom.op == "%" and values.low == values.high:
            dividend, divisor = atom.arguments
            if divisor.value and dividend == dividend.linear[1]:
                self._narrow(
                    dividend,
                    IntegerDomain(0, self.domain(dividend).high, divisor.value, values.low),
                )
        if atom.op in ("min", "max"):
            for this, other in (atom.arguments, atom.arguments[::-1]):
                if atom.op == "max" or self.domain(other).low > values.high:
                    self._assume(algebra.compare(this, "<=", algebra.integer(values.high)))

    def _resolve_clauses(self) -> None:
        """Where all but one side of an `or` has failed, that side holds."""
        while True:
            for clause in self._clauses:
                truths = [self.truth(part) for part in clause.parts]
                open_parts = [p for p, t in zip(clause.parts, truths, strict=True) if t is None]
                if True in truths or len(open_parts) < 2:
                    self._clauses.remove(clause)
                    self._assume(True in truths or algebra.join("or", open_parts))
                    break
            else:
                return

    def simplify(self, expr: Expr) -> Expr:
        """The expression with each part whose value is known put in as that value."""
        result = algebra.integer(0)
        for atoms, factor in expr.terms.items():
            for part in self._products_within(atoms):
                found = self._product(part)
                if found.low == found.high and not algebra.without(part, atoms):
                    atoms, factor = algebra.without(atoms, part), factor * found.low
            term = algebra.integer(factor)
            for atom in atoms:
                term *= self._simplify_atom(atom)
            result += term
        return result

    def _simplify_atom(self, atom: Atom) -> Expr:
        found = self._product((atom,))
        if found.low == found.high:
            return algebra.integer(found.low)
        if atom.op == "name":
            return algebra.product((atom,))
        a, b = atom.arguments[-2:]
        if atom.op in ("min", "max"):
            for lesser, greater in ((a, b), (b, a)):
                if self.domain(lesser).high <= self.domain(greater).low:
                    return self.simplify(lesser if atom.op == "min" else greater)
        tests: list[Any] = [self.simplify_condition(test) for test in atom.arguments[:-2]]
        return algebra.apply(atom.op, *tests, self.simplify(a), self.simplify(b))

    def simplify_condition(self, condition: Condition) -> Condition:
        if (truth := self.truth(condition)) is not None:
            return truth
        if isinstance(condition, Junction):
            return algebra.join(condition.op, map(self.simplify_condition, condition.parts))
        assert isinstance(condition, Relation)
        left, right = self.simplify(condition.left), self.simplify(condition.right)
        normal = Relation(left, condition.op, right).normal
        if isinstance(normal, bool):
            return normal
        if left.value is None and right.value is None:
            return Relation(left, condition.op, right)
        return algebra.compare(normal[0], normal[1], algebra.integer(normal[2]))
