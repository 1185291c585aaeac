"""Predicts the cycles and the buffer use of a traced PyPTO program on an Ascend core.

A core has five pipes, which run at the same time. `mte2` loads from global memory, `mte1` feeds
the matrix unit from L1, `cube` is the matrix unit, `vector` is the vector unit, and `mte3` stores
to global memory. Work is called unpriced if the vendor's tables have no figure for it.
"""
