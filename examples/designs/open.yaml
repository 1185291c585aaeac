version: 1
chip: ascend950
needs:
  - A quantised projection with a bias, whose output stays in FP8
m: {from: 1, to: 512}
n: 7168
k: 2048
a: {dtype: float8_e4m3fn}
b: {dtype: float8_e4m3fn, transposed: true}
out: {dtype: float8_e4m3fn}             # no overflow rule
col_scale: {dtype: float32}
bias: {dtype: float32}                  # no order against the scale
