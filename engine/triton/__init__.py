"""The Triton front end, which reads TTIR (Triton's MLIR dialect) and runs it on the CPU.

A *launch* runs one *program instance* of a kernel for each point of the *launch grid*. A *lane* is
one element of a tensor in one instance, and a *mask* turns lanes of a memory access off. A value is
*indeterminate* if it could be anything on a device, say because a rounding decides the branch that
leads to it. Reports call such an element undecided.

A kernel passes through these modules:

1. `syntax` parses the text into statements, and `ttir_ops` decodes each one.
2. `translator` checks the statements and turns them into the IR, with the tables of `arithmetic`,
   `tensors`, `pointers`, `block_pointers` and `control_flow`.
3. `launching` runs the grid in batches on the `machine`, which adds control flow and checked
   `memory` to the IR's interpreter.

4. `sanitizer` watches the run for faults, and `estimating` narrows tolerances that are too wide.

`program` offers all this as a `Program`. For a `@triton.jit` function, `compiling` gets the TTIR
and `host_launch` runs it on this process's tensors. `bridge` and `tilewright.emulation` use both.
"""
