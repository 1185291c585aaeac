"""The formulas of the cost models, and the inner loops of searches and golden computations.

A *formula* is a plain Python function that numba can also compile (see `jit.py`). Formulas take
numbers and return numbers. They know nothing of files, Arrow or threads.

The cost models are `softmax`, `attention`, `broadcast`, `matmul` and `gpu`. Each is declared in
`tilewright.models`, which binds columns to a formula's parameters and result fields by name. A
formula cannot raise an exception, so it reports an invalid row by returning a status.
"""
