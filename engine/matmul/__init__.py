"""Matmul contracts, their goldens and their design reports.

A *contract* states what a matmul computes and how its tensors are stored: the sizes, the types and
layouts of `a`, `b` and `out`, and the steps that follow the product.
docs/reference/contracts.md lists its fields.
"""
