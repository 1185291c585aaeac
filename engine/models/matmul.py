"""Declares the `matmul` model, whose formulas are in `kernels/matmul/`.

Data flows from global memory through L2 into L1 (the pipe MTE2), on into L0A and L0B (MTE1),
through the matrix unit (the *cube*) into L0C, and out again (*fixpipe*). Each cube core has two
vector cores, which run the *epilogue* in their unified buffers (UB). The output is cut into *jobs*,
which are dealt to the cores, and each job is cut into tiles.
"""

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
from tilewright.models.declaration import Input, Model, Output, Parameter, UsualInput
from tilewright.models.fit_ranges import BANDWIDTH_GB_PER_S, CLOCK_GHZ
from tilewright.models.tilings import Limit, Tilings

BUFFERS = ("l0a", "l0b", "l0c", "l1", "ub")
"""Each buffer has the output NAME_used, the parameter NAME_bytes and the status NAME."""
PIPE_OUTPUTS = tuple(f"{pipe}_cycles" for pipe in BOTTLENECKS if pipe != "dram")


def _internal(name: str, kind: Kind, doc: str, lookup: Callable[[Chip, DType], Any]) -> Parameter:
    """Declare a parameter that follows from the chip and the dtype, and cannot be overridden."""
    return Parameter(name, kind, doc=doc, lookup=lookup, overridable=False)


def _rate(name: str, doc: str) -> Parameter:
    """Declare the bandwidth of one of a core's pipes, which `calibrate` may fit."""
    return Parameter(name, INTEGER, "bytes/cycle", doc, fit=(1, MAX_UNITS))


def _overhead(name: str, doc: str) -> Parameter:
    """Declare the fixed cost of an instruction, which `calibrate` may fit."""
    return Parameter(name, INTEGER, "cycles", doc, fit=(1, MAX_UNITS))


def _budget(name: str, unit: str, doc: str) -> Output:
    """Declare an output of buffer use, which still has a value when the tiling is illegal."""
    return Output(name, INTEGER, unit, doc, despite=RULES)


def _cautions(row: Mapping[str, Any]) -> Iterator[str]:
    if row["status"] != "ok":
        return
    # Only the width and the MX scales decide how many bytes a row of an operand takes.
    operands = Operands(
        bits=row["bits"],
        is_mx=row["is_mx"],
        is_int8=False,
        trans_a=False,
        trans_b=False,
        b_nz=False,
        bias=False,
    )
    if (row["m"] + row["n"]) * row_bytes(operands, row["k"]) > row["l2_bytes"]:
        yield "A and B exceed L2. Its misses and the order of tiles are not modelled."
    if not row["is_balanced"] or row["bits"] < 16:
        yield "The baseline is only the vendor's starting point here, and is weak on small shapes."


_PROBLEM_INPUTS = [
    Input("m", INTEGER, "rows", "rows of A and of the output"),
    Input("n", INTEGER, "columns", "columns of B and of the output"),
    Input("k", INTEGER, "elements", "length of the axis that is summed over"),
    UsualInput(
        "dtype",
        ElementType(short=True),
        doc="element type of A and B: FP32, FP16, BF16, INT8, FP8, MXFP8 or MXFP4",
        usual="BF16",
    ),
    Input(
        "out_bytes",
        INTEGER,
        "bytes",
        "size of one output element: 1, 2 or 4",
        default=2,
        announced=True,
    ),
    Input("batch", INTEGER, "products", "number of products of these sizes", default=1),
    Input("trans_a", BOOLEAN, doc="whether A is stored transposed, as k x m", default=False),
    Input("trans_b", BOOLEAN, doc="whether B is stored transposed, as n x k", default=False),
    Input("b_nz", BOOLEAN, doc="whether B is already packed in the NZ layout", default=False),
    Input("bias", BOOLEAN, doc="whether a bias of n values is added", default=False),
    Input(
        "vec_ops",
        INTEGER,
        "instructions",
        "vector instructions that the epilogue applies to each output element",
        default=0,
    ),
    Input(
        "vec_inputs",
        INTEGER,
        "tensors",
        "further FP32 tensors of m x n that the epilogue reads",
        default=0,
    ),
]

