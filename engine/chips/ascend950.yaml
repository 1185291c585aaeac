version: 1
name: ascend950
description: Huawei Ascend 950PR
architecture: 3510
source: hicann/ops-nn e5c3fa9 (mat_mul_v3) and hw-native-sys/pypto e2d0f78
sources:
  vf_head_cycles: Huawei CANN graph-autofusion 8d0b4fb
  program_costs: Huawei CANN graph-autofusion 8d0b4fb, perf_param_v2.cpp and data_move_api_perf_v2.cpp
  microapi_costs: Huawei CANN graph-autofusion 8d0b4fb, perf_param_v2.cpp
  cores: &devkit hicann/asc-devkit ca3f6d3
  frequency_ghz: *devkit
  dram_gb_per_s: *devkit
  dtypes: *devkit
  l0c_to_ub: &samples hicann/cann-samples a934ed9
  l0a_rate: *samples
  l0b_rate: *samples
  vector_lanes: *samples
  mte1_head: &fit read off the timings published in hicann/asc-devkit ca3f6d3, and rounded
  cube_head: *fit
  load_head: *fit
  line_bytes: *fit
  fix_rate: *fit
  fix_head: assumed to be the 910B's
  ub_rate: assumed; hicann/cann-samples a934ed9 shows 32 to 51
  launch_us: assumed
  memory_bytes: Huawei's announcement of the 950PR, September 2025
  ascend_attention: assumed to be the 910B's
validated: false

# A part with 28 cores also exists. The vector cores are assumed to run at the cube's clock.
cores: 32                         # cube cores on the chip
frequency_ghz: 1.65               # clock of the cube cores
dtypes: [FP32, FP16, BF16, INT8, FP8, MXFP8, MXFP4]
baseline: balanced                # which vendor-style tiling is the baseline: balanced or fixed
l1_bytes: 524288                  # L1 buffer of one core
l0a_bytes: 65536                  # buffer of one core for tiles of A
l0b_bytes: 65536                  # buffer of one core for tiles of B
l0c_bytes: 262144                 # buffer of one core for accumulators
ub_bytes: 253952                  # unified buffer (UB) of each of a core's two vector cores
l2_bytes: 134217728               # L2 cache of the whole chip
bias_max_n: 512                   # columns that the bias table holds
int8_l0c_rows: 16                 # rows to which an INT8 tile is padded in L0C
l0c_to_ub: true                   # whether results reach the vector cores without global memory
dram_gb_per_s: 1600               # DRAM bandwidth of the whole chip, in 10^9 bytes/s
memory_bytes: 137438953472        # DRAM of the whole chip

# A rate is the bytes per cycle that one core moves.
l2_rate: 100                      # from L2 to L1
l0a_rate: 256                     # from L1 to L0A
l0b_rate: 256                     # from L1 to L0B
fix_rate: 80                      # out of L0C, through the FixPipe
ub_rate: 40                       # to and from a unified buffer

vector_lanes: 64                  # FP32 elements per vector instruction
line_bytes: 128                   # a load moves each stored row in whole lines of this size
fp32_passes: 8                    # cycles that the cube takes for one FP32 block

# A head is the fixed overhead of one instruction, in cycles.
load_head: 500                    # a load into L1
mte1_head: 27                     # a move from L1 to L0 (the MTE1 pipe)
cube_head: 2                      # a multiplication on the cube
fix_head: 164                     # a write through the FixPipe

launch_us: 1.0                    # time to start a kernel

ascend_attention:
  score_ops: 10                   # vector instructions of softmax for each score
  shared_gb_per_s: 15000          # bandwidth of global memory that all cores share, in 10^9 bytes/s
  start_us: 7                     # fixed cost of the kernel, beyond launch_us

vf_head_cycles: 20                # cycles to start a vector function

# `tilewright cost` reads these. Rates are in bytes per cycle, and the other values are in cycles
# unless their names give another unit. A load or a store takes this many cycles:
#   bytes / (rate + shared_rate / cores) + transfer_head + gap * rows * bytes between rows
program_costs:
  load_rate: 11.8292
  load_shared_rate: 6.6155
  short_load_rate: 13.1355        # for runs of at most short_load_elements contiguous elements
  short_load_shared_rate: 6.4088
  short_load_elements: 256
  load_gap: 0.005
  store_rate: 11.774
  store_shared_rate: 10.265
  store_gap: 0.0385
  transfer_head: 160
  longest_gap_bytes: 4096         # a longer gap between rows counts as this long
  cache_line_bytes: 128           # a shorter run of a strided load counts as this long
  load_start: 1174.3              # start-up of the load and vector pipes, once per kernel
  narrow_load_start: 775          # replaces it if each load's last axis is under narrow_load_bytes
  narrow_load_bytes: 256
  store_start: 571                # start-up of the store pipe, once per kernel
  copy_per_byte: 0.0038           # for a copy within the unified buffer
  copy_head: 11.6372
  remainder_head: 64              # added to a reduction whose extent is not a power of two

