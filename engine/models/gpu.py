"""Declares `gpu_matmul` and `gpu_attention`, whose formulas are in `kernels/gpu/`.

Both model a Triton kernel as a grid of equal *programs*, which share the streaming multiprocessors
(SMs). Each program runs a pipelined loop, and one iteration of that loop is a *step*. The models
have the same outputs, and read the same data-sheet constants from a chip file. Each also has a
section of that file, named after it, which holds the constants that were tuned to its own kernel.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tilewright.chips.chip import Chip
from tilewright.chips.fields import FREQUENCY, ChipField, cost, count, rate, section
from tilewright.chips.trees import CORRECTION, flattened, trees_field
from tilewright.core.dtypes import DType
from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, Choice, ElementType, Kind
from tilewright.kernels.gpu import attention, hardware, matmul, timing
from tilewright.models.declaration import TREES, Input, Model, Output, Parameter
from tilewright.models.tilings import Tilings

_SUPPORTED_DTYPES = ("bfloat16", "float16", "float32", "tfloat32", "float8", "int8")
_COSTED_STATUSES = ("idle_warps", "accumulators")
"""A tiling with one of these statuses is left out of searches, but it still has costs."""


def _constant(name: str, unit: str, doc: str, fit: tuple[float, float] | None = None) -> Parameter:
    """Declare a constant that belongs in a model's own section of the chip file."""
    return Parameter(name, REAL, unit, doc, fit=fit)


def _output(name: str, kind: Kind, unit: str, doc: str) -> Output:
    """Declare an output that has a value whenever the tiling can be costed."""
    return Output(name, kind, unit, doc, despite=_COSTED_STATUSES)


_DTYPE = Input("dtype", ElementType(), doc="element type of the tensors", default="bfloat16")
_LAUNCH_INPUTS = [
    Input("warps", INTEGER, "warps", "warps in one program (Triton's num_warps)"),
    Input("stages", INTEGER, "stages", "depth of the load pipeline (Triton's num_stages)"),
]

