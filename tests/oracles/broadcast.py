"""An oracle for Broadcast's counts, which runs each leaf's loops and notes every instruction."""

import csv
from collections import Counter
from itertools import product
from math import prod
from pathlib import Path

from oracles.broadcast_selector import BYTES, LANES, leaf, normalise

HEAD_CYCLES = 20
REGISTER_BYTES = 256

# PRICES holds the latency and the throughput of each MicroAPI, for each type of register.
with (Path(__file__).parents[1] / "data/microapi_costs.csv").open() as _file:
    PRICES = {
        (row["api"], row["dtype"]): (int(row["latency"]), int(row["throughput"]))
        for row in csv.DictReader(_file)
    }

_COUNTERS_OF_API = {
    "Load": "data_copy load_aligned load_brc load_e2b load_unaligned idx_load offset_load",
    "Store": "store_aligned store_unaligned gen_store",
    "Duplicate": "idx_duplicate gen_duplicate scalar_duplicate",
    "CreateMask": "create_mask idx_create_mask gen_create_mask",
    "UpdateMask": "update_mask",
    "DeInterleave": "deinterleave",
    "Muls": "idx_muls",
    "Mul": "gen_mul",
    "Add": "idx_add",
    "Adds": "idx_adds",
    "Sub": "gen_sub",
    "MulAddDst": "gen_mul_add_dst",
    "Div": "gen_div",
    "LoadUnAlignPre": "load_unaligned_pre",
    "StoreUnAlignPost": "store_unaligned_post",
    "Gather": "idx_gather",
    "GatherB": "gather_block",
    "Arange": "gen_arange",
}
API_OF = {counter: api for api, names in _COUNTERS_OF_API.items() for counter in names.split()}


def _indices(extents):
    """Return every index of a nest of loops with these extents."""
    return product(*map(range, extents))


def _pieces(length, step):
    """Return the lengths of the whole steps, and then that of the tail, even if it is 0."""
    lengths = []
    while length >= step:
        lengths.append(step)
        length -= step
    return [*lengths, length]


