"""The declaration of the `matmul` model."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tilewright.chips.chip import Chip
from tilewright.chips.cube import CUBE_FIELDS
from tilewright.core.dtypes import DType
from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, Choice, ElementType, Kind
from tilewright.kernels.arithmetic import ABSENT
from tilewright.kernels.matmul import search
from tilewright.kernels.matmul.baseline import baseline
from tilewright.kernels.matmul.blocks import blocks, share
from tilewright.kernels.matmul.budgets import FULL_LOADS, staging
from tilewright.kernels.matmul.cost import BOTTLENECKS, matmul
from tilewright.kernels.matmul.hardware import Buffers, PipeRates, npu
from tilewright.kernels.matmul.problem import MatmulInputs, Operands, problem, row_bytes
from tilewright.kernels.matmul.statuses import MAX_UNITS, RULES, STATUSES
from tilewright.models.declaration import Input, Model, Output, Parameter
from tilewright.models.tilings import Limit, Tilings

_CAPACITIES = ("l1_bytes", "l0a_bytes", "l0b_bytes", "l0c_bytes", "ub_bytes")
_RATES = ("l2_rate", "l0a_rate", "l0b_rate", "fix_rate", "ub_rate")
_HEADS = ("load_head", "mte1_head", "cube_head", "fix_head")
_COUNTED = 1, MAX_UNITS


def _fixed(name: str, kind: Kind, lookup: Callable[[Chip, DType], Any]) -> Parameter:
    return Parameter(name, kind, lookup=lookup, overridable=False)


def _flag(name: str, doc: str, default: bool = False) -> Input:
    return Input(name, BOOLEAN, doc=f"{doc} (default {str(default).lower()})", default=default)


def _count(name: str, unit: str, doc: str, default: int) -> Input:
    return Input(name, INTEGER, unit, f"{doc} (default {default})", default=default)


def _budget(name: str, doc: str, unit: str = "bytes") -> Output:
    return Output(name, INTEGER, unit, doc, despite=RULES)


def _cautions(row: Mapping[str, Any]) -> Iterator[str]:
    if row["status"] != "ok":
        return
    stored = Operands(row["bits"], row["is_mx"], *[False] * 5)
    if (row["m"] + row["n"]) * row_bytes(stored, row["k"]) > row["l2_bytes"]:
        yield "A and B exceed L2. Its misses and the order of tiles are not modelled."
    if not row["is_balanced"] or row["bits"] < 16:
        yield "The baseline is only the vendor's starting point here, and is weak on small shapes."


_TILING = [
    Input("base_m", INTEGER, "rows", "tiling: rows of one cube instruction"),
    Input("base_n", INTEGER, "columns", "tiling: its columns"),
    Input("base_k", INTEGER, "elements", "tiling: its depth"),
    Input("k_l1", INTEGER, "elements", "tiling: depth of one load into L1"),
    _count("l1_buffers", "buffers", "tiling: 1, 2 or 4", 2),
    _count("l0_buffers", "buffers", "tiling: 1 or 2", 2),
    _count("l0c_buffers", "buffers", "tiling: 1 or 2", 1),
    _flag("unit_flag", "tiling: fixpipe trails the cube", True),
    Input("core_m", INTEGER, "rows", "tiling: of a job (base_m)", default=ABSENT, like="base_m"),
    Input("core_n", INTEGER, "columns", "tiling: of a job (base_n)", default=ABSENT, like="base_n"),
    _count("split_k", "slices", "tiling: of K, summed by the vector cores", 1),
    _flag("tail_split", "tiling: cut the last round's jobs for idle cores"),
    Input("full_load", Choice(FULL_LOADS), doc="tiling: a or b stays in L1 (none)", default="none"),
    _count("scale_steps", "loads", "tiling: for each load of MX scales", 1),
]

MATMUL = Model(
    name="matmul",
    version=1,
    summary="Matmul on Ascend cube cores: buffer budgets, legality, and cycles on each pipe",
    chip="ascend950",
    chip_fields=CUBE_FIELDS,
    inputs=[
        Input("m", INTEGER, "rows", "of A and the output"),
        Input("n", INTEGER, "columns", "of B and the output"),
        Input("k", INTEGER, "elements", "summed over"),
        Input("dtype", ElementType(short=True), doc="FP32, FP16, BF16, INT8, FP8, MXFP8 or MXFP4"),
        Input("out_bytes", INTEGER, "bytes", "1, 2 (the default) or 4", default=2, announced=True),
        _count("batch", "products", "of the same sizes", 1),
        _flag("trans_a", "A is stored k x m"),
        _flag("trans_b", "B is stored n x k"),
        _flag("b_nz", "B is already packed as NZ"),
        _flag("bias", "a bias of n values"),
        _count("vec_ops", "instructions", "of the epilogue, for each element", 0),
        _count("vec_inputs", "tensors", "of m x n in FP32 that the epilogue reads", 0),
        *_TILING,
    ],
    parameters=[
        _fixed("bits", INTEGER, lambda _, dtype: dtype.bits),
        _fixed("is_mx", BOOLEAN, lambda _, dtype: dtype.name.startswith("mx")),
        _fixed("is_int8", BOOLEAN, lambda _, dtype: dtype.name == "int8"),
        _fixed("is_supported", BOOLEAN, lambda chip, dtype: dtype.is_among(chip["dtypes"])),
        _fixed("is_balanced", BOOLEAN, lambda chip, _: chip["baseline"] == "balanced"),
        Parameter("cores", INTEGER, "cores", "cube cores"),
        Parameter("frequency_ghz", REAL, "GHz", "their clock", fit=(0.001, 1000)),
        *(Parameter(name, INTEGER, "bytes", "of one core") for name in _CAPACITIES),
        Parameter("l2_bytes", INTEGER, "bytes", "of the chip; only for a caution"),
        Parameter("bias_max_n", INTEGER, "columns", "of the bias table"),
        Parameter("int8_l0c_rows", INTEGER, "rows", "to which INT8 tiles are padded in L0C"),
        Parameter("l0c_to_ub", BOOLEAN, doc="results reach the vector cores directly"),
        Parameter("dram_gb_per_s", REAL, "GB/s", "of the chip", fit=(0.1, 1e7)),
        *(Parameter(name, INTEGER, "bytes/cycle", "of one core", fit=_COUNTED) for name in _RATES),
        Parameter("vector_lanes", INTEGER, "elements", "of one FP32 vector instruction"),
        Parameter("line_bytes", INTEGER, "bytes", "a load moves whole lines"),
        Parameter("fp32_passes", INTEGER, "cycles", "for one FP32 block"),
        *(
            Parameter(name, INTEGER, "cycles", "for each instruction", fit=_COUNTED)
            for name in _HEADS
        ),
        Parameter("launch_us", REAL, "us", "start of a kernel", fit=(0.01, 1e4)),
    ],
    outputs=[
        _budget("l0a_used", "tiles of A in L0A"),
        _budget("l0b_used", "tiles of B in L0B"),
        _budget("l0c_used", "accumulators in L0C"),
        _budget("l1_used", "loads of A, B, scales and bias in L1"),
        _budget("ub_used", "the least that the epilogue needs of a unified buffer"),
        _budget("stage_rows", "rows that it can stage at once", "rows"),
        _budget("workspace_bytes", "results that pass through global memory"),
        Output("used_cores", INTEGER, "cores", "those that get a job"),
        Output("mte2_cycles", INTEGER, "cycles", "of the busiest core: L2 to L1"),
        Output("mte1_cycles", INTEGER, "cycles", "L1 to L0"),
        Output("cube_cycles", INTEGER, "cycles", "multiplying"),
        Output("fixpipe_cycles", INTEGER, "cycles", "out of L0C"),
        Output("vector_cycles", INTEGER, "cycles", "epilogue, and summing slices of K"),
        Output("cycles", INTEGER, "cycles", "predicted, with the pipes overlapped"),
        Output("dram_bytes", INTEGER, "bytes", "each tensor moved once"),
        Output("dram_us", REAL, "us", "their predicted time"),
        Output("total_us", REAL, "us", "predicted: launch + the longer of cycles and DRAM"),
        Output("bottleneck", Choice(BOTTLENECKS), doc="dram, or else the busiest pipe"),
        Output("padding_waste", REAL, "share", "of the cube's multiply-adds"),
    ],
    objective="total_us",
    statuses=STATUSES,
    overruns={
        **{name: (f"{name}_used", f"{name}_bytes") for name in ("l0a", "l0b", "l0c", "l1", "ub")},
        "bias": ("base_n", "bias_max_n"),
    },
    derived={
        "buffers": Buffers,
        "pipes": PipeRates,
        "npu": npu,
        "operands": Operands,
        "problem_inputs": MatmulInputs,
        "problem": problem,
        "blocks": blocks,
        "share": share,
        "staging": staging,
    },
    formula=matmul,
    tilings=Tilings(
        fields=[column.name for column in _TILING],
        axes={
            "base_m": search.base_ms,
            "base_n": search.base_ns,
            "split_k": search.split_ks,
            "tail_split": search.tail_splits,
            "full_load": search.full_loads,
            "l0c_buffers": search.l0c_buffer_counts,
            "base_k": search.base_ks,
            "k_l1": search.k_l1s,
            "scale_steps": search.scale_step_counts,
        },
        ties=("cycles", "l1_used"),
        footprint="l1_used",
        shown=(
            *("l0a_used", "l0b_used", "l0c_used", "l1_used", "ub_used"),
            *(f"{pipe}_cycles" for pipe in BOTTLENECKS[:5]),
            *("total_us", "bottleneck", "padding_waste"),
        ),
        baseline=baseline,
        baseline_name="the vendor-style baseline",
        refusal=search.refusal,
        limits=[
            Limit(search.tile_overfills_l0c, ["base_n"]),
            Limit(search.slices_outnumber_cores, ["split_k"]),
            Limit(search.blocks_are_illegal),
            Limit(search.cannot_load_fully),
            Limit(search.overfills_l0c),
            Limit(search.overfills_l0, ["base_k"]),
            Limit(search.overfills_l1, ["k_l1"]),
        ],
        floors=[search.ideal_time],
        footprint_floor=search.footprint,
        cautions=_cautions,
    ),
)
