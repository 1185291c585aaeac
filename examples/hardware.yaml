# The best attention time against lanes and local memory: `tilewright best examples/hardware.yaml`.
# Llama 3 8B prefill of 8,192 tokens. Axes that are not tiling fields each make a problem.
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
