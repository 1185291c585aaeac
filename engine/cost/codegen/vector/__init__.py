"""Derives a vector loop from a scalar formula by tracing it.

To *trace* a formula is to run it on objects that record each operation instead of computing it,
once for each path through its conditions. The resulting loop costs one row in each *lane* of a
vector. The modules are best read in this order:

- `graph` defines what a trace records, and `ranges` works out the range of each result.
- `values` has the objects that record operations, and `path` decides their conditions.
- `rebinding` lets an unchanged formula run on those objects, and `tracing` joins all of its paths
  into one tree, to which `fast_path` may add a shortcut.
- `emitting` turns the tree into LLVM IR, with `instructions`, `column_io` and `llvm_builder`.
- `building` compiles the IR into a cache entry, which `loop` loads and calls.
- `formula` and `expressions` present a model and a spec as functions that can be traced.
"""
