version: 1
name: ascend910b
description: Huawei Ascend 910B1
architecture: 2201
source: hicann/ops-nn e5c3fa9 (mat_mul_v3) and hw-native-sys/pypto e2d0f78
sources:
  cores: &devkit hicann/asc-devkit ca3f6d3
  frequency_ghz: *devkit
  dram_gb_per_s: *devkit
  dtypes: *devkit
  l0a_rate: &fit read off the timings published in hicann/asc-devkit ca3f6d3, and rounded
  l0b_rate: *fit
  mte1_head: *fit
  cube_head: *fit
  load_head: *fit
  line_bytes: *fit
  fix_rate: *fit
  ub_rate: assumed
  vector_lanes: assumed
  launch_us: assumed
validated: false

# Parts with 20 cores also exist. The vector clock is taken as the cube's.
cores: 24
frequency_ghz: 1.85
dtypes: [FP32, FP16, BF16, INT8]
baseline: fixed                   # the vendor-style tiling: balanced or fixed
l1_bytes: 524288                  # of one core, as are L0 and UB
l0a_bytes: 65536
l0b_bytes: 65536
l0c_bytes: 131072
ub_bytes: 196608                  # of each of its two vector cores
l2_bytes: 201326592               # whole chip
bias_max_n: 256                   # columns that the bias table holds
int8_l0c_rows: 32                 # rows to which an INT8 tile is padded in L0C
l0c_to_ub: false                  # results can reach the vector cores without global memory
dram_gb_per_s: 1800               # 10^9 bytes/s, whole chip
l2_rate: 110                      # rates are bytes a cycle, for one core
l0a_rate: 256
l0b_rate: 128
fix_rate: 80
ub_rate: 40
vector_lanes: 64                  # FP32 elements an instruction
line_bytes: 256                   # a load moves whole lines of each stored row
fp32_passes: 2                    # cycles of the cube for one FP32 block
load_head: 500                    # heads are cycles for each instruction
mte1_head: 47
cube_head: 9
fix_head: 164
launch_us: 1.0
