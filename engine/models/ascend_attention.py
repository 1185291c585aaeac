"""Declares the `ascend_attention` model, whose formula is in `kernels/ascend_attention.py`."""

from dataclasses import replace

from tilewright.chips.chip import Chip
from tilewright.chips.cube import CUBE_FIELDS
from tilewright.chips.fields import ChipField, section
from tilewright.core.dtypes import DType
from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, Choice, ElementType
from tilewright.kernels import ascend_attention as kernel
from tilewright.kernels.arithmetic import ABSENT
from tilewright.kernels.matmul.hardware import Buffers, PipeRates, npu
from tilewright.models.declaration import Input, Model, Output, Parameter
from tilewright.models.matmul import PARAMETERS
from tilewright.models.tilings import Tilings

_NAME = "ascend_attention"
_SUPPORTED_DTYPES = ("float16", "bfloat16", "int8", "float8")
_BUFFERS = ("l1", "ub")


def _element_bytes(chip: Chip, dtype: DType) -> int:
    is_supported = dtype.is_among(_SUPPORTED_DTYPES) and dtype.is_among(chip["dtypes"])
    return dtype.bits // 8 if is_supported else 0


def _constant(name: str, unit: str, doc: str, fit: tuple[float, float]) -> Parameter:
    return Parameter(name, REAL, unit, doc, fit=fit, section=_NAME)


_CONSTANTS = [
    _constant("score_ops", "instructions", "vector instructions of softmax for a score", (1, 100)),
    _constant(
        "shared_gb_per_s",
        "GB/s",
        "bandwidth of global memory that all cores share; its time adds to that of the pipes",
        (100, 1e7),
    ),
    _constant("start_us", "us", "fixed cost of this kernel beyond launch_us", (0.01, 1e4)),
]
# Only `matmul` fits the constants of the pipes, so that calibrating attention leaves it unchanged.
_CUBE_PARAMETERS = [replace(each, fit=None) for each in PARAMETERS if each.overridable]

_INPUTS = [
    Input("heads", INTEGER, "heads", "number of requests times the query heads of each"),
    Input("q", INTEGER, "rows", "queries in one head"),
    Input("k", INTEGER, "rows", "keys, and values, in one head"),
    Input("head_dim", INTEGER, "elements", "length of one query or key"),
    Input("v_dim", INTEGER, "elements", "length of one value", default=ABSENT, like="head_dim"),
    Input(
        "dtype",
        ElementType(short=True),
        doc="element type of Q, K and V: FP16, BF16, INT8 or FP8",
        default="BF16",
    ),
    Input("causal", BOOLEAN, doc="whether to skip tiles that a causal mask hides", default=False),
    Input("kv_group", INTEGER, "heads", "query heads that share one K and V", default=1),
    Input(
        "latent",
        BOOLEAN,
        doc="whether each value is a part of its key, as in multi-head latent attention",
        default=False,
    ),
    Input(
        "kv_splits",
        INTEGER,
        "splits",
        "parts of the keys that run on separate cores, and whose outputs are then combined",
        default=1,
    ),
    Input("tile_q", INTEGER, "rows", "queries that a core takes at a time"),
    Input("tile_k", INTEGER, "rows", "keys in one step"),
]

_OUTPUTS = [
    Output("l1_used", INTEGER, "bytes", "L1 taken by Q, K, V and P", despite=_BUFFERS),
    Output(
        "ub_used",
        INTEGER,
        "bytes",
        "space in a unified buffer for the scores, P and the running output",
        despite=_BUFFERS,
    ),
    Output("used_cores", INTEGER, "cores", "cube cores that get at least one job"),
    Output("steps", REAL, "steps", "steps of the busiest core"),
    Output("mte2_cycles", REAL, "cycles", "cycles of one step on loads from L2 into L1"),
    Output("mte1_cycles", REAL, "cycles", "cycles of one step on moves from L1 into L0"),
    Output("cube_cycles", REAL, "cycles", "cycles of one step on QK^T and PV"),
    Output("fixpipe_cycles", REAL, "cycles", "cycles of one step on writes out of L0C"),
    Output("vector_cycles", REAL, "cycles", "cycles of one step on softmax or on its transfers"),
    Output("contention_cycles", REAL, "cycles", "cycles that one step waits for global memory"),
    Output("cycles", REAL, "cycles", "predicted cycles of the busiest core"),
    Output("dram_bytes", REAL, "bytes", "DRAM traffic, with each tensor moved once"),
    Output("dram_us", REAL, "us", "predicted time of the DRAM traffic"),
    Output(
        "time_us",
        REAL,
        "us",
        "predicted total time: launch_us + start_us + the longer of dram_us and the cycles",
    ),
    Output(
        "bottleneck",
        Choice(kernel.BOTTLENECKS),
        doc="dram if DRAM takes longer than the cores, and otherwise the busiest pipe: mte2, "
        "mte1, cube, fixpipe or vector",
    ),
]

ASCEND_ATTENTION = Model(
    name=_NAME,
    version=1,
    summary="Flash attention on Ascend cores: its buffer use, pipes and time",
    chip="ascend910b",
    chip_fields=[
        *CUBE_FIELDS,
        section(_NAME, [ChipField(each.name, each.unit) for each in _CONSTANTS]),
    ],
    inputs=_INPUTS,
    parameters=[
        Parameter(
            "element_bytes",
            INTEGER,
            doc="size of one element, or 0 for an unsupported dtype",
            lookup=_element_bytes,
            overridable=False,
        ),
        *_CUBE_PARAMETERS,
        *_CONSTANTS,
    ],
    outputs=_OUTPUTS,
    objective="time_us",
    statuses=kernel.STATUSES,
    overruns={buffer: (f"{buffer}_used", f"{buffer}_bytes") for buffer in _BUFFERS},
    derived={
        "buffers": Buffers,
        "pipes": PipeRates,
        "npu": npu,
        "constants": kernel.SoftmaxConstants,
        "sizes": kernel.AttentionSizes,
        "layout": kernel.attention_layout,
        "problem_status": kernel.check_problem,
        "tile": kernel.AttentionTile,
    },
    formula=kernel.ascend_attention,
    tilings=Tilings(
        fields=kernel.AttentionTile._fields,
        axes={"tile_q": kernel.tile_qs, "tile_k": kernel.tile_ks},
        ties=("cycles", "l1_used"),
        footprint="l1_used",
        shown=("l1_used", "ub_used", "used_cores", "cycles", "time_us", "bottleneck"),
        baseline=kernel.baseline,
        baseline_name="a fixed tile",
        sizes=kernel.AttentionSizes._fields,
    ),
)
