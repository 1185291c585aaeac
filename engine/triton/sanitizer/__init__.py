"""The sanitizer, which finds faults that a Triton kernel's output need not show on this run.

A false alarm costs more than a miss, so each check reports only what it can show to be a fault.

- `findings` lists the codes, and has the record of one fault.
- `races` checks the accesses of program instances, and of their warps, against each other.
- `promises` checks the hints that a kernel gives the compiler, and the limits of a launch.
- `suspects` notes the ops that give an undefined value or whose offset may wrap, and `reruns` runs
  the launch again with other values for them, to see whether an output depends on them.
"""
