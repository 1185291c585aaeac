"""Softmax over `batch` score blocks of `q` rows by `k` columns, on one core of a Sophgo-style TPU.

The step table and the vector time follow Tier6-Model (xiangli-sophgo/Tier6-Model, commit d9e6458).
Float expressions are evaluated in the order written: reordering one changes the last bit.
"""

import math
from typing import NamedTuple

from tilewright.kernels.arithmetic import (
    ABSENT,
    OK,
    Number,
    align_up,
    is_power_of_two,
    microseconds,
    overflows,
    real,
)
from tilewright.kernels.jit import formula


class Step(NamedTuple):
    name: str
    per: str
    operations: int


STEPS = (
    Step("add", "element", 1),
    Step("row maximum", "row", 1),
    Step("merge with the running maximum", "row", 1),
    Step("exponential of the scores", "element", 35),
    Step("exponential of the rescale factor", "row", 35),
    Step("row sum", "row", 1),
    Step("rescale the running sum", "row", 1),
    Step("add to the running sum", "row", 1),
    Step("copy", "row", 1),
    Step("convert type", "element", 1),
)
PER_ELEMENT = sum(step.operations for step in STEPS if step.per == "element")
PER_ROW = sum(step.operations for step in STEPS if step.per == "row")

# Statuses, in the order that they are checked.
(DTYPE, DTYPE_BYTES, LANES, EU_PER_LANE, EU_PER_CORE, FREQUENCY_GHZ, LMEM_GB_PER_S) = range(1, 8)
BATCH, Q, K, OVERFLOW = range(8, 12)


class VectorUnit(NamedTuple):
    """One core's vector hardware, for one element type."""

    status: int
    dtype_bytes: int
    lanes: int
    eu_per_core: int
    eu_block: int
    frequency_ghz: float
    lmem_gb_per_s: float
    powers_of_two: bool


@formula
def vector_unit(
    dtype_bytes: int,
    lanes: int,
    eu_per_lane: int,
    eu_per_core: int,
    frequency_ghz: float,
    lmem_gb_per_s: float,
) -> VectorUnit:
    """Check the hardware and derive what every row shares. `eu_per_core` may be absent."""
    derived = eu_per_core == ABSENT
    status = OK
    if dtype_bytes == ABSENT or (derived and eu_per_lane == ABSENT):
        status = DTYPE
    elif dtype_bytes < 1:
        status = DTYPE_BYTES
    elif lanes < 1:
        status = LANES
    elif derived and eu_per_lane < 1:
        status = EU_PER_LANE
    elif not derived and eu_per_core < 1:
        status = EU_PER_CORE
    elif not 0 < frequency_ghz < math.inf:
        status = FREQUENCY_GHZ
    elif not 0 < lmem_gb_per_s < math.inf:
        status = LMEM_GB_PER_S
    elif derived and overflows(eu_per_lane * lanes, real(eu_per_lane) * real(lanes)):
        status = OVERFLOW
    if status != OK:
        return VectorUnit(status, 1, 1, 1, 1, 1.0, 1.0, True)

    units = eu_per_lane * lanes if derived else eu_per_core
    eu_block = max(1, units // lanes // dtype_bytes)
    masks = is_power_of_two(lanes) and is_power_of_two(eu_block)
    return VectorUnit(OK, dtype_bytes, lanes, units, eu_block, frequency_ghz, lmem_gb_per_s, masks)


@formula
def operations(q: Number, k: Number, blocks: Number | int = 1) -> Number:
    """Vector operations on `q` rows whose `k` columns are cut into `blocks` blocks."""
    return q * (PER_ELEMENT * k + PER_ROW * blocks)


@formula
def traffic(batch: Number, q: Number, k: Number, dtype_bytes: Number) -> Number:
    """Bytes over the LMEM bus: the scores are read and the probabilities written."""
    return 2 * dtype_bytes * batch * q * k


@formula
def vector_us(issued: int, eu_per_core: int, frequency_ghz: float, dtype_bytes: int) -> float:
    return real(issued) / eu_per_core / frequency_ghz / dtype_bytes / 1e3


@formula
def softmax(
    batch: int, q: int, k: int, prepared: VectorUnit
) -> tuple[int, int, int, float, int, float, float]:
    """Status, vec_theo, vec_real, t_vec_us, lmem_bytes, t_lmem_us and t_softmax_us.

    No value depends on a check, so a loop that needs no status drops the checks and vectorises.
    """
    unit = prepared
    padded_q = align_up(q, unit.lanes, unit.powers_of_two)
    padded_k = align_up(k, unit.eu_block, unit.powers_of_two)
    vec_theo = operations(padded_q, padded_k)
    issued = vec_theo * batch
    lmem_bytes = traffic(batch, q, k, unit.dtype_bytes)

    t_vec_us = vector_us(issued, unit.eu_per_core, unit.frequency_ghz, unit.dtype_bytes)
    t_lmem_us = microseconds(lmem_bytes, unit.lmem_gb_per_s)
    t_softmax_us = t_vec_us + t_lmem_us

    status = OK
    if unit.status != OK:
        status = unit.status
    elif batch < 1:
        status = BATCH
    elif q < 1:
        status = Q
    elif k < 1:
        status = K
    elif (
        overflows(issued, operations(real(padded_q), real(padded_k)) * real(batch))
        or overflows(lmem_bytes, traffic(real(batch), real(q), real(k), real(unit.dtype_bytes)))
        or t_softmax_us == math.inf
    ):
        status = OVERFLOW
    return status, vec_theo, operations(q, k), t_vec_us, lmem_bytes, t_lmem_us, t_softmax_us
