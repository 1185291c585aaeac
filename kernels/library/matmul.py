"""The `library_matmul` model: a linear layer of `m` tokens, with a 16-bit output.

With 8-bit weights, the call first quantises its 16-bit activations.
"""

from typing import NamedTuple

from tilewright.kernels.arithmetic import RATE_RULE, cdiv
from tilewright.kernels.correction import Trees, correction
from tilewright.kernels.gpu.kernel import SIZE_RULE, is_size
from tilewright.kernels.jit import formula
from tilewright.kernels.library import timing
from tilewright.kernels.library.timing import (
    MIN_TILE_ROWS,
    NO_COST,
    LibraryCost,
    LibraryGpu,
    LibraryWork,
    ceiling,
    check_hardware,
    corrected_cost,
    formula_terms,
    term_features,
    tile_rows,
)
from tilewright.kernels.status import OK, StatusTable

TILE_COLUMNS = 128
OUTPUT_BYTES = 2
QUANTISE_BYTES = 3
"""The traffic of quantising one activation, which is read in 16 bits and written in 8."""
ROW_ALIGNMENT = 4
"""An 8-bit product is measurably slower unless `m` is a multiple of this."""


class MatmulConstants(NamedTuple):
    """The fitted constants that only this model has. `engine/models/library.py` describes each."""

    tile_depth: float
    tail_share: float
    fp8_rate: float
    fp8_tail_share: float
    unaligned_share: float
    quantise_us: float
    quantise_gb_per_s: float


class LibraryMatmulCost(NamedTuple):
    """The outputs of the `library_matmul` model."""

    status: int
    cost: LibraryCost
    weight_bytes: float
    row_fill: float
    unaligned: bool


STATUSES = StatusTable(timing.STATUSES)
BAD_CONSTANT = tuple(STATUSES.add(name, RATE_RULE) for name in MatmulConstants._fields)
BAD_M = STATUSES.add("m", SIZE_RULE)
BAD_N = STATUSES.add("n", SIZE_RULE)
BAD_K = STATUSES.add("k", SIZE_RULE)


@formula
def check_matmul(gpu: LibraryGpu, constants: MatmulConstants, m: int, n: int, k: int) -> int:
    """Return the status of the first value that is out of its range, or OK."""
    status = check_hardware(gpu, constants, BAD_CONSTANT)
    if status != OK:
        return status
    if not is_size(m):
        return BAD_M
    if not is_size(n):
        return BAD_N
    if not is_size(k):
        return BAD_K
    return OK


@formula
def matmul_work(
    gpu: LibraryGpu, constants: MatmulConstants, m: int, n: int, k: int, is_unaligned: bool
) -> LibraryWork:
    """Estimate the work of a valid problem."""
    height = tile_rows(m, MIN_TILE_ROWS)
    tiles = float(cdiv(m, height)) * cdiv(n, TILE_COLUMNS)
    rate = gpu.rates.tensor_rate
    tail_share = constants.tail_share
    quantise_us = 0.0
    if gpu.element_bytes == 1:
        rate = constants.fp8_rate
        tail_share = constants.fp8_tail_share
        quantise_bytes = float(QUANTISE_BYTES) * m * k
        quantise_us = constants.quantise_us + quantise_bytes / constants.quantise_gb_per_s / 1e3

    # A library has many tile shapes to choose from, so it loses only part of a partial wave.
    waves = tiles / gpu.sms
    charged_waves = waves + tail_share * (ceiling(waves) - waves)
    sm_cycles = charged_waves * height * TILE_COLUMNS * (k + constants.tile_depth) / rate
    if is_unaligned:
        sm_cycles *= 1 + constants.unaligned_share

    dram_bytes = float(gpu.element_bytes) * (m + n) * k + float(OUTPUT_BYTES) * m * n
    return LibraryWork(
        tiles=tiles,
        sm_cycles=sm_cycles,
        multiply_adds=float(m) * n * k,
        dram_bytes=dram_bytes,
        least_dram_bytes=dram_bytes,
        other_us=quantise_us,
    )


@formula
def library_matmul(
    gpu: LibraryGpu, constants: MatmulConstants, trees: Trees, m: int, n: int, k: int
) -> LibraryMatmulCost:
    """Return the cost of one linear layer."""
    status = check_matmul(gpu, constants, m, n, k)
    if status != OK:
        return LibraryMatmulCost(
            status=status, cost=NO_COST, weight_bytes=0.0, row_fill=0.0, unaligned=False
        )

    is_unaligned = gpu.element_bytes == 1 and m % ROW_ALIGNMENT != 0
    work = matmul_work(gpu, constants, m, n, k, is_unaligned)
    terms = formula_terms(gpu, work)
    height = tile_rows(m, MIN_TILE_ROWS)
    row_fill = m / (cdiv(m, height) * height)
    weight_bytes = float(gpu.element_bytes) * n * k

    # These are the further features, in the order of the declaration.
    own_features = (
        float(m),
        float(n),
        float(k),
        float(gpu.element_bytes),
        weight_bytes,
        row_fill,
        float(int(is_unaligned)),
    )
    factor = correction(trees, term_features(terms) + own_features)
    return LibraryMatmulCost(
        status=OK,
        cost=corrected_cost(gpu, work, terms, factor),
        weight_bytes=weight_bytes,
        row_fill=row_fill,
        unaligned=is_unaligned,
    )
