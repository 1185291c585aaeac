"""The declaration of the `attention` model."""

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
from tilewright.models.declaration import Input, Model, Output, Parameter
from tilewright.models.tilings import Limit, Tilings

_DTYPES = ("int8", "float8", "bfloat16", "float16")


def _is_supported(chip: Chip, dtype: DType) -> bool:
    return dtype.is_among(_DTYPES)


def _mac_per_lane(chip: Chip, dtype: DType) -> int:
    by_dtype: dict[str, int] = chip["mac_per_lane"]
    return dtype.figure(by_dtype, ABSENT) if dtype.bits == 8 else by_dtype.get("bfloat16", ABSENT)


def _eu_per_lane_bf16(chip: Chip, dtype: DType) -> int:
    if "bfloat16" not in chip["eu_per_lane"]:
        raise InputError(
            f"{chip.path}: eu_per_lane has no BF16 entry, and attention's softmax is BF16"
        )
    return int(chip["eu_per_lane"]["bfloat16"])


def _cautions(row: Mapping[str, Any]) -> Iterator[str]:
    if row.get("kv_group") is None and (row["rows_per_core"] or 0) > row["q_len"]:
        yield (
            "A core's rows span several heads, which are taken to share one K and V. "
            "Give kv_group unless they do."
        )


def _cost(name: str, kind: Kind, unit: str, doc: str) -> Output:
    return Output(name, kind, unit, doc, despite=("sram",))