_TILING_INPUTS = [
    Input("base_m", INTEGER, "rows", "rows of a tile, which one cube instruction computes"),
    Input("base_n", INTEGER, "columns", "columns of a tile"),
    Input("base_k", INTEGER, "elements", "depth along k of one cube instruction"),
    Input("k_l1", INTEGER, "elements", "depth along k of one load into L1"),
    Input("l1_buffers", INTEGER, "buffers", "buffers for each operand in L1: 1, 2 or 4", default=2),
    Input("l0_buffers", INTEGER, "buffers", "buffers in each of L0A and L0B: 1 or 2", default=2),
    Input("l0c_buffers", INTEGER, "buffers", "accumulator buffers in L0C: 1 or 2", default=1),
    Input(
        "unit_flag",
        BOOLEAN,
        doc="whether fixpipe starts to write a tile while the cube is still finishing it",
        default=True,
    ),
    Input(
        "core_m",
        INTEGER,
        "rows",
        "rows of a job, the block of the output that a core takes at a time",
        default=ABSENT,
        like="base_m",
    ),
    Input("core_n", INTEGER, "columns", "columns of a job", default=ABSENT, like="base_n"),
    Input(
        "split_k",
        INTEGER,
        "slices",
        "slices of k that run on separate cores, and that the vector cores then sum",
        default=1,
    ),
    Input(
        "tail_split",
        BOOLEAN,
        doc="whether the last round of jobs is cut up to occupy idle cores",
        default=False,
    ),
    Input(
        "full_load",
        Choice(FULL_LOADS),
        doc="the operand that is kept whole in L1: none, a or b",
        default="none",
    ),
    Input(
        "scale_steps",
        INTEGER,
        "loads",
        "loads of data into L1 for each load of MX scales",
        default=1,
    ),
]

PARAMETERS = [
    _internal("bits", INTEGER, "width of one element of A or B", lambda chip, dtype: dtype.bits),
    _internal(
        "is_mx",
        BOOLEAN,
        "whether the dtype has MX scales",
        lambda chip, dtype: dtype.name.startswith("mx"),
    ),
    _internal(
        "is_int8", BOOLEAN, "whether the dtype is INT8", lambda chip, dtype: dtype.name == "int8"
    ),
    _internal(
        "is_supported",
        BOOLEAN,
        "whether the chip's cube supports the dtype",
        lambda chip, dtype: dtype.is_among(chip["dtypes"]),
    ),
    _internal(
        "is_balanced",
        BOOLEAN,
        "whether the chip's baseline tiling weighs traffic against load balance",
        lambda chip, dtype: chip["baseline"] == "balanced",
    ),
    Parameter("cores", INTEGER, "cores", "cube (matrix) cores on the chip"),
    Parameter("frequency_ghz", REAL, "GHz", "clock rate of the cores", fit=CLOCK_GHZ),
    Parameter("l1_bytes", INTEGER, "bytes", "size of a core's L1, which stages A and B"),
    Parameter("l0a_bytes", INTEGER, "bytes", "size of a core's L0A, which feeds A to the cube"),
    Parameter("l0b_bytes", INTEGER, "bytes", "size of a core's L0B, which feeds B to the cube"),
    Parameter("l0c_bytes", INTEGER, "bytes", "size of a core's L0C, which holds accumulators"),
    Parameter("ub_bytes", INTEGER, "bytes", "size of a vector core's unified buffer (UB)"),
    Parameter("l2_bytes", INTEGER, "bytes", "size of the chip's L2; it affects only a warning"),
    Parameter("bias_max_n", INTEGER, "columns", "columns that the bias table holds"),
    Parameter("int8_l0c_rows", INTEGER, "rows", "multiple to which INT8 tiles are padded in L0C"),
    Parameter(
        "l0c_to_ub", BOOLEAN, doc="whether results reach UB without passing through global memory"
    ),
    Parameter("dram_gb_per_s", REAL, "GB/s", "DRAM bandwidth of the chip", fit=BANDWIDTH_GB_PER_S),
    _rate("l2_rate", "bandwidth of one core from L2 into L1 (MTE2)"),
    _rate("l0a_rate", "bandwidth of one core from L1 into L0A (MTE1)"),
    _rate("l0b_rate", "bandwidth of one core from L1 into L0B (MTE1)"),
    _rate("fix_rate", "bandwidth of one core out of L0C (fixpipe)"),
    _rate("ub_rate", "bandwidth of one vector core into and out of UB"),
    Parameter("vector_lanes", INTEGER, "elements", "FP32 elements in one vector instruction"),
    Parameter("line_bytes", INTEGER, "bytes", "size of a cache line; loads move whole lines"),
    Parameter(
        "fp32_passes", INTEGER, "cycles", "cube cycles for one FP32 block; other dtypes take 1"
    ),
    _overhead("load_head", "fixed cost of each load into L1"),
    _overhead("mte1_head", "fixed cost of each transfer from L1 into L0"),
    _overhead("cube_head", "fixed cost of each cube instruction"),
    _overhead("fix_head", "fixed cost of writing each tile out of L0C"),
    Parameter("launch_us", REAL, "us", "fixed cost of launching a kernel", fit=(0.01, 1e4)),
]

