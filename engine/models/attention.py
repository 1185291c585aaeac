"""Declares the `attention` model, whose formulas are in `kernels/attention/`.

The model runs three steps in series on each tile: QK^T, softmax and PV. The outputs named `an_`
come from a separate, untiled *analytic* model (that of Tier6-Model), which serves as a cross-check.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from tilewright.chips.chip import Chip
from tilewright.chips.fields import TPU_FIELDS
from tilewright.core.dtypes import DType
from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, Choice, ElementType, Kind
from tilewright.datasets.errors import InputError
from tilewright.kernels.arithmetic import ABSENT
from tilewright.kernels.attention import search
from tilewright.kernels.attention.cost import BOTTLENECKS, attention
from tilewright.kernels.attention.hardware import TpuParameters, tpu
from tilewright.kernels.attention.problem import AttentionInputs, problem
from tilewright.kernels.attention.statuses import STATUSES
from tilewright.kernels.attention.tiles import core_rows, sram
from tilewright.models.declaration import Input, Model, Output, Parameter, UsualInput
from tilewright.models.fit_ranges import BANDWIDTH_GB_PER_S, CLOCK_GHZ
from tilewright.models.tilings import Limit, Tilings

_SUPPORTED_DTYPES = ("int8", "float8", "bfloat16", "float16")


def _is_supported(chip: Chip, dtype: DType) -> bool:
    return dtype.is_among(_SUPPORTED_DTYPES)


def _element_bytes(chip: Chip, dtype: DType) -> int:
    return dtype.bits // 8


def _mac_per_lane(chip: Chip, dtype: DType) -> int:
    """Return the chip's MAC rate for an 8-bit dtype, and its BF16 rate for any other."""
    rates: dict[str, int] = chip["mac_per_lane"]
    if dtype.bits == 8:
        return dtype.figure(rates, ABSENT)
    return rates.get("bfloat16", ABSENT)


def _eu_per_lane_bf16(chip: Chip, dtype: DType) -> int:
    if "bfloat16" not in chip["eu_per_lane"]:
        raise InputError(
            f"{chip.path}: eu_per_lane has no BF16 entry, but attention runs its softmax in BF16"
        )
    return int(chip["eu_per_lane"]["bfloat16"])


def _cautions(row: Mapping[str, Any]) -> Iterator[str]:
    rows_per_core = row["rows_per_core"]
    spans_heads = rows_per_core is not None and rows_per_core > row["q_len"]
    if spans_heads and row.get("kv_group") is None:
        yield (
            "A core's rows span several heads, which are taken to share one K and V. "
            "Give kv_group unless they do."
        )


def _output(name: str, kind: Kind, unit: str, doc: str) -> Output:
    """Declare an output that still has a value when the tile does not fit in local memory."""
    return Output(name, kind, unit, doc, despite=("sram",))


_INPUTS = [
    Input("batch", INTEGER, "heads", "number of requests times the query heads on this chip"),
    Input("q_len", INTEGER, "rows", "queries in one head"),
    Input("kv_len", INTEGER, "rows", "keys, and values, in one head"),
    Input("qk_dim", INTEGER, "elements", "length of one query or key"),
    Input("v_dim", INTEGER, "elements", "length of one value"),
    UsualInput(
        "dtype",
        ElementType(short=True),
        doc="element type of Q, K and V: INT8, FP8, BF16 or FP16",
        usual="BF16",
    ),
    Input(
        "out_bytes",
        INTEGER,
        "bytes",
        "size of one output element: 2 or 4",
        default=2,
        announced=True,
    ),
    Input(
        "kv_group",
        INTEGER,
        "heads",
        "query heads that share one K and V; if it is left out, all the heads on a core do",
        default=ABSENT,
    ),
    Input("causal", BOOLEAN, doc="whether to skip tiles that a causal mask hides", default=False),
    Input(
        "zigzag",
        BOOLEAN,
        doc="whether the analytic model assumes zigzag attention, which does 60% of the matrix "
        "work; only the an_ outputs change",
        default=False,
    ),
    Input("tile_q", INTEGER, "rows", "queries in one tile"),
    Input("tile_k", INTEGER, "rows", "keys in one tile"),
]

