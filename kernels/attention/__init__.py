"""The cost of fused attention on a Sophgo-style TPU.

The query rows of all heads are pooled and shared evenly among the cores. A core cuts its rows and
the keys into tiles, and runs three steps in series on each tile: QK^T on the matrix unit (TIU),
softmax on the vector units (EUs), and PV on the TIU. Scores and probabilities stay in local memory
(LMEM). Q, K, V and the output cross DRAM, partly overlapped with the three steps.

Read the modules in this order: `hardware`, `problem`, `tiles`, `causal`, `cost` and `search`.
`analytic` is a second, simpler model that serves as a cross-check.

The parts follow Tier6-Model (xiangli-sophgo/Tier6-Model, commit d9e6458). Keep each float
expression in the order written, because reordering one changes its last bit.

Several functions take an argument `one`, which sets the type in which they count. With 1 they give
the int64 count. With 1.0 they give a float estimate of it, by which an overflow is recognised.
"""
