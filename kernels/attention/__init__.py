"""Fused attention on a Sophgo-style TPU: QK^T, softmax and PV in series on each core.

The parts follow Tier6-Model (xiangli-sophgo/Tier6-Model, commit d9e6458). Float expressions are
evaluated in the order written: reordering one changes the last bit.

A function with an argument `one` multiplies its counts by it. Given 1 it counts in int64, and given
1.0 it makes the float estimate by which an overflow is recognised.
"""
