"""Declares the `tpu_matmul` model, whose formula is in `kernels/tpu_matmul.py`."""

from tilewright.chips.fields import TPU_FIELDS
from tilewright.core.kinds import INTEGER, REAL, Choice, ElementType, Kind
from tilewright.kernels import tpu_matmul
from tilewright.kernels.attention.hardware import TpuParameters, tpu
from tilewright.models.attention import PARAMETERS
from tilewright.models.declaration import Input, Model, Output
from tilewright.models.tilings import Tilings

_CAUTION = "No timing of a real chip exists to check this model against, so its error is unknown."


def _output(name: str, kind: Kind, unit: str, doc: str) -> Output:
    """Declare an output that still has a value when the tile does not fit in local memory."""
    return Output(name, kind, unit, doc, despite=("sram",))


TPU_MATMUL = Model(
    name="tpu_matmul",
    version=1,
    summary="Matmul on a TPU: its buffer use, compute time and DRAM time",
    chip="sg2262",
    chip_fields=TPU_FIELDS,
    inputs=[
        Input("m", INTEGER, "rows", "rows of A and of the output"),
        Input("n", INTEGER, "columns", "columns of B and of the output"),
        Input("k", INTEGER, "elements", "length of the axis that is summed over"),
        Input("batch", INTEGER, "products", "number of products of these sizes", default=1),
        Input(
            "dtype",
            ElementType(short=True),
            doc="element type of A and B: INT8, FP8, BF16 or FP16",
            default="BF16",
            announced=True,
        ),
        Input("out_bytes", INTEGER, "bytes", "size of one output element: 1, 2 or 4", default=2),
        Input("tile_m", INTEGER, "rows", "rows of one tile of the output"),
        Input("tile_n", INTEGER, "columns", "columns of one tile of the output"),
        Input("tile_k", INTEGER, "elements", "depth along k of one load and one product"),
    ],
    parameters=PARAMETERS,
    outputs=[
        _output("sram_bytes", INTEGER, "bytes", "local memory that one core's buffers need"),
        _output("sram_budget", INTEGER, "bytes", "local memory that one core's buffers may use"),
        _output("used_cores", INTEGER, "cores", "cores that get at least one tile"),
        _output("tiu_cycles", REAL, "cycles", "predicted cycles of the busiest core's matrix unit"),
        _output("dram_bytes", REAL, "bytes", "DRAM traffic, with each tile loading its operands"),
        _output("compute_us", REAL, "us", "predicted time of the busiest core"),
        _output("dram_us", REAL, "us", "predicted time of the DRAM traffic"),
        _output(
            "time_us", REAL, "us", "predicted total time, with compute and DRAM partly overlapped"
        ),
        _output(
            "bottleneck",
            Choice(tpu_matmul.BOTTLENECKS),
            "",
            "dram if dram_us exceeds compute_us, and otherwise tiu",
        ),
        _output("padding_waste", REAL, "share", "fraction of the multiply-adds spent on padding"),
    ],
    objective="time_us",
    statuses=tpu_matmul.STATUSES,
    overruns={"sram": ("sram_bytes", "sram_budget")},
    derived={
        "tpu_parameters": TpuParameters,
        "tpu": tpu,
        "sizes": tpu_matmul.MatmulSizes,
        "tile": tpu_matmul.MatmulTile,
    },
    formula=tpu_matmul.tpu_matmul,
    tilings=Tilings(
        fields=tpu_matmul.MatmulTile._fields,
        axes={
            "tile_m": tpu_matmul.tile_ms,
            "tile_n": tpu_matmul.tile_ns,
            "tile_k": tpu_matmul.tile_ks,
        },
        ties=("sram_bytes",),
        footprint="sram_bytes",
        shown=("sram_bytes", "compute_us", "dram_us", "time_us", "bottleneck", "padding_waste"),
        baseline=tpu_matmul.baseline,
        baseline_name="a fixed tile",
        cautions=lambda row: [_CAUTION],
        sizes=tpu_matmul.MatmulSizes._fields,
    ),
)