PARAMETERS = [
    Parameter(
        "is_supported",
        BOOLEAN,
        doc="whether the model supports the dtype",
        lookup=_is_supported,
        overridable=False,
    ),
    Parameter(
        "in_bytes", INTEGER, "bytes", "size of one element of Q, K or V", lookup=_element_bytes
    ),
    Parameter("cores", INTEGER, "cores", "cores on the chip"),
    Parameter("lanes", INTEGER, "lanes", "lanes in one core"),
    Parameter("cube_m", INTEGER, "elements", "rows of the matrix unit"),
    Parameter("cube_k", INTEGER, "bytes", "depth of the matrix unit, along the summed axis"),
    Parameter("cube_n", INTEGER, "elements", "columns of the matrix unit"),
    Parameter(
        "mac_per_lane",
        INTEGER,
        "MAC/cycle",
        "multiply-add rate of one lane, for this dtype",
        lookup=_mac_per_lane,
    ),
    Parameter(
        "eu_per_lane_bf16",
        INTEGER,
        "units",
        "vector execution units in one lane, for BF16",
        lookup=_eu_per_lane_bf16,
    ),
    Parameter("align_bytes", INTEGER, "bytes", "alignment of each row in local memory (LMEM)"),
    Parameter("lmem_capacity_bytes", INTEGER, "bytes", "local memory of all the cores together"),
    Parameter("frequency_ghz", REAL, "GHz", "clock rate of the vector unit", fit=CLOCK_GHZ),
    Parameter(
        "tiu_frequency_ghz", REAL, "GHz", "clock rate of the matrix unit (TIU)", fit=CLOCK_GHZ
    ),
    Parameter(
        "lmem_gb_per_s",
        REAL,
        "GB/s",
        "bandwidth of one core's local memory",
        fit=BANDWIDTH_GB_PER_S,
    ),
    Parameter(
        "dram_gb_per_s", REAL, "GB/s", "peak DRAM bandwidth of the chip", fit=BANDWIDTH_GB_PER_S
    ),
    Parameter("lmem_utilization", REAL, "share", "fraction of local memory that tiles may use"),
    Parameter(
        "dram_utilization", REAL, "share", "fraction of the peak DRAM bandwidth that is reached"
    ),
    Parameter(
        "overlap",
        REAL,
        "share",
        "fraction of the shorter of compute time and DRAM time that the longer one hides",
        fit=(0.01, 1),
    ),
]

_TILED_OUTPUTS = [
    _output(
        "rows_per_core", INTEGER, "rows", "query rows on each core: cdiv(batch * q_len, cores)"
    ),
    _output("q_tiles", INTEGER, "tiles", "tiles along the queries: cdiv(rows_per_core, tile_q)"),
    _output("k_tiles", INTEGER, "tiles", "tiles along the keys: cdiv(kv_len, tile_k)"),
    _output("sram_bytes", INTEGER, "bytes", "local memory that one core's buffers need"),
    _output("sram_budget", INTEGER, "bytes", "local memory that one core's buffers may use"),
    _output("fits", BOOLEAN, "", "whether sram_bytes is within sram_budget"),
    _output("tile_qk_cycles", INTEGER, "cycles", "predicted cycles of QK^T for one full tile"),
    _output("tile_pv_cycles", INTEGER, "cycles", "predicted cycles of PV for one full tile"),
    _output("tile_vec_theo", INTEGER, "operations", "padded softmax operations for one full tile"),
    _output("tile_softmax_us", REAL, "us", "predicted time of softmax for one full tile"),
    _output("tile_us", REAL, "us", "predicted time of all three steps for one full tile"),
    _output("qk_cycles", INTEGER, "cycles", "predicted cycles of QK^T on one core"),
    _output("pv_cycles", INTEGER, "cycles", "predicted cycles of PV on one core"),
    _output("vec_theo", INTEGER, "operations", "padded softmax operations on one core"),
    _output("lmem_bytes", INTEGER, "bytes", "local-memory traffic of softmax on one core"),
    _output("qk_us", REAL, "us", "predicted time of QK^T"),
    _output("softmax_us", REAL, "us", "predicted time of softmax and its local-memory traffic"),
    _output("pv_us", REAL, "us", "predicted time of PV"),
    _output("compute_us", REAL, "us", "predicted compute time: qk_us + softmax_us + pv_us"),
    _output("dram_bytes", INTEGER, "bytes", "DRAM traffic of the chip for Q, K, V and the output"),
    _output("dram_us", REAL, "us", "predicted time of the DRAM traffic"),
    _output(
        "total_us", REAL, "us", "predicted total time, with compute and DRAM partly overlapped"
    ),
    _output(
        "bottleneck",
        Choice(BOTTLENECKS),
        "",
        "dram if dram_us exceeds compute_us, and otherwise the longest step: qk, softmax or pv",
    ),
    _output("padding_waste", REAL, "share", "fraction of the multiply-adds spent on padding"),
]

