# Finds the best attention time for each number of lanes and each size of local memory.
# The problem is Llama 3 8B's prefill of 8,192 tokens. Run `tilewright best examples/hardware.yaml`.
version: 1
model: attention
chip: sg2262
axes:
  lanes: [8, 16, 32, 64]
  lmem_mib: [16, 32, 64, 128, 256]
inputs:
  lmem_capacity_bytes: lmem_mib * 2**20
  batch: 32
  kv_group: 4
  q_len: 8192
  kv_len: 8192
  qk_dim: 128
  v_dim: 128
  causal: true
  dtype: bf16
  out_bytes: 2
