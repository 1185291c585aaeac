"""The rules that an attention row can break, in the order that they are checked."""

from tilewright.kernels.arithmetic import NOT_A_RATE
from tilewright.kernels.status import StatusTable

MAX_UNITS = 2**20
MAX_CAPACITY = 2**62
_NOT_UNITS = f"not from 1 to {MAX_UNITS:,}"
_NOT_A_SHARE = "not above 0 and at most 1"

STATUSES = StatusTable()
BAD_DTYPE = STATUSES.add("dtype", "not INT8, FP8, BF16 or FP16, or the chip has no MAC rate for it")
BAD_IN_BYTES = STATUSES.add("in_bytes", _NOT_UNITS)
BAD_CORES = STATUSES.add("cores", _NOT_UNITS)
BAD_LANES = STATUSES.add("lanes", _NOT_UNITS)
BAD_CUBE_M = STATUSES.add("cube_m", _NOT_UNITS)
BAD_CUBE_K = STATUSES.add("cube_k", f"not from in_bytes to {MAX_UNITS:,}")
BAD_CUBE_N = STATUSES.add("cube_n", _NOT_UNITS)
BAD_MAC_PER_LANE = STATUSES.add("mac_per_lane", _NOT_UNITS)
BAD_EU_PER_LANE = STATUSES.add("eu_per_lane_bf16", _NOT_UNITS)
BAD_ALIGN_BYTES = STATUSES.add("align_bytes", _NOT_UNITS)
BAD_LMEM_CAPACITY = STATUSES.add("lmem_capacity_bytes", "not from 1 to 2^62")
BAD_FREQUENCY = STATUSES.add("frequency_ghz", NOT_A_RATE)
BAD_TIU_FREQUENCY = STATUSES.add("tiu_frequency_ghz", NOT_A_RATE)
BAD_LMEM_RATE = STATUSES.add("lmem_gb_per_s", NOT_A_RATE)
BAD_DRAM_RATE = STATUSES.add("dram_gb_per_s", NOT_A_RATE)
BAD_LMEM_UTILIZATION = STATUSES.add("lmem_utilization", _NOT_A_SHARE)
BAD_DRAM_UTILIZATION = STATUSES.add("dram_utilization", _NOT_A_SHARE)
BAD_OVERLAP = STATUSES.add("overlap", "not from 0 to 1")

BAD_BATCH = STATUSES.add("batch", "below 1")
BAD_Q_LEN = STATUSES.add("q_len", "below 1")
BAD_KV_LEN = STATUSES.add("kv_len", "below 1")
BAD_QK_DIM = STATUSES.add("qk_dim", "below 1")
BAD_V_DIM = STATUSES.add("v_dim", "below 1")
BAD_OUT_BYTES = STATUSES.add("out_bytes", "neither 2 nor 4")
BAD_KV_GROUP = STATUSES.add("kv_group", "below 1, or no divisor of batch")

BAD_TILE_Q = STATUSES.add("tile_q", "below 1")
BAD_TILE_K = STATUSES.add("tile_k", "below 1")
SRAM = STATUSES.add("sram", "the buffers do not fit in local memory; the costs are still given")
OVERFLOW = STATUSES.add("overflow", "a count is past 2^63 - 1")
