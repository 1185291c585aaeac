"""The cycles of a transfer between global memory (GM) and a vector core's unified buffer (UB).

The formula and its constants come from Huawei's CANN graph-autofusion, commit 8d0b4fb. A transfer
moves *runs*, each of which is contiguous in global memory. A *gap* is the space between two runs.
"""

from typing import NamedTuple

from tilewright.kernels.jit import formula


class TransferCosts(NamedTuple):
    """The constants of an Ascend chip's `program_costs` that price its transfers."""

    load_rate: float
    load_shared_rate: float
    short_load_rate: float
    short_load_shared_rate: float
    store_rate: float
    store_shared_rate: float
    short_load_elements: float
    load_gap: float
    store_gap: float
    transfer_head: float
    longest_gap_bytes: float
    cache_line_bytes: float
    load_start: float
    narrow_load_start: float
    narrow_load_bytes: float
    store_start: float


RATES = TransferCosts._fields[:6]
"""The constants that must be positive. The others may also be 0."""


class Runs(NamedTuple):
    """What one transfer moves."""

    runs: int
    elements: int
    """The length of each run."""
    gap_elements: int
    element_bytes: int


@formula
def gap_bytes(costs: TransferCosts, moved: Runs) -> float:
    return min(float(moved.gap_elements) * moved.element_bytes, costs.longest_gap_bytes)


@formula
def load_cycles(costs: TransferCosts, moved: Runs, cores: int) -> float:
    """Return the cycles of a load while `cores` share the bandwidth."""
    run_bytes = float(moved.elements) * moved.element_bytes
    if moved.gap_elements:
        run_bytes = max(run_bytes, costs.cache_line_bytes)
    rate = costs.load_rate + costs.load_shared_rate / cores
    if moved.elements <= costs.short_load_elements:
        rate = costs.short_load_rate + costs.short_load_shared_rate / cores
    gap_cycles = costs.load_gap * moved.runs * gap_bytes(costs, moved)
    return moved.runs * run_bytes / rate + costs.transfer_head + gap_cycles


@formula
def store_cycles(costs: TransferCosts, moved: Runs, cores: int) -> float:
    """Return the cycles of a store while `cores` share the bandwidth."""
    run_bytes = float(moved.elements) * moved.element_bytes
    rate = costs.store_rate + costs.store_shared_rate / cores
    gap_cycles = costs.store_gap * moved.runs * gap_bytes(costs, moved)
    return moved.runs * run_bytes / rate + costs.transfer_head + gap_cycles


@formula
def load_start_cycles(costs: TransferCosts, widest_load_bytes: int) -> float:
    """Return the start-up of the load pipe, which is also that of the vector pipe.

    `widest_load_bytes` is the longest last axis of any of the kernel's loads.
    """
    is_narrow = widest_load_bytes < costs.narrow_load_bytes
    return costs.narrow_load_start if is_narrow else costs.load_start
