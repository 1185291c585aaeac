"""One attention problem: all that does not depend on the tile."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import (
    ABSENT,
    OK,
    any_overflows,
    first_false,
    groups,
    pieces,
    real,
)
from tilewright.kernels.attention.analytic import Sizes, untiled_counts
from tilewright.kernels.attention.hardware import OVERFLOW, PROBLEM, Tpu
from tilewright.kernels.jit import formula
from tilewright.kernels.softmax import operations

MAX_SIZE = 2**61
"""Any larger size, or count of query rows, makes some count overflow."""


class Problem(NamedTuple):
    status: int
    chip: Tpu
    sizes: Sizes
    q_len: int
    span: int
    """The rows that share one K and V. No tile crosses from one span to the next."""
    qk_groups: int
    v_groups: int
    causal: bool
    zigzag: bool
    weight: float
    """No count exceeds this times `(rows + tile_q) * (kv_len + tile_k)`."""


@formula
def problem(
    tpu: Tpu,
    batch: int,
    q_len: int,
    kv_len: int,
    qk_dim: int,
    v_dim: int,
    out_bytes: int,
    kv_group: int,
    causal: bool,
    zigzag: bool,
) -> Problem:
    chip, is_pooled = tpu, kv_group == ABSENT
    checks = (
        batch >= 1,
        q_len >= 1,
        kv_len >= 1,
        qk_dim >= 1,
        v_dim >= 1,
        out_bytes == 2 or out_bytes == 4,
        is_pooled or (kv_group >= 1 and batch % kv_group == 0),
    )
    status = chip.status or first_false(checks, PROBLEM)
    if status == OK:
        is_huge = max(real(batch) * real(q_len), real(max(kv_len, qk_dim, v_dim))) > MAX_SIZE
        sizes = Sizes(pieces(batch * q_len, chip.cores), kv_len, qk_dim, v_dim, out_bytes)
        if is_huge or any_overflows(
            untiled_counts(1, chip, sizes), untiled_counts(1.0, chip, sizes)
        ):
            status = OVERFLOW
    if status != OK:
        return Problem(status, chip, Sizes(1, 1, 1, 1, 2), 1, 1, 1, 1, False, False, 1.0)

    span = sizes.rows if is_pooled else kv_group * q_len
    qk_groups, v_groups = groups(qk_dim, chip.cube_depth), groups(v_dim, chip.cube_n)
    per_score = operations(1, chip.eu_block) + 9 * chip.align_bytes
    per_score_too = real(qk_dim + v_dim + 44) * (2 * chip.in_bytes + 16)
    weight = real(chip.cores * chip.lanes) * (per_score + per_score_too)
    return Problem(status, chip, sizes, q_len, span, qk_groups, v_groups, causal, zigzag, weight)
