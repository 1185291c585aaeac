version: 1
m: 4
n: 8
k: 40
a:
  dtype: float8_e4m3fn
  mx: floor
  layout: nd
b:
  dtype: float4_e2m1fn
  mx: floor
  layout: nz
out:
  dtype: bfloat16
  layout: nd
  rounding: rint
  overflow: nonfinite
  nan_to_zero: false
bias:
  dtype: float32
tolerance:
  rule: drift
  sum_bits: 24
