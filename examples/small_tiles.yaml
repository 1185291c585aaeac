# The tiles that lose the least time for the buffer space that they leave to a fused kernel.
model: tiled_broadcast
problems: tensors.csv
objective: cycles * (1 + 0.1 * ub_used / ub_bytes)
