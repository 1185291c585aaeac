"""Which leaf a Broadcast takes: lists of axes, and one decision table for each family."""

from itertools import groupby
from math import prod

BYTES = {"int8": 1, "uint8": 1, "int16": 2, "uint16": 2, "float16": 2, "bfloat16": 2}
BYTES |= {"int32": 4, "uint32": 4, "float32": 4, "int64": 8, "uint64": 8}
LANES = {1: 256, 2: 128, 4: 64, 8: 64}


def normalise(size, src, dst, const_rank):
    """A list of (extent, is_stretched)."""
    axes = [(d, s == 1 and d != 1) for s, d in zip(src, dst, strict=True)]
    if const_rank == -1 or const_rank > 4:
        axes = [(prod(d for d, _ in run), kind) for kind, run in groupby(axes, lambda a: a[1])]
    if size == 8 and src != dst:
        axes = [*axes, (2, False)] if axes[-1][1] else [*axes[:-1], (2 * axes[-1][0], False)]
    return axes[1:] if const_rank == 4 and size != 8 and axes[0][0] == 1 else axes


def _last_table(axes, size, dyn):
    (p, p_stretched), (last, _) = axes[-2:]
    v = LANES[size]
    aligned, one_block = last * min(size, 4) % 32 == 0, last * size == 32 and size != 1
    eights = one_block and p % 8 == 0 and not p_stretched
    long = [(aligned, "gt_vl_aligned"), (True, f"{dyn}gt_vl_unaligned")]
    short = [(last <= v and aligned, "le_vl_aligned"), (last <= v, f"{dyn}le_vl_unaligned")]
    return {
        2: [
            (one_block, "e2b"),
            (2 * last < v and p * last < v, "gather_one"),
            (2 * last < v, "gather_two"),
            (last <= v, "le_vl_unaligned"),
            *long,
        ],
        3: [
            (eights and p * last > v, "e2b_gt_vl"),
            (eights and 2 * p * last > v, "e2b_le_vl"),
            (2 * last < v, "gather"),
            *short,
            *long,
        ],
        4: [(eights, "e2b"), (2 * last < v and size != 1, "gather"), *short, *long],
        "n": [(last <= v, "dyn_le_vl_unaligned"), (True, "dyn_gt_vl_unaligned")],
    }


def _nlast_table(axes, size, dyn):
    (p, _), (last, _) = axes[-2:]
    v = LANES[size]
    aligned, narrow = last * min(size, 4) % 32 == 0, 2 * last < v
    whole = (last % v == 0, "gt_vl_aligned_vl")
    long = [(aligned, "gt_vl_aligned_block"), (True, f"{dyn}gt_vl_unaligned")]
    high = [
        (narrow and size != 1, "gather"),
        (last <= v and aligned, "le_vl_aligned"),
        (last <= v, f"{dyn}le_vl_unaligned"),
    ]
    return {
        2: [
            (narrow and aligned and p * last < v, "gatherb_one"),
            (narrow and aligned, "gatherb_two"),
            (narrow and p * last < v, "gather_one"),
            (narrow, "gather_two"),
            (last <= v, "le_vl_unaligned"),
            (last % v == 0 and p > 8, "gt_vl_aligned_vl"),
            *long,
        ],
        3: [(narrow, "gather"), (last <= v, "le_vl_unaligned"), whole, *long],
        4: [*high, whole, *long],
        "n": [(holds, "dyn_" + name.removeprefix("dyn_")) for holds, name in [*high, *long]],
    }


def leaf(size, src, dst, const_rank):
    if src == dst:
        return "copy"
    if prod(src) == 1 and size != 8:
        return "duplicate"
    axes = normalise(size, src, dst, const_rank)
    dyn = "" if const_rank in (2, 3, 4) else "dyn_"
    rank = len(axes) if len(axes) <= 4 else "n"
    if rank == "n" and not dyn:
        return "nlast5_b64_gather"
    family, table = ("last", _last_table) if axes[-1][1] else ("nlast", _nlast_table)
    return f"{family}{rank}_" + next(name for holds, name in table(axes, size, dyn)[rank] if holds)


def status(dtype, src, dst, const_rank):
    """The first limit broken."""
    if dtype not in BYTES:
        return "dtype"
    if len(src) != len(dst) or len(dst) not in range(1, 10):
        return "rank"
    if const_rank not in (-1, len(dst)):
        return "const_rank"
    if any(d < 1 or s not in (1, d) for s, d in zip(src, dst, strict=True)):
        return "shape"
    size = BYTES[dtype]
    axes, name = normalise(size, src, dst, const_rank), leaf(size, src, dst, const_rank)
    if prod(d for d, _ in axes) >= 2**31:
        return "elements"
    if name in ("copy", "duplicate"):
        too_long = name == "duplicate" and len(range(0, prod(dst), LANES[size])) > 65535
        return "duplicate_loops" if too_long else "ok"
    if any(d > 65535 for d, _ in axes):
        return "extent"
    for i, (_, stretched) in enumerate(tail := axes[-4:]):
        if not stretched and prod(d for d, other in tail[i + 1 :] if not other) > 65535:
            return "stride"
    return "ok"
