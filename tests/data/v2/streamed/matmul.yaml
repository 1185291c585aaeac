version: 1
m: 6
n: 8
k: 40
groups:
- 4
- 0
- 2
a:
  dtype: float8_e4m3fn
  block: 1x128
  layout: nd
b:
  dtype: nvfp4
  layout: nd
  transposed: true
out:
  dtype: bfloat16
  layout: nd
  rounding: rint
  overflow: nonfinite
  nan_to_zero: false
tolerance:
  rule: drift
  sum_bits: 24
