# Costs each shape of a table twice: with its rank known at compile time, and only at run time.
version: 1
model: broadcast
problems: networks.csv                  # relative to this file
axes:
  rank_known: [true, false]
inputs:
  const_rank: len(dst) if rank_known else -1
columns: [const_rank, branch, cycles]
