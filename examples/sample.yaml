# Training data for a tuner: 200,000 rank-4 masks, drawn from those that fit in 256 KiB.
version: 1
model: broadcast
axes:
  dtype: [uint8, float16, float32]
  batch: {from: 1, to: 8}
  heads: {from: 1, to: 32}
  queries: {from: 1, to: 256}
  keys: {from: 1, to: 1024}
inputs:
  src: [batch, 1, 1, keys]
  dst: [batch, heads, queries, keys]
where:
  - prod(dst) * sizeof(dtype) <= 262144
sample: {rows: 200000, seed: 7}
columns: [branch, cycles]
