"""Tests of Broadcast at the boundaries of its leaves.

`cases` builds shapes around every threshold, and `check` compares a formula with the oracle on
them. `coverage` measures how near the cases come to each threshold, and `page` writes that up as
docs/reference/branch-matrix.md. `mutation` confirms that the cases notice any small change to
the model.
"""
