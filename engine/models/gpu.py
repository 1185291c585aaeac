"""Declares `gpu_matmul` and `gpu_attention`, whose formulas are in `kernels/gpu/`.

Both model a Triton kernel as a grid of equal *programs*, which share the streaming multiprocessors
(SMs). Each program runs a pipelined loop, and one iteration of that loop is a *step*. The models
have the same outputs, and read the same data-sheet constants from a chip file. Each also has a
section of that file, named after it, which holds the constants that were tuned to its own kernel.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright.chips.trees import CORRECTION
from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, Choice, ElementType, Kind
from tilewright.kernels.gpu import attention, hardware, matmul, timing
from tilewright.models.declaration import Input, LaterInput, Model, Output, Parameter
from tilewright.models.sections import ChipSection, constant, element_bytes
from tilewright.models.tilings import Tilings

_ELEMENT_BYTES = element_bytes(("bfloat16", "float16", "float32", "tfloat32", "float8", "int8"))
_COSTED_STATUSES = ("idle_warps", "accumulators")
"""A tiling with one of these statuses is left out of searches, but it still has costs."""


def _output(name: str, kind: Kind, unit: str, doc: str) -> Output:
    """Declare an output that has a value whenever the tiling can be costed."""
    return Output(name, kind, unit, doc, despite=_COSTED_STATUSES)


_DTYPE = Input("dtype", ElementType(), doc="element type of the tensors", default="bfloat16")
_LAUNCH_INPUTS = [
    Input("warps", INTEGER, "warps", "warps in one program (Triton's num_warps)"),
    Input("stages", INTEGER, "stages", "depth of the load pipeline (Triton's num_stages)"),
]

DATA_SHEET_PARAMETERS = [
    Parameter("sms", INTEGER, "SMs", "streaming multiprocessors (SMs) on the chip"),
    Parameter("shared_bytes_per_sm", INTEGER, "bytes", "shared memory of one SM"),
    Parameter(
        "shared_bytes_per_program", INTEGER, "bytes", "most shared memory that one program may use"
    ),
    Parameter("registers_per_sm", INTEGER, "registers", "32-bit registers of one SM"),
    Parameter("threads_per_sm", INTEGER, "threads", "threads that one SM can hold at once"),
    Parameter("l2_bytes", INTEGER, "bytes", "size of the chip's L2 cache"),
    Parameter("frequency_ghz", REAL, "GHz", "clock rate of the SMs"),
    Parameter(
        "wgmma_rate",
        REAL,
        "MAC/cycle",
        "16-bit multiply-add rate of one SM, on tiles of 64 rows or more",
    ),
    Parameter("shared_rate", REAL, "bytes/cycle", "bandwidth of one SM's shared memory"),
]

_COMMON_CONSTANTS = [
    constant(
        "mma_rate",
        "MAC/cycle",
        "16-bit multiply-add rate of one SM, on tiles of under 64 rows",
        fit=(64, 16384),
    ),
    constant("load_rate", "bytes/cycle", "rate at which one SM loads shared memory", fit=(4, 1024)),
    constant(
        "l2_rate",
        "bytes/cycle",
        "L2 bandwidth that all SMs share; its time adds to that of load_rate",
        fit=(256, 65536),
    ),
    constant(
        "fill_rate", "bytes/cycle", "load rate while a program fills its pipeline", fit=(4, 1024)
    ),
    constant(
        "store_rate", "bytes/cycle", "rate of one SM's transfers outside the loop", fit=(1, 256)
    ),
    constant(
        "reached_dram_gb_per_s", "GB/s", "DRAM bandwidth that the kernel reaches", fit=(10, 1e5)
    ),
    constant("launch_us", "us", "fixed cost of launching a kernel", fit=(0.01, 1000)),
    constant(
        "program_cycles", "cycles", "fixed cost of starting and ending a program", fit=(1, 1e5)
    ),
    constant("hit_cycles", "cycles", "latency of a load that hits L2", fit=(10, 1e5)),
    constant("miss_cycles", "cycles", "extra latency of a load that misses L2", fit=(1, 1e5)),
    constant(
        "mma_cycles",
        "cycles",
        "latency of each 16 elements of depth, on tiles of under 64 rows",
        fit=(0.1, 1000),
    ),
    constant("spill_cycles", "cycles", "cost per step of each spilled register", fit=(0.001, 100)),
    constant("contention", "ratio", "issue cycles lost per tensor-core cycle", fit=(0.01, 10)),
    constant("base_registers", "registers", "registers that every thread needs"),
    constant("accumulator_registers", "registers", "registers per float32 accumulator"),
    constant("copy_registers", "registers", "registers per 16 bytes that a thread loads in a step"),
    constant("fragment_registers", "registers", "registers per 32 bits of operand fragments"),
]

_OUTPUTS = [
    _output("programs", INTEGER, "programs", "programs in the grid"),
    _output("steps", INTEGER, "passes", "iterations (steps) of each program's loop"),
    Output(
        "shared_used",
        INTEGER,
        "bytes",
        "shared memory that one program uses",
        despite=("shared", *_COSTED_STATUSES),
    ),
    _output(
        "registers_used",
        INTEGER,
        "registers",
        "estimated registers per thread; those past 255 spill",
    ),
    _output("resident", INTEGER, "programs", "programs that fit on one SM at once"),
    _output(
        "waves", REAL, "waves", "times that the grid fills the GPU: programs / (sms * resident)"
    ),
    _output(
        "sm_balance", REAL, "share", "programs on the average SM divided by those on the busiest"
    ),
    _output("miss_share", REAL, "share", "fraction of the loaded bytes that are not yet in L2"),
    _output("padding_waste", REAL, "share", "fraction of the multiply-adds spent on padding"),
    _output("tensor_cycles", REAL, "cycles", "tensor-core cycles in one step of one program"),
    _output("shared_cycles", REAL, "cycles", "shared-memory cycles in one step of one program"),
    _output(
        "load_cycles", REAL, "cycles", "cycles to load the operands of one step of one program"
    ),
    _output("vector_cycles", REAL, "cycles", "softmax and spill cycles in one step of one program"),
    _output(
        "latency_cycles", REAL, "cycles", "least cycles that one step takes, including its waits"
    ),
    _output("step_cycles", REAL, "cycles", "cycles for all the programs on an SM to take one step"),
    _output(
        "dram_bytes", REAL, "bytes", "DRAM traffic: each tensor once, plus what L2 cannot keep"
    ),
    _output("dram_ratio", REAL, "ratio", "DRAM time divided by SM time: dram_us / sm_us"),
    _output("sm_us", REAL, "us", "predicted time of the busiest SM"),
    _output("dram_us", REAL, "us", "predicted time of the DRAM traffic"),
    _output("formula_us", REAL, "us", "launch_us + the overlapped time of sm_us and dram_us"),
    _output(
        CORRECTION,
        REAL,
        "factor",
        "multiplier on formula_us that was learned from measured times; it never takes the time "
        "below that of DRAM or of the tensor cores",
    ),
    _output("time_us", REAL, "us", "predicted total time: formula_us * correction"),
    _output(
        "bottleneck",
        Choice(timing.BOTTLENECKS),
        "",
        "the term whose easing would save the most time: tensor, shared, load, vector, latency, "
        "dram or launch",
    ),
]

_HARDWARE_STAGES: dict[str, Callable[..., Any]] = {
    "capacities": hardware.Capacities,
    "rates": hardware.Rates,
    "delays": hardware.Delays,
    "registers": hardware.Registers,
    "gpu": hardware.gpu,
}


def _section(
    name: str, own_constants: Sequence[Parameter], input_features: Sequence[str]
) -> ChipSection:
    """`input_features` names the inputs that the trees test, in the formula's order."""
    constants = [*_COMMON_CONSTANTS, *own_constants]
    return ChipSection(
        name,
        DATA_SHEET_PARAMETERS,
        constants,
        features=(*timing.FEATURES, *input_features),
        may_be_zero={each.name for each in constants} - set(hardware.Rates._fields),
    )


