"""Oracles for the two GPU models, which count programs, steps, warps and waves one at a time.

`chip` is the parsed YAML of a chip file. The terms are those of docs/models/gpu.md.
"""

import math
from dataclasses import dataclass, replace

ELEMENT_BYTES = {"fp8": 1, "int8": 1, "bf16": 2, "fp16": 2, "fp32": 4}
TILE_SIDES = (16, 32, 64, 128, 256, 512, 1024)
WARP_COUNTS = (1, 2, 4, 8, 16, 32)
SIZES = range(1, 2**31)
SLAB_ROWS = 64


@dataclass(kw_only=True)
class CountedKernel:
    """The counts from which a kernel's time follows."""

    element_bytes: int
    warps: int
    stages: int
    is_wgmma: bool

    # The whole kernel.
    programs: int
    fetched_bytes: float
    input_bytes: float
    dram_bytes: float

    # One program.
    steps: int
    shared_used: int
    sums: int
    operand_bytes_per_warp: float
    edge_bytes: int

    # One step of one program.
    staged_bytes: int
    shared_traffic_bytes: float
    multiply_adds: int
    depth: int
    vector_cycles: float = 0
    serial_cycles: float = 0

    @property
    def threads(self):
        return 32 * self.warps


def norm4(*values):
    return sum(value**4 for value in values) ** 0.25


def lengths(total, size):
    """Return the lengths of the pieces into which `total` is cut, each of at most `size`."""
    return [min(size, total - start) for start in range(0, total, size)]


def correction(trees, row):
    """Return the product of the factors that a row selects from a chip file's trees."""
    factor = 1
    for tree in trees:
        questions = zip(tree["columns"], tree["above"], strict=True)
        answers = "".join("1" if row[name] > threshold else "0" for name, threshold in questions)
        factor *= tree["factors"][int(answers, 2)]
    return factor


def _registers(fitted, kernel):
    registers = fitted["base_registers"]
    registers += fitted["accumulator_registers"] * kernel.sums / kernel.threads
    registers += fitted["copy_registers"] * kernel.staged_bytes / 16 / kernel.threads
    registers += fitted["fragment_registers"] * kernel.operand_bytes_per_warp / 32 / 4
    return math.ceil(registers)


def _resident(chip, kernel, registers):
    """Add programs to an SM until one more would not fit."""
    allocated = math.ceil(min(registers, 255) / 8) * 8
    resident = 1
    while (
        resident < 32
        and (resident + 1) * (kernel.shared_used + 1024) <= chip["shared_bytes_per_sm"]
        and (resident + 1) * allocated * kernel.threads <= chip["registers_per_sm"]
        and (resident + 1) * kernel.threads <= chip["threads_per_sm"]
    ):
        resident += 1
    return resident


def _pipe_cycles(chip, fitted, kernel, registers, miss_share):
    """Return the cycles of one program's step on each pipe, and its latency."""
    rate_at_16_bits = chip["wgmma_rate"] if kernel.is_wgmma else fitted["mma_rate"]
    tensor = kernel.multiply_adds / (rate_at_16_bits * 2 / kernel.element_bytes)
    shared = kernel.shared_traffic_bytes / chip["shared_rate"]
    fetched_per_step = kernel.fetched_bytes / kernel.programs / kernel.steps
    busy_sms = min(kernel.programs, chip["sms"])
    load = kernel.staged_bytes / fitted["load_rate"]
    load += fetched_per_step * busy_sms / fitted["l2_rate"]
    spills = max(0, registers - 255) * kernel.threads
    vector = kernel.vector_cycles + spills * fitted["spill_cycles"]

    own_work = norm4(tensor, shared) + kernel.serial_cycles + vector / (kernel.warps / 4)
    if not kernel.is_wgmma:
        for _ in range(0, kernel.depth, 16):
            own_work += fitted["mma_cycles"]
    round_trip = fitted["hit_cycles"] + fitted["miss_cycles"] * miss_share**0.5 + own_work
    wait = round_trip + load + own_work if kernel.stages == 1 else round_trip / (kernel.stages - 1)
    latency = norm4(own_work, wait)
    return {"tensor": tensor, "shared": shared, "load": load, "vector": vector, "latency": latency}


