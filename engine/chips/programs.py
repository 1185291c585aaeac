"""The constants that price the transfers and copies of a whole tile program on an Ascend chip.

`ascend950.yaml` explains each constant.
"""

from tilewright.chips.fields import ChipField, cost, rate
from tilewright.core.yaml_tree import YamlNode

_READERS = {
    "load_rate": rate,
    "load_shared_rate": rate,
    "short_load_rate": rate,
    "short_load_shared_rate": rate,
    "store_rate": rate,
    "store_shared_rate": rate,
    "short_load_elements": cost,
    "load_gap": cost,
    "store_gap": cost,
    "transfer_head": cost,
    "longest_gap_bytes": cost,
    "cache_line_bytes": cost,
    "load_start": cost,
    "narrow_load_start": cost,
    "narrow_load_bytes": cost,
    "store_start": cost,
    "copy_per_byte": cost,
    "copy_head": cost,
    "remainder_head": cost,
}


def _read_program_costs(node: YamlNode) -> dict[str, float]:
    entries = node.fields(_READERS, required=_READERS)
    return {name: _READERS[name](entry) for name, entry in entries.items()}


PROGRAM_COSTS = ChipField(
    "program_costs", "rates in bytes per cycle, and cycles", _read_program_costs
)