def _tilings(
    axes: Mapping[str, Callable[..., Any]],
    baseline: Callable[..., Any],
    sizes: Sequence[str],
    **unsearched: int,
) -> Tilings:
    """`unsearched` gives the other tiling fields, each with the value that suits any size."""
    return Tilings(
        fields=[*axes, *unsearched],
        at_any_size=unsearched,
        axes=axes,
        sizes=sizes,
        ties=("shared_used",),
        footprint="shared_used",
        shown=("shared_used", "resident", "waves", "time_us", "bottleneck", "padding_waste"),
        baseline=baseline,
        baseline_name="the best fixed tiling",
    )


_MATMUL_AXES = {
    "tile_m": matmul.tile_ms,
    "tile_n": matmul.tile_ns,
    "tile_k": matmul.tile_ks,
    "warps": matmul.warp_counts,
    "stages": matmul.stage_counts,
}
_MATMUL_SECTION = _section(
    "gpu_matmul",
    own_constants=[
        constant(
            "reread",
            "share",
            "fraction of B that each band of tile rows reads from DRAM again once B outgrows L2",
            fit=(0.01, 4),
        ),
    ],
    input_features=(*_MATMUL_AXES, "m", "n"),
)
GPU_MATMUL = Model(
    name="gpu_matmul",
    version=3,
    summary="A Triton matmul on a Hopper GPU: its occupancy, traffic and time",
    chip="h200",
    chip_fields=_MATMUL_SECTION.chip_fields(),
    inputs=[
        Input("m", INTEGER, "rows", "rows of A and of the output"),
        Input("n", INTEGER, "columns", "columns of B and of the output"),
        Input("k", INTEGER, "elements", "length of the axis that is summed over"),
        _DTYPE,
        Input("tile_m", INTEGER, "rows", "rows of the output that one program computes"),
        Input("tile_n", INTEGER, "columns", "columns of the output that one program computes"),
        Input("tile_k", INTEGER, "elements", "depth along k of one loop iteration"),
        *_LAUNCH_INPUTS,
        LaterInput("batch", INTEGER, "products", "number of products of these sizes", default=1),
        LaterInput(
            "split_k",
            INTEGER,
            "slices",
            "slices of k that run as separate programs, and whose float32 results are then summed",
            default=1,
        ),
    ],
    parameters=[_ELEMENT_BYTES, *_MATMUL_SECTION.parameters()],
    outputs=_OUTPUTS,
    objective="time_us",
    statuses=matmul.STATUSES,
    derived={**_HARDWARE_STAGES, "launch": matmul.MatmulLaunch},
    formula=matmul.gpu_matmul,
    tilings=_tilings(_MATMUL_AXES, matmul.baseline, ("m", "n", "k", "batch"), split_k=1),
    features=_MATMUL_SECTION.features,
    constants=_MATMUL_SECTION.recorded_constants,
)

