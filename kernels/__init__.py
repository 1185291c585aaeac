"""The formulas, for numba. Numbers in, numbers out: no files, Arrow or threads."""
