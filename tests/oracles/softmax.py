"""Softmax, counted one step, one lane group and one unit block at a time."""

PER_ELEMENT = {"add": 1, "exponential": 35, "convert": 1}
PER_ROW = {"max": 1, "merge": 1, "exponential": 35, "sum": 1, "rescale": 1, "add": 1, "copy": 1}


def _operations(q, k, rows_at_once, columns_at_once):
    total = 0
    for _ in range(0, q, rows_at_once):
        for operations in PER_ROW.values():
            total += operations * rows_at_once
        for _ in range(0, k, columns_at_once):
            for operations in PER_ELEMENT.values():
                total += operations * rows_at_once * columns_at_once
    return total


def softmax(batch, q, k, dtype_bytes, lanes, eu_per_core, frequency_ghz, lmem_gb_per_s):
    padded = _operations(q, k, lanes, eu_per_core // lanes // dtype_bytes or 1)
    moved = sum(batch * q * k * dtype_bytes for _ in ("read scores", "write probabilities"))
    t_vec_us = float(padded * batch) / eu_per_core / frequency_ghz / dtype_bytes / 1e3
    t_lmem_us = float(moved) / lmem_gb_per_s / 1e3
    return {
        "vec_theo": padded,
        "vec_real": _operations(q, k, 1, 1),
        "t_vec_us": t_vec_us,
        "lmem_bytes": moved,
        "t_lmem_us": t_lmem_us,
        "t_softmax_us": t_vec_us + t_lmem_us,
    }
