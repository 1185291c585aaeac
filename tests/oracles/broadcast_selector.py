"""An oracle for Broadcast's choice of leaf and its limits, built on lists and decision tables.

A decision table is a list of conditions with their variants, of which the first that holds wins.
`size` is always the size of an element in bytes.
"""

from itertools import groupby
from math import prod
from typing import NamedTuple

BYTES = {
    "int8": 1,
    "uint8": 1,
    "int16": 2,
    "uint16": 2,
    "float16": 2,
    "bfloat16": 2,
    "int32": 4,
    "uint32": 4,
    "float32": 4,
    "int64": 8,
    "uint64": 8,
}
LANES = {1: 256, 2: 128, 4: 64, 8: 64}
"""The lanes of a register, by the size of an element."""
MAX_UINT16 = 65535


class OracleAxis(NamedTuple):
    extent: int
    is_stretched: bool


def normalise(size, src, dst, const_rank):
    """Return the axes on which the device routine works."""
    axes = [
        OracleAxis(extent, is_stretched=source == 1 and extent != 1)
        for source, extent in zip(src, dst, strict=True)
    ]
    if const_rank == -1 or const_rank > 4:
        runs = groupby(axes, key=lambda axis: axis.is_stretched)
        axes = [OracleAxis(prod(axis.extent for axis in run), kind) for kind, run in runs]

    if size == 8 and src != dst:
        if axes[-1].is_stretched:
            axes.append(OracleAxis(2, is_stretched=False))
        else:
            axes[-1] = OracleAxis(2 * axes[-1].extent, is_stretched=False)

    if const_rank == 4 and size != 8 and axes[0].extent == 1:
        return axes[1:]
    return axes


def _is_aligned(length, size):
    """Return whether `length` lanes fill whole blocks of 32 bytes."""
    return length * min(size, 4) % 32 == 0


def _last_tables(axes, size, dyn):
    """Return the decision table of each rank for a stretched last axis."""
    rows = axes[-2].extent
    length = axes[-1].extent
    lanes = LANES[size]
    is_aligned = _is_aligned(length, size)
    is_narrow = 2 * length < lanes
    is_one_block = length * size == 32 and size != 1
    has_groups_of_8 = is_one_block and rows % 8 == 0 and not axes[-2].is_stretched

    short_rows = [
        (length <= lanes and is_aligned, "le_vl_aligned"),
        (length <= lanes, f"{dyn}le_vl_unaligned"),
    ]
    long_rows = [(is_aligned, "gt_vl_aligned"), (True, f"{dyn}gt_vl_unaligned")]
    return {
        2: [
            (is_one_block, "e2b"),
            (is_narrow and rows * length < lanes, "gather_one"),
            (is_narrow, "gather_two"),
            (length <= lanes, "le_vl_unaligned"),
            *long_rows,
        ],
        3: [
            (has_groups_of_8 and rows * length > lanes, "e2b_gt_vl"),
            (has_groups_of_8 and 2 * rows * length > lanes, "e2b_le_vl"),
            (is_narrow, "gather"),
            *short_rows,
            *long_rows,
        ],
        4: [(has_groups_of_8, "e2b"), (is_narrow and size != 1, "gather"), *short_rows, *long_rows],
        "n": [(length <= lanes, "dyn_le_vl_unaligned"), (True, "dyn_gt_vl_unaligned")],
    }


def _nlast_tables(axes, size, dyn):
    """Return the decision table of each rank for a kept last axis."""
    rows = axes[-2].extent
    length = axes[-1].extent
    lanes = LANES[size]
    is_aligned = _is_aligned(length, size)
    is_narrow = 2 * length < lanes

    short_rows = [
        (is_narrow and size != 1, "gather"),
        (length <= lanes and is_aligned, "le_vl_aligned"),
        (length <= lanes, f"{dyn}le_vl_unaligned"),
    ]
    whole_registers = (length % lanes == 0, "gt_vl_aligned_vl")
    long_rows = [(is_aligned, "gt_vl_aligned_block"), (True, f"{dyn}gt_vl_unaligned")]
    return {
        2: [
            (is_narrow and is_aligned and rows * length < lanes, "gatherb_one"),
            (is_narrow and is_aligned, "gatherb_two"),
            (is_narrow and rows * length < lanes, "gather_one"),
            (is_narrow, "gather_two"),
            (length <= lanes, "le_vl_unaligned"),
            (length % lanes == 0 and rows > 8, "gt_vl_aligned_vl"),
            *long_rows,
        ],
        3: [
            (is_narrow, "gather"),
            (length <= lanes, "le_vl_unaligned"),
            whole_registers,
            *long_rows,
        ],
        4: [*short_rows, whole_registers, *long_rows],
        "n": [
            (holds, "dyn_" + variant.removeprefix("dyn_"))
            for holds, variant in [*short_rows, *long_rows]
        ],
    }


def leaf(size, src, dst, const_rank):
    """Return the name of the leaf that a legal query takes."""
    if src == dst:
        return "copy"
    if prod(src) == 1 and size != 8:
        return "duplicate"

    axes = normalise(size, src, dst, const_rank)
    is_fixed = const_rank in (2, 3, 4)
    if len(axes) > 4 and is_fixed:
        return "nlast5_b64_gather"

    rank = len(axes) if len(axes) <= 4 else "n"
    dyn = "" if is_fixed else "dyn_"
    if axes[-1].is_stretched:
        family = f"last{rank}"
        table = _last_tables(axes, size, dyn)[rank]
    else:
        family = f"nlast{rank}"
        table = _nlast_tables(axes, size, dyn)[rank]
    variant = next(variant for holds, variant in table if holds)
    return f"{family}_{variant}"


def _source_strides(axes):
    """Yield the source stride of each kept axis."""
    for position, axis in enumerate(axes):
        if not axis.is_stretched:
            yield prod(later.extent for later in axes[position + 1 :] if not later.is_stretched)


def status(dtype, src, dst, const_rank):
    """Return the first limit that a query breaks, or "ok"."""
    if dtype not in BYTES:
        return "dtype"
    if len(src) != len(dst) or len(dst) not in range(1, 10):
        return "rank"
    if const_rank not in (-1, len(dst)):
        return "const_rank"
    for source, extent in zip(src, dst, strict=True):
        if extent < 1 or source not in (1, extent):
            return "shape"

    size = BYTES[dtype]
    axes = normalise(size, src, dst, const_rank)
    if prod(axis.extent for axis in axes) >= 2**31:
        return "elements"
    name = leaf(size, src, dst, const_rank)
    if name == "copy":
        return "ok"
    if name == "duplicate":
        loops = len(range(0, prod(dst), LANES[size]))
        return "duplicate_loops" if loops > MAX_UINT16 else "ok"
    if any(axis.extent > MAX_UINT16 for axis in axes):
        return "extent"
    if any(stride > MAX_UINT16 for stride in _source_strides(axes[-4:])):
        return "stride"
    return "ok"
