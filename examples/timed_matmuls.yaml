# Lists every legal tiling of the matmuls that timed_matmuls.csv has H200 timings for.
version: 1
model: gpu_matmul
axes:
  m: [16, 128, 256, 512]
inputs: {n: 4096, k: 4096}
tilings: legal
