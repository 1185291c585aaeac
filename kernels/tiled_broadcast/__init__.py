"""The cost of broadcasting a whole tensor on an Ascend 950, from global memory and back.

The destination is cut into tiles, which are dealt to the vector cores. For each tile, a core loads
the source's part (the MTE2 pipe), expands it with one of Broadcast's leaves (the vector pipe), and
stores it (the MTE3 pipe). Read the modules in this order: `tiles`, `schedule`, `cost` and `search`.
"""