_OUTPUTS = [
    _budget("l0a_used", "bytes", "L0A taken by tiles of A"),
    _budget("l0b_used", "bytes", "L0B taken by tiles of B"),
    _budget("l0c_used", "bytes", "L0C taken by accumulators"),
    _budget("l1_used", "bytes", "L1 taken by A, B, their scales and the bias"),
    _budget("ub_used", "bytes", "least space that the epilogue needs in a unified buffer"),
    _budget("stage_rows", "rows", "rows that the epilogue can stage in a unified buffer at once"),
    _budget(
        "workspace_bytes", "bytes", "global memory for results on their way to the vector cores"
    ),
    Output("used_cores", INTEGER, "cores", "cores that get at least one job"),
    Output("mte2_cycles", INTEGER, "cycles", "cycles of the busiest core on loads from L2 into L1"),
    Output("mte1_cycles", INTEGER, "cycles", "cycles of the busiest core on moves from L1 into L0"),
    Output("cube_cycles", INTEGER, "cycles", "cycles of the busiest core on multiplication"),
    Output("fixpipe_cycles", INTEGER, "cycles", "cycles of the busiest core on writes out of L0C"),
    Output(
        "vector_cycles",
        INTEGER,
        "cycles",
        "cycles of the busiest core on the epilogue and on summing slices of k",
    ),
    Output(
        "cycles",
        INTEGER,
        "cycles",
        "predicted cycles of the busiest core, with its pipes overlapped",
    ),
    Output("dram_bytes", INTEGER, "bytes", "DRAM traffic, with each tensor moved once"),
    Output("dram_us", REAL, "us", "predicted time of the DRAM traffic"),
    Output(
        "total_us",
        REAL,
        "us",
        "predicted total time: launch_us + the longer of dram_us and the time of the cycles",
    ),
    Output(
        "bottleneck",
        Choice(BOTTLENECKS),
        doc="dram if DRAM takes longer than the cores, and otherwise the busiest pipe: mte2, "
        "mte1, cube, fixpipe or vector",
    ),
    Output("padding_waste", REAL, "share", "fraction of the multiply-adds spent on padding"),
]

_TILINGS = Tilings(
    fields=[column.name for column in _TILING_INPUTS],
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
        *(f"{buffer}_used" for buffer in BUFFERS),
        *PIPE_OUTPUTS,
        "total_us",
        "bottleneck",
        "padding_waste",
    ),
    baseline=baseline,
    baseline_name="the vendor-style baseline",
    refusal=search.refusal,
    limits=[
        Limit(search.tile_overfills_l0c, growing=["base_n"]),
        Limit(search.slices_outnumber_cores, growing=["split_k"]),
        Limit(search.blocks_are_illegal),
        Limit(search.cannot_load_fully),
        Limit(search.overfills_l0c),
        Limit(search.overfills_l0, growing=["base_k"]),
        Limit(search.overfills_l1, growing=["k_l1"]),
    ],
    floors=[search.ideal_time],
    footprint_floor=search.footprint,
    cautions=_cautions,
    sizes=("m", "n", "k", "batch"),
    at_any_size={"split_k": 1, "full_load": "none"},
)

MATMUL = Model(
    name="matmul",
    version=1,
    summary="Matmul on Ascend cube cores: its buffer use and each pipe's cycles",
    chip="ascend950",
    chip_fields=CUBE_FIELDS,
    inputs=[*_PROBLEM_INPUTS, *_TILING_INPUTS],
    parameters=PARAMETERS,
    outputs=_OUTPUTS,
    objective="total_us",
    statuses=STATUSES,
    overruns={
        **{buffer: (f"{buffer}_used", f"{buffer}_bytes") for buffer in BUFFERS},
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
    tilings=_TILINGS,
)
