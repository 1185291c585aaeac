# A request that leaves out two facts, so the report asks for them and gives no route.
version: 1
chip: ascend950
needs:
  - A quantised projection with a bias, whose output stays in FP8
m: {from: 1, to: 512}
n: 7168
k: 2048
a: {dtype: float8_e4m3fn}
b: {dtype: float8_e4m3fn, transposed: true}
out: {dtype: float8_e4m3fn}             # What an overflow gives is not stated.
col_scale: {dtype: float32}
bias: {dtype: float32}                  # Its order relative to the scale is not stated.
