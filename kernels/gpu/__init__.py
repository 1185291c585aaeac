"""The time of a pipelined Triton kernel on an NVIDIA Hopper GPU.

A kernel is a grid of equal *programs* (thread blocks), which run on the streaming multiprocessors
(SMs). Each program runs a loop. One *step* of the loop stages operand tiles in shared memory and
multiplies them on the tensor cores. Loads run up to `stages - 1` steps ahead of the products.

`hardware` describes the GPU. `matmul` and `attention` each describe their kernel as a `KernelWork`
(see `kernel`), and `timing` turns that description into a time.
"""