class _LeafCall:
    """One call of a leaf's routine, on at most four axes."""

    def __init__(self, size, extents):
        self.extents = extents
        self.row_extents = extents[:-1]
        self.row_length = extents[-1]
        self.rank = len(extents)
        self.lanes = LANES[size]
        self.index_registers = 2 if size == 1 else 1
        self.counts = Counter()

    def issue(self, *counters):
        self.counts.update(counters)

    def issue_per_index_register(self, *counters):
        for _ in range(self.index_registers):
            self.issue(*counters)

    def gather(self):
        self.issue_per_index_register("idx_gather")
        if self.index_registers == 2:
            self.issue("deinterleave")

    def advance_indices(self):
        self.issue("idx_muls")
        self.issue_per_index_register("idx_add")

    def run_e2b(self, variant):
        has_one_mask = variant == "e2b_le_vl"
        if has_one_mask:
            self.issue("update_mask")
        for _ in _indices(self.extents[:-2]):
            for _ in range(0, self.extents[-2], 8):
                self.issue("load_e2b", "store_aligned")
                if not has_one_mask:
                    self.issue("update_mask")

    def run_last(self, variant):
        if variant == "le_vl_aligned":
            self.issue("update_mask")
        if variant == "gt_vl_aligned":
            self.issue("create_mask")

        for row in _indices(self.row_extents):
            if variant == "gt_vl_aligned" and self.rank == 4:
                for _ in range(0, self.row_length, self.lanes):
                    self.issue("load_brc", "store_aligned")
                    if row[1] == 0:
                        self.issue("update_mask")
                continue

            self.issue("load_brc")
            if variant == "gt_vl_aligned":
                for _ in range(0, self.row_length, self.lanes):
                    self.issue("update_mask", "store_aligned")
            elif variant == "gt_vl_unaligned":
                for _ in _pieces(self.row_length, self.lanes):
                    self.issue("store_unaligned")
            else:
                self.issue("store_aligned" if variant == "le_vl_aligned" else "store_unaligned")

    def run_nlast_aligned(self, variant):
        self.issue("update_mask" if variant == "le_vl_aligned" else "create_mask")
        mask_axis = 1 if self.rank == 4 else 0  # The loop over this axis encloses the mask update.
        for _ in range(0, self.row_length, self.lanes):
            for row in _indices(self.row_extents):
                is_loaded = variant == "gt_vl_aligned_vl" and self.rank == 2 and row[0] > 0
                if not is_loaded:
                    self.issue("load_aligned")
                self.issue("store_aligned")
                others_are_at_0 = sum(row) == row[mask_axis]
                if variant == "gt_vl_aligned_block" and others_are_at_0:
                    self.issue("update_mask")

    def run_nlast_unaligned(self, variant):
        if variant == "le_vl_unaligned":
            self.issue("update_mask")
            pieces = [self.row_length]
        else:
            pieces = _pieces(self.row_length, self.lanes)

        if self.rank == 2:
            self.issue("load_aligned")  # This loads the tail, which every row shares.
            for _ in _indices(self.row_extents):
                for _ in pieces[:-1]:
                    self.issue("load_aligned", "store_unaligned")
                self.issue("store_unaligned")
            return

        for _ in _indices(self.row_extents):
            self.issue("load_unaligned_pre")
            for _ in pieces:
                self.issue("load_unaligned", "store_unaligned")

    def run_gather_rank_2(self, variant, is_last_kept):
        first_rows = range(0, self.extents[0], self.lanes // self.row_length)
        if variant.startswith("gatherb"):
            self.issue("create_mask", "offset_load", "gather_block", "update_mask")
            if variant == "gatherb_two":
                self.issue("update_mask")
            for _ in first_rows:
                self.issue("store_aligned")
            return

        self.issue_per_index_register("gen_create_mask", "gen_arange", "gen_duplicate", "gen_div")
        if is_last_kept:
            self.issue_per_index_register("gen_mul", "gen_sub")
        self.issue_per_index_register("gen_store", "idx_load")
        self.issue("idx_create_mask")
        if variant == "gather_one":
            self.gather()
            self.issue("update_mask", "store_aligned")
            return

        if not is_last_kept:
            self.issue("idx_duplicate")
            self.issue_per_index_register("idx_adds")
        for first_row in first_rows:
            if not is_last_kept and first_row != first_rows[-1]:
                self.advance_indices()
            if not is_last_kept or first_row == 0:
                self.gather()
            self.issue("store_unaligned")

    def run_gather(self):
        extents = self.extents
        self.issue("gen_create_mask", "idx_create_mask")
        self.issue_per_index_register("gen_arange", "gen_mul", "gen_store", "idx_load")
        for axis in range(self.rank):
            self.issue("gen_duplicate", "gen_duplicate")
            self.issue_per_index_register("gen_div", "gen_mul", "gen_sub")
            if axis > 0:
                self.issue("idx_duplicate")
                self.issue_per_index_register("gen_mul_add_dst")

        slice_lanes = [prod(extents[axis + 1 :]) for axis in range(self.rank)]
        walked_axis = next(axis for axis in range(self.rank) if slice_lanes[axis] < self.lanes)
        outer, inner = [1, 1, *extents[:walked_axis]][-2:]
        for _ in range(outer):
            if self.rank == 4:
                self.advance_indices()
            for _ in range(inner):
                self.advance_indices()
                for _ in _pieces(extents[walked_axis], self.lanes // slice_lanes[walked_axis]):
                    self.advance_indices()
                    self.gather()
                    self.issue("store_unaligned")

    def run(self, variant, is_last_kept):
        """Run the routine of a variant, and return the instructions that it issued."""
        if variant == "gather":
            self.run_gather()
        elif "gather" in variant:
            self.run_gather_rank_2(variant, is_last_kept)
        elif "e2b" in variant:
            self.run_e2b(variant)
        elif not is_last_kept:
            self.run_last(variant)
        elif "unaligned" in variant:
            self.run_nlast_unaligned(variant)
        else:
            self.run_nlast_aligned(variant)
        if self.counts["store_unaligned"]:
            self.issue("store_unaligned_post")
        return self.counts


def _run_leaf(name, size, src, dst, const_rank):
    """Return how often a leaf is called, and the instructions of all the calls."""
    registers = range(0, prod(dst) * size, REGISTER_BYTES)
    if name == "copy":
        return 1, Counter(["data_copy"])
    if name == "scalar":
        return 1, Counter("scalar_duplicate" for _ in registers)
    if name == "duplicate":
        counts = Counter(["load_brc"])
        for _ in registers:
            counts.update(["store_aligned", "update_mask"])
        return 1, counts

    extents = [axis.extent for axis in normalise(size, src, dst, const_rank)]
    if "dyn_" in name:
        extents = [1] * (4 - len(extents)) + extents
    family, _, variant = name.partition("_")
    variant = variant.removeprefix("dyn_").removeprefix("b64_")

    calls = 0
    counts = Counter()
    for _ in _indices(extents[:-4]):
        counts += _LeafCall(size, extents[-4:]).run(variant, family.startswith("nlast"))
        calls += 1
    return calls, counts


def _price(counter, size):
    """Return a counter's latency and throughput, which depend on the type of its register."""
    data_bits = 8 * min(size, 4)
    index_bits = max(data_bits, 16)
    register_types = {"gen": f"int{index_bits}", "idx": f"uint{index_bits}", "offset": "uint32"}
    prefix = counter.partition("_")[0]
    return PRICES[API_OF[counter], register_types.get(prefix, f"uint{data_bits}")]


def broadcast(dtype, src, dst, const_rank, scalar=False):
    """Return every output of a legal query."""
    size = BYTES[dtype]
    name = "scalar" if scalar else leaf(size, src, dst, const_rank)
    calls, counts = _run_leaf(name, size, src, dst, const_rank)

    latencies = []
    issue_cycles = 0
    for counter, count in counts.items():
        latency, throughput = _price(counter, size)
        latencies.append(latency)
        issue_cycles += throughput * count
    cycles = HEAD_CYCLES + max(latencies) + issue_cycles

    row = {"branch": name, "helper_calls": calls, "cycles": cycles}
    return row | {counter: counts[counter] for counter in API_OF}
