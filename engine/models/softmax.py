"""Declares the `softmax` model, whose formula is in `kernels/softmax.py`."""

from tilewright.chips.chip import Chip
from tilewright.chips.fields import TPU_FIELDS
from tilewright.core.dtypes import DType
from tilewright.core.kinds import INTEGER, REAL, ElementType
from tilewright.kernels.arithmetic import ABSENT
from tilewright.kernels.softmax import STATUSES, VectorParameters, softmax, vector_unit
from tilewright.models.declaration import Input, Model, Output, Parameter
from tilewright.models.fit_ranges import BANDWIDTH_GB_PER_S, CLOCK_GHZ


def _dtype_bytes(chip: Chip, dtype: DType) -> int:
    """Return the size of an element, or ABSENT for a dtype that is narrower than a byte."""
    return dtype.bits // 8 if dtype.bits >= 8 else ABSENT


def _eu_per_lane(chip: Chip, dtype: DType) -> int:
    return dtype.figure(chip["eu_per_lane"], ABSENT)


_INPUTS = [
    Input("batch", INTEGER, "blocks", "number of score blocks, each of q rows by k columns"),
    Input("q", INTEGER, "rows", "rows in one block"),
    Input("k", INTEGER, "elements", "columns in one block, over which softmax is taken"),
    Input("dtype", ElementType(short=True), doc="element type of the scores"),
]

_PARAMETERS = [
    Parameter("dtype_bytes", INTEGER, "bytes", "size of one element", lookup=_dtype_bytes),
    Parameter("lanes", INTEGER, "lanes", "lanes in one core, each of which works on its own row"),
    Parameter(
        "eu_per_lane",
        INTEGER,
        "units",
        "vector execution units (EUs) in one lane, for this dtype",
        lookup=_eu_per_lane,
    ),
    Parameter(
        "eu_per_core",
        INTEGER,
        "units",
        "execution units in one core; eu_per_lane * lanes unless it is given",
        lookup=lambda chip, dtype: ABSENT,
    ),
    Parameter("frequency_ghz", REAL, "GHz", "clock rate of the vector unit", fit=CLOCK_GHZ),
    Parameter(
        "lmem_gb_per_s",
        REAL,
        "GB/s",
        "bandwidth of one core's local memory (LMEM)",
        fit=BANDWIDTH_GB_PER_S,
    ),
]

_OUTPUTS = [
    Output(
        "vec_theo",
        INTEGER,
        "operations",
        "vector operations for one block, padded to whole lanes and execution units",
    ),
    Output("vec_real", INTEGER, "operations", "vector operations for one block, without padding"),
    Output("t_vec_us", REAL, "us", "predicted time of the vector operations of all blocks"),
    Output("lmem_bytes", INTEGER, "bytes", "local-memory traffic: scores in and probabilities out"),
    Output("t_lmem_us", REAL, "us", "predicted time of the local-memory traffic"),
    Output("t_softmax_us", REAL, "us", "predicted total time: t_vec_us + t_lmem_us"),
]

SOFTMAX = Model(
    name="softmax",
    version=1,
    summary="Softmax on one TPU core: its vector time and local-memory time",
    chip="sg2262",
    chip_fields=TPU_FIELDS,
    inputs=_INPUTS,
    parameters=_PARAMETERS,
    outputs=_OUTPUTS,
    objective="t_softmax_us",
    statuses=STATUSES,
    derived={"vector_parameters": VectorParameters, "unit": vector_unit},
    formula=softmax,
)
