"""The MicroAPI counters, and how counts become cycles."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.kernels.jit import formula, scaled, sparse


class Counts(NamedTuple):
    """How often each MicroAPI is issued. `gen_*` build an index table and `idx_*` apply it."""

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


counts = sparse(Counts)
COUNTERS = len(Counts._fields)

# A price list is one flat row: each counter's latency, then each counter's throughput.
LATENCY, THROUGHPUT = 0, COUNTERS


class Priced(NamedTuple):
    counts: Counts
    cycles: int


@formula
def priced(call: Counts, calls: int, prices: Sequence[int]) -> Priced:
    """The counts and cycles of `calls` like calls. The largest latency is paid once.

    Each leaf prices its own counts, so that the compiler drops the counters it leaves at zero.
    """
    latency = issue = 0
    for i in range(COUNTERS):
        issue += prices[THROUGHPUT + i] * call[i]
        if call[i] > 0:
            latency = max(latency, prices[LATENCY + i])
    return Priced(counts=scaled(call, calls), cycles=latency + calls * issue)
