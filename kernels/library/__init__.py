"""The time that a serving library's kernels take on an NVIDIA Hopper GPU.

The library picks its own tiling, so these models have none. Each of `matmul`, `attention` and `moe`
estimates the tiles and the traffic of its kernel, and `timing` turns that estimate into a time.
"""
