# Lists every legal tiling of some matmuls on an H200, as a dataset for a tuner.
version: 1
model: gpu_matmul
axes:
  m: [16, 208, 768, 3008]
  n: [2560, 6144]
inputs: {k: 4096}
tilings: legal
