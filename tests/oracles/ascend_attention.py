"""An oracle for `ascend_attention`, which lists the jobs, and the instructions of one step.

`chip` is the parsed YAML of a chip file. The rules are those of docs/models/ascend-attention.md.
"""

import itertools
import math
from collections import Counter
from types import SimpleNamespace

from oracles.gpu import ELEMENT_BYTES, lengths


def _padded(length, unit):
    return len(lengths(length, unit)) * unit


def _product(chip, size, m, n, k):
    """Return the cycles of the three pipes that take one product from L1 and out of L0C."""
    depth = 32 // size
    cycles = Counter()
    for rows, columns in itertools.product(lengths(m, 128), lengths(n, 128)):
        cycles["fixpipe"] += chip["fix_head"] + rows * columns * 4 / chip["fix_rate"]
        for step in lengths(k, 128):
            a_rows, b_rows, step = _padded(rows, 16), _padded(columns, 16), _padded(step, depth)
            cycles["mte1"] += chip["mte1_head"] + a_rows * step * size / chip["l0a_rate"]
            cycles["mte1"] += b_rows * step * size / chip["l0b_rate"]
            cycles["cube"] += chip["cube_head"] + a_rows * b_rows * step // (16 * 16 * depth)
    return cycles


def _step(chip, row, size, rows, keys):
    """Return the cycles of each pipe in one step, and the step's traffic in global memory."""
    cycles = _product(chip, size, rows, keys, row.head_dim) + _product(
        chip, size, rows, row.v_dim, keys
    )
    loads = [keys * row.head_dim * size] + ([] if row.latent else [keys * row.v_dim * size])
    global_bytes = sum(loads)
    ub_transfers = [rows * keys * size]
    if not chip["l0c_to_ub"]:
        loads.append(rows * keys * size)
        ub_transfers += [rows * keys * 4, rows * row.v_dim * 4]
        global_bytes += 2 * sum(ub_transfers)
    cycles["mte2"] = sum(chip["load_head"] + load / chip["l2_rate"] for load in loads)

    instructions = chip["ascend_attention"]["score_ops"] * len(lengths(keys, chip["vector_lanes"]))
    instructions += 2 * len(lengths(row.v_dim, chip["vector_lanes"]))
    cycles["vector"] = max(
        math.ceil(rows / 2) * instructions, sum(ub_transfers) / 2 / chip["ub_rate"]
    )
    return {
        pipe: cycles[pipe] for pipe in ("mte2", "mte1", "cube", "fixpipe", "vector")
    }, global_bytes


def _job_steps(row, packed_heads):
    """Return the steps of each tile of queries, before the keys are split."""
    steps = []
    for _group in range(row.heads // row.kv_group):
        for _heads in lengths(row.kv_group, packed_heads):
            for start in range(0, row.q, row.tile_q):
                seen = min(start + row.tile_q, row.q) + row.k - row.q if row.causal else row.k
                steps.append(len(lengths(seen, row.tile_k)))
    return steps


def ascend_attention(chip, **values):
    row = SimpleNamespace(**values)
    fitted = chip["ascend_attention"]
    size = ELEMENT_BYTES[row.dtype]
    cached = row.head_dim + (0 if row.latent else row.v_dim)
    l1_elements = row.tile_q * row.head_dim + 2 * row.tile_k * cached + 2 * row.tile_q * row.tile_k
    ub_row_bytes = 2 * 4 * row.tile_k + size * row.tile_k + 4 * row.v_dim
    used = {"l1_used": size * l1_elements, "ub_used": row.tile_q // 2 * ub_row_bytes}
    for buffer in ("l1", "ub"):
        if used[f"{buffer}_used"] > chip[f"{buffer}_bytes"]:
            return used | {"status": buffer, "time_us": None}

    packed_heads = 1
    while packed_heads < row.kv_group and (packed_heads + 1) * row.q <= row.tile_q:
        packed_heads += 1
    job_steps = _job_steps(row, packed_heads)
    jobs = len(job_steps) * row.kv_splits
    rounds = len(lengths(jobs, chip["cores"]))
    longest = math.ceil(max(job_steps) / row.kv_splits)
    steps = max(longest, rounds * longest * sum(job_steps) / len(job_steps) / max(job_steps))

    rows = packed_heads * min(row.q, row.tile_q)
    pipes, global_bytes = _step(chip, row, size, rows, min(row.k, row.tile_k))
    waiting = global_bytes * (jobs / rounds) / (fitted["shared_gb_per_s"] / chip["frequency_ghz"])
    cycles = pipes["mte2"] + pipes["cube"] + steps * (max(pipes.values()) + waiting)
    cycles += rounds * (chip["load_head"] + rows * row.head_dim * size / chip["l2_rate"])

    dram_bytes = size * row.heads * row.q * (row.head_dim + row.v_dim)
    dram_bytes += size * row.heads // row.kv_group * row.k * cached
    if row.kv_splits > 1:
        dram_bytes += 2 * 4 * row.kv_splits * row.heads * row.q * row.v_dim
    dram_us = dram_bytes / (chip["dram_gb_per_s"] * 1e3)
    core_us = cycles / (chip["frequency_ghz"] * 1e3)
    return used | {
        "status": "ok",
        "used_cores": min(jobs, chip["cores"]),
        "steps": steps,
        **{f"{pipe}_cycles": value for pipe, value in pipes.items()},
        "contention_cycles": waiting,
        "cycles": cycles,
        "dram_bytes": dram_bytes,
        "dram_us": dram_us,
        "time_us": chip["launch_us"] + fitted["start_us"] + max(core_us, dram_us),
        "bottleneck": "dram" if dram_us > core_us else max(pipes, key=pipes.get),
    }