# These are the prices of vector instructions. Latency is in cycles, and throughput is in cycles
# per instruction. A dtype that an instruction does not list costs 0. So does a `placeholder`, which
# is an instruction that Broadcast issues (broadcast_3510_extend_impl.h) but the vendor's table
# lacks. The price of 0 for Load is the vendor's own.
microapi_costs:
  Abs:
    - {latency: 4, throughput: 2, dtypes: [i8, i16, i32]}
    - {latency: 2, throughput: 1, dtypes: [f16, f32]}
  Add:
    - {latency: 4, throughput: 2, dtypes: [i8, u8, i16, u16, i32, u32]}
    - {latency: 4, throughput: 1, dtypes: [f16, bf16, f32]}
  Adds:
    - {latency: 4, throughput: 2, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  And:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  Arange: placeholder
  Cast:
    - {latency: 4, throughput: 2, dtypes: [i8, u8, i16, u16, i32, u32]}
    - {latency: 5, throughput: 2, dtypes: [f16, bf16, f32]}
  CastPair:
    - {latency: 4, throughput: 1, pair: float_to_float}
    - {latency: 5, throughput: 2, pair: other}
  CompareScalarEQ:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  CompareScalarGT:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  CompareScalarLT:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  CompareScalarNE:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  CreateMask: placeholder
  DeInterleave:
    - {latency: 8, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  Div:
    - {latency: 19, throughput: 8, dtypes: [f16]}
    - {latency: 14, throughput: 4, dtypes: [f32]}
  Duplicate:
    - {latency: 8, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  Eq:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32, i64, u64]}
  Exp:
    - {latency: 18, throughput: 8, dtypes: [f16]}
    - {latency: 13, throughput: 4, dtypes: [f32]}
  Gather: placeholder
  GatherB: placeholder
  Ge:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32, i64, u64]}
  Gt:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32, i64, u64]}
  Interleave:
    - {latency: 8, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  Le:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32, i64, u64]}
  LeakyRelu:
    - {latency: 2, throughput: 1, dtypes: [f16, i32, f32]}
  Ln:
    - {latency: 20, throughput: 8, dtypes: [f16]}
    - {latency: 15, throughput: 4, dtypes: [f32]}
  Load:
    - {latency: 0, throughput: 0, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32, i64, u64]}
  LoadUnAlignPre: placeholder
  Lt:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32, i64, u64]}
  MaskAnd:
    - {latency: 4, throughput: 2, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  MaskOr:
    - {latency: 4, throughput: 2, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  MaskPack:
    - {latency: 8, throughput: 1, dtypes: [i8, u8]}
  MaskSel:
    - {latency: 4, throughput: 2, dtypes: [u8]}
  MaskUnPack:
    - {latency: 8, throughput: 1, dtypes: [i8, u8]}
  Max:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  Maxs:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  Min:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  Mins:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  Mul:
    - {latency: 5, throughput: 2, dtypes: [i16, u16, i32, u32]}
    - {latency: 5, throughput: 1, dtypes: [f16, bf16, f32]}
  MulAddDst:
    - {latency: 6, throughput: 2, dtypes: [i16, u16, i32, u32]}
    - {latency: 6, throughput: 1, dtypes: [f16, f32]}
  Muls:
    - {latency: 5, throughput: 2, dtypes: [i16, u16, i32, u32]}
    - {latency: 5, throughput: 1, dtypes: [f16, f32]}
  Ne:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32, i64, u64]}
  Neg:
    - {latency: 4, throughput: 2, dtypes: [i8, i16, i32]}
    - {latency: 2, throughput: 1, dtypes: [f16, f32]}
  Not:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  Or:
    - {latency: 3, throughput: 1, dtypes: [u8, i16, f16, i32, f32]}
  Pack:
    - {latency: 8, throughput: 1, dtypes: [i16, u16, f16, bf16, i32, u32, f32]}
  ReduceMax:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32, i64, u64]}
  ReduceMin:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32, i64, u64]}
  Relu:
    - {latency: 2, throughput: 1, dtypes: [f16, i32, f32]}
  Select:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  Sqrt:
    - {latency: 19, throughput: 8, dtypes: [f16]}
    - {latency: 14, throughput: 4, dtypes: [f32]}
  Store:
    - {latency: 0, throughput: 5, dtypes: [i8, u8, i16, u16, f16, bf16]}
    - {latency: 0, throughput: 1, dtypes: [i32, u32, f32, i64, u64]}
  StorePair:
    - {latency: 0, throughput: 5, pair: uint8_to_int64}
    - {latency: 0, throughput: 1, pair: other}
  StoreUnAlignPost: placeholder
  Sub:
    - {latency: 4, throughput: 2, dtypes: [i8, u8, i16, u16, i32, u32]}
    - {latency: 4, throughput: 1, dtypes: [f16, bf16, f32]}
  Truncate:
    - {latency: 5, throughput: 2, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  UnPack:
    - {latency: 8, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16]}
  UpdateMask:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  Vcadd:
    - {latency: 13, throughput: 1, dtypes: [i16, u16, i32, u32]}
    - {latency: 21, throughput: 1, dtypes: [f16]}
    - {latency: 19, throughput: 1, dtypes: [f32]}
  VmAdd:
    - {latency: 6, throughput: 1, dtypes: [f16, bf16, f32]}
  Vshrs:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  Vsqz:
    - {latency: 15, throughput: 5, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
  Xor:
    - {latency: 3, throughput: 1, dtypes: [i8, u8, i16, u16, f16, bf16, i32, u32, f32]}
