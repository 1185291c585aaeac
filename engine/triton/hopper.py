"""The GPU that Triton kernels are compiled for and checked against: an NVIDIA H100 SXM.

The limits are those of compute capability 9.0 in the CUDA C++ Programming Guide, under "Technical
Specifications per Compute Capability". The other figures are from NVIDIA's H100 architecture paper.
"""

NAME = "NVIDIA H100"
CAPABILITY = (9, 0)
MULTIPROCESSORS = 132
MEMORY_BYTES = 80 << 30
L2_BYTES = 50 << 20

WARP_THREADS = 32
MAX_PROGRAM_THREADS = 1024
MULTIPROCESSOR_THREADS = 2048
MULTIPROCESSOR_PROGRAMS = 32
MULTIPROCESSOR_REGISTERS = 65_536
MULTIPROCESSOR_SHARED_BYTES = 228 << 10
MAX_SHARED_BYTES = 227 << 10
"""The shared memory that one program may opt in to."""
DEFAULT_SHARED_BYTES = 48 << 10
MAX_CLUSTER_BLOCKS = 16
"""The thread blocks of one cluster, beyond the portable 8, by NVIDIA's Hopper Tuning Guide."""
MAX_GRID_Y_AND_Z = 65_535
MAX_RESIDENT_PROGRAMS = MULTIPROCESSORS * MULTIPROCESSOR_PROGRAMS

VECTOR_BYTES = 16
"""The most that one thread loads or stores at once."""
TMA_ALIGNMENT_BYTES = 16
"""The alignment of the addresses and strides with which a tensor descriptor's blocks are copied."""
