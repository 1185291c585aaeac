# A Sophgo-style TPU. Every constant is required: there are no defaults.
version: 1
name:
description:
source:                           # where the figures come from
validated: false                  # if true, add `measurements:` to say against what

cores:                            # per chip
lanes:                            # per core
frequency_ghz:                    # vector unit
tiu_frequency_ghz:                # matrix unit (TIU)
cube_m:                           # elements
cube_k:                           # 1-byte elements
cube_n:                           # elements
mac_per_lane:                     # multiply-adds per lane per cycle, for each dtype it has
  BF16:
eu_per_lane:                      # vector execution units per lane, for each dtype it has
  BF16:
align_bytes:                      # row alignment in local memory (LMEM)
lmem_capacity_bytes:              # whole chip
lmem_utilization:                 # share of LMEM that tiles may use: above 0, at most 1
lmem_gb_per_s:                    # 10^9 bytes/s, per core
dram_gb_per_s:                    # 10^9 bytes/s, whole chip
dram_utilization:                 # share of that bandwidth that is reached: above 0, at most 1
overlap:                          # share of the shorter of compute and DRAM time that is hidden
