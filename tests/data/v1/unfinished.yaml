version: 1
model: softmax
axes:
  q: {from: 1, to: 140000}
inputs: {batch: 1, k: 8, dtype: bf16}
columns: [vec_theo]
