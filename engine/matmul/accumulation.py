"""The tolerance of a contract's sums, including what its operands' scales add to it."""

from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.matmul.contract import FLOAT32_SUM_BITS, Contract
from tilewright.numerics import sums
from tilewright.numerics.formats import FLOAT32
from tilewright.numerics.intervals import Interval
from tilewright.numerics.scaling import FP8_ROWS

_FLOAT32_SUM = sums.Accumulator(FLOAT32)
_ROUNDINGS_PER_OPERAND = 2
"""A kernel may round when it combines two scales, and again when it applies the result."""


def scale_roundings(scales: Array) -> int:
    """Return how often applying an operand's scales may round a term. Powers of two never do."""
    significands, _ = np.frexp(scales)
    return 0 if (significands == 0.5).all() else _ROUNDINGS_PER_OPERAND


def enclose_sums(contract: Contract, terms: sums.SumTerms, roundings: int, rule: str) -> Interval:
    """Return the interval of each sum, whose terms may each be rounded `roundings` more times."""
    accumulator = sums.Accumulator(FLOAT32, contract.sum_bits)
    radii = []
    if roundings:
        relative_error = (1 + _FLOAT32_SUM.unit_roundoff) ** roundings - 1
        radii.append(relative_error * terms.magnitudes)
    if _restarts_narrow_sums(contract):
        length = min(contract.size("k"), FP8_ROWS.length)
        radii.append(_error_within_blocks(terms, length, rule, accumulator))
        accumulator = _FLOAT32_SUM
    if radii:  # A total that is not finite does not depend on any rounding.
        terms = terms._replace(radii=np.where(np.isfinite(terms.total), sum(radii), 0))
    return terms.interval(rule, accumulator)


def tolerance_metadata(contract: Contract) -> dict[str, Any]:
    """Return the "tolerance" entry of the manifest."""
    metadata: dict[str, Any] = sums.tolerance_metadata(contract.rule, contract.sum_bits)
    assumptions = metadata["assumptions"]
    if contract.a.has_float_scales or contract.b.has_float_scales:
        assumptions.append("Scales are applied in float32, and their products do not underflow.")
    if _restarts_narrow_sums(contract):
        assumptions.append(
            f"The sums of blocks of {FP8_ROWS.length} are added with {FLOAT32_SUM_BITS} bits."
        )
    return metadata


def _restarts_narrow_sums(contract: Contract) -> bool:
    """Return whether only the additions within a block keep fewer bits than float32 has.

    A block FP8 kernel takes each block's sum out of the tensor core in order to scale it.
    """
    is_block_fp8 = contract.a.is_block_fp8 or contract.b.is_block_fp8
    return is_block_fp8 and contract.sum_bits < FLOAT32_SUM_BITS


def _error_within_blocks(
    terms: sums.SumTerms, length: int, rule: str, accumulator: sums.Accumulator
) -> Array:
    """Bound the errors of the sums of all blocks together, from the totals over all the terms.

    The rigorous bound is linear in the magnitudes of the blocks' sums, which add up to at most S.
    The statistical rules take the blocks as independent, so their errors grow as s and Q do.
    """
    total = terms.magnitudes if rule == "rigorous" else terms.total
    interval = terms._replace(total=total, counts=length).interval(rule, accumulator)
    return (interval.high - interval.low) / 2  # type: ignore[no-any-return]
