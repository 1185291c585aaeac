"""Judging a device's output against a golden, and explaining a mismatch.

A *dump* is the output that a device produced. An element of it is *bad* if it fails the comparison,
and *undecided* if its tolerance is unbounded, so that it can neither pass nor fail.
"""
