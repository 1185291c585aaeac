# One projection of 32 experts in block FP8. Add `n=4096 k=7168` to a command for a real layer.
version: 1
m: 1024
n: 256
k: 512
groups: [57, 12, 0, 33, 96, 8, 21, 40, 5, 64, 17, 29, 1, 48, 36, 25,
         72, 14, 0, 31, 44, 19, 53, 27, 9, 38, 61, 23, 16, 45, 30, 50]
a: {dtype: float8_e4m3fn, block: 1x128}
b: {dtype: float8_e4m3fn, block: 128x128, transposed: true}
out: {dtype: bfloat16}
