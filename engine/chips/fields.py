"""The fields that a chip file can hold, with their units and limits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.core.dtypes import parse_dtype
from tilewright.core.literals import BadValue, parse_integer, parse_real
from tilewright.core.yaml_tree import YamlNode


def count(node: YamlNode) -> int:
    """A whole number of at least 1."""
    value = node.read(parse_integer)
    if value < 1:
        raise node.error(f"must be at least 1, not {value}")
    return value


def rate(node: YamlNode) -> float:
    """A positive, finite number."""
    value = node.read(parse_real)
    if not 0 < value < math.inf:
        raise node.error(f"must be positive and finite, not {value:g}")
    return value


def cost(node: YamlNode) -> float:
    value = node.read(parse_real)
    if not 0 <= value < math.inf:
        raise node.error(f"must be at least 0 and finite, not {value:g}")
    return value


def share(node: YamlNode) -> float:
    value = node.read(parse_real)
    if not 0 <= value <= 1:
        raise node.error(f"must be from 0 to 1, not {value:g}")
    return value


def utilisation(node: YamlNode) -> float:
    value = node.read(parse_real)
    if not 0 < value <= 1:
        raise node.error(f"must be above 0 and at most 1, not {value:g}")
    return value


def count_by_dtype(node: YamlNode) -> dict[str, int]:
    result: dict[str, int] = {}
    for key, value in node.entries().items():
        try:
            name = parse_dtype(key).name
        except BadValue as error:
            raise value.error(str(error)) from None
        if name in result:
            raise value.error(f"{name} is given twice")
        result[name] = count(value)
    if not result:
        raise node.error("needs at least one dtype")
    return result


@dataclass(frozen=True)
class ChipField:
    """A constant in a chip file. `read` checks it and returns plain data that JSON can hold."""

    name: str
    unit: str
    read: Callable[[YamlNode], Any] = rate
    parts: tuple["ChipField", ...] = ()
    """Of a section."""


def section(name: str, parts: Sequence[ChipField]) -> ChipField:
    """One model's own constants, under its name. All are required."""
    known = {part.name: part for part in parts}

    def read(node: YamlNode) -> dict[str, Any]:
        nodes = node.fields(known, required=known)
        return {key: part.read(nodes[key]) for key, part in known.items()}

    return ChipField(name, "the model's own constants", read, tuple(parts))


CORES = ChipField("cores", "cores per chip", count)
FREQUENCY = ChipField("frequency_ghz", "GHz")
DRAM_RATE = ChipField("dram_gb_per_s", "10^9 bytes/s per chip")

TPU_FIELDS = (
    CORES,
    ChipField("lanes", "lanes per core", count),
    FREQUENCY,
    ChipField("tiu_frequency_ghz", "GHz, matrix unit"),
    ChipField("cube_m", "elements", count),
    ChipField("cube_k", "1-byte elements", count),
    ChipField("cube_n", "elements", count),
    ChipField("mac_per_lane", "MAC per lane per cycle", count_by_dtype),
    ChipField("eu_per_lane", "vector units per lane", count_by_dtype),
    ChipField("align_bytes", "bytes", count),
    ChipField("lmem_capacity_bytes", "bytes per chip", count),
    ChipField("lmem_utilization", "share", utilisation),
    ChipField("lmem_gb_per_s", "10^9 bytes/s per core"),
    DRAM_RATE,
    ChipField("dram_utilization", "share", utilisation),
    ChipField("overlap", "share", share),
)
"""A Sophgo-style TPU. A file describes the whole chip, so each of its models requires them all."""
