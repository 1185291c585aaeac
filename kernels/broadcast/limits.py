"""The rules that a Broadcast row can break.

The device does not check most of these limits, and silently gives a wrong result beyond them.
"""

from collections.abc import Sequence

from tilewright.kernels.arithmetic import choose, maximum
from tilewright.kernels.broadcast.shape import HELPER_RANK, MAX_LANES, RUN_TIME_RANK, Axes
from tilewright.kernels.jit import formula
from tilewright.kernels.status import OK, StatusTable

MAX_RANK = 9
MAX_UINT16 = 2**16 - 1
"""The limit on extents, strides and loop counts, which the device casts to 16 bits."""
MAX_PRICE = 1_000_000
"""The limit in cycles on any price. It keeps the cost of the largest Broadcast far inside int64."""

STATUSES = StatusTable()
BAD_DTYPE = STATUSES.add(
    "dtype", "must be an integer type of 8 to 64 bits, float16, bfloat16 or float32"
)
BAD_RANK = STATUSES.add("rank", f"src and dst must have the same rank, from 1 to {MAX_RANK}")
BAD_CONST_RANK = STATUSES.add("const_rank", "must be -1 or the rank of the shapes")
BAD_SHAPE = STATUSES.add(
    "shape", "each dst extent must be at least 1, and each src extent must equal it or be 1"
)
TOO_MANY_ELEMENTS = STATUSES.add(
    "elements", f"the normalised shape has more than {MAX_LANES:,} elements"
)
TOO_MANY_DUPLICATE_LOOPS = STATUSES.add(
    "duplicate_loops", f"the duplicate leaf would loop more than {MAX_UINT16:,} times"
)
EXTENT_TOO_LONG = STATUSES.add(
    "extent", f"an extent of the normalised shape exceeds {MAX_UINT16:,}"
)
STRIDE_TOO_LONG = STATUSES.add(
    "stride", f"the source stride of one of the last four axes exceeds {MAX_UINT16:,}"
)
BAD_HEAD_CYCLES = STATUSES.add("vf_head_cycles", f"must be from 0 to {MAX_PRICE:,}")


@formula
def check_query(element_bytes: int, src: Sequence[int], dst: Sequence[int], const_rank: int) -> int:
    """Return the status for an unsupported dtype or an invalid rank, or OK."""
    if element_bytes < 1:
        return BAD_DTYPE
    if len(src) != len(dst) or not 1 <= len(dst) <= MAX_RANK:
        return BAD_RANK
    if const_rank != RUN_TIME_RANK and const_rank != len(dst):
        return BAD_CONST_RANK
    return OK


@formula
def check_axes(axes: Axes) -> int:
    """Return the status for an extent or a source stride that does not fit in 16 bits, or OK.

    These limits apply to every leaf but `copy` and `duplicate`.
    """
    longest = maximum(maximum(axes.d0, axes.d1), maximum(axes.d2, axes.d3))
    if maximum(axes.longest_outer, longest) > MAX_UINT16:
        return EXTENT_TOO_LONG

    # The source stride of a kept axis is the product of the kept extents to its right, and only a
    # product of two or more can be too long. With a stretched axis as well, that takes four axes.
    if axes.rank < HELPER_RANK:
        return OK
    stride1 = choose(axes.kept2, axes.d2, 1) * choose(axes.kept3, axes.d3, 1)
    stride0 = choose(axes.kept1, axes.d1, 1) * stride1
    longest_stride = choose(axes.kept0, stride0, choose(axes.kept1, stride1, 0))
    return STRIDE_TOO_LONG if longest_stride > MAX_UINT16 else OK
