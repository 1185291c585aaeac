"""Tile programs: one IR, one table of operations, and the machine that runs them."""
