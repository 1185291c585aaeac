"""The queries that the device would get wrong without a word, and the status of each."""

from collections.abc import Sequence

from tilewright.kernels.arithmetic import choose, maximum
from tilewright.kernels.broadcast.shape import HELPER_RANK, MAX_LANES, RUN_TIME_RANK, Axes
from tilewright.kernels.jit import formula
from tilewright.kernels.status import OK, StatusTable

MAX_RANK = 9
MAX_UINT16 = 2**16 - 1  # the device casts extents, strides and loop counts to 16 bits
MAX_PRICE = 1_000_000  # cycles; keeps the cost of the largest Broadcast far inside int64

STATUSES = StatusTable()
DTYPE = STATUSES.add("dtype", "not an integer of 8 to 64 bits, float16, bfloat16 or float32")
RANK = STATUSES.add("rank", f"src and dst differ in rank, or it is not 1 to {MAX_RANK}")
CONST_RANK = STATUSES.add("const_rank", "neither -1 nor the rank")
SHAPE = STATUSES.add("shape", "a dst extent is below 1, or a src extent is neither 1 nor dst's")
ELEMENTS = STATUSES.add("elements", f"the normalised shape has over {MAX_LANES:,} elements")
DUPLICATE_LOOPS = STATUSES.add(
    "duplicate_loops", f"the duplicate leaf would loop over {MAX_UINT16:,} times"
)
EXTENT = STATUSES.add("extent", f"a normalised extent is over {MAX_UINT16:,}")
STRIDE = STATUSES.add(
    "stride", f"the source stride of one of the last four axes is over {MAX_UINT16:,}"
)
HEAD = STATUSES.add("vf_head_cycles", f"not from 0 to {MAX_PRICE:,}")


@formula
def check_query(element_bytes: int, src: Sequence[int], dst: Sequence[int], const_rank: int) -> int:
    if element_bytes < 1:
        return DTYPE
    if len(src) != len(dst) or not 1 <= len(dst) <= MAX_RANK:
        return RANK
    if const_rank != RUN_TIME_RANK and const_rank != len(dst):
        return CONST_RANK
    return OK


@formula
def check_axes(axes: Axes) -> int:
    """The 16-bit limits of every leaf but `copy` and `duplicate`."""
    longest = maximum(maximum(axes.d0, axes.d1), maximum(axes.d2, axes.d3))
    if maximum(axes.longest_outer, longest) > MAX_UINT16:
        return EXTENT
    # A kept axis strides over the kept extents to its right. It takes two of them to be too long,
    # and with a stretched axis somewhere that makes four axes.
    if axes.rank < HELPER_RANK:
        return OK
    stride1 = choose(axes.kept2, axes.d2, 1) * choose(axes.kept3, axes.d3, 1)
    stride0 = choose(axes.kept1, axes.d1, 1) * stride1
    widest = choose(axes.kept0, stride0, choose(axes.kept1, stride1, 0))
    return STRIDE if widest > MAX_UINT16 else OK
