"""Generates the loops that run a model's formula, so that no formula is written twice.

- `scalar_loop` writes Python source that costs one row at a time.
- `search_loop` writes Python source that searches a model's tilings, using `nest_writer` to hoist
  work out of the nested loops and `pruning` to skip candidates.
- `source` holds what those two generators share. numba compiles their output.
- `vector` traces the formula instead, and emits LLVM IR that costs many rows at a time.
"""
