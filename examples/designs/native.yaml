# A request that the Blaze library covers as it is. Its route is blaze_native.
version: 1
chip: ascend950
needs:
  - The down projection of Llama-3-8B, for decode and prefill
  - Weights are stored n x k
m: {from: 1, to: 4096}
n: 4096
k: 14336
a: {dtype: bfloat16}
b: {dtype: bfloat16, transposed: true}
out: {dtype: bfloat16}
