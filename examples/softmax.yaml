# Softmax over score blocks, on the SG2262 and on the same chip with twice the lanes.
version: 1
model: softmax
chip: sg2262
axes:
  lanes: [16, 32]                       # named like a hardware parameter, so it overrides the chip
  dtype: [bf16, fp32]
  q: {from: 1, to: 256}
  k: {from: 1, to: 1024}
inputs:
  batch: 1
