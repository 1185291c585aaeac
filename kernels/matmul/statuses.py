"""The rules that a matmul row can break, in the order in which they are checked."""

from tilewright.kernels.arithmetic import RATE_RULE
from tilewright.kernels.status import StatusTable

MAX_CAPACITY = 2**60
MAX_UNITS = 2**16
"""The limit on a count of cores or lanes, a rate in bytes per cycle, or a fixed cost in cycles."""
MAX_FP32_PASSES = 2**8
MAX_SIZE = 2**31 - 1
"""The limit on `m`, `n`, `k`, `batch` and `split_k`."""
MAX_BASE = 2**16
"""The limit on `base_m` and `base_n`."""
MAX_EXTENT = 2**36
"""The limit on `core_m`, `core_n`, `base_k` and `k_l1`.

Together with MAX_BASE, it ensures that no count of a single tile overflows.
"""
MAX_SCALE_STEPS = 127

_CAPACITY_RULE = "must be from 1 to 2^60"
_UNITS_RULE = f"must be from 1 to {MAX_UNITS:,}"
_COUNT_RULE = f"must be from 0 to {MAX_UNITS:,}"
_SIZE_RULE = "must be from 1 to 2^31 - 1"
_BASE_RULE = f"must be from 1 to {MAX_BASE:,}"
_EXTENT_RULE = "must be from 1 to 2^36"

STATUSES = StatusTable()

# Hardware values that are out of range.
BAD_L1_BYTES = STATUSES.add("l1_bytes", _CAPACITY_RULE)
BAD_L0A_BYTES = STATUSES.add("l0a_bytes", _CAPACITY_RULE)
BAD_L0B_BYTES = STATUSES.add("l0b_bytes", _CAPACITY_RULE)
BAD_L0C_BYTES = STATUSES.add("l0c_bytes", _CAPACITY_RULE)
BAD_UB_BYTES = STATUSES.add("ub_bytes", _CAPACITY_RULE)
BAD_BIAS_MAX_N = STATUSES.add("bias_max_n", _CAPACITY_RULE)
BAD_INT8_L0C_ROWS = STATUSES.add("int8_l0c_rows", _UNITS_RULE)
BAD_CORES = STATUSES.add("cores", _UNITS_RULE)
BAD_L2_RATE = STATUSES.add("l2_rate", _UNITS_RULE)
BAD_L0A_RATE = STATUSES.add("l0a_rate", _UNITS_RULE)
BAD_L0B_RATE = STATUSES.add("l0b_rate", _UNITS_RULE)
BAD_FIX_RATE = STATUSES.add("fix_rate", _UNITS_RULE)
BAD_UB_RATE = STATUSES.add("ub_rate", _UNITS_RULE)
BAD_VECTOR_LANES = STATUSES.add("vector_lanes", _UNITS_RULE)
BAD_LINE_BYTES = STATUSES.add("line_bytes", _UNITS_RULE)
BAD_FP32_PASSES = STATUSES.add("fp32_passes", f"must be from 1 to {MAX_FP32_PASSES}")
BAD_LOAD_HEAD = STATUSES.add("load_head", _COUNT_RULE)
BAD_MTE1_HEAD = STATUSES.add("mte1_head", _COUNT_RULE)
BAD_CUBE_HEAD = STATUSES.add("cube_head", _COUNT_RULE)
BAD_FIX_HEAD = STATUSES.add("fix_head", _COUNT_RULE)
BAD_FREQUENCY = STATUSES.add("frequency_ghz", RATE_RULE)
BAD_DRAM_RATE = STATUSES.add("dram_gb_per_s", RATE_RULE)
BAD_LAUNCH = STATUSES.add("launch_us", "must be 0, or from 1e-30 to 1e30")

HARDWARE_STATUSES = StatusTable(STATUSES)
"""The statuses so far, with which the other models of the cube cores start as well."""

# Problem values that are out of range.
BAD_M = STATUSES.add("m", _SIZE_RULE)
BAD_N = STATUSES.add("n", _SIZE_RULE)
BAD_K = STATUSES.add("k", _SIZE_RULE)
BAD_BATCH = STATUSES.add("batch", _SIZE_RULE)
BAD_OUT_BYTES = STATUSES.add("out_bytes", "must be 1, 2 or 4")
BAD_VEC_OPS = STATUSES.add("vec_ops", _COUNT_RULE)
BAD_VEC_INPUTS = STATUSES.add("vec_inputs", f"{_COUNT_RULE}, and must be 0 if vec_ops is 0")

# Tiling values that are out of range.
BAD_BASE_M = STATUSES.add("base_m", _BASE_RULE)
BAD_BASE_N = STATUSES.add("base_n", _BASE_RULE)
BAD_CORE_M = STATUSES.add("core_m", _EXTENT_RULE)
BAD_CORE_N = STATUSES.add("core_n", _EXTENT_RULE)
BAD_SPLIT_K = STATUSES.add("split_k_range", f"split_k {_SIZE_RULE}")
BAD_BASE_K = STATUSES.add("base_k", _EXTENT_RULE)
BAD_K_L1 = STATUSES.add("k_l1", _EXTENT_RULE)
BAD_L1_BUFFERS = STATUSES.add("l1_buffers", "must be 1, 2 or 4")
BAD_L0_BUFFERS = STATUSES.add("l0_buffers", "must be 1 or 2")
BAD_L0C_BUFFERS = STATUSES.add("l0c_buffers", "must be 1 or 2")
BAD_SCALE_STEPS = STATUSES.add("scale_steps", f"must be from 1 to {MAX_SCALE_STEPS}")

# Rules that a row can break although each of its values is in range.
DTYPE = STATUSES.add("dtype", "the chip's cube does not support this type")
FP4_ODD = STATUSES.add(
    "fp4_odd", "the type is MXFP4, and the stored rows of A or of an unpacked B have an odd length"
)
ALIGN = STATUSES.add(
    "align",
    "each base size must be a multiple of its alignment unit, "
    "and core_m, core_n and k_l1 must be multiples of their base sizes",
)
SPLIT_K = STATUSES.add(
    "split_k",
    "splitting K needs a core for every job, no empty slice, no full load, and one tile per job",
)
L0A = STATUSES.add("l0a", "the tile of A does not fit in L0A")
L0B = STATUSES.add("l0b", "the tile of B does not fit in L0B")
L0C = STATUSES.add("l0c", "the output tile does not fit in L0C")
BIAS = STATUSES.add("bias", "base_n is wider than the bias table")
L1 = STATUSES.add("l1", "the loads do not fit in L1")
UB = STATUSES.add("ub", "the epilogue does not fit in the unified buffer")
FULL_LOAD = STATUSES.add("full_load", "must be none if batch is above 1")

OVERFLOW = STATUSES.add("overflow", "a count exceeds 2^63 - 1")

RULES = tuple(STATUSES)[DTYPE - 1 : FULL_LOAD]
"""The names of the statuses from DTYPE to FULL_LOAD. A row with one still has its budgets."""
