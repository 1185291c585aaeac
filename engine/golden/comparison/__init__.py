"""Judging a device's output against a golden, and explaining a mismatch."""
