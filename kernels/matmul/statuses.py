"""The rules that a matmul row can break, in the order that they are checked."""

from tilewright.kernels.arithmetic import NOT_A_RATE
from tilewright.kernels.status import StatusTable

MAX_CAPACITY = 2**60
MAX_UNITS = 2**16
"""Of a count of cores or lanes, a rate in bytes a cycle, or a fixed cost in cycles."""
MAX_PASSES = 2**8
MAX_SIZE = 2**31 - 1
MAX_BASE = 2**16
MAX_EXTENT = 2**36
"""Of `core_m`, `core_n`, `base_k` and `k_l1`. With MAX_BASE, no count of one tile overflows."""
MAX_SCALE_STEPS = 127

_NOT_A_CAPACITY = "not from 1 to 2^60"
_NOT_UNITS = f"not from 1 to {MAX_UNITS:,}"
_NOT_A_COUNT = f"not from 0 to {MAX_UNITS:,}"
_NOT_A_SIZE = "not from 1 to 2^31 - 1"
_NOT_A_BASE = f"not from 1 to {MAX_BASE:,}"
_NOT_AN_EXTENT = "not from 1 to 2^36"

STATUSES = StatusTable()
BAD_L1_BYTES = STATUSES.add("l1_bytes", _NOT_A_CAPACITY)
BAD_L0A_BYTES = STATUSES.add("l0a_bytes", _NOT_A_CAPACITY)
BAD_L0B_BYTES = STATUSES.add("l0b_bytes", _NOT_A_CAPACITY)
BAD_L0C_BYTES = STATUSES.add("l0c_bytes", _NOT_A_CAPACITY)
BAD_UB_BYTES = STATUSES.add("ub_bytes", _NOT_A_CAPACITY)
BAD_BIAS_MAX_N = STATUSES.add("bias_max_n", _NOT_A_CAPACITY)
BAD_INT8_L0C_ROWS = STATUSES.add("int8_l0c_rows", _NOT_UNITS)
BAD_CORES = STATUSES.add("cores", _NOT_UNITS)
BAD_L2_RATE = STATUSES.add("l2_rate", _NOT_UNITS)
BAD_L0A_RATE = STATUSES.add("l0a_rate", _NOT_UNITS)
BAD_L0B_RATE = STATUSES.add("l0b_rate", _NOT_UNITS)
BAD_FIX_RATE = STATUSES.add("fix_rate", _NOT_UNITS)
BAD_UB_RATE = STATUSES.add("ub_rate", _NOT_UNITS)
BAD_VECTOR_LANES = STATUSES.add("vector_lanes", _NOT_UNITS)
BAD_LINE_BYTES = STATUSES.add("line_bytes", _NOT_UNITS)
BAD_FP32_PASSES = STATUSES.add("fp32_passes", f"not from 1 to {MAX_PASSES}")
BAD_LOAD_HEAD = STATUSES.add("load_head", _NOT_A_COUNT)
BAD_MTE1_HEAD = STATUSES.add("mte1_head", _NOT_A_COUNT)
BAD_CUBE_HEAD = STATUSES.add("cube_head", _NOT_A_COUNT)
BAD_FIX_HEAD = STATUSES.add("fix_head", _NOT_A_COUNT)
BAD_FREQUENCY = STATUSES.add("frequency_ghz", NOT_A_RATE)
BAD_DRAM_RATE = STATUSES.add("dram_gb_per_s", NOT_A_RATE)
BAD_LAUNCH = STATUSES.add("launch_us", "neither 0 nor from 1e-30 to 1e30")

BAD_M = STATUSES.add("m", _NOT_A_SIZE)
BAD_N = STATUSES.add("n", _NOT_A_SIZE)
BAD_K = STATUSES.add("k", _NOT_A_SIZE)
BAD_BATCH = STATUSES.add("batch", _NOT_A_SIZE)
BAD_OUT_BYTES = STATUSES.add("out_bytes", "not 1, 2 or 4")
BAD_VEC_OPS = STATUSES.add("vec_ops", _NOT_A_COUNT)
BAD_VEC_INPUTS = STATUSES.add("vec_inputs", f"{_NOT_A_COUNT}, or above 0 without vec_ops")

BAD_BASE_M = STATUSES.add("base_m", _NOT_A_BASE)
BAD_BASE_N = STATUSES.add("base_n", _NOT_A_BASE)
BAD_CORE_M = STATUSES.add("core_m", _NOT_AN_EXTENT)
BAD_CORE_N = STATUSES.add("core_n", _NOT_AN_EXTENT)
BAD_SPLIT_K = STATUSES.add("split_k_range", f"split_k is {_NOT_A_SIZE}")
BAD_BASE_K = STATUSES.add("base_k", _NOT_AN_EXTENT)
BAD_K_L1 = STATUSES.add("k_l1", _NOT_AN_EXTENT)
BAD_L1_BUFFERS = STATUSES.add("l1_buffers", "not 1, 2 or 4")
BAD_L0_BUFFERS = STATUSES.add("l0_buffers", "neither 1 nor 2")
BAD_L0C_BUFFERS = STATUSES.add("l0c_buffers", "neither 1 nor 2")
BAD_SCALE_STEPS = STATUSES.add("scale_steps", f"not from 1 to {MAX_SCALE_STEPS}")

DTYPE = STATUSES.add("dtype", "the chip lacks the type")
FP4_ODD = STATUSES.add(
    "fp4_odd", "MXFP4, and the stored rows of A or of an unpacked B have an odd length"
)
ALIGN = STATUSES.add(
    "align", "a base size is no multiple of its unit, or k_l1 or a block of its base size"
)
SPLIT_K = STATUSES.add(
    "split_k", "K is split with more jobs than cores, an empty slice, a full load or a block"
)
L0A = STATUSES.add("l0a", "the tile of A does not fit in L0A")
L0B = STATUSES.add("l0b", "the tile of B does not fit in L0B")
L0C = STATUSES.add("l0c", "the output tile does not fit in L0C")
BIAS = STATUSES.add("bias", "base_n is wider than the bias table")
L1 = STATUSES.add("l1", "the loads do not fit in L1")
UB = STATUSES.add("ub", "the epilogue does not fit in the unified buffer")
FULL_LOAD = STATUSES.add("full_load", "a full load with batch above 1")
OVERFLOW = STATUSES.add("overflow", "a count is past 2^63 - 1")

RULES = tuple(STATUSES)[DTYPE - 1 : FULL_LOAD]
"""The statuses of a tiling whose values are all valid. Its budgets are given all the same."""
