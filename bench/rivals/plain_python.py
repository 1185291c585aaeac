"""The Broadcast closed forms as a careful person would write them in Python, with no checks.

Each leaf returns only the counters that it uses, and only those are priced and stored. `dims` are
the extents of the normalised shape, and `dyn` is the prefix of a leaf's name if the rank is not
known at compile time.
"""

from math import prod

import polars as pl

COUNTERS = """data_copy load_aligned load_brc load_e2b load_unaligned_pre load_unaligned
store_aligned store_unaligned store_unaligned_post update_mask create_mask deinterleave
gather_block offset_load idx_create_mask idx_load idx_duplicate idx_muls idx_add idx_adds
idx_gather gen_create_mask gen_arange gen_duplicate gen_div gen_mul gen_sub gen_mul_add_dst
gen_store""".split()  # noqa: SIM905
SIZES = {"int8": 1, "uint8": 1, "int16": 2, "uint16": 2, "float16": 2, "bfloat16": 2}
SIZES |= {"int32": 4, "uint32": 4, "float32": 4, "int64": 8, "uint64": 8}
_PRICES = {"update_mask": (3, 1), "idx_muls": (5, 2), "gen_mul": (5, 2), "gen_mul_add_dst": (6, 2)}
_PRICES |= dict.fromkeys(("deinterleave", "idx_duplicate", "gen_duplicate"), (8, 1))
_PRICES |= dict.fromkeys(("idx_add", "idx_adds", "gen_sub"), (4, 2))
_STORES = ("store_aligned", "store_unaligned", "gen_store")
PRICES = {
    size: _PRICES | dict.fromkeys(_STORES, (0, 5 if size < 4 else 1)) for size in (1, 2, 4, 8)
}
"""The latency and the issue cycles of each priced counter, by the size of an element."""


