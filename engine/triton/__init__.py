"""Triton programs: TTIR text onto the IR, and a machine with checked memory that runs them."""
