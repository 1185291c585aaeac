"""An attention problem: its inputs, their checks, and the values that do not depend on the tile."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import ABSENT, any_overflows, cdiv, cdiv_shift, to_float
from tilewright.kernels.attention import statuses
from tilewright.kernels.attention.analytic import CoreSizes, untiled_counts
from tilewright.kernels.attention.hardware import TIU_FILL_CYCLES, Tpu
from tilewright.kernels.jit import formula
from tilewright.kernels.softmax import softmax_operations
from tilewright.kernels.status import OK

MAX_SIZE = 2**61
"""The limit on any size and on the number of query rows. Beyond it, some count must overflow."""


class AttentionInputs(NamedTuple):
    """The problem columns of a row, before they are checked."""

    batch: int
    """The number of requests times the number of query heads."""
    q_len: int
    kv_len: int
    qk_dim: int
    v_dim: int
    out_bytes: int
    kv_group: int
    """The query heads that share one K and V, or ABSENT if all of a core's rows share them."""
    causal: bool
    zigzag: bool
    """Whether the analytic model applies its discount for a causal prefill."""


PLACEHOLDER_INPUTS = AttentionInputs(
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
"""The inputs that replace invalid ones, so that the later arithmetic is safe."""


class AttentionProblem(NamedTuple):
    """A checked problem on a checked chip."""

    status: int
    chip: Tpu
    sizes: CoreSizes
    q_len: int
    span: int
    """The number of consecutive query rows that share one K and V. No tile crosses two spans."""
    qk_groups: int
    """The steps in which the matrix unit covers `qk_dim`, which is the depth of QK^T."""
    v_groups: int
    """The steps in which the matrix unit covers `v_dim`, which is the width of PV."""
    causal: bool
    zigzag: bool
    max_count_per_score: float
    """No count of the model exceeds this times `(rows + tile_q) * (kv_len + tile_k)`."""


@formula
def core_sizes(chip: Tpu, inputs: AttentionInputs) -> CoreSizes:
    """Pool the query rows of all heads, and return the sizes of one core's even share."""
    return CoreSizes(
        rows=cdiv(inputs.batch * inputs.q_len, chip.cores),
        kv_len=inputs.kv_len,
        qk_dim=inputs.qk_dim,
        v_dim=inputs.v_dim,
        out_bytes=inputs.out_bytes,
    )


@formula
def check_problem(chip: Tpu, inputs: AttentionInputs) -> int:
    """Return the status of the first invalid input, OVERFLOW if the problem is too large, or OK."""
    if inputs.batch < 1:
        return statuses.BAD_BATCH
    if inputs.q_len < 1:
        return statuses.BAD_Q_LEN
    if inputs.kv_len < 1:
        return statuses.BAD_KV_LEN
    if inputs.qk_dim < 1:
        return statuses.BAD_QK_DIM
    if inputs.v_dim < 1:
        return statuses.BAD_V_DIM
    if inputs.out_bytes != 2 and inputs.out_bytes != 4:
        return statuses.BAD_OUT_BYTES
    if inputs.kv_group != ABSENT and (inputs.kv_group < 1 or inputs.batch % inputs.kv_group != 0):
        return statuses.BAD_KV_GROUP

    longest = max(inputs.kv_len, inputs.qk_dim, inputs.v_dim)
    query_rows = to_float(inputs.batch) * to_float(inputs.q_len)
    if max(query_rows, to_float(longest)) > MAX_SIZE:
        return statuses.OVERFLOW
    sizes = core_sizes(chip, inputs)
    if any_overflows(untiled_counts(1, chip, sizes), untiled_counts(1.0, chip, sizes)):
        return statuses.OVERFLOW
    return OK


@formula
def max_count_per_score(chip: Tpu, inputs: AttentionInputs) -> float:
    """Return a loose upper bound on what one score adds to any count of the model.

    The bound lets nearly every row skip the exact overflow check. It allows for the worst padding,
    in which a score has a tile to itself, and for counts that are summed over the cores.
    """
    tile_buffers = 9  # Q, K, V, two for the scores and four for the output.
    padding = softmax_operations(1, chip.eu_block) + tile_buffers * chip.align_bytes
    # Each element of a head dimension, and each cycle of pipeline fill, adds at most this much.
    count_per_element = 2 * chip.in_bytes + 16
    products = to_float(inputs.qk_dim + inputs.v_dim + TIU_FILL_CYCLES) * count_per_element
    return to_float(chip.cores * chip.lanes) * (padding + products)


@formula
def problem(tpu: Tpu, problem_inputs: AttentionInputs) -> AttentionProblem:
    """Check a problem, and derive the values that all of its tiles share."""
    status = tpu.status
    if status == OK:
        status = check_problem(tpu, problem_inputs)
    inputs = problem_inputs if status == OK else PLACEHOLDER_INPUTS

    sizes = core_sizes(tpu, inputs)
    span = sizes.rows if inputs.kv_group == ABSENT else inputs.kv_group * inputs.q_len
    return AttentionProblem(
        status=status,
        chip=tpu,
        sizes=sizes,
        q_len=inputs.q_len,
        span=span,
        qk_groups=cdiv_shift(inputs.qk_dim, tpu.cube_depth),
        v_groups=cdiv_shift(inputs.v_dim, tpu.cube_n),
        causal=inputs.causal,
        zigzag=inputs.zigzag,
        max_count_per_score=max_count_per_score(tpu, inputs),
    )
