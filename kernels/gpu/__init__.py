"""Pipelined Triton kernels on an NVIDIA GPU.

`matmul` and `attention` each describe their work as a `Kernel`, and `timing` gives the time of one.
"""
