"""The MicroAPI counters, and the conversion of their counts to cycles.

`prices` is a flat sequence that holds the latency of each counter's instruction, and then the
throughput of each. Both are in cycles, so a throughput is the cycles that one instruction takes to
issue.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.kernels.jit import constructor_with_defaults, formula, scaled


class Counts(NamedTuple):
    """How often each MicroAPI is issued.

    The `gen_` instructions generate a gather's table of indices, and the `idx_` ones apply it.
    """

    data_copy: int = 0
    load_aligned: int = 0
    load_brc: int = 0
    load_e2b: int = 0
    load_unaligned_pre: int = 0
    load_unaligned: int = 0
    store_aligned: int = 0
    store_unaligned: int = 0
    store_unaligned_post: int = 0
    update_mask: int = 0
    create_mask: int = 0
    deinterleave: int = 0
    gather_block: int = 0
    offset_load: int = 0
    idx_create_mask: int = 0
    idx_load: int = 0
    idx_duplicate: int = 0
    idx_muls: int = 0
    idx_add: int = 0
    idx_adds: int = 0
    idx_gather: int = 0
    gen_create_mask: int = 0
    gen_arange: int = 0
    gen_duplicate: int = 0
    gen_div: int = 0
    gen_mul: int = 0
    gen_sub: int = 0
    gen_mul_add_dst: int = 0
    gen_store: int = 0
    scalar_duplicate: int = 0


counts = constructor_with_defaults(Counts)
"""The constructor of `Counts` for formulas. A counter that is left out is 0."""

COUNTERS = len(Counts._fields)
LATENCY_OFFSET = 0
THROUGHPUT_OFFSET = COUNTERS


class LeafCost(NamedTuple):
    """The counts and the cycles of all calls of a leaf, without the vector function's head."""

    counts: Counts
    cycles: int


@formula
def leaf_cost(per_call: Counts, calls: int, prices: Sequence[int]) -> LeafCost:
    """Return the cost of `calls` calls that each issue the instructions in `per_call`.

    Every instruction takes its issue cycles, and the largest latency among them is paid once. Each
    leaf calls this on its own counts, so that the compiler drops the counters that it leaves at 0.
    """
    latency_cycles = 0
    issue_cycles = 0
    for i in range(COUNTERS):
        issue_cycles += prices[THROUGHPUT_OFFSET + i] * per_call[i]
        if per_call[i] > 0:
            latency_cycles = max(latency_cycles, prices[LATENCY_OFFSET + i])
    return LeafCost(counts=scaled(per_call, calls), cycles=latency_cycles + calls * issue_cycles)
