"""The fields that describe the cube cores of an Ascend chip, which multiply matrices.

`ascend950.yaml` explains each field.
"""

from tilewright.chips.fields import CORES, DRAM_RATE, FREQUENCY, UB_BYTES, ChipField, cost, count
from tilewright.core.dtypes import parse_dtype
from tilewright.core.kinds import Choice
from tilewright.core.literals import parse_boolean, parse_integer
from tilewright.core.yaml_tree import YamlNode

_CUBE_DTYPES = ("float32", "float16", "bfloat16", "int8", "float8", "mxfp8", "mxfp4")
_BASELINES = Choice(["balanced", "fixed"])


def _read_head_cycles(node: YamlNode) -> int:
    """Read a head: the fixed overhead of one instruction."""
    cycles = node.read(parse_integer)
    if cycles < 0:
        raise node.error(f"must be at least 0, not {cycles}")
    return cycles


def _read_input_dtypes(node: YamlNode) -> list[str]:
    names = []
    for item in node.items():
        dtype = item.read(parse_dtype)
        if not dtype.is_among(_CUBE_DTYPES):
            raise item.error(f"the cube takes {', '.join(_CUBE_DTYPES)}, not {item.text()}")
        names.append(dtype.name)
    if not names:
        raise node.error("must list at least one dtype")
    return names


CUBE_FIELDS = (
    CORES,
    FREQUENCY,
    ChipField("dtypes", "input types", _read_input_dtypes),
    ChipField("baseline", "balanced or fixed", lambda node: node.read(_BASELINES.parse)),
    ChipField("l1_bytes", "bytes per core", count),
    ChipField("l0a_bytes", "bytes per core", count),
    ChipField("l0b_bytes", "bytes per core", count),
    ChipField("l0c_bytes", "bytes per core", count),
    UB_BYTES,
    ChipField("l2_bytes", "bytes per chip", count),
    ChipField("bias_max_n", "columns", count),
    ChipField("int8_l0c_rows", "rows", count),
    ChipField("l0c_to_ub", "true or false", lambda node: node.read(parse_boolean)),
    DRAM_RATE,
    ChipField("l2_rate", "bytes per cycle per core", count),
    ChipField("l0a_rate", "bytes per cycle per core", count),
    ChipField("l0b_rate", "bytes per cycle per core", count),
    ChipField("fix_rate", "bytes per cycle per core", count),
    ChipField("ub_rate", "bytes per cycle per core", count),
    ChipField("vector_lanes", "FP32 elements", count),
    ChipField("line_bytes", "bytes", count),
    ChipField("fp32_passes", "cycles", count),
    ChipField("load_head", "cycles", _read_head_cycles),
    ChipField("mte1_head", "cycles", _read_head_cycles),
    ChipField("cube_head", "cycles", _read_head_cycles),
    ChipField("fix_head", "cycles", _read_head_cycles),
    ChipField("launch_us", "us", cost),
)
