"""What is known on one path through a symbolic tree, and what follows from it.

The facts are a domain for each core that the path has constrained (see `algebra.AffineForm`), and
the *clauses*: conditions joined by `or`, of which at least two are still open. The reasoning is
sound but incomplete. A condition that it cannot decide stays in the tree.
"""

import functools

from tilewright.core.comparisons import COMPARISONS
from tilewright.core.literals import INT64_MAX
from tilewright.cost.symbolic import algebra
from tilewright.cost.symbolic.algebra import (
    Atom,
    Condition,
    Constraint,
    Expr,
    Junction,
    Monomial,
    Relation,
)
from tilewright.cost.symbolic.domain import Contradiction, Exclusion, IntegerDomain
from tilewright.kernels.arithmetic import cdiv

_SYMBOL_DOMAIN = IntegerDomain(1, INT64_MAX)
"""Every symbol stands for a size."""


class Facts:
    """A set of facts. It never changes once returned, so each node of a tree can keep its own."""

    def __init__(self) -> None:
        self._constraints: dict[Expr, IntegerDomain] = {}
        self._constrained_products: tuple[Monomial, ...] = ()
        """The cores in `_constraints` that are products of several atoms."""
        self._clauses: list[Junction] = []
        self._domain_cache: dict[Expr, IntegerDomain] = {}

    def given(self, *conditions: Condition) -> "Facts | None":
        """Return these facts with the conditions added, or None if they cannot all hold."""
        facts = self._copy()
        try:
            for condition in conditions:
                facts._assume(condition)
            facts._propagate_clauses()
            # The parts of a compound core may have narrowed since it was constrained, so working
            # out its domain again can reveal a contradiction.
            for core in facts._constraints:
                if len(core.monomial) != 1:
                    facts.domain(core)
        except Contradiction:
            return None
        return facts

    def _copy(self) -> "Facts":
        copy = Facts()
        copy._constraints = dict(self._constraints)
        copy._constrained_products = self._constrained_products
        copy._clauses = list(self._clauses)
        copy._domain_cache = dict(self._domain_cache)
        return copy

    # Working out domains and truth

    def domain(self, expr: Expr) -> IntegerDomain:
        """Return a set that holds every value which the expression can have under these facts."""
        domain = self._domain_cache.get(expr)
        if domain is not None:
            return domain

        scale, core, offset = expr.affine
        if core == expr:
            domain = self._domain_from_parts(core)
            if core in self._constraints:
                domain = domain.intersect(self._constraints[core])
        elif scale == 0:
            domain = IntegerDomain(offset, offset)
        else:
            domain = self.domain(core).transform(scale, offset)
        self._domain_cache[expr] = domain
        return domain

    def _domain_from_parts(self, core: Expr) -> IntegerDomain:
        atoms = core.monomial
        if len(atoms) == 1:
            return self._domain_from_operands(atoms[0])
        if not atoms:  # The core is a sum.
            terms = [
                self._product_domain(monomial).transform(coefficient, 0)
                for monomial, coefficient in core.terms.items()
            ]
            return IntegerDomain(sum(term.low for term in terms), sum(term.high for term in terms))

        factors = (self._product_domain((atom,)) for atom in atoms)
        domain = functools.reduce(IntegerDomain.multiply, factors)
        for part in self._constrained_products_in(atoms):
            if part != atoms:
                rest = self._product_domain(algebra.remove_atoms(atoms, part))
                domain = domain.intersect(self._product_domain(part).multiply(rest))
        return domain

    def _product_domain(self, atoms: Monomial) -> IntegerDomain:
        return self.domain(algebra.product(atoms))

    def _constrained_products_in(self, atoms: Monomial) -> list[Monomial]:
        """Return the constrained products that divide this one."""
        atom_set = set(atoms)  # This is a quick first test, which ignores repeated atoms.
        return [
            part
            for part in self._constrained_products
            if atom_set.issuperset(part) and _divides(part, atoms)
        ]

    def _domain_from_operands(self, atom: Atom) -> IntegerDomain:
        if atom.op == "symbol":
            return _SYMBOL_DOMAIN
        a, b = map(self.domain, atom.operands)
        if atom.op == "if":
            truth = self.truth(atom.arguments[0])
            if truth is None:
                return IntegerDomain(min(a.low, b.low), max(a.high, b.high))
            return a if truth else b
        if atom.op in algebra.EXTREMES:
            extreme = algebra.EXTREMES[atom.op]
            return IntegerDomain(extreme(a.low, b.low), extreme(a.high, b.high))
        if atom.op == "%":
            has_constant_divisor = b.low == b.high > 0
            if has_constant_divisor and (a.modulus % b.low == 0 or a.low == a.high):
                return IntegerDomain(a.low % b.low, a.low % b.low)
            return IntegerDomain(0, min(a.high, b.high - 1))
        divide = algebra.DIVISIONS[atom.op]
        return IntegerDomain(divide(a.low, max(b.high, 1)), divide(a.high, max(b.low, 1)))

    def truth(self, condition: Condition) -> bool | None:
        """Return whether a condition holds, or None if the domains alone do not decide it.

        Looking for a contradiction with `given` decides more conditions, but is slower.
        """
        if isinstance(condition, Junction):
            truths = {self.truth(part) for part in condition.parts}
            deciding_value = condition.op == "or"
            if deciding_value in truths:
                return deciding_value
            return None if None in truths else not deciding_value

        constraint = condition if isinstance(condition, bool) else condition.normal_form
        if isinstance(constraint, bool):
            return constraint
        core, op, limit = constraint
        domain = self.domain(core)
        if op in ("==", "!=") and domain.low < domain.high:
            return None if domain.contains(limit) else op == "!="
        holds_at_low: bool = COMPARISONS[op](domain.low, limit)
        holds_at_high: bool = COMPARISONS[op](domain.high, limit)
        return holds_at_low if holds_at_low == holds_at_high else None

    # Adding facts. These methods change the object, and raise `Contradiction`.

    def _assume(self, condition: Condition) -> None:
        if isinstance(condition, Junction):
            if condition.op == "or":
                self._clauses.append(condition)
            else:
                for part in condition.parts:
                    self._assume(part)
            return

        constraint = condition if isinstance(condition, bool) else condition.normal_form
        if constraint is False:
            raise Contradiction
        if constraint is not True:
            self._assume_constraint(constraint)

    def _assume_constraint(self, constraint: Constraint) -> None:
        core, op, limit = constraint
        if op == "!=":
            self._exclude(core, Exclusion(modulus=0, residue=limit))
            if len(core.monomial) == 1 and (remainder := _as_remainder(core.monomial[0])):
                dividend, modulus = remainder
                self._exclude(dividend, Exclusion(modulus, residue=limit))
            return

        low, high, *_ = self.domain(core)
        if op in (">=", "=="):
            low = limit
        elif op == ">":
            low = limit + 1
        if op in ("<=", "=="):
            high = limit
        elif op == "<":
            high = limit - 1
        self._narrow(core, IntegerDomain(low, high))

    def _exclude(self, core: Expr, exclusion: Exclusion) -> None:
        low, high, *_ = self.domain(core)
        self._narrow(core, IntegerDomain(low, high, exclusions=frozenset({exclusion})))

    def _narrow(self, core: Expr, allowed: IntegerDomain) -> None:
        """Restrict a core to a domain, and propagate what that implies to its parts."""
        before = self.domain(core)
        after = before.intersect(allowed)
        if after == before:
            return
        self._constraints[core] = after
        self._domain_cache = {
            expr: domain
            for expr, domain in self._domain_cache.items()
            if core.symbols.isdisjoint(expr.symbols)
        }

        atoms = core.monomial
        if len(atoms) == 1:
            self._narrow_operands(atoms[0], after)
        elif len(atoms) > 1:
            if atoms not in self._constrained_products:
                self._constrained_products += (atoms,)
            self._narrow_factors(atoms, after)

    def _narrow_factors(self, atoms: Monomial, product: IntegerDomain) -> None:
        """Bound each factor of a product by dividing out the bounds of the other factors."""
        for atom in atoms:
            others = self._product_domain(algebra.remove_atoms(atoms, [atom]))
            low = cdiv(product.low, max(others.high, 1))
            high = self._product_domain((atom,)).high
            if others.low != 0:
                high = product.high // others.low
            self._narrow(algebra.product((atom,)), IntegerDomain(low, high))

    def _narrow_operands(self, atom: Atom, result: IntegerDomain) -> None:
        """Narrow the operands of a remainder, a minimum or a maximum, given its result."""
        if result.low == result.high and (remainder := _as_remainder(atom)):
            dividend, modulus = remainder
            high = self.domain(dividend).high
            self._narrow(dividend, IntegerDomain(0, high, modulus, residue=result.low))

        if atom.op in algebra.EXTREMES:
            left, right = atom.operands
            for operand, other in ((left, right), (right, left)):
                # A maximum bounds both operands. A minimum bounds one if it cannot be the other.
                if atom.op == "max" or self.domain(other).low > result.high:
                    self._assume(algebra.compare(operand, "<=", algebra.integer(result.high)))

    def _propagate_clauses(self) -> None:
        while self._resolve_one_clause():
            pass

    def _resolve_one_clause(self) -> bool:
        """Remove a clause that is satisfied or has one open part left, and return whether one was.

        If all of a clause's other parts are false, the last one is assumed to hold.
        """
        for clause in self._clauses:
            truths = {part: self.truth(part) for part in clause.parts}
            if True in truths.values():
                self._clauses.remove(clause)
                return True
            open_parts = [part for part, truth in truths.items() if truth is None]
            if len(open_parts) < 2:
                self._clauses.remove(clause)
                self._assume(algebra.join("or", open_parts))
                return True
        return False

    # Simplifying

    def simplify(self, expr: Expr) -> Expr:
        """Return the expression with each part whose value is known replaced by that value."""
        result = algebra.integer(0)
        for atoms, coefficient in expr.terms.items():
            result += self._simplify_term(atoms, coefficient)
        return result

    def _simplify_term(self, atoms: Monomial, coefficient: int) -> Expr:
        for part in self._constrained_products_in(atoms):
            domain = self._product_domain(part)
            if domain.low == domain.high and _divides(part, atoms):
                atoms = algebra.remove_atoms(atoms, part)
                coefficient *= domain.low
        term = algebra.integer(coefficient)
        for atom in atoms:
            term *= self._simplify_atom(atom)
        return term

    def _simplify_atom(self, atom: Atom) -> Expr:
        domain = self._product_domain((atom,))
        if domain.low == domain.high:
            return algebra.integer(domain.low)
        if atom.op == "symbol":
            return algebra.product((atom,))

        left, right = atom.operands
        if atom.op == "if":
            condition = self.simplify_condition(atom.arguments[0])
            return algebra.select(condition, self.simplify(left), self.simplify(right))
        if atom.op in algebra.EXTREMES:
            for lesser, greater in ((left, right), (right, left)):
                if self.domain(lesser).high <= self.domain(greater).low:
                    return self.simplify(lesser if atom.op == "min" else greater)
        return algebra.apply(atom.op, self.simplify(left), self.simplify(right))

    def simplify_condition(self, condition: Condition) -> Condition:
        """Return an equivalent condition under these facts, with the decided parts removed."""
        truth = self.truth(condition)
        if truth is not None:
            return truth
        if isinstance(condition, Junction):
            return algebra.join(condition.op, map(self.simplify_condition, condition.parts))

        assert isinstance(condition, Relation)
        left = self.simplify(condition.left)
        right = self.simplify(condition.right)
        relation = Relation(left, condition.op, right)
        constraint = relation.normal_form
        if isinstance(constraint, bool):
            return constraint
        if left.value is None and right.value is None:
            return relation  # `M < N` reads better than its normal form, `M - N < 0`.
        return algebra.compare(constraint.core, constraint.op, algebra.integer(constraint.limit))


def _divides(part: Monomial, whole: Monomial) -> bool:
    return not algebra.remove_atoms(part, whole)


def _as_remainder(atom: Atom) -> tuple[Expr, int] | None:
    """Return the dividend and the modulus, if the atom is the remainder of a core by a constant."""
    if atom.op != "%":
        return None
    dividend, divisor = atom.operands
    if not divisor.value or dividend != dividend.affine.core:
        return None
    return dividend, divisor.value
