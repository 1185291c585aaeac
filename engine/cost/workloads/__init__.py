"""The cost of one forward pass, or *step*, of a whole language model.

`architectures` turns a `config.json` into a `Transformer`, and `step` lists the operations that one
device runs for it. `backends` states each operation as a problem of one of the chip's cost models,
and `costing` evaluates those problems and builds the table.
"""