_ANALYTIC_OUTPUTS = [
    _output("an_flops", INTEGER, "flops", "analytic model: useful work of QK^T and PV"),
    _output(
        "an_vec_theo", INTEGER, "operations", "analytic model: padded softmax operations per core"
    ),
    _output(
        "an_vec_real", INTEGER, "operations", "analytic model: useful softmax operations per core"
    ),
    _output("an_dram_bytes", INTEGER, "bytes", "analytic model: DRAM traffic, in whole tiles"),
    _output("an_gemm_ms", REAL, "ms", "analytic model: predicted time of QK^T and PV"),
    _output("an_vec_ms", REAL, "ms", "analytic model: predicted time of softmax"),
    _output("an_compute_ms", REAL, "ms", "analytic model: an_gemm_ms + an_vec_ms"),
    _output("an_dram_ms", REAL, "ms", "analytic model: predicted time of the DRAM traffic"),
    _output("an_total_ms", REAL, "ms", "analytic model: predicted total time"),
    _output("an_utilization", REAL, "share", "analytic model: useful work divided by padded work"),
]

_TILINGS = Tilings(
    fields=("tile_q", "tile_k"),
    axes={"tile_q": search.tile_qs, "tile_k": search.tile_ks},
    ties=("sram_bytes",),
    footprint="sram_bytes",
    shown=(
        "sram_bytes",
        "qk_us",
        "softmax_us",
        "pv_us",
        "dram_us",
        "total_us",
        "bottleneck",
        "padding_waste",
    ),
    baseline=search.baseline,
    baseline_name="Tier6-Model's pick",
    refusal=search.refusal,
    limits=[
        Limit(search.too_tall, growing=["tile_q"]),
        Limit(search.too_large, growing=["tile_k"]),
    ],
    floors=[search.uncut_time, search.unpadded_time],
    screen=search.screen,
    footprint_floor=search.footprint,
    cautions=_cautions,
    sizes=("batch", "q_len", "kv_len"),
)

ATTENTION = Model(
    name="attention",
    version=1,
    summary="Fused attention on a TPU: its buffer use, compute time and DRAM time",
    chip="sg2262",
    chip_fields=TPU_FIELDS,
    inputs=_INPUTS,
    parameters=PARAMETERS,
    outputs=[*_TILED_OUTPUTS, *_ANALYTIC_OUTPUTS],
    objective="total_us",
    statuses=STATUSES,
    overruns={"sram": ("sram_bytes", "sram_budget")},
    derived={
        "tpu_parameters": TpuParameters,
        "tpu": tpu,
        "problem_inputs": AttentionInputs,
        "problem": problem,
        "rows": core_rows,
        "least": search.least,
        "sram": sram,
    },
    formula=attention,
    tilings=_TILINGS,
)