def _step_cycles(fitted, pipes, programs):
    issue = pipes["load"] + pipes["vector"] + fitted["contention"] * pipes["tensor"]
    busy = [programs * cycles for cycles in (pipes["tensor"], pipes["shared"], issue)]
    return norm4(*busy, pipes["latency"])


def _bottleneck(chip, fitted, kernel):
    """Make the hardware behind each term a tenth cheaper, and return the term that gains most."""

    def faster(constants, *names):
        return constants | {name: constants[name] / 0.9 for name in names}

    def shorter(constants, *names):
        return constants | {name: constants[name] * 0.9 for name in names}

    delays = ("hit_cycles", "miss_cycles", "mma_cycles", "program_cycles")
    less_vector = replace(kernel, vector_cycles=kernel.vector_cycles * 0.9)
    less_serial = replace(kernel, serial_cycles=kernel.serial_cycles * 0.9)
    eased = {
        "tensor": (faster(chip, "wgmma_rate"), faster(fitted, "mma_rate"), kernel),
        "shared": (faster(chip, "shared_rate"), fitted, kernel),
        "load": (chip, faster(fitted, "load_rate", "l2_rate", "fill_rate", "store_rate"), kernel),
        "vector": (chip, shorter(fitted, "spill_cycles"), less_vector),
        "latency": (chip, shorter(fitted, *delays), less_serial),
        "dram": (chip, faster(fitted, "reached_dram_gb_per_s"), kernel),
        "launch": (chip, shorter(fitted, "launch_us"), kernel),
    }
    return min(eased, key=lambda term: _timing(*eased[term])["formula_us"])


def floor_us(chip, row):
    """Return the longer of a row's DRAM time and the time of the busiest SM's tensor cores."""
    steps = len(range(0, row["programs"], chip["sms"])) * row["steps"]
    return max(row["dram_us"], steps * row["tensor_cycles"] / chip["frequency_ghz"] / 1e3)


def _timing(chip, fitted, kernel):
    """Run the busiest SM's programs wave by wave, and return the outputs of the formula."""
    registers = _registers(fitted, kernel)
    resident = _resident(chip, kernel, registers)
    miss_share = min(1, kernel.input_bytes / kernel.fetched_bytes)
    pipes = _pipe_cycles(chip, fitted, kernel, registers, miss_share)

    busiest_programs = len(range(0, kernel.programs, chip["sms"]))
    waves = lengths(busiest_programs, resident)
    cycles = 0
    for programs in waves:
        cycles += fitted["program_cycles"]
        cycles += kernel.staged_bytes * min(kernel.stages - 1, kernel.steps) / fitted["fill_rate"]
        cycles += kernel.steps * _step_cycles(fitted, pipes, programs)
        cycles += programs * kernel.edge_bytes / fitted["store_rate"]

    sm_us = cycles / chip["frequency_ghz"] / 1e3
    dram_us = kernel.dram_bytes / fitted["reached_dram_gb_per_s"] / 1e3
    return {
        "programs": kernel.programs,
        "steps": kernel.steps,
        "shared_used": kernel.shared_used,
        "registers_used": registers,
        "resident": resident,
        "waves": kernel.programs / (chip["sms"] * resident),
        "sm_balance": kernel.programs / (chip["sms"] * busiest_programs),
        "miss_share": miss_share,
        **{f"{pipe}_cycles": cycles for pipe, cycles in pipes.items()},
        "step_cycles": _step_cycles(fitted, pipes, waves[0]),
        "dram_bytes": kernel.dram_bytes,
        "dram_ratio": dram_us / sm_us,
        "sm_us": sm_us,
        "dram_us": dram_us,
        "formula_us": fitted["launch_us"] + norm4(sm_us, dram_us),
    }


def _buffers(stages, is_wgmma):
    """Return the stages in shared memory. Without wgmma, one of several is in registers."""
    return stages if is_wgmma or stages == 1 else stages - 1


