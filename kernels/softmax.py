"""Softmax over `batch` score blocks of `q` rows by `k` columns, on one core of a Sophgo-style TPU.

The step table and the vector time follow Tier6-Model (xiangli-sophgo/Tier6-Model, commit d9e6458).
Float expressions are evaluated in the order written: reordering one changes the last bit.
"""

import math
from typing import NamedTuple

from tilewright.kernels.arithmetic import (
    ABSENT,
    Number,
    align_up_vectorised,
    is_power_of_two,
    microseconds,
    overflows,
    real,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.status import OK, StatusTable


class SoftmaxStep(NamedTuple):
    name: str
    per: str
    operations: int


STEPS = (
    SoftmaxStep("add", "element", 1),
    SoftmaxStep("row maximum", "row", 1),
    SoftmaxStep("merge with the running maximum", "row", 1),
    SoftmaxStep("exponential of the scores", "element", 35),
    SoftmaxStep("exponential of the rescale factor", "row", 35),
    SoftmaxStep("row sum", "row", 1),
    SoftmaxStep("rescale the running sum", "row", 1),
    SoftmaxStep("add to the running sum", "row", 1),
    SoftmaxStep("copy", "row", 1),
    SoftmaxStep("convert type", "element", 1),
)
PER_ELEMENT = sum(step.operations for step in STEPS if step.per == "element")
PER_ROW = sum(step.operations for step in STEPS if step.per == "row")

STATUSES = StatusTable()
BAD_DTYPE = STATUSES.add("dtype", "the chip has no vector units for the dtype")
BAD_DTYPE_BYTES = STATUSES.add("dtype_bytes", "below 1")
BAD_LANES = STATUSES.add("lanes", "below 1")
BAD_EU_PER_LANE = STATUSES.add("eu_per_lane", "below 1")
BAD_EU_PER_CORE = STATUSES.add("eu_per_core", "below 1")
BAD_FREQUENCY = STATUSES.add("frequency_ghz", "not positive and finite")
BAD_LMEM_RATE = STATUSES.add("lmem_gb_per_s", "not positive and finite")
BAD_BATCH = STATUSES.add("batch", "below 1")
BAD_Q = STATUSES.add("q", "below 1")
BAD_K = STATUSES.add("k", "below 1")
OVERFLOW = STATUSES.add("overflow", "a count is past 2^63 - 1, or a time past float64")


class VectorParameters(NamedTuple):
    """The hardware of a row, not yet checked. `eu_per_core` may be absent."""

    dtype_bytes: int
    lanes: int
    eu_per_lane: int
    eu_per_core: int
    frequency_ghz: float
    lmem_gb_per_s: float


class VectorUnit(NamedTuple):
    """One core's vector hardware, for one element type."""

    status: int
    dtype_bytes: int
    lanes: int
    eu_per_core: int
    eu_block: int
    frequency_ghz: float
    lmem_gb_per_s: float


class SoftmaxCost(NamedTuple):
    status: int
    vec_theo: int
    vec_real: int
    t_vec_us: float
    lmem_bytes: int
    t_lmem_us: float
    t_softmax_us: float


@formula
def check_hardware(given: VectorParameters) -> int:
    is_derived = given.eu_per_core == ABSENT
    if given.dtype_bytes == ABSENT or (is_derived and given.eu_per_lane == ABSENT):
        return BAD_DTYPE
    if given.dtype_bytes < 1:
        return BAD_DTYPE_BYTES
    if given.lanes < 1:
        return BAD_LANES
    if is_derived and given.eu_per_lane < 1:
        return BAD_EU_PER_LANE
    if not is_derived and given.eu_per_core < 1:
        return BAD_EU_PER_CORE
    if not 0 < given.frequency_ghz < math.inf:
        return BAD_FREQUENCY
    if not 0 < given.lmem_gb_per_s < math.inf:
        return BAD_LMEM_RATE
    estimate = real(given.eu_per_lane) * real(given.lanes)
    if is_derived and overflows(given.eu_per_lane * given.lanes, estimate):
        return OVERFLOW
    return OK


@formula
def eu_block_of(eu_per_core: int, lanes: int, dtype_bytes: int) -> int:
    """The elements of a row that one lane takes in a cycle."""
    return max(1, eu_per_core // lanes // dtype_bytes)


@formula
def vector_unit(vector_parameters: VectorParameters) -> VectorUnit:
    """Check the hardware, and derive what every row shares."""
    given = vector_parameters
    status = check_hardware(given)
    eu_per_core = given.eu_per_core
    eu_block = 1
    if status == OK:
        if eu_per_core == ABSENT:
            eu_per_core = given.eu_per_lane * given.lanes
        eu_block = eu_block_of(eu_per_core, given.lanes, given.dtype_bytes)
    return VectorUnit(
        status=status,
        dtype_bytes=given.dtype_bytes,
        lanes=given.lanes,
        eu_per_core=eu_per_core,
        eu_block=eu_block,
        frequency_ghz=given.frequency_ghz,
        lmem_gb_per_s=given.lmem_gb_per_s,
    )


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
def refused(status: int) -> SoftmaxCost:
    return SoftmaxCost(
        status=status,
        vec_theo=0,
        vec_real=0,
        t_vec_us=0.0,
        lmem_bytes=0,
        t_lmem_us=0.0,
        t_softmax_us=0.0,
    )


@formula
def check_sizes(batch: int, q: int, k: int) -> int:
    if batch < 1:
        return BAD_BATCH
    if q < 1:
        return BAD_Q
    if k < 1:
        return BAD_K
    return OK


@formula
def softmax(batch: int, q: int, k: int, unit: VectorUnit) -> SoftmaxCost:
    status = unit.status or check_sizes(batch, q, k)
    if status != OK:
        return refused(status)
    padded_q = align_up_vectorised(q, unit.lanes, is_power_of_two(unit.lanes))
    padded_k = align_up_vectorised(k, unit.eu_block, is_power_of_two(unit.eu_block))
    vec_theo = operations(padded_q, padded_k)
    issued = vec_theo * batch
    lmem_bytes = traffic(batch, q, k, unit.dtype_bytes)

    t_vec_us = vector_us(issued, unit.eu_per_core, unit.frequency_ghz, unit.dtype_bytes)
    t_lmem_us = microseconds(lmem_bytes, unit.lmem_gb_per_s)
    t_softmax_us = t_vec_us + t_lmem_us
    if (
        overflows(issued, operations(real(padded_q), real(padded_k)) * real(batch))
        or overflows(lmem_bytes, traffic(real(batch), real(q), real(k), real(unit.dtype_bytes)))
        or t_softmax_us == math.inf
    ):
        return refused(OVERFLOW)
    return SoftmaxCost(
        status=OK,
        vec_theo=vec_theo,
        vec_real=operations(q, k),
        t_vec_us=t_vec_us,
        lmem_bytes=lmem_bytes,
        t_lmem_us=t_lmem_us,
        t_softmax_us=t_softmax_us,
    )
