"""docs/gpu.md's formula for a matmul, with the busiest SM's programs counted out one by one."""

import math


def norm(*values):
    return sum(value**4 for value in values) ** 0.25


def matmul_us(chip, m, n, k, tile_m, tile_n, tile_k, warps, stages):
    own, threads, is_wgmma = chip["gpu_matmul"], 32 * warps, tile_m >= 64
    rows, columns, steps = (
        len(range(0, *pair)) for pair in ((m, tile_m), (n, tile_n), (k, tile_k))
    )
    programs, staged = rows * columns, 2 * tile_k * (tile_m + tile_n)
    registers = own["base_registers"] + own["accumulator_registers"] * tile_m * tile_n / threads
    registers += own["copy_registers"] * staged / 16 / threads
    registers += (
        0 if is_wgmma else own["fragment_registers"] * tile_k * (tile_m + tile_n / warps) / 64
    )
    registers, shared, resident = math.ceil(registers), staged * (stages - 1 + is_wgmma), 1
    needs = (shared + 1024, -(-min(registers, 255) // 8) * 8 * threads, threads)
    has = [chip[f"{name}_per_sm"] for name in ("shared_bytes", "registers", "threads")]
    while all((resident + 1) * need <= limit for need, limit in zip(needs, has, strict=True)):
        resident += 1

    tensor = tile_m * tile_n * tile_k / (chip["wgmma_rate"] if is_wgmma else own["mma_rate"])
    b_reads, a_reads = (tile_m // 64, max(1, 16 * warps // tile_m)) if is_wgmma else (1, warps)
    traffic = (staged + 2 * tile_k * (b_reads * tile_n + a_reads * tile_m)) / chip["shared_rate"]
    fetched, read = 2 * k * (m * columns + n * rows), 2 * k * (m + n)
    from_l2 = fetched / programs / steps * min(programs, chip["sms"]) / own["l2_rate"]
    spills = max(0, registers - 255) * threads * own["spill_cycles"]
    issue = staged / own["load_rate"] + from_l2 + spills + own["contention"] * tensor
    alone = norm(tensor, traffic) + spills * 128 / threads
    alone += 0 if is_wgmma else tile_k / 16 * own["mma_cycles"]
    wait = (own["hit_cycles"] + own["miss_cycles"] * (read / fetched) ** 0.5 + alone) / (stages - 1)

    cycles, left = 0, len(range(0, programs, chip["sms"]))
    while left:
        sharing = min(left, resident)
        cycles += steps * norm(sharing * tensor, sharing * traffic, sharing * issue, alone, wait)
        cycles += own["program_cycles"] + staged * min(stages - 1, steps) / own["fill_rate"]
        cycles += sharing * 2 * tile_m * tile_n / own["store_rate"]
        left -= sharing
    missed = min(1, max(0, 2 * k * (n + 8 * tile_m) / (chip["l2_bytes"] / 2) - 1))
    moved = read + 2 * m * n + own["reread"] * len(range(8, rows, 8)) * 2 * k * n * missed
    return (
        own["launch_us"]
        + norm(cycles / chip["frequency_ghz"], moved / own["reached_dram_gb_per_s"]) / 1e3
    )


def correction(trees, row):
    factor = 1
    for tree in trees:
        bits = "".join(
            str(int(row[n] > t)) for n, t in zip(tree["columns"], tree["above"], strict=True)
        )
        factor *= tree["factors"][int(bits, 2)]
    return factor
