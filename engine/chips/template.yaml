# This file describes a Sophgo-style TPU. Fill in every constant, because none has a default.
version: 1
name:
description:
source:                           # where the figures come from
validated: false                  # if true, add `measurements:` to say what it was checked against

cores:                            # cores on the chip
lanes:                            # lanes in each core
frequency_ghz:                    # clock of the vector unit
tiu_frequency_ghz:                # clock of the matrix unit (TIU)
cube_m:                           # M of the matrix unit's block, in elements
cube_k:                           # K of that block, in 1-byte elements
cube_n:                           # N of that block, in elements
mac_per_lane:                     # multiply-adds per lane per cycle, for each supported dtype
  BF16:
eu_per_lane:                      # vector execution units per lane, for each supported dtype
  BF16:
align_bytes:                      # alignment of a row in local memory (LMEM)
lmem_capacity_bytes:              # LMEM of the whole chip
lmem_utilization:                 # share of LMEM that tiles may use: above 0, at most 1
lmem_gb_per_s:                    # LMEM bandwidth of one core, in 10^9 bytes/s
# memory_bytes:                   # DRAM of the whole chip; only `network` reads it
dram_gb_per_s:                    # DRAM bandwidth of the whole chip, in 10^9 bytes/s
dram_utilization:                 # share of that bandwidth that is reached: above 0, at most 1
overlap:                          # share of the shorter of compute and DRAM time that is hidden
