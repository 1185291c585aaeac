"""The constants that price whole tile programs on an Ascend chip."""

import math

from tilewright.chips.fields import ChipField
from tilewright.core.literals import parse_real
from tilewright.core.yaml_tree import YamlNode

_NAMES = (
    *(
        f"{kind}_{rate}"
        for kind in ("load", "short_load", "store")
        for rate in ("rate", "shared_rate")
    ),
    *("short_load_elements", "load_gap", "store_gap", "transfer_head", "longest_gap_bytes"),
    *("cache_line_bytes", "load_start", "narrow_load_start", "narrow_load_bytes", "store_start"),
    *("copy_per_byte", "copy_head", "remainder_head"),
)


def _read(node: YamlNode) -> dict[str, float]:
    costs = {}
    for name, entry in node.fields(_NAMES, _NAMES).items():
        costs[name] = value = entry.read(parse_real)
        if not 0 <= value < math.inf or (value == 0 and name.endswith("_rate")):
            raise entry.error(f"must be finite, not negative, and as a rate above 0; not {value:g}")
    return costs


PROGRAM_COSTS = ChipField("program_costs", "rates in bytes a cycle, and cycles", _read)
