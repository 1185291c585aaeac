# What does it cost to leave the rank to run time? Each shape of the table, both ways.
version: 1
model: broadcast
problems: networks.csv                  # relative to this file
axes:
  rank_known: [true, false]
inputs:
  const_rank: len(dst) if rank_known else -1
columns: [const_rank, branch, cycles]