def matmul_us(chip, m, n, k, tile_m, tile_n, tile_k, warps, stages, batch=1, split_k=1):
    """Return `formula_us` for a valid bfloat16 row of `gpu_matmul`."""
    fitted = chip["gpu_matmul"]
    element_bytes = ELEMENT_BYTES["bf16"]
    tile_rows = len(lengths(m, tile_m))
    tile_columns = len(lengths(n, tile_n))
    a_tile_bytes = element_bytes * tile_m * tile_k
    b_tile_bytes = element_bytes * tile_k * tile_n
    staged_bytes = a_tile_bytes + b_tile_bytes

    is_wgmma = tile_m >= SLAB_ROWS and warps >= 4
    if is_wgmma:
        a_reads = max(1, 16 * warps // tile_m)
        b_reads = tile_m // SLAB_ROWS
        operand_bytes_per_warp = 0
    else:
        a_reads = warps
        b_reads = 1
        operand_bytes_per_warp = a_tile_bytes + b_tile_bytes / warps

    a_bytes = element_bytes * m * k
    b_bytes = element_bytes * k * n
    dram_bytes = a_bytes + b_bytes + element_bytes * m * n
    band_bytes = b_bytes + element_bytes * 8 * tile_m * k
    missed_share = min(1, max(0, band_bytes / (chip["l2_bytes"] / 2) - 1))
    for _later_band in range(8, tile_rows, 8):
        dram_bytes += fitted["reread"] * b_bytes * missed_share
    slices = [lengths(k, tile_k)[first::split_k] for first in range(split_k)]
    if split_k > 1:
        dram_bytes += sum(4 * m * n for _slice in slices for _pass in ("write", "read"))

    kernel = CountedKernel(
        element_bytes=element_bytes,
        warps=warps,
        stages=stages,
        is_wgmma=is_wgmma,
        programs=batch * tile_rows * tile_columns * len(slices),
        fetched_bytes=batch * (a_bytes * tile_columns + b_bytes * tile_rows),
        input_bytes=batch * (a_bytes + b_bytes),
        dram_bytes=batch * dram_bytes,
        steps=max(map(len, slices)),
        shared_used=staged_bytes * _buffers(stages, is_wgmma),
        sums=tile_m * tile_n,
        operand_bytes_per_warp=operand_bytes_per_warp,
        edge_bytes=(4 if split_k > 1 else element_bytes) * tile_m * tile_n,
        staged_bytes=staged_bytes,
        shared_traffic_bytes=staged_bytes + a_reads * a_tile_bytes + b_reads * b_tile_bytes,
        multiply_adds=tile_m * tile_n * tile_k,
        depth=tile_k,
    )
    return _timing(chip, fitted, kernel)["formula_us"]


def _attention_step(element_bytes, width, tile_q, tile_k, warps):
    """Follow each warp or warp group through a step, and return its shared traffic and scores."""
    k_tile_bytes = element_bytes * tile_k * width
    v_tile_bytes = k_tile_bytes
    traffic_bytes = k_tile_bytes + v_tile_bytes  # Both tiles are written once.
    scores = 0

    if tile_q >= SLAB_ROWS and warps >= 4:
        slabs = tile_q // SLAB_ROWS
        groups_per_slab = max(1, warps // 4 // slabs)
        for _slab in range(slabs):
            # Every group of a slab computes all of its scores, and then they share out V.
            for _group in range(groups_per_slab):
                traffic_bytes += element_bytes * SLAB_ROWS * width + k_tile_bytes
                traffic_bytes += v_tile_bytes / groups_per_slab
                scores += SLAB_ROWS * tile_k
        return traffic_bytes, scores

    for _warp in range(warps):
        # A warp scores its share of the keys, writes those probabilities, and reads them all.
        warp_scores = tile_q * tile_k // warps
        traffic_bytes += (k_tile_bytes + v_tile_bytes) / warps
        traffic_bytes += element_bytes * (warp_scores + tile_q * tile_k)
        scores += warp_scores
    return traffic_bytes, scores


def _attention_kernel(fitted, heads, q, k, head_dim, softmax, dtype, tile_q, tile_k, warps, stages):
    element_bytes = ELEMENT_BYTES[dtype]
    width = min(side for side in TILE_SIDES if side >= max(head_dim, 32 / element_bytes))
    is_wgmma = tile_q >= SLAB_ROWS and warps >= 4
    traffic_bytes, scores = _attention_step(element_bytes, width, tile_q, tile_k, warps)

    programs = 0
    for _head in range(heads):
        programs += len(lengths(q, tile_q))
    key_tiles = lengths(k, tile_k)
    token_bytes = element_bytes * head_dim
    fetched_per_program = sum(2 * keys * token_bytes for keys in key_tiles)
    q_bytes = output_bytes = heads * q * token_bytes
    k_bytes = v_bytes = heads * k * token_bytes

    staged_bytes = 2 * element_bytes * tile_k * width
    q_tile_bytes = element_bytes * tile_q * width
    shared_used = q_tile_bytes + staged_bytes * _buffers(stages, is_wgmma)
    if not is_wgmma:
        shared_used += element_bytes * scores

    kernel = CountedKernel(
        element_bytes=element_bytes,
        warps=warps,
        stages=stages,
        is_wgmma=is_wgmma,
        programs=programs,
        fetched_bytes=programs * fetched_per_program,
        input_bytes=q_bytes + k_bytes + v_bytes,
        dram_bytes=q_bytes + k_bytes + v_bytes + output_bytes,
        steps=len(key_tiles),
        shared_used=shared_used,
        sums=scores + tile_q * width,
        operand_bytes_per_warp=0 if is_wgmma else q_tile_bytes,
        edge_bytes=2 * q_tile_bytes,
        staged_bytes=staged_bytes,
        shared_traffic_bytes=traffic_bytes,
        multiply_adds=scores * width + tile_q * width * tile_k,
        depth=width + tile_k,
    )
    if softmax:
        kernel.vector_cycles = scores * fitted["score_cycles"]
        kernel.serial_cycles = fitted["reduce_cycles" if is_wgmma else "exchange_cycles"]
    return kernel


def masked_attention_us(chip, causal, kv_group, **row):
    """Return `formula_us` for a valid row of `gpu_attention`, with a mask or with grouped heads."""
    fitted = chip["gpu_attention"]
    kernel = _attention_kernel(fitted, **row)
    q, k = row["q"], row["k"]
    repeated_heads = row["heads"] - row["heads"] // kv_group
    saved_bytes = repeated_heads * 2 * k * row["head_dim"] * kernel.element_bytes
    kernel.input_bytes -= saved_bytes
    kernel.dram_bytes -= saved_bytes
    if causal:
        last_queries = [min(start + row["tile_q"], q) for start in range(0, q, row["tile_q"])]
        steps = [len(lengths(last + k - q, row["tile_k"])) for last in last_queries]
        programs_of_an_sm = len(range(0, kernel.programs, chip["sms"]))
        mean_steps = math.ceil(max(sum(steps) / len(steps), max(steps) / programs_of_an_sm))
        kernel.fetched_bytes *= mean_steps / kernel.steps
        kernel.steps = mean_steps
    return _timing(chip, fitted, kernel)["formula_us"]


def attention(chip, **row):
    """Return the status of a row of `gpu_attention`, and every output that such a row has."""
    valid_values = {
        "dtype": ELEMENT_BYTES,
        "heads": SIZES,
        "q": SIZES,
        "k": SIZES,
        "head_dim": range(1, 1025),
        "tile_q": TILE_SIDES,
        "tile_k": [side for side in TILE_SIDES if side * ELEMENT_BYTES.get(row["dtype"], 0) >= 32],
        "warps": WARP_COUNTS,
        "stages": range(1, 17),
    }
    for name, values in valid_values.items():
        if row[name] not in values:
            return {"status": name}

    fitted = chip["gpu_attention"]
    kernel = _attention_kernel(fitted, **row)
    if kernel.shared_used > chip["shared_bytes_per_program"]:
        return {"status": "shared", "shared_used": kernel.shared_used}

    outputs = _timing(chip, fitted, kernel)
    width = min(
        side for side in TILE_SIDES if side >= max(row["head_dim"], 32 / kernel.element_bytes)
    )
    padded_queries = len(lengths(row["q"], row["tile_q"])) * row["tile_q"]
    padded_keys = kernel.steps * row["tile_k"]
    useful_share = row["q"] * row["k"] * row["head_dim"] / (padded_queries * padded_keys * width)
    factor = correction(fitted["correction"], row | outputs)
    factor = max(factor, floor_us(chip, outputs) / outputs["formula_us"])
    has_idle_warps = row["warps"] > 4 and row["tile_q"] / row["warps"] < 8
    return outputs | {
        "status": "idle_warps" if has_idle_warps else "ok",
        "padding_waste": 1 - useful_share,
        "bottleneck": _bottleneck(chip, fitted, kernel),
        "correction": factor,
        "time_us": outputs["formula_us"] * factor,
    }
