"""One attention problem: all that does not depend on the tile."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import ABSENT, any_overflows, groups, pieces, real
from tilewright.kernels.attention import statuses
from tilewright.kernels.attention.analytic import Sizes, untiled_counts
from tilewright.kernels.attention.hardware import Tpu
from tilewright.kernels.jit import formula
from tilewright.kernels.softmax import operations
from tilewright.kernels.status import OK

MAX_SIZE = 2**61
"""Any larger size, or count of query rows, makes some count overflow."""


class AttentionInputs(NamedTuple):
    """The problem of a row, not yet checked. `kv_group` may be absent."""

    batch: int
    q_len: int
    kv_len: int
    qk_dim: int
    v_dim: int
    out_bytes: int
    kv_group: int
    causal: bool
    zigzag: bool


STAND_IN = AttentionInputs(
    batch=1,
    q_len=1,
    kv_len=1,
    qk_dim=1,
    v_dim=1,
    out_bytes=2,
    kv_group=ABSENT,
    causal=False,
    zigzag=False,
)
"""It replaces an invalid problem, so that the arithmetic is safe to run."""


class AttentionProblem(NamedTuple):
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
def core_sizes(chip: Tpu, given: AttentionInputs) -> Sizes:
    return Sizes(
        rows=pieces(given.batch * given.q_len, chip.cores),
        kv_len=given.kv_len,
        qk_dim=given.qk_dim,
        v_dim=given.v_dim,
        out_bytes=given.out_bytes,
    )


@formula
def check_problem(chip: Tpu, given: AttentionInputs) -> int:
    if given.batch < 1:
        return statuses.BAD_BATCH
    if given.q_len < 1:
        return statuses.BAD_Q_LEN
    if given.kv_len < 1:
        return statuses.BAD_KV_LEN
    if given.qk_dim < 1:
        return statuses.BAD_QK_DIM
    if given.v_dim < 1:
        return statuses.BAD_V_DIM
    if given.out_bytes != 2 and given.out_bytes != 4:
        return statuses.BAD_OUT_BYTES
    if given.kv_group != ABSENT and (given.kv_group < 1 or given.batch % given.kv_group != 0):
        return statuses.BAD_KV_GROUP
    longest = max(given.kv_len, given.qk_dim, given.v_dim)
    if max(real(given.batch) * real(given.q_len), real(longest)) > MAX_SIZE:
        return statuses.OVERFLOW
    sizes = core_sizes(chip, given)
    if any_overflows(untiled_counts(1, chip, sizes), untiled_counts(1.0, chip, sizes)):
        return statuses.OVERFLOW
    return OK


@formula
def problem(tpu: Tpu, problem_inputs: AttentionInputs) -> AttentionProblem:
    chip = tpu
    status = chip.status or check_problem(chip, problem_inputs)
    given = problem_inputs if status == OK else STAND_IN
    sizes = core_sizes(chip, given)
    span = sizes.rows if given.kv_group == ABSENT else given.kv_group * given.q_len
    per_score = operations(1, chip.eu_block) + 9 * chip.align_bytes
    per_score_too = real(given.qk_dim + given.v_dim + 44) * (2 * chip.in_bytes + 16)
    return AttentionProblem(
        status=status,
        chip=chip,
        sizes=sizes,
        q_len=given.q_len,
        span=span,
        qk_groups=groups(given.qk_dim, chip.cube_depth),
        v_groups=groups(given.v_dim, chip.cube_n),
        causal=given.causal,
        zigzag=given.zigzag,
        weight=real(chip.cores * chip.lanes) * (per_score + per_score_too),
    )
