"""The set of integers that a quantity can be: a range, a congruence, and some excluded values."""

import math
from typing import NamedTuple

_MAX_TRIM_STEPS = 1024
"""How far to move an end past excluded values. Stopping early only leaves the range too wide."""


class Contradiction(Exception):
    """Raised if no values satisfy all that has been assumed."""


class Exclusion(NamedTuple):
    """The values that leave `residue` on division by `modulus`, or for a modulus of 0 only one."""

    modulus: int
    residue: int

    def matches(self, value: int) -> bool:
        if self.modulus == 0:
            return value == self.residue
        return value % self.modulus == self.residue


class IntegerDomain(NamedTuple):
    """The integers from `low` to `high` that leave `residue` on division by `modulus`."""

    low: int
    high: int
    modulus: int = 1
    residue: int = 0
    exclusions: frozenset[Exclusion] = frozenset()
    """The values among those that the domain does not hold."""

    def intersect(self, other: "IntegerDomain") -> "IntegerDomain":
        """Return the values that are in both domains. Raises `Contradiction` if it finds none."""
        modulus, residue = self._combine_congruences(other)
        low = max(self.low, other.low)
        high = min(self.high, other.high)
        low += (residue - low) % modulus
        high -= (high - residue) % modulus

        exclusions = self.exclusions | other.exclusions
        if exclusions:
            for exclusion in exclusions:
                divides_modulus = exclusion.modulus != 0 and modulus % exclusion.modulus == 0
                if divides_modulus and exclusion.matches(residue):
                    raise Contradiction
            low, high = _trim_excluded_ends(low, high, modulus, exclusions)
        if low > high:
            raise Contradiction
        return IntegerDomain(low, high, modulus, residue, exclusions)

    def _combine_congruences(self, other: "IntegerDomain") -> tuple[int, int]:
        """Return the modulus and residue that satisfy both, by the Chinese remainder theorem."""
        gcd = math.gcd(self.modulus, other.modulus)
        steps, remainder = divmod(other.residue - self.residue, gcd)
        if remainder:
            raise Contradiction
        period = other.modulus // gcd
        inverse = pow(self.modulus // gcd, -1, period)
        modulus = self.modulus * period
        return modulus, (self.residue + self.modulus * steps * inverse) % modulus

    def contains(self, value: int) -> bool:
        if not self.low <= value <= self.high or value % self.modulus != self.residue:
            return False
        return not _is_excluded(value, self.exclusions)

    def transform(self, scale: int, offset: int) -> "IntegerDomain":
        """Return a domain for `scale * x + offset`. It does not keep the exclusions."""
        low, high = sorted((scale * self.low + offset, scale * self.high + offset))
        modulus = max(abs(scale) * self.modulus, 1)
        return IntegerDomain(low, high, modulus, (scale * self.residue + offset) % modulus)

    def multiply(self, other: "IntegerDomain") -> "IntegerDomain":
        """Return a domain for the product of two quantities that are not negative."""
        modulus = self._common_divisor * other._common_divisor
        return IntegerDomain(self.low * other.low, self.high * other.high, modulus)

    @property
    def _common_divisor(self) -> int:
        """A positive number that divides every value of the domain."""
        if self.low == self.high:
            return max(self.low, 1)
        return math.gcd(self.modulus, self.residue)


def _trim_excluded_ends(
    low: int, high: int, step: int, exclusions: frozenset[Exclusion]
) -> tuple[int, int]:
    """Move each end of a range inwards by `step` until it is not excluded."""
    for _ in range(_MAX_TRIM_STEPS):
        low_is_excluded = _is_excluded(low, exclusions)
        high_is_excluded = _is_excluded(high, exclusions)
        if low > high or not (low_is_excluded or high_is_excluded):
            break
        if low_is_excluded:
            low += step
        if high_is_excluded:
            high -= step
    return low, high


def _is_excluded(value: int, exclusions: frozenset[Exclusion]) -> bool:
    return any(exclusion.matches(value) for exclusion in exclusions)
