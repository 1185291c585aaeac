"""Declaring the fields of a chip file, and the readers that check their values.

A reader takes a field's YAML node. It returns the value, or raises an error that names the field.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.core.dtypes import parse_dtype
from tilewright.core.literals import BadValue, parse_integer, parse_real
from tilewright.core.yaml_tree import YamlNode


def count(node: YamlNode) -> int:
    """Read a whole number of at least 1."""
    value = node.read(parse_integer)
    if value < 1:
        raise node.error(f"must be at least 1, not {value}")
    return value


def rate(node: YamlNode) -> float:
    """Read a positive, finite number, such as a clock or a bandwidth."""
    value = node.read(parse_real)
    if not 0 < value < math.inf:
        raise node.error(f"must be positive and finite, not {value:g}")
    return value


def cost(node: YamlNode) -> float:
    """Read a finite number of at least 0, such as a latency."""
    value = node.read(parse_real)
    if not 0 <= value < math.inf:
        raise node.error(f"must be at least 0 and finite, not {value:g}")
    return value


def _read_fraction(node: YamlNode) -> float:
    value = node.read(parse_real)
    if not 0 <= value <= 1:
        raise node.error(f"must be from 0 to 1, not {value:g}")
    return value


def _read_utilisation(node: YamlNode) -> float:
    value = node.read(parse_real)
    if not 0 < value <= 1:
        raise node.error(f"must be above 0 and at most 1, not {value:g}")
    return value


def _read_counts_by_dtype(node: YamlNode) -> dict[str, int]:
    """Read a mapping from dtypes in any spelling to counts, and key it by their standard names."""
    counts: dict[str, int] = {}
    for key, entry in node.entries().items():
        try:
            dtype = parse_dtype(key).name
        except BadValue as error:
            raise entry.error(str(error)) from None
        if dtype in counts:
            raise entry.error(f"{dtype} is given twice")
        counts[dtype] = count(entry)
    if not counts:
        raise node.error("must list at least one dtype")
    return counts


@dataclass(frozen=True)
class ChipField:
    """The declaration of a constant that a model reads from a chip file.

    Attributes:
        name: The constant's key in the file.
        unit: Its unit, which `tilewright chips` and error messages show.
        read: A function that takes the field's YAML node, checks the value, and returns plain data
            that JSON can hold. The default accepts a positive, finite number.
        parts: The fields inside this one, if it is a section that groups several constants.
    """

    name: str
    unit: str
    read: Callable[[YamlNode], Any] = rate
    parts: tuple["ChipField", ...] = ()


def section(name: str, parts: Sequence[ChipField]) -> ChipField:
    """Declare a section that holds one model's own constants, all of which are required."""
    names = [part.name for part in parts]

    def read_section(node: YamlNode) -> dict[str, Any]:
        nodes = node.fields(names, required=names)
        return {part.name: part.read(nodes[part.name]) for part in parts}

    return ChipField(name, "the model's own constants", read_section, tuple(parts))


# These fields are common to several families of chips.
CORES = ChipField("cores", "cores per chip", count)
FREQUENCY = ChipField("frequency_ghz", "GHz")
DRAM_RATE = ChipField("dram_gb_per_s", "10^9 bytes/s per chip")
UB_BYTES = ChipField("ub_bytes", "bytes per core", count)
MEMORY = ChipField("memory_bytes", "bytes of DRAM per chip", count)
"""No model needs this field. `network` reads it to say whether a network fits."""

TPU_FIELDS = (
    CORES,
    ChipField("lanes", "lanes per core", count),
    FREQUENCY,
    ChipField("tiu_frequency_ghz", "GHz, matrix unit"),
    ChipField("cube_m", "elements", count),
    ChipField("cube_k", "1-byte elements", count),
    ChipField("cube_n", "elements", count),
    ChipField("mac_per_lane", "MAC per lane per cycle", _read_counts_by_dtype),
    ChipField("eu_per_lane", "vector units per lane", _read_counts_by_dtype),
    ChipField("align_bytes", "bytes", count),
    ChipField("lmem_capacity_bytes", "bytes per chip", count),
    ChipField("lmem_utilization", "share", _read_utilisation),
    ChipField("lmem_gb_per_s", "10^9 bytes/s per core"),
    DRAM_RATE,
    ChipField("dram_utilization", "share", _read_utilisation),
    ChipField("overlap", "share", _read_fraction),
)
"""The fields of a Sophgo-style TPU, which `template.yaml` explains.

A file describes the whole chip, so every model of a TPU requires all of them.
"""
