"""The fields that describe an Ascend chip's cube cores."""

from tilewright.chips.fields import CORES, DRAM_RATE, FREQUENCY, ChipField, cost, count
from tilewright.core.dtypes import parse_dtype
from tilewright.core.kinds import Choice
from tilewright.core.literals import parse_boolean, parse_integer
from tilewright.core.yaml_tree import YamlNode

CUBE_DTYPES = ("float32", "float16", "bfloat16", "int8", "float8", "mxfp8", "mxfp4")
_BASELINES = Choice(["balanced", "fixed"])


def _head(node: YamlNode) -> int:
    value = node.read(parse_integer)
    if value < 0:
        raise node.error(f"must be at least 0, not {value}")
    return value


def _dtypes(node: YamlNode) -> list[str]:
    for item in node.items():
        if not item.read(parse_dtype).is_among(CUBE_DTYPES):
            raise item.error(f"the cube takes {', '.join(CUBE_DTYPES)}, not {item.text()}")
    if not node.items():
        raise node.error("needs at least one dtype")
    return [item.read(parse_dtype).name for item in node.items()]


CUBE_FIELDS = (
    CORES,
    FREQUENCY,
    ChipField("dtypes", "input types", _dtypes),
    ChipField("baseline", "balanced or fixed", lambda node: node.read(_BASELINES.parse)),
    *(
        ChipField(f"{name}_bytes", "bytes per core", count)
        for name in ("l1", "l0a", "l0b", "l0c", "ub")
    ),
    ChipField("l2_bytes", "bytes per chip", count),
    ChipField("bias_max_n", "columns", count),
    ChipField("int8_l0c_rows", "rows", count),
    ChipField("l0c_to_ub", "true or false", lambda node: node.read(parse_boolean)),
    DRAM_RATE,
    *(
        ChipField(f"{name}_rate", "bytes per cycle per core", count)
        for name in ("l2", "l0a", "l0b", "fix", "ub")
    ),
    ChipField("vector_lanes", "FP32 elements", count),
    ChipField("line_bytes", "bytes", count),
    ChipField("fp32_passes", "cycles", count),
    *(ChipField(f"{name}_head", "cycles", _head) for name in ("load", "mte1", "cube", "fix")),
    ChipField("launch_us", "us", cost),
)
