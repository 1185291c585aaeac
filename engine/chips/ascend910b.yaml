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
  memory_bytes: Huawei's specifications of the Atlas 800T A2
  ascend_attention: fitted to 15 timings published in hw-native-sys/pto-isa 3186c38, and rounded
validated: false

# Parts with 20 cores also exist. The vector cores are assumed to run at the cube's clock.
cores: 24                         # cube cores on the chip
frequency_ghz: 1.85               # clock of the cube cores
dtypes: [FP32, FP16, BF16, INT8]
baseline: fixed                   # which vendor-style tiling is the baseline: balanced or fixed
l1_bytes: 524288                  # L1 buffer of one core
l0a_bytes: 65536                  # buffer of one core for tiles of A
l0b_bytes: 65536                  # buffer of one core for tiles of B
l0c_bytes: 131072                 # buffer of one core for accumulators
ub_bytes: 196608                  # unified buffer (UB) of each of a core's two vector cores
l2_bytes: 201326592               # L2 cache of the whole chip
bias_max_n: 256                   # columns that the bias table holds
int8_l0c_rows: 32                 # rows to which an INT8 tile is padded in L0C
l0c_to_ub: false                  # whether results reach the vector cores without global memory
dram_gb_per_s: 1800               # DRAM bandwidth of the whole chip, in 10^9 bytes/s
memory_bytes: 68719476736         # DRAM of the whole chip

# A rate is the bytes per cycle that one core moves.
l2_rate: 110                      # from L2 to L1
l0a_rate: 256                     # from L1 to L0A
l0b_rate: 128                     # from L1 to L0B
fix_rate: 80                      # out of L0C, through the FixPipe
ub_rate: 40                       # to and from a unified buffer

vector_lanes: 64                  # FP32 elements per vector instruction
line_bytes: 256                   # a load moves each stored row in whole lines of this size
fp32_passes: 2                    # cycles that the cube takes for one FP32 block

# A head is the fixed overhead of one instruction, in cycles.
load_head: 500                    # a load into L1
mte1_head: 47                     # a move from L1 to L0 (the MTE1 pipe)
cube_head: 9                      # a multiplication on the cube
fix_head: 164                     # a write through the FixPipe

launch_us: 1.0                    # time to start a kernel

ascend_attention:
  score_ops: 10                   # vector instructions of softmax for each score
  shared_gb_per_s: 15000          # bandwidth of global memory that all cores share, in 10^9 bytes/s
  start_us: 7                     # fixed cost of the kernel, beyond launch_us
