"""The `library_moe` model: a fused layer of gated experts, which are evenly loaded.

Each token is assigned to `top_k` experts. An expert that gets a token is *touched*, and its three
matrices are read once. Its rows are padded to whole tiles.
"""

from typing import NamedTuple

from tilewright.kernels.arithmetic import RATE_RULE, align_up, cdiv
from tilewright.kernels.correction import Trees, correction
from tilewright.kernels.gpu.kernel import SIZE_RULE, is_size
from tilewright.kernels.jit import formula
from tilewright.kernels.library import timing
from tilewright.kernels.library.timing import (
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

MIN_TILE_ROWS = 16
TILE_COLUMNS = 128
TILE_DEPTH = 64
ACTIVATION_BYTES = 2
LEAST_WEIGHT_SHARE = 0.6
"""The share of the weights whose reading no correction can undercut.

It is below 1 because some of the published timings are up to 1.64 times too fast for three matrices
at the data sheet's bandwidth.
"""


class MoeConstants(NamedTuple):
    """The fitted constants that only this model has. `engine/models/library.py` describes each."""

    elementwise_gb_per_s: float
    output_cycles: float


class MoeShape(NamedTuple):
    """The sizes of one layer."""

    tokens: int
    hidden: int
    intermediate: int
    top_k: int
    experts: int
    tp: int


class ExpertLoad(NamedTuple):
    """What one device's experts are given."""

    experts_touched: int
    rows_per_expert: float
    row_fill: float
    """The share of the tiles' rows that hold a token."""
    width: int
    """The columns of each expert's intermediate layer on this device."""
    width_alignment: int
    """The largest power of two, up to a tile's columns, that divides the width."""


class LibraryMoeCost(NamedTuple):
    """The outputs of the `library_moe` model."""

    status: int
    cost: LibraryCost
    load: ExpertLoad


NO_LOAD = ExpertLoad._make(kind(0) for kind in ExpertLoad.__annotations__.values())

STATUSES = StatusTable(timing.STATUSES)
BAD_CONSTANT = tuple(STATUSES.add(name, RATE_RULE) for name in MoeConstants._fields)
BAD_SIZE = tuple(STATUSES.add(name, SIZE_RULE) for name in MoeShape._fields)
TOO_FEW_EXPERTS = STATUSES.add("routing", "top_k must be at most experts")
UNEVEN_SPLIT = STATUSES.add("split", "tp must divide intermediate")


@formula
def check_moe(gpu: LibraryGpu, constants: MoeConstants, shape: MoeShape) -> int:
    """Return the status of the first value that is out of its range, or OK."""
    status = check_hardware(gpu, constants, BAD_CONSTANT)
    if status != OK:
        return status
    for i in range(len(shape)):
        if not is_size(shape[i]):
            return BAD_SIZE[i]
    if shape.top_k > shape.experts:
        return TOO_FEW_EXPERTS
    if shape.intermediate % shape.tp != 0:
        return UNEVEN_SPLIT
    return OK


@formula
def expert_load(shape: MoeShape) -> ExpertLoad:
    """Spread the tokens of a valid problem evenly over the experts."""
    assignments = shape.tokens * shape.top_k
    touched = min(shape.experts, assignments)
    rows = assignments / touched
    height = tile_rows(rows, MIN_TILE_ROWS)
    width = shape.intermediate // shape.tp
    return ExpertLoad(
        experts_touched=touched,
        rows_per_expert=rows,
        row_fill=rows / (ceiling(rows / height) * height),
        width=width,
        width_alignment=min(width & -width, TILE_COLUMNS),
    )


@formula
def moe_work(
    gpu: LibraryGpu, constants: MoeConstants, shape: MoeShape, load: ExpertLoad
) -> LibraryWork:
    """Estimate the work of a valid problem."""
    hidden = shape.hidden
    width = load.width
    assignments = float(shape.tokens) * shape.top_k
    height = tile_rows(load.rows_per_expert, MIN_TILE_ROWS)
    row_tiles = load.experts_touched * ceiling(load.rows_per_expert / height)

    # The gate and up projections are 2 * width wide, and the down projection is width deep.
    padded_width = align_up(2 * width, TILE_COLUMNS) + align_up(width, TILE_DEPTH)
    product_cycles = padded_width * gpu.element_bytes / 2 / gpu.rates.tensor_rate
    cycles = row_tiles * height * hidden * (product_cycles + constants.output_cycles)

    weight_bytes = 3.0 * load.experts_touched * hidden * width * gpu.element_bytes
    # The activation reads two values and writes one, and the sum reads each expert's output.
    elementwise_elements = assignments * (3 * width + 2 * hidden) + float(shape.tokens) * hidden
    elementwise_bytes = ACTIVATION_BYTES * elementwise_elements
    return LibraryWork(
        tiles=row_tiles * cdiv(2 * width, TILE_COLUMNS),
        sm_cycles=cycles / gpu.sms,
        multiply_adds=3 * assignments * hidden * width,
        dram_bytes=weight_bytes + ACTIVATION_BYTES * assignments * (hidden + 3 * width),
        least_dram_bytes=LEAST_WEIGHT_SHARE * weight_bytes,
        other_us=elementwise_bytes / constants.elementwise_gb_per_s / 1e3,
    )


@formula
def library_moe(
    gpu: LibraryGpu, constants: MoeConstants, trees: Trees, shape: MoeShape
) -> LibraryMoeCost:
    """Return the cost of one layer of experts on one device."""
    status = check_moe(gpu, constants, shape)
    if status != OK:
        return LibraryMoeCost(status=status, cost=NO_COST, load=NO_LOAD)
    load = expert_load(shape)
    work = moe_work(gpu, constants, shape, load)
    terms = formula_terms(gpu, work)

    # These are the further features, in the order of the declaration.
    own_features = (
        float(shape.tokens),
        float(shape.hidden),
        float(shape.intermediate),
        float(shape.top_k),
        float(shape.experts),
        float(load.experts_touched),
        load.rows_per_expert,
        load.row_fill,
        float(load.width),
        float(load.width_alignment),
    )
    factor = correction(trees, term_features(terms) + own_features)
    return LibraryMoeCost(status=OK, cost=corrected_cost(gpu, work, terms, factor), load=load)