ATTENTION = Model(
    name="attention",
    version=1,
    summary="Fused attention on a TPU: QK^T, softmax and PV in series, against DRAM traffic",
    chip="sg2262",
    chip_fields=TPU_FIELDS,
    inputs=[
        Input("batch", INTEGER, "heads", "requests times query heads on this chip"),
        Input("q_len", INTEGER, "rows", "queries of a head"),
        Input("kv_len", INTEGER, "rows", "keys of a head"),
        Input("qk_dim", INTEGER, "elements", "length of a query or a key"),
        Input("v_dim", INTEGER, "elements", "length of a value"),
        Input("dtype", ElementType(short=True), doc="of Q, K and V: INT8, FP8, BF16 or FP16"),
        Input("out_bytes", INTEGER, "bytes", "2 (the default) or 4", default=2, announced=True),
        Input(
            "kv_group",
            INTEGER,
            "heads",
            "query heads that share a K and V (by default, all on a core)",
            default=ABSENT,
        ),
        Input("causal", BOOLEAN, doc="skip masked tiles (default false)", default=False),
        Input("zigzag", BOOLEAN, doc="for the analytic columns (default false)", default=False),
        Input("tile_q", INTEGER, "rows", "tiling: queries of a tile"),
        Input("tile_k", INTEGER, "rows", "tiling: keys of a tile"),
    ],
    parameters=[
        Parameter("is_supported", BOOLEAN, lookup=_is_supported, overridable=False),
        Parameter(
            "in_bytes", INTEGER, "bytes", "size of the dtype", lookup=lambda _, d: d.bits // 8
        ),
        Parameter("cores", INTEGER, "cores", "per chip"),
        Parameter("lanes", INTEGER, "lanes", "per core"),
        Parameter("cube_m", INTEGER, "elements", "rows of the matrix unit"),
        Parameter("cube_k", INTEGER, "bytes", "its depth"),
        Parameter("cube_n", INTEGER, "elements", "its columns"),
        Parameter("mac_per_lane", INTEGER, "MAC/cycle", "for the dtype", lookup=_mac_per_lane),
        Parameter("eu_per_lane_bf16", INTEGER, "units", "vector units", lookup=_eu_per_lane_bf16),
        Parameter("align_bytes", INTEGER, "bytes", "row alignment in local memory (LMEM)"),
        Parameter("lmem_capacity_bytes", INTEGER, "bytes", "LMEM of the whole chip"),
        Parameter("frequency_ghz", REAL, "GHz", "vector clock", fit=(0.001, 1000)),
        Parameter(
            "tiu_frequency_ghz", REAL, "GHz", "clock of the matrix unit (TIU)", fit=(0.001, 1000)
        ),
        Parameter("lmem_gb_per_s", REAL, "GB/s", "of one core", fit=(0.1, 1e7)),
        Parameter("dram_gb_per_s", REAL, "GB/s", "of the whole chip", fit=(0.1, 1e7)),
        Parameter("lmem_utilization", REAL, "share", "of LMEM that tiles may use"),
        Parameter("dram_utilization", REAL, "share", "of the DRAM bandwidth that is reached"),
        Parameter(
            "overlap",
            REAL,
            "share",
            "of the shorter of compute and DRAM that is hidden",
            fit=(0.01, 1),
        ),
    ],
    outputs=[
        _cost("rows_per_core", INTEGER, "rows", "query rows, pooled and shared out evenly"),
        _cost("q_tiles", INTEGER, "tiles", "cdiv(rows_per_core, tile_q)"),
        _cost("k_tiles", INTEGER, "tiles", "cdiv(kv_len, tile_k)"),
        _cost("sram_bytes", INTEGER, "bytes", "LMEM that one core's buffers take"),
        _cost("sram_budget", INTEGER, "bytes", "LMEM that they may take"),
        _cost("fits", BOOLEAN, "", "whether they fit"),
        _cost("tile_qk_cycles", INTEGER, "cycles", "QK^T of one full tile"),
        _cost("tile_pv_cycles", INTEGER, "cycles", "PV of one full tile"),
        _cost("tile_vec_theo", INTEGER, "operations", "softmax of one full tile, padded"),
        _cost("tile_softmax_us", REAL, "us", "its predicted time"),
        _cost("tile_us", REAL, "us", "predicted time of one full tile"),
        _cost("qk_cycles", INTEGER, "cycles", "QK^T on one core"),
        _cost("pv_cycles", INTEGER, "cycles", "PV on one core"),
        _cost("vec_theo", INTEGER, "operations", "softmax on one core, padded"),
        _cost("lmem_bytes", INTEGER, "bytes", "its scores read and probabilities written"),
        _cost("qk_us", REAL, "us", "predicted time of QK^T"),
        _cost("softmax_us", REAL, "us", "predicted time of softmax: vector plus LMEM"),
        _cost("pv_us", REAL, "us", "predicted time of PV"),
        _cost("compute_us", REAL, "us", "the sum of the three"),
        _cost("dram_bytes", INTEGER, "bytes", "Q, K, V and the output, over the whole chip"),
        _cost("dram_us", REAL, "us", "their predicted time"),
        _cost("total_us", REAL, "us", "predicted time: compute and DRAM, partly overlapped"),
        _cost("bottleneck", Choice(BOTTLENECKS), "", "dram, or else the longest step"),
        _cost("padding_waste", REAL, "share", "of the matrix unit's multiply-adds"),
        _cost("an_flops", INTEGER, "flops", "analytic: useful work"),
        _cost("an_vec_theo", INTEGER, "operations", "analytic: one core's softmax, untiled"),
        _cost("an_vec_real", INTEGER, "operations", "analytic: the same without padding"),
        _cost("an_dram_bytes", INTEGER, "bytes", "analytic: traffic in whole tiles"),
        _cost("an_gemm_ms", REAL, "ms", "analytic: both products"),
        _cost("an_vec_ms", REAL, "ms", "analytic: softmax"),
        _cost("an_compute_ms", REAL, "ms", "analytic: their sum"),
        _cost("an_dram_ms", REAL, "ms", "analytic: DRAM"),
        _cost("an_total_ms", REAL, "ms", "analytic: compute and DRAM, partly overlapped"),
        _cost("an_utilization", REAL, "share", "analytic: useful work over padded work"),
    ],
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
    tilings=Tilings(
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
        limits=[Limit(search.too_tall, ["tile_q"]), Limit(search.too_large, ["tile_k"])],
        floors=[search.uncut_time, search.unpadded_time],
        screen=search.screen,
        footprint_floor=search.footprint,
        cautions=_cautions,
    ),
)
