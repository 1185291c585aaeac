"""The softmax model for BF16 on the SG2262, with no check of a row and none for overflow."""

import numba
import numpy as np

LANES = 16
EU_BLOCK = 16
EU_PER_CORE = 512.0
BYTES = 2
GHZ = 1.5
GB_PER_S = 2000.0
OUTPUTS = {
    "vec_theo": np.int64,
    "vec_real": np.int64,
    "t_vec_us": np.float64,
    "lmem_bytes": np.int64,
    "t_lmem_us": np.float64,
    "t_softmax_us": np.float64,
}


def whole_arrays(batch, q, k):
    """Compute the outputs in plain NumPy, with a temporary array for each operation."""
    theo = ((q + LANES - 1) & -LANES) * (37 * ((k + EU_BLOCK - 1) & -EU_BLOCK) + 41)
    t_vec = theo * batch / EU_PER_CORE / GHZ / BYTES / 1e3
    traffic = 2 * BYTES * batch * q * k
    t_lmem = traffic / GB_PER_S / 1e3
    values = theo, q * (37 * k + 41), t_vec, traffic, t_lmem, t_vec + t_lmem
    return dict(zip(OUTPUTS, values, strict=True))


def in_chunks(batch, q, k, out, chunk=8192):
    """Compute the outputs into `out`, in cache-sized chunks and with no temporary arrays."""
    scratch = np.empty(chunk, np.int64)
    for start in range(0, len(q), chunk):
        rows = slice(start, start + chunk)
        batches = batch[rows]
        height = q[rows]
        width = k[rows]
        theo, real, t_vec, traffic, t_lmem, total = (out[name][rows] for name in OUTPUTS)
        work = scratch[: len(batches)]
        np.add(width, EU_BLOCK - 1, out=work)
        work &= -EU_BLOCK
        work *= 37
        work += 41
        np.add(height, LANES - 1, out=theo)
        theo &= -LANES
        theo *= work
        np.multiply(width, 37, out=real)
        real += 41
        real *= height
        np.multiply(theo, batches, out=work)
        np.divide(work, EU_PER_CORE, out=t_vec)
        t_vec /= GHZ
        t_vec /= BYTES
        t_vec /= 1e3
        np.multiply(batches, height, out=traffic)
        traffic *= width
        traffic *= 2 * BYTES
        np.divide(traffic, GB_PER_S, out=t_lmem)
        t_lmem /= 1e3
        np.add(t_vec, t_lmem, out=total)
    return out


@numba.njit(nogil=True, error_model="numpy")
def divisions_alone(issued, traffic, divisors, t_vec, t_lmem):
    """Do only the six divisions that exactness requires, which is a lower bound on the time."""
    units, ghz, size, bandwidth = divisors
    for i in range(len(issued)):
        t_vec[i] = issued[i] / units / ghz / size / 1e3
        t_lmem[i] = traffic[i] / bandwidth / 1e3


@numba.njit(nogil=True)
def traffic_alone(batch, q, k, theo, real, t_vec, traffic, t_lmem, total):
    """Only read three columns and write six, which is another lower bound on the time."""
    for i in range(len(q)):
        theo[i] = real[i] = t_vec[i] = traffic[i] = t_lmem[i] = total[i] = batch[i] + q[i] + k[i]
