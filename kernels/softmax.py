"""The cost of softmax on one core of a Sophgo-style TPU.

The input is `batch` blocks of scores, each of `q` rows by `k` columns. A core has `lanes` lanes,
which take one row each, and every lane has several vector execution units (EUs). The time is that
of the vector operations plus that of the traffic to and from local memory (LMEM).

The step table and the vector time follow Tier6-Model (xiangli-sophgo/Tier6-Model, commit d9e6458).
Keep each float expression in the order written, because reordering one changes its last bit.
"""

import math
from typing import NamedTuple

from tilewright.kernels.arithmetic import (
    ABSENT,
    Number,
    align_up,
    align_up_pow2,
    is_power_of_two,
    microseconds,
    overflows,
    to_float,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.status import OK, StatusTable


class SoftmaxStep(NamedTuple):
    """One step of the online softmax algorithm."""

    name: str
    per: str
    """Whether the step runs once per "element" or once per "row"."""
    operations: int
    """The vector operations that one run of the step takes."""


STEPS = (
    SoftmaxStep("add", per="element", operations=1),
    SoftmaxStep("row maximum", per="row", operations=1),
    SoftmaxStep("merge with the running maximum", per="row", operations=1),
    SoftmaxStep("exponential of the scores", per="element", operations=35),
    SoftmaxStep("exponential of the rescale factor", per="row", operations=35),
    SoftmaxStep("row sum", per="row", operations=1),
    SoftmaxStep("rescale the running sum", per="row", operations=1),
    SoftmaxStep("add to the running sum", per="row", operations=1),
    SoftmaxStep("copy", per="row", operations=1),
    SoftmaxStep("convert type", per="element", operations=1),
)
OPERATIONS_PER_ELEMENT = sum(step.operations for step in STEPS if step.per == "element")
OPERATIONS_PER_ROW = sum(step.operations for step in STEPS if step.per == "row")

_COUNT_RULE = "must be at least 1"
_RATE_RULE = "must be positive and finite"

STATUSES = StatusTable()
BAD_DTYPE = STATUSES.add("dtype", "must be a type for which the chip has vector units")
BAD_DTYPE_BYTES = STATUSES.add("dtype_bytes", _COUNT_RULE)
BAD_LANES = STATUSES.add("lanes", _COUNT_RULE)
BAD_EU_PER_LANE = STATUSES.add("eu_per_lane", _COUNT_RULE)
BAD_EU_PER_CORE = STATUSES.add("eu_per_core", _COUNT_RULE)
BAD_FREQUENCY = STATUSES.add("frequency_ghz", _RATE_RULE)
BAD_LMEM_RATE = STATUSES.add("lmem_gb_per_s", _RATE_RULE)
BAD_BATCH = STATUSES.add("batch", _COUNT_RULE)
BAD_Q = STATUSES.add("q", _COUNT_RULE)
BAD_K = STATUSES.add("k", _COUNT_RULE)
OVERFLOW = STATUSES.add("overflow", "a count exceeds 2^63 - 1, or a time is too large for float64")


class VectorParameters(NamedTuple):
    """The hardware columns of a row, before they are checked."""

    dtype_bytes: int
    lanes: int
    eu_per_lane: int
    """ABSENT if the chip has no vector units for the dtype."""
    eu_per_core: int
    """ABSENT unless the row overrides the default of `eu_per_lane * lanes`."""
    frequency_ghz: float
    lmem_gb_per_s: float


class VectorUnit(NamedTuple):
    """One core's vector hardware for one element type. It is valid only if `status` is OK."""

    status: int
    dtype_bytes: int
    lanes: int
    eu_per_core: int
    eu_block: int
    """The elements of a row that one lane takes in a cycle. Rows are padded to a multiple of it."""
    frequency_ghz: float
    lmem_gb_per_s: float


class SoftmaxCost(NamedTuple):
    """The outputs of the `softmax` model."""

    status: int
    vec_theo: int
    """The vector operations of one block, including those on padding."""
    vec_real: int
    """The vector operations of one block, without padding."""
    t_vec_us: float
    lmem_bytes: int
    t_lmem_us: float
    t_softmax_us: float


@formula
def check_hardware(hardware: VectorParameters) -> int:
    """Return the status of the first invalid hardware value, or OK."""
    uses_eu_per_lane = hardware.eu_per_core == ABSENT
    if hardware.dtype_bytes == ABSENT or (uses_eu_per_lane and hardware.eu_per_lane == ABSENT):
        return BAD_DTYPE
    if hardware.dtype_bytes < 1:
        return BAD_DTYPE_BYTES
    if hardware.lanes < 1:
        return BAD_LANES
    if uses_eu_per_lane and hardware.eu_per_lane < 1:
        return BAD_EU_PER_LANE
    if not uses_eu_per_lane and hardware.eu_per_core < 1:
        return BAD_EU_PER_CORE
    if not 0 < hardware.frequency_ghz < math.inf:
        return BAD_FREQUENCY
    if not 0 < hardware.lmem_gb_per_s < math.inf:
        return BAD_LMEM_RATE
    eu_estimate = to_float(hardware.eu_per_lane) * to_float(hardware.lanes)
    if uses_eu_per_lane and overflows(hardware.eu_per_lane * hardware.lanes, eu_estimate):
        return OVERFLOW
    return OK


@formula
def eu_block_elements(eu_per_core: int, lanes: int, dtype_bytes: int) -> int:
    """Return the elements of a row that one lane takes in a cycle."""
    return max(1, eu_per_core // lanes // dtype_bytes)


@formula
def vector_unit(vector_parameters: VectorParameters) -> VectorUnit:
    """Check the hardware, and derive the values that do not depend on the problem."""
    hardware = vector_parameters
    status = check_hardware(hardware)
    eu_per_core = hardware.eu_per_core
    eu_block = 1
    if status == OK:
        if eu_per_core == ABSENT:
            eu_per_core = hardware.eu_per_lane * hardware.lanes
        eu_block = eu_block_elements(eu_per_core, hardware.lanes, hardware.dtype_bytes)
    return VectorUnit(
        status=status,
        dtype_bytes=hardware.dtype_bytes,
        lanes=hardware.lanes,
        eu_per_core=eu_per_core,
        eu_block=eu_block,
        frequency_ghz=hardware.frequency_ghz,
        lmem_gb_per_s=hardware.lmem_gb_per_s,
    )


@formula
def check_problem(batch: int, q: int, k: int) -> int:
    """Return the status of the first invalid size, or OK."""
    if batch < 1:
        return BAD_BATCH
    if q < 1:
        return BAD_Q
    if k < 1:
        return BAD_K
    return OK


@formula
def pad(size: int, unit: int) -> int:
    """Round `size` up to a hardware unit, by a mask where possible so that the loop vectorises."""
    if is_power_of_two(unit):
        return align_up_pow2(size, unit)
    return align_up(size, unit)


@formula
def softmax_operations(q: Number, k: Number, key_tiles: Number | int = 1) -> Number:
    """Return the vector operations for `q` rows by `k` columns.

    If the columns are cut into several `key_tiles`, the steps for each row run once in each tile.
    """
    return q * (OPERATIONS_PER_ELEMENT * k + OPERATIONS_PER_ROW * key_tiles)


@formula
def softmax_lmem_bytes(batch: Number, q: Number, k: Number, dtype_bytes: Number) -> Number:
    """Return the bytes that cross the LMEM bus to read the scores and write the probabilities."""
    return 2 * dtype_bytes * batch * q * k


@formula
def vector_us(operations: int, eu_per_core: int, frequency_ghz: float, dtype_bytes: int) -> float:
    """Return the time of some vector operations. As in Tier6-Model, `dtype_bytes` divides it."""
    return to_float(operations) / eu_per_core / frequency_ghz / dtype_bytes / 1e3


@formula
def invalid_result(status: int) -> SoftmaxCost:
    """Return the result of a row that has a status and no costs."""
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
def softmax(batch: int, q: int, k: int, unit: VectorUnit) -> SoftmaxCost:
    """Return the cost of softmax over `batch` blocks of `q` rows by `k` columns."""
    status = unit.status
    if status == OK:
        status = check_problem(batch, q, k)
    if status != OK:
        return invalid_result(status)

    padded_q = pad(q, unit.lanes)
    padded_k = pad(k, unit.eu_block)
    vec_theo = softmax_operations(padded_q, padded_k)
    operations = vec_theo * batch
    lmem_bytes = softmax_lmem_bytes(batch, q, k, unit.dtype_bytes)

    t_vec_us = vector_us(operations, unit.eu_per_core, unit.frequency_ghz, unit.dtype_bytes)
    t_lmem_us = microseconds(lmem_bytes, unit.lmem_gb_per_s)
    t_softmax_us = t_vec_us + t_lmem_us

    vec_theo_estimate = softmax_operations(to_float(padded_q), to_float(padded_k))
    lmem_estimate = softmax_lmem_bytes(
        to_float(batch), to_float(q), to_float(k), to_float(unit.dtype_bytes)
    )
    if (
        overflows(operations, vec_theo_estimate * to_float(batch))
        or overflows(lmem_bytes, lmem_estimate)
        or t_softmax_us == math.inf
    ):
        return invalid_result(OVERFLOW)
    return SoftmaxCost(
        status=OK,
        vec_theo=vec_theo,
        vec_real=softmax_operations(q, k),
        t_vec_us=t_vec_us,
        lmem_bytes=lmem_bytes,
        t_lmem_us=t_lmem_us,
        t_softmax_us=t_softmax_us,
    )
