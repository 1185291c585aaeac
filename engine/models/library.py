"""Declares the library models, whose formulas are in `kernels/library/`.

They predict what a serving library's kernels achieve on a GPU. The library picks the tiling, so the
models have none. Each has a section of the chip file, named after it, with its fitted constants.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright.chips.trees import CORRECTION
from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, Choice, ElementType
from tilewright.kernels.arithmetic import ABSENT
from tilewright.kernels.library import attention, matmul, moe, timing
from tilewright.models.declaration import Input, Model, Output, Parameter
from tilewright.models.gpu import DATA_SHEET_PARAMETERS
from tilewright.models.sections import ChipSection, constant, element_bytes

_RATE = (16, 65536)
_BANDWIDTH = (10, 1e5)
_TIME = (0.01, 1000)
_SHARE = (0.01, 4)

_DATA_SHEET = [
    *(
        each
        for each in DATA_SHEET_PARAMETERS
        if each.name in ("sms", "frequency_ghz", "wgmma_rate")
    ),
    Parameter("dram_gb_per_s", REAL, "GB/s", "peak DRAM bandwidth of the chip"),
]
_COMMON_CONSTANTS = [
    constant("tensor_rate", "MAC/cycle", "16-bit multiply-add rate that one SM reaches", _RATE),
    constant("reached_dram_gb_per_s", "GB/s", "DRAM bandwidth that the kernel reaches", _BANDWIDTH),
    constant("launch_us", "us", "fixed cost of a call", _TIME),
]
_COMMON_OUTPUTS = [
    Output("waves", REAL, "waves", "estimated tiles divided by the SMs"),
    Output("wave_balance", REAL, "share", "waves divided by whole waves"),
    Output("dram_bytes", REAL, "bytes", "DRAM traffic, with each tensor moved once"),
    Output("dram_ratio", REAL, "ratio", "DRAM time divided by SM time: dram_us / sm_us"),
    Output("sm_us", REAL, "us", "predicted time of the busiest SM"),
    Output("dram_us", REAL, "us", "predicted time of the DRAM traffic"),
    Output("overhead_us", REAL, "us", "launch_us + the time of the call's smaller kernels"),
    Output("formula_us", REAL, "us", "overhead_us + the overlapped time of sm_us and dram_us"),
    Output(CORRECTION, REAL, "factor", "multiplier on formula_us that was learned from timings"),
    Output("time_us", REAL, "us", "predicted total time: formula_us * correction"),
    Output(
        "bottleneck",
        Choice(timing.BOTTLENECKS),
        doc="the longest of sm_us, dram_us and overhead_us: compute, dram or overhead",
    ),
]


def _library_model(
    *,
    name: str,
    summary: str,
    inputs: Sequence[Input],
    constants: Sequence[Parameter],
    outputs: Sequence[Output],
    features: Sequence[str],
    statuses: Mapping[str, str],
    derived: Mapping[str, Callable[..., Any]],
    formula: Callable[..., Any],
) -> Model:
    """Declare a library model from what it adds to the columns that all of them have."""
    section = ChipSection(
        name, _DATA_SHEET, [*_COMMON_CONSTANTS, *constants], (*timing.FEATURES, *features)
    )
    return Model(
        name=name,
        version=1,
        summary=summary,
        chip="h200",
        chip_fields=section.chip_fields(),
        inputs=inputs,
        parameters=[
            element_bytes(("bfloat16", "float16", "float8", "int8")),
            *section.parameters(),
        ],
        outputs=[*outputs, *_COMMON_OUTPUTS],
        objective="time_us",
        statuses=statuses,
        derived={"rates": timing.LibraryRates, "gpu": timing.LibraryGpu, **derived},
        formula=formula,
        features=section.features,
        constants=section.recorded_constants,
    )


def _dtype(what: str) -> Input:
    return Input("dtype", ElementType(), doc=f"element type of {what}", default="bfloat16")


LIBRARY_MATMUL = _library_model(
    name="library_matmul",
    summary="A serving library's linear layer on a Hopper GPU: its time",
    inputs=[
        Input("m", INTEGER, "rows", "tokens, which are the rows of A and of the output"),
        Input("n", INTEGER, "columns", "output features"),
        Input("k", INTEGER, "elements", "input features, which are summed over"),
        _dtype("the operands"),
    ],
    constants=[
        constant(
            "tile_depth", "elements", "fixed cost of a tile, as extra depth along k", (1, 1e4)
        ),
        constant(
            "tail_share", "share", "fraction of the last wave's idle time that is lost", _SHARE
        ),
        constant("fp8_rate", "MAC/cycle", "8-bit multiply-add rate that one SM reaches", _RATE),
        constant("fp8_tail_share", "share", "tail_share of an 8-bit product", _SHARE),
        constant("unaligned_share", "share", "extra cycles of an unaligned product", _SHARE),
        constant("quantise_us", "us", "fixed cost of quantising the activations", _TIME),
        constant("quantise_gb_per_s", "GB/s", "bandwidth of quantising them", _BANDWIDTH),
    ],
    outputs=[
        Output("weight_bytes", REAL, "bytes", "size of B"),
        Output("row_fill", REAL, "share", "fraction of the tiles' rows that hold a token"),
        Output("unaligned", BOOLEAN, doc="whether the dtype has 8 bits and 4 does not divide m"),
    ],
    features=("m", "n", "k", "element_bytes", "weight_bytes", "row_fill", "unaligned"),
    statuses=matmul.STATUSES,
    derived={"constants": matmul.MatmulConstants},
    formula=matmul.library_matmul,
)

_BATCH = Input("batch", INTEGER, "requests", "number of requests")
_QUERY_HEADS = Input("query_heads", INTEGER, "heads", "query heads on this device")
_KEYS = Input("k", INTEGER, "rows", "keys of one request, including those of its new tokens")
_ATTENTION_CONSTANTS = [
    constant("score_cycles", "cycles", "cost of softmax for each score", (1e-4, 10)),
    constant("tile_cycles", "cycles", "fixed cost of a tile of queries", (1, 1e5)),
    constant("output_cycles", "cycles", "cost of each element of a tile's output", (1e-3, 100)),
    constant("combine_us", "us", "cost of combining the splits of the keys", _TIME),
    constant("request_us", "us", "cost of scheduling each request", (1e-4, 10)),
    constant("append_gb_per_s", "GB/s", "bandwidth of appending to the cache", _BANDWIDTH),
]
_ATTENTION_OUTPUTS = [
    Output("packed_rows", INTEGER, "rows", "queries of one request that share a KV head"),
    Output("splits", INTEGER, "splits", "parts into which the keys are split to fill the GPU"),
]

LIBRARY_ATTENTION = _library_model(
    name="library_attention",
    summary="A serving library's causal attention on a Hopper GPU: its time",
    inputs=[
        _BATCH,
        _QUERY_HEADS,
        Input("kv_heads", INTEGER, "heads", "key and value heads on this device"),
        Input("q", INTEGER, "rows", "new tokens of one request: k in prefill, and 1 in decode"),
        _KEYS,
        Input("head_dim", INTEGER, "elements", "length of one query or key"),
        Input(
            "v_dim",
            INTEGER,
            "elements",
            "length of one value; leave it out if it equals head_dim",
            default=ABSENT,
        ),
        _dtype("the queries and the cache"),
    ],
    constants=_ATTENTION_CONSTANTS,
    outputs=_ATTENTION_OUTPUTS,
    features=("packed_rows", "splits", "batch", "query_heads", "kv_heads", "q", "k", "head_dim"),
    statuses=attention.STATUSES,
    derived={"constants": attention.AttentionConstants, "shape": attention.attention_shape},
    formula=attention.library_attention,
)

LIBRARY_MLA = _library_model(
    name="library_mla",
    summary="A serving library's latent attention (MLA) in decode: its time",
    inputs=[_BATCH, _QUERY_HEADS, _KEYS, _dtype("the queries and the cache")],
    constants=_ATTENTION_CONSTANTS,
    outputs=_ATTENTION_OUTPUTS,
    features=("packed_rows", "splits", "batch", "k"),
    statuses=attention.MLA_STATUSES,
    derived={"constants": attention.AttentionConstants},
    formula=attention.library_mla,
)

LIBRARY_MOE = _library_model(
    name="library_moe",
    summary="A serving library's fused experts on a Hopper GPU: their time",
    inputs=[
        Input("tokens", INTEGER, "rows", "tokens in the step"),
        Input("hidden", INTEGER, "elements", "length of one token"),
        Input("intermediate", INTEGER, "columns", "width of one expert, over all devices"),
        Input("top_k", INTEGER, "experts", "experts to which each token is assigned"),
        Input("experts", INTEGER, "experts", "experts in the layer"),
        Input("tp", INTEGER, "devices", "devices among which each expert is split", default=1),
        _dtype("the weights"),
    ],
    constants=[
        constant(
            "elementwise_gb_per_s",
            "GB/s",
            "bandwidth of the activation and of summing the experts' outputs",
            _BANDWIDTH,
        ),
        constant("output_cycles", "cycles", "cost of each element of a padded output", (1e-3, 100)),
    ],
    outputs=[
        Output("experts_touched", INTEGER, "experts", "experts that get at least one token"),
        Output("rows_per_expert", REAL, "rows", "mean tokens of such an expert"),
        Output("row_fill", REAL, "share", "fraction of the tiles' rows that hold a token"),
        Output("width", INTEGER, "columns", "width of one expert on this device"),
        Output(
            "width_alignment", INTEGER, "columns", "largest power of two up to 128 that divides it"
        ),
    ],
    features=(
        *("tokens", "hidden", "intermediate", "top_k", "experts"),
        *moe.ExpertLoad._fields,
    ),
    statuses=moe.STATUSES,
    derived={"constants": moe.MoeConstants, "shape": moe.MoeShape},
    formula=moe.library_moe,
)