_ATTENTION_AXES = {
    "tile_q": attention.tile_qs,
    "tile_k": matmul.tile_ks,
    "warps": matmul.warp_counts,
    "stages": attention.stage_counts,
}
_ATTENTION_SECTION = _section(
    "gpu_attention",
    own_constants=[
        constant("score_cycles", "cycles", "cost of softmax for each score", fit=(0.001, 10)),
        constant(
            "reduce_cycles",
            "cycles",
            "cost per step of softmax's maxima and sums, on tiles of 64 rows or more",
            fit=(1, 1e5),
        ),
        constant(
            "exchange_cycles",
            "cycles",
            "cost per step of softmax's maxima and sums, on tiles of under 64 rows, where they "
            "pass between warps",
            fit=(1, 1e5),
        ),
    ],
    input_features=(*_ATTENTION_AXES, "head_dim", "softmax"),
)
GPU_ATTENTION = Model(
    name="gpu_attention",
    version=3,
    summary="Triton attention on a Hopper GPU: its occupancy and time",
    chip="h200",
    chip_fields=_ATTENTION_SECTION.chip_fields(),
    inputs=[
        Input("heads", INTEGER, "heads", "number of requests times the heads of each"),
        Input("q", INTEGER, "rows", "queries in one head"),
        Input("k", INTEGER, "rows", "keys, and values, in one head"),
        Input("head_dim", INTEGER, "elements", "length of one query, key or value"),
        Input(
            "softmax",
            BOOLEAN,
            doc="whether softmax runs between the two matrix products",
            default=True,
        ),
        _DTYPE,
        Input("tile_q", INTEGER, "rows", "queries that one program handles"),
        Input("tile_k", INTEGER, "rows", "keys that one loop iteration handles"),
        *_LAUNCH_INPUTS,
        LaterInput(
            "causal", BOOLEAN, doc="whether to skip tiles that a causal mask hides", default=False
        ),
        LaterInput("kv_group", INTEGER, "heads", "query heads that share one K and V", default=1),
    ],
    parameters=[_ELEMENT_BYTES, *_ATTENTION_SECTION.parameters()],
    outputs=_OUTPUTS,
    objective="time_us",
    statuses=attention.STATUSES,
    overruns={"shared": ("shared_used", "shared_bytes_per_program")},
    derived={
        **_HARDWARE_STAGES,
        "softmax_costs": attention.SoftmaxCosts,
        "launch": attention.AttentionLaunch,
    },
    formula=attention.gpu_attention,
    tilings=_tilings(_ATTENTION_AXES, attention.baseline, ("heads", "q", "k")),
    features=_ATTENTION_SECTION.features,
    constants=_ATTENTION_SECTION.recorded_constants,
)
