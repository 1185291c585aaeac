"""Declares the `tiled_broadcast` model, whose formulas are in `kernels/tiled_broadcast/`."""

from typing import Any

from tilewright.chips.chip import Chip
from tilewright.chips.fields import CORES, UB_BYTES
from tilewright.chips.programs import PROGRAM_COSTS, VECTOR_CORES_PER_CUBE_CORE
from tilewright.core.kinds import INTEGER, REAL, Choice
from tilewright.kernels.broadcast.leaves import BRANCHES
from tilewright.kernels.tiled_broadcast import cost, search
from tilewright.kernels.transfer import TransferCosts
from tilewright.models.broadcast import BROADCAST
from tilewright.models.declaration import Input, Model, Output, Parameter
from tilewright.models.tilings import Limit, Tilings

_OWN_FIELDS = (CORES, UB_BYTES, PROGRAM_COSTS)
_TRANSFER_DOCS = {
    "load_rate": "load bandwidth that each core has to itself",
    "load_shared_rate": "further load bandwidth, which the busy cores share",
    "short_load_rate": "load_rate of a short run",
    "short_load_shared_rate": "load_shared_rate of a short run",
    "store_rate": "store bandwidth that each core has to itself",
    "store_shared_rate": "further store bandwidth, which the busy cores share",
    "short_load_elements": "longest contiguous run that counts as short",
    "load_gap": "cost of the gap after each run of a load",
    "store_gap": "cost of the gap after each run of a store",
    "transfer_head": "fixed cost of a load or a store",
    "longest_gap_bytes": "length at which a gap stops costing more",
    "cache_line_bytes": "least that a run of a load with gaps moves",
    "load_start": "start-up of the load pipe, and of the vector pipe",
    "narrow_load_start": "load_start if the loads are narrow",
    "narrow_load_bytes": "length of the last axis under which a load is narrow",
    "store_start": "start-up of the store pipe",
}
_FIT_RANGES = {
    "load_rate": (0.1, 1e4),
    "store_rate": (0.1, 1e4),
    "transfer_head": (1, 1e5),
    "load_start": (1, 1e6),
    "narrow_load_start": (1, 1e6),
    "store_start": (1, 1e6),
}
_TRANSFER_PARAMETERS = [
    Parameter(
        part.name,
        REAL,
        part.unit,
        _TRANSFER_DOCS[part.name],
        fit=_FIT_RANGES.get(part.name),
        section=PROGRAM_COSTS.name,
    )
    for part in PROGRAM_COSTS.parts
    if part.name in TransferCosts._fields
]


def _recorded_constants(chip: Chip) -> dict[str, Any]:
    return BROADCAST.recorded_constants(chip) | {each.name: chip[each.name] for each in _OWN_FIELDS}


TILED_BROADCAST = Model(
    name="tiled_broadcast",
    version=1,
    summary="Broadcast of a whole tensor on Ascend: its tiles, pipes and cycles",
    chip=BROADCAST.chip,
    chip_fields=[*BROADCAST.chip_fields, *_OWN_FIELDS],
    inputs=[
        *(column for column in BROADCAST.inputs if column.name in ("dtype", "src", "dst")),
        Input(
            "axis", INTEGER, doc="the split axis, from 0; a tile takes one index of those before"
        ),
        Input("tile_rows", INTEGER, "elements", "extent of a tile along the split axis"),
        Input("tile_columns", INTEGER, "elements", "extent of a tile along the last axis"),
        Input("cores", INTEGER, "cores", "vector cores to which the tiles may be dealt"),
        Input("buffers", INTEGER, "buffers", "copies of each tile: 2 let the pipes overlap, or 1"),
    ],
    parameters=[
        Parameter(
            "vector_cores",
            INTEGER,
            "cores",
            "vector cores on the chip, of which each cube core has two",
            lookup=lambda chip, dtype: VECTOR_CORES_PER_CUBE_CORE * chip[CORES.name],
        ),
        Parameter("ub_bytes", INTEGER, "bytes", "size of a vector core's unified buffer (UB)"),
        *BROADCAST.parameters,
        *_TRANSFER_PARAMETERS,
    ],
    outputs=[
        Output(
            "ub_used", INTEGER, "bytes", "UB that the padded tiles take", despite=("ub", "leaf")
        ),
        Output("tiles", INTEGER, "tiles", "tiles of the destination"),
        Output("used_cores", INTEGER, "cores", "cores that get at least one tile"),
        Output("tiles_per_core", INTEGER, "tiles", "tiles of every used core but the last"),
        Output("branch", Choice(BRANCHES), doc="the code path (leaf) of a full tile"),
        Output("tail_branch", Choice(BRANCHES), doc="the leaf of the last tile"),
        Output("loads", INTEGER, "tiles", "tiles of the source that the slowest core loads"),
        Output("mte2_cycles", REAL, "cycles", "cycles of the slowest core's loads, with start-up"),
        Output("vector_cycles", REAL, "cycles", "cycles of its leaves, with start-up"),
        Output("mte3_cycles", REAL, "cycles", "cycles of its stores, with start-up"),
        Output(
            "cycles",
            REAL,
            "cycles",
            "predicted cycles of the slowest core: its longest pipe or, with one buffer, the work "
            "of all three after the longest start-up",
        ),
        Output(
            "bottleneck",
            Choice(cost.BOTTLENECKS),
            doc="the longest pipe: mte2 (loads), vector or mte3 (stores)",
        ),
    ],
    objective="cycles",
    statuses=cost.STATUSES,
    overruns={"ub": ("ub_used", "ub_bytes")},
    derived={
        "costs": TransferCosts,
        "hardware": cost.VectorCores,
        "problem_status": cost.check_problem,
        "layout": cost.split_layout,
        "start_ups": cost.start_up_cycles,
        "tiling": cost.Tiling,
        "fit": cost.tile_fit,
        "schedule": cost.tile_schedule,
        "stores": cost.tile_stores,
        "loads": cost.tile_loads,
        "leaves": cost.tile_leaves,
        "tile": cost.TileCosts,
    },
    formula=cost.tiled_broadcast,
    tilings=Tilings(
        fields=("axis", "tile_rows", "tile_columns", "cores", "buffers"),
        axes={
            "cores": search.core_counts,
            "buffers": search.buffer_counts,
            "axis": search.split_axes,
            "tile_columns": search.column_counts,
            "tile_rows": search.row_counts,
        },
        ties=("ub_used",),
        footprint="ub_used",
        shown=("ub_used", "used_cores", "tiles_per_core", "branch", "cycles", "bottleneck"),
        baseline=search.baseline,
        baseline_name="a greedy tile",
        refusal=search.refusal,
        limits=[Limit(search.is_too_wide), Limit(search.does_not_fit)],
        floors=[search.least_for_width, search.first_cores_stores, search.first_core],
        footprint_floor=search.footprint,
    ),
    constants=_recorded_constants,
)
