"""Runs a formula on named sizes, which gives a tree of conditions with expressions at its leaves.

- `algebra` defines the expressions and conditions, and `assumptions` parses those of the user.
- `values` has the objects on which the formula runs, and `tracer` follows each of its paths.
- `facts` decides a condition from what is known on a path, using the sets of values in `domain`.
- `readers` evaluates an expression, and `c_source` and `polars_source` translate a whole tree.
"""
