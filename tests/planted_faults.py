"""A small kernel library with a planted fault of each kind that the sanitizer finds.

Each operation takes `is_faulty`, which chooses between the fault and its corrected twin, and checks
the twin's result itself. The line on which a finding is due ends in a comment with its code.
"""

import numpy as np
import triton
import triton.language as tl

FAULTS = {}
"""The code of the finding for each operation."""


def planted(code):
    def register(operation):
        FAULTS[operation] = code
        return operation

    return register


def floats(count):
    return np.arange(1, count + 1, dtype="float32")


@triton.jit
def _read_slot(pool, slots, out, WIDTH: tl.constexpr, IS_FAULTY: tl.constexpr):
    slot = tl.load(slots)
    i = tl.arange(0, 8)
    if IS_FAULTY:
        row = tl.load(pool + slot * WIDTH + i)  # overflow
    else:
        row = tl.load(pool + slot.to(tl.int64) * WIDTH + i, mask=slot < 2, other=0.0)
    tl.store(out + i, row)


@planted("overflow")
def read_a_slot_beyond_the_pool(is_faulty):
    out = floats(8)
    _read_slot[(1,)](floats(2 * 4096), np.array([2**20], "int32"), out, 4096, is_faulty)
    assert is_faulty or not out.any()


@triton.jit
def _sum(x, out, n, IS_FAULTY: tl.constexpr):
    i = tl.arange(0, 8)
    values = tl.load(x + i, mask=i < n)  # undefined
    if not IS_FAULTY:
        values = tl.where(i < n, values, 0.0)
    tl.store(out, tl.sum(values))


@planted("undefined")
def sum_a_partial_block(is_faulty):
    out = floats(1)
    _sum[(1,)](np.ones(5, "float32"), out, 5, is_faulty)
    assert out[0] == 5


@triton.jit
def _add_next_row(x, out):
    i = tl.program_id(0) * 4 + tl.arange(0, 4)
    tl.store(out + i, tl.load(x + i) + tl.load(x + i + 4))  # race


@planted("race")
def add_the_next_row(is_faulty):
    x = floats(20)
    out = x if is_faulty else floats(16)
    _add_next_row[(4,)](x, out)
    assert is_faulty or out.tolist() == list(range(6, 38, 2))


@triton.jit
def _set_flag(flag, IS_FAULTY: tl.constexpr):
    tl.store(flag, 7 + tl.program_id(0) * IS_FAULTY)  # race


@planted("race")
def set_one_flag_from_every_program(is_faulty):
    flag = np.zeros(1, "int32")
    _set_flag[(3,)](flag, is_faulty)
    assert is_faulty or flag[0] == 7


@triton.jit
def _count(total, IS_FAULTY: tl.constexpr):
    if IS_FAULTY:
        tl.store(total, tl.load(total) + 1)  # race
    else:
        tl.atomic_add(total, 1)


@planted("race")
def count_the_programs(is_faulty):
    total = np.zeros(1, "int32")
    _count[(5,)](total, is_faulty)
    assert is_faulty or total[0] == 5


@triton.jit
def _scatter(x, places, out):
    i = tl.arange(0, 4)
    tl.store(out + tl.load(places + i), tl.load(x + i))  # collision


@planted("collision")
def scatter_with_a_repeated_index(is_faulty):
    out = np.zeros(4, "float32")
    x = np.array([1, 2, 3 if is_faulty else 2, 4], "float32")
    _scatter[(1,)](x, np.array([3, 1, 1, 0]), out)
    assert is_faulty or out.tolist() == [4, 2, 0, 1]


@triton.jit
def _reverse(x, scratch, out, IS_FAULTY: tl.constexpr):
    i = tl.arange(0, 1024)
    tl.store(scratch + i, tl.load(x + i))
    if not IS_FAULTY:
        tl.debug_barrier()
    tl.store(out + i, tl.load(scratch + 1023 - i))  # barrier


@planted("barrier")
def reverse_through_scratch_memory(is_faulty):
    out, scratch = np.zeros((2, 1024), "float32")
    _reverse[(1,)](floats(1024), scratch, out, is_faulty)
    assert out.tolist() == list(range(1024, 0, -1))


@triton.jit
def _copy_aligned(x, out, start):
    i = tl.arange(0, 128)
    aligned = tl.multiple_of(x + start, 512)  # hint
    tl.store(out + i, tl.load(aligned + i))


@planted("hint")
def declare_a_pointer_aligned(is_faulty):
    out = floats(128)
    start = 3 if is_faulty else 128
    _copy_aligned[(1,)](floats(256), out, start)
    assert out[0] == start + 1


@triton.jit
def _copy_contiguous(x, out, stride):
    i = tl.arange(0, 16)
    offsets = tl.max_contiguous(i * stride + 2, 16)  # hint
    tl.store(out + i, tl.load(x + offsets))


@planted("hint")
def declare_offsets_contiguous(is_faulty):
    out = floats(16)
    _copy_contiguous[(1,)](floats(64), out, 2 if is_faulty else 1)
    assert out[1] == (5 if is_faulty else 4)


@triton.jit
def _copy_at(x, out, offset):
    tl.assume(offset > 0)  # hint
    tl.store(out, tl.load(x + offset))


@planted("hint")
def assume_a_positive_offset(is_faulty):
    out = floats(1)
    _copy_at[(1,)](floats(4), out, 0 if is_faulty else 2)
    assert out[0] == (1 if is_faulty else 3)


@triton.jit
def _number(out):  # launch
    program = tl.program_id(0) + tl.program_id(2)
    tl.store(out + program, program)


@planted("launch")
def launch_a_tall_grid(is_faulty):
    out = np.zeros(65_538, "int32")
    _number[(1, 1, out.size) if is_faulty else (out.size,)](out)
    assert out[-1] == 65_537


@triton.jit
def _copy_block(x, out, row_stride):
    block = tl.make_tensor_descriptor(x, [8, 8], [row_stride, 1], [8, 8])
    i = tl.arange(0, 8)
    tl.store(out + i[:, None] * 8 + i, block.load([0, 0]))  # launch


@planted("launch")
def copy_rows_with_a_descriptor(is_faulty):
    triton.set_allocator(lambda size, alignment, stream: np.empty(size, "uint8"))
    out = floats(64)
    stride = 9 if is_faulty else 12
    _copy_block[(1,)](floats(96), out, stride)
    assert out[8] == stride + 1


@triton.autotune([triton.Config({"BLOCK": 1}), triton.Config({"BLOCK": 2})], key=[])
@triton.jit
def _double(x, out, n, IS_FAULTY: tl.constexpr, BLOCK: tl.constexpr):  # config
    lanes = tl.arange(0, BLOCK)
    i = tl.program_id(0) * BLOCK + lanes
    mask = (lanes if IS_FAULTY else i) < n
    tl.store(out + i, 2 * tl.load(x + i, mask=mask), mask=mask)


@planted("config")
def double_under_each_config(is_faulty):
    out = np.zeros(4, "float32")
    _double[lambda meta: (triton.cdiv(3, meta["BLOCK"]),)](floats(4), out, 3, is_faulty)
    assert out.tolist() == [2, 4, 6, 0]
