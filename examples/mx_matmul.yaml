# The contract of an MXFP8 matmul with a bias, whose weights are stored transposed in the NZ layout.
version: 1
m: 256
n: 520
k: 1000
a: {dtype: float8_e4m3fn, mx: floor}
b: {dtype: float8_e4m3fn, mx: floor, layout: nz, transposed: true}
out: {dtype: bfloat16}
bias: {dtype: float32}
