version: 1
name: sg2262
description: Sophgo SG2262 TPU
source: xiangli-sophgo/Tier6-Model d9e6458, backend/perf_model/configs/chips/SG2262.yaml
sources:
  lmem_gb_per_s: Tier6-Model's figure, which states no scope; read as per core
validated: false

cores: 64                         # cores on the chip
lanes: 16                         # lanes in each core
frequency_ghz: 1.5                # clock of the vector unit
tiu_frequency_ghz: 1.0            # clock of the matrix unit (TIU)
cube_m: 16                        # M of the matrix unit's block, in elements
cube_k: 32                        # K of that block, in 1-byte elements
cube_n: 8                         # N of that block, in elements
mac_per_lane:                     # multiply-adds per lane per cycle, for each supported dtype
  INT4: 512
  INT8: 256
  FP8: 256
  BF16: 128
  FP16: 128
  TF32: 64
eu_per_lane:                      # vector execution units per lane, for each supported dtype
  INT8: 64
  FP8: 64
  INT16: 32
  BF16: 32
  FP16: 32
  INT32: 16
  FP32: 16
align_bytes: 32                   # alignment of a row in local memory (LMEM)
lmem_capacity_bytes: 134217728    # LMEM of the whole chip
lmem_utilization: 0.45            # share of LMEM that tiles may use: above 0, at most 1
lmem_gb_per_s: 2000               # LMEM bandwidth of one core, in 10^9 bytes/s
memory_bytes: 137438953472        # DRAM of the whole chip
dram_gb_per_s: 8601.6             # DRAM bandwidth of the whole chip, in 10^9 bytes/s
dram_utilization: 1.0             # share of that bandwidth that is reached: above 0, at most 1
overlap: 0.8                      # share of the shorter of compute and DRAM time that is hidden
