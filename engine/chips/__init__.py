"""Chip files: the hardware constants that models read."""
