"""Oracles for the library models, which list the tiles and the tensors of a call one by one.

`chip` is the parsed YAML of a chip file. The terms are those of docs/models/library.md.
"""

import math

from oracles.gpu import ELEMENT_BYTES, correction, lengths, norm4


def _height(rows, heights):
    return next((height for height in heights if height >= rows), 128)


def _outputs(chip, model, row, tiles, cycles, other_us, tensors, multiply_adds, least_bytes=None):
    """Return the outputs that all four models have. `row` holds the trees' other features."""
    fitted = chip[model]
    waves = tiles / chip["sms"]
    sm_us = cycles / (chip["frequency_ghz"] * 1e3)
    dram_us = sum(tensors) / (fitted["reached_dram_gb_per_s"] * 1e3)
    overhead_us = fitted["launch_us"] + other_us
    terms = {"compute": sm_us, "dram": dram_us, "overhead": overhead_us}
    outputs = {
        "status": "ok",
        "waves": waves,
        "wave_balance": waves / math.ceil(waves),
        "dram_bytes": sum(tensors),
        "dram_ratio": dram_us / sm_us,
        "sm_us": sm_us,
        "dram_us": dram_us,
        "overhead_us": overhead_us,
        "formula_us": overhead_us + norm4(sm_us, dram_us),
        "bottleneck": max(terms, key=terms.get),
    }
    peak_macs_per_us = chip["sms"] * chip["wgmma_rate"] * chip["frequency_ghz"] * 1e3
    time_us = max(
        outputs["formula_us"] * correction(fitted["correction"], row | outputs),
        multiply_adds / (peak_macs_per_us * 2 / ELEMENT_BYTES[row["dtype"]]),
        (least_bytes or sum(tensors)) / (chip["dram_gb_per_s"] * 1e3),
    )
    return outputs | {"time_us": time_us}


def library_matmul(chip, m, n, k, dtype):
    fitted = chip["library_matmul"]
    size = ELEMENT_BYTES[dtype]
    height = _height(m, (64,))
    tiles = len(lengths(m, height)) * len(lengths(n, 128))
    prefix = "fp8_" if size == 1 else ""
    tile_cycles = height * 128 * (k + fitted["tile_depth"]) / fitted[f"{prefix or 'tensor_'}rate"]

    cycles = 0
    for wave in lengths(tiles, chip["sms"]):
        busy = wave / chip["sms"]
        cycles += tile_cycles * (busy + (1 - busy) * fitted[f"{prefix}tail_share"])
    own = {
        "weight_bytes": n * k * size,
        "row_fill": m / (len(lengths(m, height)) * height),
        "unaligned": size == 1 and m % 4 > 0,
    }
    if own["unaligned"]:
        cycles += cycles * fitted["unaligned_share"]
    quantise_us = fitted["quantise_us"] + m * k * (2 + 1) / (fitted["quantise_gb_per_s"] * 1e3)
    row = {"m": m, "n": n, "k": k, "dtype": dtype, "element_bytes": size} | own
    tensors = [m * k * size, n * k * size, m * n * 2]
    other_us = quantise_us if size == 1 else 0
    return own | _outputs(chip, "library_matmul", row, tiles, cycles, other_us, tensors, m * n * k)


def _attention(chip, model, row, v_dim, cached_dim, heights, tile_k):
    fitted = chip[model]
    size = ELEMENT_BYTES[row["dtype"]]
    q, k, head_dim = row["q"], row["k"], row["head_dim"]
    group = row["query_heads"] // row["kv_heads"]
    tile_q = _height(q * group, heights) if heights else 64
    caches = row["batch"] * row["kv_heads"]
    tiles = caches * len(lengths(q * group, tile_q))

    all_steps = len(lengths(k, tile_k))
    splits = 1
    while (splits + 1) * tiles <= chip["sms"] and (splits + 1) * 2 <= all_steps:
        splits += 1
    last_query_of_first_tile = (min(tile_q, q * group) - 1) // group
    first_steps = len(lengths(k - q + last_query_of_first_tile + 1, tile_k))
    macs_per_cycle = fitted["tensor_rate"] * 2 / size
    step = tile_q * tile_k * ((head_dim + v_dim) / macs_per_cycle + fitted["score_cycles"])
    edge = fitted["tile_cycles"] + min(q * group, tile_q) * v_dim * fitted["output_cycles"]
    all_cycles = tiles * (step * (first_steps + all_steps) / 2 + splits * edge)
    cycles = max(all_cycles / chip["sms"], math.ceil(all_steps / splits) * step + edge)

    heads = row["batch"] * row["query_heads"]
    scores = heads * sum(k - q + query + 1 for query in range(q))
    tensors = [
        caches * k * cached_dim * size,
        heads * q * head_dim * size,
        heads * q * v_dim * size,
    ]
    other_us = row["batch"] * fitted["request_us"] + (fitted["combine_us"] if splits > 1 else 0)
    other_us += caches * q * cached_dim * size / (fitted["append_gb_per_s"] * 1e3)
    own = {"packed_rows": q * group, "splits": splits}
    macs = scores * (head_dim + v_dim)
    return own | _outputs(chip, model, row | own, tiles * splits, cycles, other_us, tensors, macs)


def library_attention(chip, v_dim=None, **row):
    v_dim = v_dim or row["head_dim"]
    return _attention(chip, "library_attention", row, v_dim, row["head_dim"] + v_dim, (64,), 128)


def library_mla(chip, **row):
    row |= {"kv_heads": 1, "q": 1, "head_dim": 576}
    return _attention(chip, "library_mla", row, 512, 576, None, 64)


def library_moe(chip, **row):
    fitted = chip["library_moe"]
    size = ELEMENT_BYTES[row["dtype"]]
    hidden = row["hidden"]
    width = row["intermediate"] // row["tp"]
    rows = row["tokens"] * row["top_k"]
    touched = len({assignment % row["experts"] for assignment in range(rows)})
    height = _height(rows / touched, (16, 32, 64))
    row_tiles = math.ceil(rows / touched / height)

    up_tiles = len(lengths(2 * width, 128))
    up_macs = height * hidden * up_tiles * 128
    down_macs = height * hidden * len(lengths(width, 64)) * 64
    cycles = (up_macs + down_macs) / (fitted["tensor_rate"] * 2 / size)
    cycles += height * hidden * fitted["output_cycles"]
    cycles *= touched * row_tiles / chip["sms"]

    weights = [touched * hidden * width * size for _matrix in ("gate", "up", "down")]
    activation_bytes = 2 * rows * (2 * width + width)
    summing_bytes = 2 * (2 * rows + row["tokens"]) * hidden
    other_us = (activation_bytes + summing_bytes) / (fitted["elementwise_gb_per_s"] * 1e3)
    own = {
        "experts_touched": touched,
        "rows_per_expert": rows / touched,
        "row_fill": rows / touched / (row_tiles * height),
        "width": width,
        "width_alignment": math.gcd(width, 128),
    }
    tiles = touched * row_tiles * up_tiles
    tensors = [*weights, 2 * rows * hidden, activation_bytes]
    macs = 3 * rows * hidden * width
    return own | _outputs(
        chip, "library_moe", row | own, tiles, cycles, other_us, tensors, macs, 0.6 * sum(weights)
    )
