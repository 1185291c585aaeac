version: 1
name: sg2262
description: Sophgo SG2262 TPU
source: xiangli-sophgo/Tier6-Model d9e6458, backend/perf_model/configs/chips/SG2262.yaml
sources:
  lmem_gb_per_s: Tier6-Model's figure, which states no scope; read as per core
validated: false

cores: 64                         # per chip
lanes: 16                         # per core
frequency_ghz: 1.5                # vector unit
tiu_frequency_ghz: 1.0            # matrix unit (TIU)
cube_m: 16                        # elements
cube_k: 32                        # 1-byte elements
cube_n: 8                         # elements
mac_per_lane:                     # multiply-adds per lane per cycle
  INT4: 512
  INT8: 256
  FP8: 256
  BF16: 128
  FP16: 128
  TF32: 64
eu_per_lane:                      # vector execution units per lane
  INT8: 64
  FP8: 64
  INT16: 32
  BF16: 32
  FP16: 32
  INT32: 16
  FP32: 16
align_bytes: 32                   # row alignment in local memory (LMEM)
lmem_capacity_bytes: 134217728    # whole chip
lmem_utilization: 0.45            # share of LMEM that tiles may use
lmem_gb_per_s: 2000               # 10^9 bytes/s, per core
dram_gb_per_s: 8601.6             # 10^9 bytes/s, whole chip
dram_utilization: 1.0             # share of that bandwidth that is reached
overlap: 0.8                      # share of the shorter of compute and DRAM time that is hidden
