# Row scaling: a column of `rows` values stretched along each row of a tile.
version: 1
model: broadcast
chip: ascend950
axes:                                   # the cross product, last axis fastest
  dtype: [int8, float16, float32, int64]
  rows: {from: 1, to: 1024}
  cols: {from: 1, to: 1024}
inputs:
  src: [rows, 1]
  dst: [rows, cols]
