"""The cost of Broadcast on an Ascend 950 vector core (architecture 3510).

Broadcast expands a source tensor to a destination shape within the core's local buffer. The device
routine picks one of 57 code paths, called *leaves*, from the two shapes. The model names the leaf,
counts the vector instructions (*MicroAPIs*) that it issues, and converts the counts to cycles.

The leaves and the counts follow the device code in Huawei's CANN graph-autofusion, commit 8d0b4fb.
Read the modules in this order: `shape`, `leaves`, `selector`, `instructions`, `counts`, `limits`
and `cost`.

`explain` traces these formulas into a decision tree, in which every `if`, `and` and `or` on a size
becomes a branch. Where the device has no such branch, the code uses `&`, `|`, `minimum`, `maximum`
and `choose` instead.
"""
