"""Matmul on an Ascend cube core: buffer budgets, legality, and cycles on each pipe.

Data flows from global memory through L2 into L1 (pipe MTE2), into L0A and L0B (MTE1), through the
cube into L0C, and out (fixpipe). Each cube core has two vector cores, each with a unified buffer.
"""
