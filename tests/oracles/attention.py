"""An oracle for the attention model, which visits every tile and every search candidate in turn."""

from collections import Counter
from math import floor

SG2262 = {
    "cores": 64,
    "lanes": 16,
    "cube_m": 16,
    "cube_k": 32,
    "cube_n": 8,
    "eu_per_lane_bf16": 32,
    "frequency_ghz": 1.5,
    "tiu_frequency_ghz": 1.0,
    "align_bytes": 32,
    "lmem_capacity_bytes": 2**27,
    "lmem_utilization": 0.45,
    "lmem_gb_per_s": 2000.0,
    "dram_gb_per_s": 8601.6,
    "dram_utilization": 1.0,
    "overlap": 0.8,
}
DEFAULTS = {"kv_group": None, "causal": False, "out_bytes": 2}
SCORE_BYTES = 2
FILL_CYCLES = 44
OPERATIONS_PER_ELEMENT = 37
OPERATIONS_PER_ROW = 41


def cdiv(x, unit):
    return (x + unit - 1) // unit


def align_up(x, unit):
    return cdiv(x, unit) * unit


def cut(length, size):
    """Return the ranges of indices into which `length` is cut, each of at most `size`."""
    return [range(start, min(start + size, length)) for start in range(0, length, size)]


class Attention:
    """One problem on the SG2262. Each keyword is a column, and becomes an attribute."""

    def __init__(self, **columns):
        vars(self).update(SG2262 | DEFAULTS | columns)
        self.in_bytes = 1 if self.dtype in ("INT8", "FP8") else 2
        self.rows = cdiv(self.batch * self.q_len, self.cores)
        self.budget = floor(self.lmem_capacity_bytes / self.cores * self.lmem_utilization)

    def product_cycles(self, m, n, k):
        depth = self.cube_k // self.in_bytes
        return cdiv(m, self.lanes) * cdiv(n, self.cube_n) * cdiv(k, depth) + FILL_CYCLES

    def tile_work(self, q, k):
        padded_q = align_up(q, self.lanes)
        padded_k = align_up(k, max(1, self.eu_per_lane_bf16 // SCORE_BYTES))
        return Counter(
            qk_cycles=self.product_cycles(q, k, self.qk_dim),
            pv_cycles=self.product_cycles(q, self.v_dim, k),
            vec_theo=padded_q * (OPERATIONS_PER_ELEMENT * padded_k + OPERATIONS_PER_ROW),
            lmem_bytes=2 * SCORE_BYTES * q * k,
            kv_bytes=k * (self.qk_dim + self.v_dim) * self.in_bytes,
        )

    def sum_tiles(self, rows, tile_q, tile_k, masked=False):
        """Add up the tiles' work. Under the mask, row `r` is query `r % q_len` of its head."""
        total = Counter()
        for tile_rows in cut(rows, tile_q):
            last_query = max(row % self.q_len for row in tile_rows)
            last_visible_key = last_query + self.kv_len - self.q_len
            for tile_keys in cut(self.kv_len, tile_k):
                if not masked or tile_keys.start <= last_visible_key:
                    total += self.tile_work(len(tile_rows), len(tile_keys))
        return total

    def core_work(self, tile_q, tile_k):
        span = self.kv_group * self.q_len if self.kv_group else self.rows
        total = Counter()
        for span_rows in cut(self.rows, span):
            total += self.sum_tiles(len(span_rows), tile_q, tile_k)
        if not self.causal:
            return dict(total)

        height = min(tile_q, self.rows)
        head = self.sum_tiles(self.q_len, height, tile_k)
        kept = self.sum_tiles(self.q_len, height, tile_k, masked=True)
        return {name: cdiv(total[name] * kept[name], head[name]) for name in total}

    def buffer_bytes(self, rows, row_bytes):
        return align_up(rows, self.lanes) * align_up(row_bytes, self.align_bytes)

    def sram(self, tile_q, tile_k):
        """Return the bytes of Q, K, V, two score buffers and four output buffers."""
        return (
            self.buffer_bytes(tile_q, self.qk_dim * self.in_bytes)
            + self.buffer_bytes(tile_k, self.qk_dim * self.in_bytes)
            + self.buffer_bytes(tile_k, self.v_dim * self.in_bytes)
            + 2 * self.buffer_bytes(tile_q, tile_k * SCORE_BYTES)
            + 4 * self.buffer_bytes(tile_q, self.v_dim * SCORE_BYTES)
        )

    def cost(self, tile_q, tile_k):
        """Return the main outputs of the tiled model."""
        work = self.core_work(tile_q, tile_k)
        eu_per_core = self.eu_per_lane_bf16 * self.lanes
        vector_us = work["vec_theo"] / eu_per_core / self.frequency_ghz / SCORE_BYTES / 1e3
        softmax_us = vector_us + work["lmem_bytes"] / self.lmem_gb_per_s / 1e3
        qk_us = work["qk_cycles"] / self.tiu_frequency_ghz / 1e3
        pv_us = work["pv_cycles"] / self.tiu_frequency_ghz / 1e3
        compute_us = qk_us + softmax_us + pv_us

        q_and_output_bytes = self.rows * (self.qk_dim * self.in_bytes + self.v_dim * self.out_bytes)
        dram_bytes = self.cores * (q_and_output_bytes + work.pop("kv_bytes"))
        dram_us = dram_bytes / (self.dram_gb_per_s * self.dram_utilization) / 1e3
        return work | {
            "sram_bytes": self.sram(tile_q, tile_k),
            "softmax_us": softmax_us,
            "compute_us": compute_us,
            "dram_bytes": dram_bytes,
            "total_us": min(compute_us, dram_us) * (1 - self.overlap) + max(compute_us, dram_us),
        }

    def candidates(self):
        """Return the tiles of the default search space."""
        key_unit = max(self.cube_n, self.cube_k)
        return [
            (tile_q, tile_k)
            for tile_q in range(self.cube_m, align_up(self.rows, self.cube_m) + 1, self.cube_m)
            for tile_k in range(key_unit, align_up(self.kv_len, key_unit) + 1, key_unit)
        ]

    def fitting(self):
        """Return the candidates that fit in local memory."""
        return [tile for tile in self.candidates() if self.sram(*tile) <= self.budget]

    def maximal(self):
        """Return the fitting tiles that no other fitting tile contains, from the tallest down."""
        tiles = self.fitting()

        def is_contained(q, k):
            return any(
                other_q >= q and other_k >= k and (other_q, other_k) != (q, k)
                for other_q, other_k in tiles
            )

        return [tile for tile in reversed(tiles) if not is_contained(*tile)]
