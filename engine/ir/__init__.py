"""The intermediate representation (IR) of tile programs, and the meaning of its operations.

The PyPTO and Triton front ends translate a program into the ops of `ops.py`. The table in
`table.py` gives each op its type, value, error bound and cost, and explains how to add one.
"""
