version: 1
model: softmax
chip: chip.yaml
problems: problems.csv
axes:
  k: {from: 1000, to: 2000, times: 2}
  batch: {from: 1, to: 1, step: 1}
  lanes: [16]
inputs: {dtype: bf16}
where: [q * k <= 200000]
sample: {rows: 3, seed: 7}
columns: [vec_theo, t_softmax_us]
