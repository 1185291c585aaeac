"""The rules that an attention row can break, in the order in which they are checked."""

from tilewright.kernels.arithmetic import RATE_RULE
from tilewright.kernels.status import StatusTable

MAX_UNITS = 2**20
"""The limit on a hardware count or width, such as the number of cores."""
MAX_CAPACITY_BYTES = 2**62

_UNITS_RULE = f"must be from 1 to {MAX_UNITS:,}"
_SIZE_RULE = "must be at least 1"

STATUSES = StatusTable()

# The hardware.
BAD_DTYPE = STATUSES.add(
    "dtype", "must be INT8, FP8, BF16 or FP16, and the chip must have a mac_per_lane for it"
)
BAD_IN_BYTES = STATUSES.add("in_bytes", _UNITS_RULE)
BAD_CORES = STATUSES.add("cores", _UNITS_RULE)
BAD_LANES = STATUSES.add("lanes", _UNITS_RULE)
BAD_CUBE_M = STATUSES.add("cube_m", _UNITS_RULE)
BAD_CUBE_K = STATUSES.add("cube_k", f"must be from in_bytes to {MAX_UNITS:,}")
BAD_CUBE_N = STATUSES.add("cube_n", _UNITS_RULE)
BAD_MAC_PER_LANE = STATUSES.add("mac_per_lane", _UNITS_RULE)
BAD_EU_PER_LANE = STATUSES.add("eu_per_lane_bf16", _UNITS_RULE)
BAD_ALIGN_BYTES = STATUSES.add("align_bytes", _UNITS_RULE)
BAD_LMEM_CAPACITY = STATUSES.add("lmem_capacity_bytes", "must be from 1 to 2^62")
BAD_FREQUENCY = STATUSES.add("frequency_ghz", RATE_RULE)
BAD_TIU_FREQUENCY = STATUSES.add("tiu_frequency_ghz", RATE_RULE)
BAD_LMEM_RATE = STATUSES.add("lmem_gb_per_s", RATE_RULE)
BAD_DRAM_RATE = STATUSES.add("dram_gb_per_s", RATE_RULE)
BAD_LMEM_UTILIZATION = STATUSES.add("lmem_utilization", "must be above 0 and at most 1")
BAD_DRAM_UTILIZATION = STATUSES.add("dram_utilization", "must be from 1e-30 to 1")
BAD_OVERLAP = STATUSES.add("overlap", "must be from 0 to 1")

HARDWARE_STATUSES = StatusTable(STATUSES)
"""The statuses so far, with which the other models of a TPU's matrix unit start as well."""

# The problem.
BAD_BATCH = STATUSES.add("batch", _SIZE_RULE)
BAD_Q_LEN = STATUSES.add("q_len", _SIZE_RULE)
BAD_KV_LEN = STATUSES.add("kv_len", _SIZE_RULE)
BAD_QK_DIM = STATUSES.add("qk_dim", _SIZE_RULE)
BAD_V_DIM = STATUSES.add("v_dim", _SIZE_RULE)
BAD_OUT_BYTES = STATUSES.add("out_bytes", "must be 2 or 4")
BAD_KV_GROUP = STATUSES.add("kv_group", "must be at least 1, and must divide batch")

# The tile.
BAD_TILE_Q = STATUSES.add("tile_q", _SIZE_RULE)
BAD_TILE_K = STATUSES.add("tile_k", _SIZE_RULE)
SRAM = STATUSES.add(
    "sram", "the tile's buffers do not fit in local memory; the costs are still given"
)
OVERFLOW = STATUSES.add("overflow", "a count exceeds 2^63 - 1")
