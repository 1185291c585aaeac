"""An oracle for `tpu_matmul`, which costs every step of every tile.

`chip` is the parsed YAML of a chip file. The rules are those of docs/models/tpu-matmul.md.
"""

import math

from oracles.gpu import ELEMENT_BYTES, lengths


def _padded(length, unit):
    return len(lengths(length, unit)) * unit


def tpu_matmul(chip, m, n, k, batch, dtype, out_bytes, tile_m, tile_n, tile_k):
    size = ELEMENT_BYTES[dtype]
    lanes, depth = chip["lanes"], chip["cube_k"] // size

    tile_cycles = []
    dram_bytes = issued_macs = 0
    for rows in lengths(m, tile_m):
        for columns in lengths(n, tile_n):
            cycles = 0
            for step in lengths(k, tile_k):
                macs = (
                    _padded(rows, lanes) * _padded(columns, chip["cube_n"]) * _padded(step, depth)
                )
                cycles += macs // (lanes * chip["cube_n"] * depth) + 44
                issued_macs += macs
                dram_bytes += batch * (rows + columns) * step * size
            dram_bytes += batch * rows * columns * out_bytes
            tile_cycles.append(cycles)

    tiles = batch * len(tile_cycles)
    mean_cycles = sum(tile_cycles) / len(tile_cycles)
    cycles = max(math.ceil(tiles / chip["cores"]) * mean_cycles, *tile_cycles)
    compute_us = cycles / (chip["tiu_frequency_ghz"] * 1e3)
    dram_us = dram_bytes / (chip["dram_gb_per_s"] * chip["dram_utilization"] * 1e3)

    buffers = [(tile_m, tile_k * size), (tile_n, tile_k * size)] * 2 + [(tile_m, tile_n * 4)]
    sram = sum(_padded(rows, lanes) * _padded(row, chip["align_bytes"]) for rows, row in buffers)
    budget = int(chip["lmem_capacity_bytes"] / chip["cores"] * chip["lmem_utilization"])
    return {
        "status": "ok" if sram <= budget else "sram",
        "sram_bytes": sram,
        "sram_budget": budget,
        "used_cores": min(tiles, chip["cores"]),
        "tiu_cycles": cycles,
        "dram_bytes": dram_bytes,
        "compute_us": compute_us,
        "dram_us": dram_us,
        "time_us": compute_us + dram_us - chip["overlap"] * min(compute_us, dram_us),
        "bottleneck": "dram" if dram_us > compute_us else "tiu",
        "padding_waste": 1 - m * n * k / issued_macs,
    }
