"""Vector loops, derived from scalar formulas by tracing them.

Read in this order: `graph` defines what a trace records, `values` the stand-ins that record it,
`rebinding` how a formula is run on them, and `tracing` how all of its paths become one tree.
`emitting` turns the tree into LLVM IR, and `loop` caches and calls the machine code. `formula` and
`expressions` put a model and a spec in the form that is traced.
"""
