"""The cost of a matmul on Ascend cube cores: its buffer use, its legality and its cycles.

Data flows from global memory through L2 into L1 (on the pipe MTE2), from there into L0A and L0B
(MTE1), through the cube into L0C, and out of L0C (fixpipe). Each cube core has two vector cores,
each with a unified buffer (UB). They run the *epilogue*, the element-wise work on the result.

A tiling cuts the work at several levels:

- K is cut into `split_k` *slices*, whose partial results the vector cores add up.
- The output is cut into *blocks* of `core_m` x `core_n`. One slice of one block is a *job*, and the
  jobs are dealt to the cores in *rounds*.
- A block is cut into *tiles* of `base_m` x `base_n`. A tile stays in L0C for the whole slice.
- A tile's operands reach L1 in *loads* of depth `k_l1`, and the cube multiplies them in *steps* of
  depth `base_k`. With a *full load*, all of A or B is loaded once and stays in L1 instead.

Read the modules in this order: `hardware`, `problem`, `blocks`, `budgets` and `cost`. `search` and
`baseline` serve the search for the best tiling.
"""
