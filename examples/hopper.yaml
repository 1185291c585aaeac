# An H200 with round guesses for the parameters that `calibrate` fits.
# The bundled h200 was fitted from this file.
version: 1
name: h200
description: NVIDIA H200
source: NVIDIA's H200 data sheet and CUDA programming guide (compute capability 9.0)
sources:
  gpu_matmul: &guess round guesses; the registers are regressed on what Triton 3.6.0 reported
  gpu_attention: *guess
  library_matmul: &library round guesses
  library_attention: *library
  library_mla: *library
  library_moe: *library
validated: false

sms: 132
shared_bytes_per_sm: 233472
shared_bytes_per_program: 232448
registers_per_sm: 65536
threads_per_sm: 2048
l2_bytes: 62914560
frequency_ghz: 1.98
wgmma_rate: 2048
shared_rate: 128
dram_gb_per_s: 4800
memory_bytes: 151397597184

gpu_matmul:
  mma_rate: 1000
  load_rate: 80
  l2_rate: 15000
  fill_rate: 200
  store_rate: 40
  reached_dram_gb_per_s: 4000
  launch_us: 4
  program_cycles: 800
  hit_cycles: 800
  miss_cycles: 500
  mma_cycles: 10
  spill_cycles: 0.2
  contention: 0.4
  base_registers: 24
  accumulator_registers: 1.14
  copy_registers: 2.85
  fragment_registers: 0.24
  reread: 0.5
  correction: []

gpu_attention:
  mma_rate: 1000
  load_rate: 80
  l2_rate: 15000
  fill_rate: 200
  store_rate: 40
  reached_dram_gb_per_s: 4000
  launch_us: 4
  program_cycles: 800
  hit_cycles: 800
  miss_cycles: 500
  mma_cycles: 10
  spill_cycles: 0.2
  contention: 0.4
  base_registers: 20
  accumulator_registers: 1.42
  copy_registers: 0.51
  fragment_registers: 0.35
  score_cycles: 0.05
  reduce_cycles: 100
  exchange_cycles: 300
  correction: []

library_matmul:
  tensor_rate: 1700
  reached_dram_gb_per_s: 3500
  launch_us: 3
  tile_depth: 150
  tail_share: 0.15
  fp8_rate: 3000
  fp8_tail_share: 0.3
  unaligned_share: 0.2
  quantise_us: 3
  quantise_gb_per_s: 1000
  correction: []

library_attention:
  tensor_rate: 1800
  reached_dram_gb_per_s: 3500
  launch_us: 8
  score_cycles: 0.05
  tile_cycles: 4000
  output_cycles: 0.3
  combine_us: 2
  request_us: 0.02
  append_gb_per_s: 600
  correction: []

library_mla:
  tensor_rate: 1300
  reached_dram_gb_per_s: 3500
  launch_us: 9
  score_cycles: 0.02
  tile_cycles: 500
  output_cycles: 0.08
  combine_us: 4
  request_us: 0.03
  append_gb_per_s: 600
  correction: []

library_moe:
  tensor_rate: 1300
  reached_dram_gb_per_s: 3500
  launch_us: 30
  elementwise_gb_per_s: 3000
  output_cycles: 0.2
  correction: []
