"""The declarations of `gpu_matmul` and `gpu_attention`, which share most of their columns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from tilewright.chips.chip import Chip
from tilewright.chips.fields import FREQUENCY, ChipField, cost, count, rate, section
from tilewright.chips.trees import CORRECTION, flattened, trees_field
from tilewright.core.dtypes import DType
from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, Choice, ElementType, Kind
from tilewright.kernels.gpu import attention, hardware, matmul, timing
from tilewright.models.declaration import TREES, Input, Model, Output, Parameter
from tilewright.models.tilings import Tilings

_DTYPES = ("bfloat16", "float16", "float32", "tfloat32", "float8", "int8")
_DEVICE = [
    Parameter("sms", INTEGER, "SMs", "streaming multiprocessors"),
    Parameter("shared_bytes_per_sm", INTEGER, "bytes", "shared memory"),
    Parameter("shared_bytes_per_program", INTEGER, "bytes", "the most that one may take"),
    Parameter("registers_per_sm", INTEGER, "registers", "of 32 bits"),
    Parameter("threads_per_sm", INTEGER, "threads", "resident at once"),
    Parameter("l2_bytes", INTEGER, "bytes", "of the chip"),
    Parameter("frequency_ghz", REAL, "GHz", "the SMs' clock"),
    Parameter("wgmma_rate", REAL, "MAC/cycle", "of one SM at 16 bits, on tiles from 64 rows"),
    Parameter("shared_rate", REAL, "bytes/cycle", "of one SM's shared memory"),
]
Constant = tuple[str, str, str, tuple[float, float] | None]
"""A name, a unit, a meaning, and the range within which it is fitted."""
_CONSTANTS: list[Constant] = [
    ("mma_rate", "MAC/cycle", "of one SM at 16 bits, on shorter tiles", (64, 16384)),
    ("load_rate", "bytes/cycle", "that one SM copies into shared memory", (4, 1024)),
    ("l2_rate", "bytes/cycle", "from L2, beyond that, for the whole chip", (256, 65536)),
    ("fill_rate", "bytes/cycle", "while a program fills its pipeline", (4, 1024)),
    ("store_rate", "bytes/cycle", "of one SM, outside the loop", (1, 256)),
    ("reached_dram_gb_per_s", "GB/s", "of the chip", (10, 1e5)),
    ("launch_us", "us", "start of a kernel", (0.01, 1000)),
    ("program_cycles", "cycles", "start and end of a program", (1, 1e5)),
    ("hit_cycles", "cycles", "wait for a load", (10, 1e5)),
    ("miss_cycles", "cycles", "more, if it misses L2", (1, 1e5)),
    ("mma_cycles", "cycles", "wait for each 16 of depth, on shorter tiles", (0.1, 1000)),
    ("spill_cycles", "cycles", "a step, for each register that spills", (0.001, 100)),
    ("contention", "ratio", "cycles of issue lost to each of the tensor cores'", (0.01, 10)),
    ("base_registers", "registers", "of any thread", None),
    ("accumulator_registers", "registers", "for each float32 sum", None),
    ("copy_registers", "registers", "for each 16 bytes copied in a step", None),
    ("fragment_registers", "registers", "for each register of operands", None),
]
_COSTED = ("idle_warps", "accumulators")


def _output(name: str, kind: Kind, unit: str, doc: str) -> Output:
    return Output(name, kind, unit, doc, despite=_COSTED)


_OUTPUTS = [
    _output("programs", INTEGER, "programs", "of the grid"),
    _output("steps", INTEGER, "passes", "of each one's loop"),
    Output("shared_used", INTEGER, "bytes", "by one program", despite=("shared", *_COSTED)),
    _output("registers_used", INTEGER, "registers", "estimated for a thread; past 255 they spill"),
    _output("resident", INTEGER, "programs", "that fit on an SM at once"),
    _output("waves", REAL, "waves", "programs / (sms * resident)"),
    _output("sm_balance", REAL, "share", "the average SM's programs over the busiest one's"),
    _output("miss_share", REAL, "share", "of the bytes fetched, those new to L2"),
    _output("padding_waste", REAL, "share", "of the multiply-adds"),
    _output("tensor_cycles", REAL, "cycles", "one program's step: tensor cores"),
    _output("shared_cycles", REAL, "cycles", "shared memory"),
    _output("load_cycles", REAL, "cycles", "copying into it"),
    _output("vector_cycles", REAL, "cycles", "softmax and spills"),
    _output("latency_cycles", REAL, "cycles", "the least that it takes, with its waits"),
    _output("step_cycles", REAL, "cycles", "a step of all programs on an SM"),
    _output("dram_bytes", REAL, "bytes", "each tensor once, and what L2 cannot keep"),
    _output("dram_ratio", REAL, "ratio", "dram_us / sm_us"),
    _output("sm_us", REAL, "us", "predicted time of the busiest SM"),
    _output("dram_us", REAL, "us", "predicted time of DRAM"),
    _output("formula_us", REAL, "us", "launch, and those two overlapped"),
    _output(CORRECTION, REAL, "factor", "learned from timings"),
    _output("time_us", REAL, "us", "predicted time: formula_us * correction"),
    _output("bottleneck", Choice(timing.BOTTLENECKS), "", "launch, dram, or the longest in a step"),
]


def _element_bytes(chip: Chip, dtype: DType) -> int:
    return dtype.bits // 8 if dtype.is_among(_DTYPES) else 0


def _is_rate(name: str) -> bool:
    return name in hardware.Rates._fields


def _device_field(parameter: Parameter) -> ChipField:
    field = ChipField(parameter.name, parameter.unit, count if parameter.kind is INTEGER else rate)
    return FREQUENCY if field.name == FREQUENCY.name else field


def _fitted(name: str, own: Sequence[Constant]) -> list[Parameter]:
    return [
        Parameter(constant, REAL, unit, doc, fit=limits, section=name)
        for constant, unit, doc, limits in (*_CONSTANTS, *own)
    ]


def _inputs(own: Sequence[Input], axes: Collection[str]) -> list[Input]:
    """The problem, and then the tiling."""
    return [
        *(column for column in own if column.name not in axes),
        Input("dtype", ElementType(), doc="bfloat16 unless given", default="bfloat16"),
        *(column for column in own if column.name in axes),
        Input("warps", INTEGER, "warps", "tiling: Triton's num_warps"),
        Input("stages", INTEGER, "stages", "tiling: Triton's num_stages"),
    ]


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


def _model(
    name: str,
    own: Sequence[Constant],
    inputs: Sequence[Input],
    axes: Mapping[str, Callable[..., Any]],
    features: Sequence[str],
    baseline: Callable[..., Any],
    derived: Mapping[str, Callable[..., Any]],
    **more: Any,
) -> Model:
    fitted = _fitted(name, own)
    features = (*timing.FEATURES, *axes, *features)
    parts = [ChipField(p.name, p.unit, rate if _is_rate(p.name) else cost) for p in fitted]
    hardware_stages: dict[str, Callable[..., Any]] = {
        "capacities": hardware.Capacities,
        "rates": hardware.Rates,
        "delays": hardware.Delays,
        "registers": hardware.Registers,
        "gpu": hardware.gpu,
    }

    def trees(chip: Chip, dtype: DType) -> list[float]:
        return flattened(chip[name][CORRECTION], features)

    def recorded(chip: Chip) -> dict[str, Any]:
        counted = chip[name] | {CORRECTION: f"{len(chip[name][CORRECTION])} trees"}
        return {p.name: chip[p.name] for p in _DEVICE} | counted  # type: ignore[no-any-return]

    return Model(
        name=name,
        version=1,
        chip="h200",
        chip_fields=[*map(_device_field, _DEVICE), section(name, [*parts, trees_field(features)])],
        inputs=_inputs(inputs, axes),
        parameters=[
            Parameter("element_bytes", INTEGER, lookup=_element_bytes, overridable=False),
            Parameter(TREES, REAL, lookup=trees, overridable=False, section=name),
            *_DEVICE,
            *fitted,
        ],
        outputs=_OUTPUTS,
        objective="time_us",
        derived={**hardware_stages, **derived},
        tilings=_tilings(axes, baseline),
        features=features,
        constants=recorded,
        **more,
    )


GPU_MATMUL = _model(
    "gpu_matmul",
    summary="A plain Triton matmul on a Hopper GPU: occupancy, waves, pipelining and L2 reuse",
    formula=matmul.gpu_matmul,
    derived={"launch": matmul.MatmulLaunch},
    own=[("reread", "share", "of B that each band reads again, past L2", (0.01, 4))],
    inputs=[
        Input("m", INTEGER, "rows", "of A and the output"),
        Input("n", INTEGER, "columns", "of B and the output"),
        Input("k", INTEGER, "elements", "summed over"),
        Input("tile_m", INTEGER, "rows", "tiling: of one program"),
        Input("tile_n", INTEGER, "columns", "tiling: of one program"),
        Input("tile_k", INTEGER, "elements", "tiling: of one step"),
    ],
    statuses=matmul.STATUSES,
    axes={
        "tile_m": matmul.tile_ms,
        "tile_n": matmul.tile_ns,
        "tile_k": matmul.tile_ks,
        "warps": matmul.warp_counts,
        "stages": matmul.stage_counts,
    },
    features=("m", "n"),
    baseline=matmul.baseline,
)
GPU_ATTENTION = _model(
    "gpu_attention",
    summary="Fused Triton attention with no mask on a Hopper GPU, with softmax's own cost",
    formula=attention.gpu_attention,
    derived={"softmax_costs": attention.SoftmaxCosts, "launch": attention.AttentionLaunch},
    own=[
        ("score_cycles", "cycles", "of softmax, for each score", (0.001, 10)),
        ("reduce_cycles", "cycles", "a step, for its maxima and sums", (1, 1e5)),
        ("exchange_cycles", "cycles", "the same on shorter tiles, between warps", (1, 1e5)),
    ],
    inputs=[
        Input("heads", INTEGER, "heads", "requests times heads"),
        Input("q", INTEGER, "rows", "queries of a head"),
        Input("k", INTEGER, "rows", "keys of a head"),
        Input("head_dim", INTEGER, "elements", "length of a query, a key and a value"),
        Input(
            "softmax", BOOLEAN, doc="false leaves the products alone (default true)", default=True
        ),
        Input("tile_q", INTEGER, "rows", "tiling: queries of one program"),
        Input("tile_k", INTEGER, "rows", "tiling: keys of one step"),
    ],
    statuses=attention.STATUSES,
    overruns={"shared": ("shared_used", "shared_bytes_per_program")},
    axes={
        "tile_q": attention.tile_qs,
        "tile_k": matmul.tile_ks,
        "warps": matmul.warp_counts,
        "stages": attention.stage_counts,
    },
    features=("head_dim", "softmax"),
    baseline=attention.baseline,
)
