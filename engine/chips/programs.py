"""The constants that price the transfers and copies of a whole tile program on an Ascend chip.

`ascend950.yaml` explains each constant.
"""

from collections.abc import Mapping

from tilewright.chips.fields import ChipField, cost, rate, section
from tilewright.kernels.transfer import RATES, TransferCosts

VECTOR_CORES_PER_CUBE_CORE = 2

_UNITS = {
    **dict.fromkeys(RATES, "bytes/cycle"),
    "short_load_elements": "elements",
    "load_gap": "cycles/byte",
    "store_gap": "cycles/byte",
    "transfer_head": "cycles",
    "longest_gap_bytes": "bytes",
    "cache_line_bytes": "bytes",
    "load_start": "cycles",
    "narrow_load_start": "cycles",
    "narrow_load_bytes": "bytes",
    "store_start": "cycles",
    "copy_per_byte": "cycles/byte",
    "copy_head": "cycles",
    "remainder_head": "cycles",
}
PROGRAM_COSTS = section(
    "program_costs",
    [ChipField(name, unit, rate if name in RATES else cost) for name, unit in _UNITS.items()],
)


def transfer_costs(program_costs: Mapping[str, float]) -> TransferCosts:
    return TransferCosts._make(program_costs[name] for name in TransferCosts._fields)
