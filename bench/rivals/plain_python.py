"""The Broadcast closed forms as a careful person would write them in Python, with no checks.

Each leaf returns only the counters that it uses, and only those are priced and stored.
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


def _gather2(p, last, v, z, kept):
    stores, one = -(-p // (v // last)), p * last < v
    if kept and last % (v // 8) == 0:
        counts = {"create_mask": 1, "offset_load": 1, "gather_block": 1, "store_aligned": stores}
        counts["update_mask"] = 1 if one else 2
        return "gatherb_one" if one else "gatherb_two", counts
    counts = {"gen_create_mask": z, "gen_arange": z, "gen_duplicate": z, "gen_div": z}
    counts.update(gen_store=z, idx_create_mask=1, idx_load=z, idx_gather=z, deinterleave=z - 1)
    if kept:
        counts.update(gen_mul=z, gen_sub=z)
    if one:
        counts.update(store_aligned=1, update_mask=1)
        return "gather_one", counts
    counts["store_unaligned"] = stores
    if not kept:
        counts.update(idx_duplicate=1, idx_muls=stores - 1, idx_add=z * (stores - 1), idx_adds=z)
        counts.update(idx_gather=z * stores, deinterleave=(z - 1) * stores)
    return "gather_two", counts


def _gather(d, v, z):
    n, j = len(d), 0
    while (inner := prod(d[j + 1 :])) >= v:
        j += 1
    a, b = (1, 1) if j == 0 else (1, d[0]) if j == 1 else (d[0], d[1])
    stores = a * b * (d[j] // (v // inner) + 1)
    updates = stores + a * b + (a if n == 4 else 0)
    counts = {"gen_create_mask": 1, "idx_create_mask": 1, "gen_arange": z, "gen_store": z}
    counts.update(idx_load=z, gen_duplicate=2 * n, gen_div=z * n, gen_sub=z * n)
    counts.update(gen_mul=z * (n + 1), gen_mul_add_dst=z * (n - 1), idx_duplicate=n - 1)
    counts.update(idx_muls=updates, idx_add=z * updates, idx_gather=z * stores)
    counts.update(deinterleave=(z - 1) * stores, store_unaligned=stores)
    return "gather", counts


def _last(d, n, before_kept, v, z, dyn):
    last, p, rows, aligned = d[-1], d[-2], prod(d[:-1]), d[-1] % (v // 8) == 0
    if n <= 4:
        whole = before_kept and p % 8 == 0 and (n == 4 or p * last > v // 2)
        if last == v // 8 and z == 1 and (n == 2 or whole):
            groups = rows // p * -(-p // 8)
            name = "e2b" if n != 3 else "e2b_gt_vl" if p * last > v else "e2b_le_vl"
            masks = 1 if name == "e2b_le_vl" else groups
            return name, {"load_e2b": groups, "store_aligned": groups, "update_mask": masks}
        if last < v // 2 and (n < 4 or z == 1):
            return _gather2(p, last, v, z, False) if n == 2 else _gather(d, v, z)
    if last <= v:
        if aligned and 2 < n <= 4:
            return "le_vl_aligned", {"load_brc": rows, "store_aligned": rows, "update_mask": 1}
        name = dyn + "le_vl_unaligned" if n > 2 else "le_vl_unaligned"
        return name, {"load_brc": rows, "store_unaligned": rows}
    if aligned and n <= 4:
        stores = rows * -(-last // v)
        loads, masks = (stores, stores // d[1]) if n == 4 else (rows, stores)
        counts = {"load_brc": loads, "store_aligned": stores, "update_mask": masks}
        return "gt_vl_aligned", counts | {"create_mask": 1}
    return dyn + "gt_vl_unaligned", {"load_brc": rows, "store_unaligned": rows * (last // v + 1)}


def _nlast(d, n, v, z, dyn):
    last, p, rows, aligned = d[-1], d[-2], prod(d[:-1]), d[-1] % (v // 8) == 0
    if last < v // 2 and (n < 4 or z == 1):
        return _gather2(p, last, v, z, True) if n == 2 else _gather(d, v, z)
    if last <= v:
        if aligned and n >= 4:
            return "le_vl_aligned", {"load_aligned": rows, "store_aligned": rows, "update_mask": 1}
        counts = (
            {"load_aligned": 1} if n == 2 else {"load_unaligned_pre": rows, "load_unaligned": rows}
        )
        counts.update(store_unaligned=rows, update_mask=1)
        return dyn + "le_vl_unaligned" if n >= 4 else "le_vl_unaligned", counts
    if aligned:
        per_row = -(-last // v)
        counts = {"load_aligned": rows * per_row, "store_aligned": rows * per_row, "create_mask": 1}
        if n <= 4 and last % v == 0 and (n > 2 or p > 8):
            return "gt_vl_aligned_vl", counts | {"load_aligned": per_row} if n == 2 else counts
        return "gt_vl_aligned_block", counts | {"update_mask": d[n >= 4] * per_row}
    pieces = rows * (last // v + 1)
    if n == 2 and not dyn:
        return "gt_vl_unaligned", {"load_aligned": pieces - rows + 1, "store_unaligned": pieces}
    counts = {"load_unaligned_pre": rows, "load_unaligned": pieces, "store_unaligned": pieces}
    return dyn + "gt_vl_unaligned", counts


def _normalise(size, src, dst, const_rank):
    d, kept, folds = [], [], const_rank == -1 or const_rank > 4
    for a, b in zip(src, dst, strict=True):
        if folds and kept and kept[-1] == (a == b):
            d[-1] *= b
        else:
            d.append(b)
            kept.append(a == b)
    if size == 8 and kept[-1]:
        d[-1] *= 2
    elif size == 8:
        d.append(2)
        kept.append(True)
    elif const_rank == 4 and d[0] == 1:
        del d[0]
    return d, kept


def leaf(size, src, dst, const_rank):
    """The branch, its calls, and the counts of one call."""
    v, z = 256 // min(size, 4), 2 if size == 1 else 1
    if src == dst:
        return "copy", 1, {"data_copy": 1}
    if size != 8 and max(src) == 1:
        loops = -(-prod(dst) // v)
        return "duplicate", 1, {"load_brc": 1, "store_aligned": loops, "update_mask": loops}
    d, kept = _normalise(size, src, dst, const_rank)
    n, dyn = len(d), "" if 2 <= const_rank <= 4 else "dyn_"
    if kept[-1]:
        ending, counts = _nlast(d[-4:], n, v, z, dyn)
    else:
        ending, counts = _last(d[-4:], n, kept[-2], v, z, dyn)
    if "store_unaligned" in counts:
        counts["store_unaligned_post"] = 1
    family = "nlast" if kept[-1] else "last"
    if n <= 4:
        return f"{family}{n}_{ending}", 1, counts
    name = f"{family}n_dyn_{ending.removeprefix('dyn_')}" if dyn else "nlast5_b64_gather"
    return name, prod(d[:-4]), counts


def evaluate(frame):
    """Frame to frame, with every counter."""
    out = {name: [0] * len(frame) for name in ("branch", "helper_calls", *COUNTERS, "cycles")}
    branches, all_calls, all_cycles = out["branch"], out["helper_calls"], out["cycles"]
    queries = (frame[name].to_list() for name in ("dtype", "src", "dst", "const_rank"))
    for i, (dtype, src, dst, const_rank) in enumerate(zip(*queries, strict=True)):
        size = SIZES[dtype]
        branches[i], calls, counts = leaf(size, src, dst, const_rank)
        prices, latency, issue = PRICES[size], 0, 0
        for name, count in counts.items():
            out[name][i] = count = count * calls
            if count and name in prices:
                wait, throughput = prices[name]
                issue += throughput * count
                latency = wait if wait > latency else latency
        all_calls[i], all_cycles[i] = calls, 20 + latency + issue
    return frame.hstack(pl.DataFrame(out))
