"""The set of integers that one quantity may still be."""

import math
from typing import NamedTuple

_MOST_STEPS = 1024
"""Of an end past excluded values. Stopping early only leaves the range wider than it could be."""


class Contradiction(Exception):
    """No values satisfy what has been assumed."""


class IntegerDomain(NamedTuple):
    low: int
    high: int
    modulus: int = 1
    residue: int = 0
    holes: frozenset[tuple[int, int]] = frozenset()
    """Each `(m, r)` excludes the values that leave `r` on division by `m`; `m` = 0 excludes `r`."""

    def meet(self, other: "IntegerDomain") -> "IntegerDomain":
        """The values in both, with each end moved in to one that is allowed."""
        shared = math.gcd(self.modulus, other.modulus)
        steps, remainder = divmod(other.residue - self.residue, shared)
        if remainder:
            raise Contradiction
        period = other.modulus // shared
        modulus = self.modulus * period
        residue = self.residue + self.modulus * (steps * pow(self.modulus // shared, -1, period))
        low, high = max(self.low, other.low), min(self.high, other.high)
        low, high = low + (residue - low) % modulus, high - (high - residue) % modulus
        holes = self.holes | other.holes
        if any(m and modulus % m == 0 and residue % m == r for m, r in holes):
            raise Contradiction
        for _ in range(_MOST_STEPS if holes else 0):
            up, down = _is_hole(low, holes), _is_hole(high, holes)
            if low > high or not (up or down):
                break
            low, high = low + up * modulus, high - down * modulus
        if low > high:
            raise Contradiction
        return IntegerDomain(low, high, modulus, residue % modulus, holes)

    def allows(self, value: int) -> bool:
        is_on_grid = self.low <= value <= self.high and value % self.modulus == self.residue
        return is_on_grid and not _is_hole(value, self.holes)

    def scaled(self, scale: int, offset: int) -> "IntegerDomain":
        """The values of `scale * x + offset`. Holes are forgotten."""
        low, high = sorted((scale * self.low + offset, scale * self.high + offset))
        modulus = abs(scale) * self.modulus or 1
        return IntegerDomain(low, high, modulus, (scale * self.residue + offset) % modulus)

    def times(self, other: "IntegerDomain") -> "IntegerDomain":
        """The products of two quantities that are not negative."""
        return IntegerDomain(
            self.low * other.low, self.high * other.high, self._divisor * other._divisor
        )

    @property
    def _divisor(self) -> int:
        return (self.low or 1) if self.low == self.high else math.gcd(self.modulus, self.residue)


def _is_hole(value: int, holes: frozenset[tuple[int, int]]) -> bool:
    return any((value % modulus if modulus else value) == residue for modulus, residue in holes)
