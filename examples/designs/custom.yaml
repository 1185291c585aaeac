# A request whose elementwise epilogue needs a scenario. Its route is blaze_custom.
version: 1
chip: ascend950
needs:
  - A projection with a bias
  - Add the residual and scale each channel in the same kernel
m: 1000
n: 4000
k: 2000
a: {dtype: bfloat16}
b: {dtype: bfloat16, transposed: true}
out: {dtype: bfloat16}
bias: {dtype: float32}
epilogue:
  - {op: add, operand: [m, n]}
  - {op: mul, operand: [1, n]}
