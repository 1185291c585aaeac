"""An oracle for the softmax model, which counts one step and one block of lanes at a time."""

ELEMENT_STEPS = {"add": 1, "exponential": 35, "convert": 1}
ROW_STEPS = {"max": 1, "merge": 1, "exponential": 35, "sum": 1, "rescale": 1, "add": 1, "copy": 1}


def _count_operations(q, k, rows_at_once, columns_at_once):
    total = 0
    for _ in range(0, q, rows_at_once):
        for operations in ROW_STEPS.values():
            total += operations * rows_at_once
        for _ in range(0, k, columns_at_once):
            for operations in ELEMENT_STEPS.values():
                total += operations * rows_at_once * columns_at_once
    return total


def softmax(batch, q, k, dtype_bytes, lanes, eu_per_core, frequency_ghz, lmem_gb_per_s):
    """Return every output of a valid row."""
    columns_at_once = max(1, eu_per_core // lanes // dtype_bytes)
    padded_operations = _count_operations(q, k, lanes, columns_at_once)
    score_bytes = batch * q * k * dtype_bytes
    probability_bytes = score_bytes
    lmem_bytes = score_bytes + probability_bytes

    t_vec_us = float(padded_operations * batch) / eu_per_core / frequency_ghz / dtype_bytes / 1e3
    t_lmem_us = float(lmem_bytes) / lmem_gb_per_s / 1e3
    return {
        "vec_theo": padded_operations,
        "vec_real": _count_operations(q, k, 1, 1),
        "t_vec_us": t_vec_us,
        "lmem_bytes": lmem_bytes,
        "t_lmem_us": t_lmem_us,
        "t_softmax_us": t_vec_us + t_lmem_us,
    }
