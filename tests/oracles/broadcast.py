"""Broadcast, by running each leaf's loops and noting every instruction as it is issued."""

import csv
from collections import Counter
from itertools import product
from math import prod
from pathlib import Path

from oracles.broadcast_selector import BYTES, LANES, leaf, normalise

with (Path(__file__).parents[1] / "data/microapi_costs.csv").open() as _file:
    PRICES = {
        (row["api"], row["dtype"]): (int(row["latency"]), int(row["throughput"]))
        for row in csv.DictReader(_file)
    }

_APIS = {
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
API_OF = {counter: api for api, counters in _APIS.items() for counter in counters.split()}


def _each(*extents):
    return product(*map(range, extents))


def _pieces(length, step):
    """Each whole step, and then a tail, even if that is empty."""
    while length >= step:
        yield
        length -= step
    yield


class _Call:
    """One call of a leaf's routine."""

    def __init__(self, size, d):
        self.d, self.v, self.z = d, LANES[size], 2 if size == 1 else 1
        self.counts = Counter()

    def issue(self, names):
        self.counts.update(names.split())

    def per_index_register(self, names):
        for _ in range(self.z):
            self.issue(names)

    def gather(self):
        self.per_index_register("idx_gather")
        if self.z == 2:
            self.issue("deinterleave")

    def step_indices(self):
        self.issue("idx_muls")
        self.per_index_register("idx_add")

    def e2b(self, ending):
        one_mask = ending == "e2b_le_vl"
        self.issue("update_mask" if one_mask else "")
        for _ in _each(*self.d[:-2]):
            for _ in range(0, self.d[-2], 8):
                self.issue("load_e2b store_aligned" + ("" if one_mask else " update_mask"))

    def last(self, ending):
        *rows, length = self.d
        self.issue({"le_vl_aligned": "update_mask", "gt_vl_aligned": "create_mask"}.get(ending, ""))
        for row in _each(*rows):
            if ending == "gt_vl_aligned" and len(rows) == 3:
                for _ in range(0, length, self.v):
                    self.issue("load_brc store_aligned" + (" update_mask" if row[1] == 0 else ""))
                continue
            self.issue("load_brc")
            if ending == "gt_vl_aligned":
                for _ in range(0, length, self.v):
                    self.issue("update_mask store_aligned")
            elif ending == "gt_vl_unaligned":
                for _ in _pieces(length, self.v):
                    self.issue("store_unaligned")
            else:
                self.issue("store_aligned" if ending == "le_vl_aligned" else "store_unaligned")

    def nlast_aligned(self, ending):
        *rows, length = self.d
        self.issue("update_mask" if ending == "le_vl_aligned" else "create_mask")
        masked = 1 if len(rows) == 3 else 0  # the axis whose loop is outside the mask's
        for _ in range(0, length, self.v):
            for row in _each(*rows):
                reuses = ending == "gt_vl_aligned_vl" and len(rows) == 1 and row[0] > 0
                self.issue("store_aligned" if reuses else "load_aligned store_aligned")
                if ending == "gt_vl_aligned_block" and sum(row) == row[masked]:
                    self.issue("update_mask")

    def nlast_unaligned(self, ending):
        *rows, length = self.d
        short = ending == "le_vl_unaligned"
        self.issue("update_mask" if short else "")
        self.issue("load_aligned" if len(rows) == 1 else "")  # the tail, which every row shares
        for _ in _each(*rows):
            self.issue("" if len(rows) == 1 else "load_unaligned_pre")
            pieces = [None] if short else list(_pieces(length, self.v))
            for number in range(len(pieces)):
                is_tail = number == len(pieces) - 1
                load = "load_unaligned" if len(rows) > 1 else "" if is_tail else "load_aligned"
                self.issue(f"{load} store_unaligned")

    def gather2(self, ending, kept):
        stores = range(0, self.d[0], self.v // self.d[1])
        if ending.startswith("gatherb"):
            self.issue("create_mask offset_load gather_block update_mask")
            self.issue("update_mask" if ending == "gatherb_two" else "")
            for _ in stores:
                self.issue("store_aligned")
            return
        self.per_index_register("gen_create_mask gen_arange gen_duplicate gen_div gen_store")
        self.per_index_register("gen_mul gen_sub idx_load" if kept else "idx_load")
        self.issue("idx_create_mask")
        if ending == "gather_one":
            self.gather()
            self.issue("update_mask store_aligned")
            return
        if not kept:
            self.issue("idx_duplicate")
            self.per_index_register("idx_adds")
        for start in stores:
            if not kept and start != stores[-1]:
                self.step_indices()
            if not kept or start == 0:
                self.gather()
            self.issue("store_unaligned")

    def gather_many(self):
        d = self.d
        self.issue("gen_create_mask idx_create_mask")
        self.per_index_register("gen_arange gen_mul gen_store idx_load")
        for axis in range(len(d)):
            self.issue("gen_duplicate gen_duplicate" + (" idx_duplicate" if axis else ""))
            self.per_index_register(
                "gen_div gen_mul gen_sub" + (" gen_mul_add_dst" if axis else "")
            )
        walked = next(j for j in range(len(d)) if prod(d[j + 1 :]) < self.v)
        outer, inner = [1, 1, *d[:walked]][-2:]
        for _ in range(outer):
            if len(d) == 4:
                self.step_indices()
            for _ in range(inner):
                self.step_indices()
                for _ in _pieces(d[walked], self.v // prod(d[walked + 1 :])):
                    self.step_indices()
                    self.gather()
                    self.issue("store_unaligned")

    def run(self, ending, kept):
        if ending == "gather":
            self.gather_many()
        elif "gather" in ending:
            self.gather2(ending, kept)
        elif "e2b" in ending:
            self.e2b(ending)
        elif not kept:
            self.last(ending)
        elif "unaligned" in ending:
            self.nlast_unaligned(ending)
        else:
            self.nlast_aligned(ending)
        self.issue("store_unaligned_post" if self.counts["store_unaligned"] else "")
        return self.counts


def _count(name, size, src, dst, const_rank):
    if name == "copy":
        return 1, Counter(["data_copy"])
    counts = Counter()
    if name in ("duplicate", "scalar"):
        counts["load_brc"] += name == "duplicate"
        for _ in range(0, prod(dst) * size, 256):
            counts.update(
                ["scalar_duplicate"] if name == "scalar" else ["store_aligned", "update_mask"]
            )
        return 1, counts
    d = [extent for extent, _ in normalise(size, src, dst, const_rank)]
    if "dyn_" in name:
        d = [1] * (4 - len(d)) + d
    ending, calls = name.partition("_")[2].removeprefix("dyn_").removeprefix("b64_"), 0
    for _ in _each(*d[:-4]):
        counts += _Call(size, d[-4:]).run(ending, name.startswith("nlast"))
        calls += 1
    return calls, counts


def _price(counter, size):
    data, index = {1: (8, 16), 2: (16, 16)}.get(size, (32, 32))
    types = {"gen": f"int{index}", "idx": f"uint{index}", "offset": "uint32"}
    return PRICES[API_OF[counter], types.get(counter.partition("_")[0], f"uint{data}")]


def broadcast(dtype, src, dst, const_rank, scalar=False):
    """Every output of a legal query."""
    size = BYTES[dtype]
    name = "scalar" if scalar else leaf(size, src, dst, const_rank)
    calls, counts = _count(name, size, src, dst, const_rank)
    issued = {counter: _price(counter, size) for counter, count in counts.items() if count}
    cycles = 20 + max(latency for latency, _ in issued.values())
    for counter, (_, throughput) in issued.items():
        cycles += throughput * counts[counter]
    row = {"branch": name, "helper_calls": calls, "cycles": cycles}
    return row | {counter: counts[counter] for counter in API_OF}