def _gather2(penultimate, last, lanes, index_registers, kept):
    stores = -(-penultimate // (lanes // last))
    is_one_store = penultimate * last < lanes
    if kept and last % (lanes // 8) == 0:
        counts = {"create_mask": 1, "offset_load": 1, "gather_block": 1, "store_aligned": stores}
        counts["update_mask"] = 1 if is_one_store else 2
        return "gatherb_one" if is_one_store else "gatherb_two", counts
    counts = {
        "gen_create_mask": index_registers,
        "gen_arange": index_registers,
        "gen_duplicate": index_registers,
        "gen_div": index_registers,
    }
    counts.update(
        gen_store=index_registers,
        idx_create_mask=1,
        idx_load=index_registers,
        idx_gather=index_registers,
        deinterleave=index_registers - 1,
    )
    if kept:
        counts.update(gen_mul=index_registers, gen_sub=index_registers)
    if is_one_store:
        counts.update(store_aligned=1, update_mask=1)
        return "gather_one", counts
    counts["store_unaligned"] = stores
    if not kept:
        counts.update(
            idx_duplicate=1,
            idx_muls=stores - 1,
            idx_add=index_registers * (stores - 1),
            idx_adds=index_registers,
        )
        counts.update(
            idx_gather=index_registers * stores, deinterleave=(index_registers - 1) * stores
        )
    return "gather_two", counts


def _gather(dims, lanes, index_registers):
    rank = len(dims)
    axis = 0
    while (inner := prod(dims[axis + 1 :])) >= lanes:
        axis += 1
    if axis == 0:
        outer_loops = 1
        middle_loops = 1
    elif axis == 1:
        outer_loops = 1
        middle_loops = dims[0]
    else:
        outer_loops = dims[0]
        middle_loops = dims[1]
    stores = outer_loops * middle_loops * (dims[axis] // (lanes // inner) + 1)
    updates = stores + outer_loops * middle_loops + (outer_loops if rank == 4 else 0)
    counts = {
        "gen_create_mask": 1,
        "idx_create_mask": 1,
        "gen_arange": index_registers,
        "gen_store": index_registers,
    }
    counts.update(
        idx_load=index_registers,
        gen_duplicate=2 * rank,
        gen_div=index_registers * rank,
        gen_sub=index_registers * rank,
    )
    counts.update(
        gen_mul=index_registers * (rank + 1),
        gen_mul_add_dst=index_registers * (rank - 1),
        idx_duplicate=rank - 1,
    )
    counts.update(
        idx_muls=updates, idx_add=index_registers * updates, idx_gather=index_registers * stores
    )
    counts.update(deinterleave=(index_registers - 1) * stores, store_unaligned=stores)
    return "gather", counts


def _last(dims, rank, before_kept, lanes, index_registers, dyn):
    """Return the leaf and its counts if the last axis is stretched."""
    last = dims[-1]
    penultimate = dims[-2]
    rows = prod(dims[:-1])
    aligned = dims[-1] % (lanes // 8) == 0
    if rank <= 4:
        whole = (
            before_kept and penultimate % 8 == 0 and (rank == 4 or penultimate * last > lanes // 2)
        )
        if last == lanes // 8 and index_registers == 1 and (rank == 2 or whole):
            groups = rows // penultimate * -(-penultimate // 8)
            name = "e2b"
            if rank == 3:
                name = "e2b_gt_vl" if penultimate * last > lanes else "e2b_le_vl"
            masks = 1 if name == "e2b_le_vl" else groups
            return name, {"load_e2b": groups, "store_aligned": groups, "update_mask": masks}
        if last < lanes // 2 and (rank < 4 or index_registers == 1):
            return (
                _gather2(penultimate, last, lanes, index_registers, False)
                if rank == 2
                else _gather(dims, lanes, index_registers)
            )
    if last <= lanes:
        if aligned and 2 < rank <= 4:
            return "le_vl_aligned", {"load_brc": rows, "store_aligned": rows, "update_mask": 1}
        name = dyn + "le_vl_unaligned" if rank > 2 else "le_vl_unaligned"
        return name, {"load_brc": rows, "store_unaligned": rows}
    if aligned and rank <= 4:
        stores = rows * -(-last // lanes)
        if rank == 4:
            loads = stores
            masks = stores // dims[1]
        else:
            loads = rows
            masks = stores
        counts = {"load_brc": loads, "store_aligned": stores, "update_mask": masks}
        return "gt_vl_aligned", counts | {"create_mask": 1}
    return dyn + "gt_vl_unaligned", {
        "load_brc": rows,
        "store_unaligned": rows * (last // lanes + 1),
    }


def _nlast(dims, rank, lanes, index_registers, dyn):
    """Return the leaf and its counts if the last axis is kept."""
    last = dims[-1]
    penultimate = dims[-2]
    rows = prod(dims[:-1])
    aligned = dims[-1] % (lanes // 8) == 0
    if last < lanes // 2 and (rank < 4 or index_registers == 1):
        return (
            _gather2(penultimate, last, lanes, index_registers, True)
            if rank == 2
            else _gather(dims, lanes, index_registers)
        )
    if last <= lanes:
        if aligned and rank >= 4:
            return "le_vl_aligned", {"load_aligned": rows, "store_aligned": rows, "update_mask": 1}
        if rank == 2:
            counts = {"load_aligned": 1}
        else:
            counts = {"load_unaligned_pre": rows, "load_unaligned": rows}
        counts.update(store_unaligned=rows, update_mask=1)
        return dyn + "le_vl_unaligned" if rank >= 4 else "le_vl_unaligned", counts
    if aligned:
        per_row = -(-last // lanes)
        counts = {"load_aligned": rows * per_row, "store_aligned": rows * per_row, "create_mask": 1}
        if rank <= 4 and last % lanes == 0 and (rank > 2 or penultimate > 8):
            return "gt_vl_aligned_vl", counts | {"load_aligned": per_row} if rank == 2 else counts
        masks = dims[1 if rank >= 4 else 0] * per_row
        return "gt_vl_aligned_block", counts | {"update_mask": masks}
    pieces = rows * (last // lanes + 1)
    if rank == 2 and not dyn:
        return "gt_vl_unaligned", {"load_aligned": pieces - rows + 1, "store_unaligned": pieces}
    counts = {"load_unaligned_pre": rows, "load_unaligned": pieces, "store_unaligned": pieces}
    return dyn + "gt_vl_unaligned", counts


def _normalise(size, src, dst, const_rank):
    """Return the extents that the helper sees, and whether each axis is kept."""
    dims = []
    kept = []
    folds = const_rank == -1 or const_rank > 4
    for src_extent, dst_extent in zip(src, dst, strict=True):
        if folds and kept and kept[-1] == (src_extent == dst_extent):
            dims[-1] *= dst_extent
        else:
            dims.append(dst_extent)
            kept.append(src_extent == dst_extent)
    if size == 8 and kept[-1]:
        dims[-1] *= 2
    elif size == 8:
        dims.append(2)
        kept.append(True)
    elif const_rank == 4 and dims[0] == 1:
        del dims[0]
    return dims, kept


def leaf(size, src, dst, const_rank):
    """Return the branch, the number of helper calls, and the counts of one call."""
    lanes = 256 // min(size, 4)
    index_registers = 2 if size == 1 else 1
    if src == dst:
        return "copy", 1, {"data_copy": 1}
    if size != 8 and max(src) == 1:
        loops = -(-prod(dst) // lanes)
        return "duplicate", 1, {"load_brc": 1, "store_aligned": loops, "update_mask": loops}
    dims, kept = _normalise(size, src, dst, const_rank)
    rank = len(dims)
    dyn = "" if 2 <= const_rank <= 4 else "dyn_"
    if kept[-1]:
        ending, counts = _nlast(dims[-4:], rank, lanes, index_registers, dyn)
    else:
        ending, counts = _last(dims[-4:], rank, kept[-2], lanes, index_registers, dyn)
    if "store_unaligned" in counts:
        counts["store_unaligned_post"] = 1
    family = "nlast" if kept[-1] else "last"
    if rank <= 4:
        return f"{family}{rank}_{ending}", 1, counts
    name = f"{family}n_dyn_{ending.removeprefix('dyn_')}" if dyn else "nlast5_b64_gather"
    return name, prod(dims[:-4]), counts


def evaluate(frame):
    """Return the frame with the branch, every counter and the cycles added."""
    out = {name: [0] * len(frame) for name in ("branch", "helper_calls", *COUNTERS, "cycles")}
    branches = out["branch"]
    all_calls = out["helper_calls"]
    all_cycles = out["cycles"]
    queries = (frame[name].to_list() for name in ("dtype", "src", "dst", "const_rank"))
    for i, (dtype, src, dst, const_rank) in enumerate(zip(*queries, strict=True)):
        size = SIZES[dtype]
        branches[i], calls, counts = leaf(size, src, dst, const_rank)
        prices = PRICES[size]
        latency = 0
        issue = 0
        for name, count in counts.items():
            out[name][i] = count = count * calls
            if count and name in prices:
                wait, throughput = prices[name]
                issue += throughput * count
                if wait > latency:
                    latency = wait
        all_calls[i] = calls
        all_cycles[i] = 20 + latency + issue
    return frame.hstack(pl.DataFrame(out))
