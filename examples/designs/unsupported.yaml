# A request whose softmax no scenario can supply. Its route is unsupported.
version: 1
chip: ascend950
needs:
  - Attention scores, scaled
  - Softmax over each row in the same kernel
m: 2048
n: 2048
k: 128
a: {dtype: float16}
b: {dtype: float16, transposed: true}
out: {dtype: float16}
epilogue:
  - {op: mul, value: 0.0884}
  - {op: softmax}
