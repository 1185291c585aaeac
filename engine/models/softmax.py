"""The declaration of the `softmax` model."""

from tilewright.chips.chip import Chip
from tilewright.chips.fields import TPU_FIELDS
from tilewright.core.dtypes import DType
from tilewright.core.kinds import INTEGER, REAL, ElementType
from tilewright.kernels.arithmetic import ABSENT
from tilewright.kernels.softmax import STATUSES, VectorParameters, softmax, vector_unit
from tilewright.models.declaration import Input, Model, Output, Parameter


def _dtype_bytes(chip: Chip, dtype: DType) -> int:
    return dtype.bits // 8 or ABSENT


def _eu_per_lane(chip: Chip, dtype: DType) -> int:
    return dtype.figure(chip["eu_per_lane"], ABSENT)


SOFTMAX = Model(
    name="softmax",
    version=1,
    summary="Softmax on one TPU core: padded vector time plus local-memory time",
    chip="sg2262",
    chip_fields=TPU_FIELDS,
    inputs=[
        Input("batch", INTEGER, "blocks", "score blocks"),
        Input("q", INTEGER, "rows", "rows of a block"),
        Input("k", INTEGER, "elements", "columns of a block"),
        Input("dtype", ElementType(short=True), doc="element type"),
    ],
    parameters=[
        Parameter("dtype_bytes", INTEGER, "bytes", "size of the dtype", lookup=_dtype_bytes),
        Parameter("lanes", INTEGER, "lanes", "lanes per core"),
        Parameter("eu_per_lane", INTEGER, "units", "for the dtype", lookup=_eu_per_lane),
        Parameter(
            "eu_per_core",
            INTEGER,
            "units",
            "eu_per_lane * lanes, unless given",
            lookup=lambda chip, dtype: ABSENT,
        ),
        Parameter("frequency_ghz", REAL, "GHz", "vector clock", fit=(0.001, 1000)),
        Parameter(
            "lmem_gb_per_s", REAL, "GB/s", "local-memory bandwidth of one core", fit=(0.1, 1e7)
        ),
    ],
    outputs=[
        Output("vec_theo", INTEGER, "operations", "for one block, padded to lanes and units"),
        Output("vec_real", INTEGER, "operations", "for one block, without padding"),
        Output("t_vec_us", REAL, "us", "predicted vector time"),
        Output("lmem_bytes", INTEGER, "bytes", "scores read and probabilities written"),
        Output("t_lmem_us", REAL, "us", "predicted local-memory time"),
        Output("t_softmax_us", REAL, "us", "predicted time: the sum of the two"),
    ],
    objective="t_softmax_us",
    statuses=STATUSES,
    derived={"vector_parameters": VectorParameters, "unit": vector_unit},
    formula=softmax,
)