_DATA_SHEET_PARAMETERS = [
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
    _constant(
        "mma_rate",
        "MAC/cycle",
        "16-bit multiply-add rate of one SM, on tiles of under 64 rows",
        fit=(64, 16384),
    ),
    _constant(
        "load_rate", "bytes/cycle", "rate at which one SM loads shared memory", fit=(4, 1024)
    ),
    _constant(
        "l2_rate",
        "bytes/cycle",
        "L2 bandwidth that all SMs share; its time adds to that of load_rate",
        fit=(256, 65536),
    ),
    _constant(
        "fill_rate", "bytes/cycle", "load rate while a program fills its pipeline", fit=(4, 1024)
    ),
    _constant(
        "store_rate", "bytes/cycle", "rate of one SM's transfers outside the loop", fit=(1, 256)
    ),
    _constant(
        "reached_dram_gb_per_s", "GB/s", "DRAM bandwidth that the kernel reaches", fit=(10, 1e5)
    ),
    _constant("launch_us", "us", "fixed cost of launching a kernel", fit=(0.01, 1000)),
    _constant(
        "program_cycles", "cycles", "fixed cost of starting and ending a program", fit=(1, 1e5)
    ),
    _constant("hit_cycles", "cycles", "latency of a load that hits L2", fit=(10, 1e5)),
    _constant("miss_cycles", "cycles", "extra latency of a load that misses L2", fit=(1, 1e5)),
    _constant(
        "mma_cycles",
        "cycles",
        "latency of each 16 elements of depth, on tiles of under 64 rows",
        fit=(0.1, 1000),
    ),
    _constant("spill_cycles", "cycles", "cost per step of each spilled register", fit=(0.001, 100)),
    _constant("contention", "ratio", "issue cycles lost per tensor-core cycle", fit=(0.01, 10)),
    _constant("base_registers", "registers", "registers that every thread needs"),
    _constant("accumulator_registers", "registers", "registers per float32 accumulator"),
    _constant(
        "copy_registers", "registers", "registers per 16 bytes that a thread loads in a step"
    ),
    _constant("fragment_registers", "registers", "registers per 32 bits of operand fragments"),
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


def _element_bytes(chip: Chip, dtype: DType) -> int:
    return dtype.bits // 8 if dtype.is_among(_SUPPORTED_DTYPES) else 0


def _data_sheet_field(parameter: Parameter) -> ChipField:
    if parameter.name == FREQUENCY.name:
        return FREQUENCY
    read = count if parameter.kind is INTEGER else rate
    return ChipField(parameter.name, parameter.unit, read)


class _ChipSection:
    """One model's section of a chip file: its constants and the trees of its learned correction."""

    def __init__(
        self, name: str, own_constants: Sequence[Parameter], input_features: Sequence[str]
    ) -> None:
        """`input_features` names the inputs that the trees test, in the formula's order."""
        self._name = name
        self._constants = [
            replace(constant, section=name) for constant in (*_COMMON_CONSTANTS, *own_constants)
        ]
        self.features = (*timing.FEATURES, *input_features)

    def chip_fields(self) -> list[ChipField]:
        """Return the data-sheet fields, followed by the field that holds this section."""
        parts = []
        for constant in self._constants:
            read = rate if constant.name in hardware.Rates._fields else cost
            parts.append(ChipField(constant.name, constant.unit, read))
        parts.append(trees_field(self.features))
        return [*map(_data_sheet_field, _DATA_SHEET_PARAMETERS), section(self._name, parts)]

    def parameters(self) -> list[Parameter]:
        """Return all the parameters of the model that owns this section."""
        return [
            Parameter(
                "element_bytes",
                INTEGER,
                doc="size of one element, or 0 for an unsupported dtype",
                lookup=_element_bytes,
                overridable=False,
            ),
            Parameter(
                TREES,
                REAL,
                doc="the decision trees of the learned correction, as a flat list",
                lookup=self._trees,
                overridable=False,
                section=self._name,
            ),
            *_DATA_SHEET_PARAMETERS,
            *self._constants,
        ]

    def recorded_constants(self, chip: Chip) -> dict[str, Any]:
        """Return the constants that a dataset records, with the trees reduced to their number."""
        constants = {parameter.name: chip[parameter.name] for parameter in _DATA_SHEET_PARAMETERS}
        constants |= chip[self._name]
        constants[CORRECTION] = f"{len(constants[CORRECTION])} trees"
        return constants

    def _trees(self, chip: Chip, dtype: DType) -> list[float]:
        return flattened(chip[self._name][CORRECTION], self.features)


def _tilings(axes: Mapping[str, Callable[..., Any]], baseline: Callable[..., Any]) -> Tilings:
    return Tilings(
        fields=list(axes),
        axes=axes,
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
_MATMUL_SECTION = _ChipSection(
    "gpu_matmul",
    own_constants=[
        _constant(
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
    version=2,
    summary="A Triton matmul on a Hopper GPU: its occupancy, memory traffic and time",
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
    ],
    parameters=_MATMUL_SECTION.parameters(),
    outputs=_OUTPUTS,
    objective="time_us",
    statuses=matmul.STATUSES,
    derived={**_HARDWARE_STAGES, "launch": matmul.MatmulLaunch},
    formula=matmul.gpu_matmul,
    tilings=_tilings(_MATMUL_AXES, matmul.baseline),
    features=_MATMUL_SECTION.features,
    constants=_MATMUL_SECTION.recorded_constants,
)

_ATTENTION_AXES = {
    "tile_q": attention.tile_qs,
    "tile_k": matmul.tile_ks,
    "warps": matmul.warp_counts,
    "stages": attention.stage_counts,
}
_ATTENTION_SECTION = _ChipSection(
    "gpu_attention",
    own_constants=[
        _constant("score_cycles", "cycles", "cost of softmax for each score", fit=(0.001, 10)),
        _constant(
            "reduce_cycles",
            "cycles",
            "cost per step of softmax's maxima and sums, on tiles of 64 rows or more",
            fit=(1, 1e5),
        ),
        _constant(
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
    version=2,
    summary="Unmasked Triton attention on a Hopper GPU: its occupancy and time",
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
    ],
    parameters=_ATTENTION_SECTION.parameters(),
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
    tilings=_tilings(_ATTENTION_AXES, attention.baseline),
    features=_ATTENTION_SECTION.features,
    constants=_ATTENTION_SECTION.recorded_constants,
)
