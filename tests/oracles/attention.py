"""Fused attention, one tile at a time, and its searches, one candidate at a time."""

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


def cdiv(x, unit):
    return -(-x // unit)


def up(x, unit):
    return cdiv(x, unit) * unit


def spans(length, size):
    return [(start, min(start + size, length)) for start in range(0, length, size)]


class Attention:
    def __init__(self, **values):
        vars(self).update(SG2262, kv_group=None, causal=False, out_bytes=2)
        vars(self).update(values)
        self.in_bytes = 1 if self.dtype in ("INT8", "FP8") else 2
        self.rows = cdiv(self.batch * self.q_len, self.cores)
        self.budget = floor(self.lmem_capacity_bytes / self.cores * self.lmem_utilization)

    def tiu(self, m, n, k):
        depth = self.cube_k // self.in_bytes
        return cdiv(m, self.lanes) * cdiv(n, self.cube_n) * cdiv(k, depth) + 44

    def tile(self, q, k):
        block = max(1, self.eu_per_lane_bf16 // 2)
        return Counter(
            qk_cycles=self.tiu(q, k, self.qk_dim),
            pv_cycles=self.tiu(q, self.v_dim, k),
            vec_theo=up(q, self.lanes) * (37 * up(k, block) + 41),
            lmem_bytes=4 * q * k,
            kv_bytes=k * (self.qk_dim + self.v_dim) * self.in_bytes,
        )

    def walk(self, rows, tile_q, tile_k, masked=False):
        """Under the mask, row `r` is query `r % q_len` of its head."""
        total = Counter()
        for top, bottom in spans(rows, tile_q):
            last_seen = max(r % self.q_len for r in range(top, bottom)) + self.kv_len - self.q_len
            for left, right in spans(self.kv_len, tile_k):
                if not masked or left <= last_seen:
                    total += self.tile(bottom - top, right - left)
        return total

    def core(self, tile_q, tile_k):
        span = self.kv_group * self.q_len if self.kv_group else self.rows
        total = Counter()
        for start, stop in spans(self.rows, span):
            total += self.walk(stop - start, tile_q, tile_k)
        if self.causal:
            height = min(tile_q, self.rows)
            every = self.walk(self.q_len, height, tile_k)
            kept = self.walk(self.q_len, height, tile_k, masked=True)
            return {name: cdiv(total[name] * kept[name], every[name]) for name in total}
        return dict(total)

    def sram(self, q, k):
        shapes = [(q, self.qk_dim * self.in_bytes), (k, self.qk_dim * self.in_bytes)]
        shapes += [(k, self.v_dim * self.in_bytes), *[(q, 2 * k)] * 2, *[(q, 2 * self.v_dim)] * 4]
        return sum(up(rows, self.lanes) * up(size, self.align_bytes) for rows, size in shapes)

    def cost(self, tile_q, tile_k):
        row = self.core(tile_q, tile_k)
        units, clock = self.eu_per_lane_bf16 * self.lanes, self.tiu_frequency_ghz
        softmax = row["vec_theo"] / units / self.frequency_ghz / 2 / 1e3
        softmax += row["lmem_bytes"] / self.lmem_gb_per_s / 1e3
        compute = row["qk_cycles"] / clock / 1e3 + softmax + row["pv_cycles"] / clock / 1e3
        own = self.rows * (self.qk_dim * self.in_bytes + self.v_dim * self.out_bytes)
        moved = self.cores * (own + row.pop("kv_bytes"))
        dram = moved / (self.dram_gb_per_s * self.dram_utilization) / 1e3
        return row | {
            "sram_bytes": self.sram(tile_q, tile_k),
            "softmax_us": softmax,
            "compute_us": compute,
            "dram_bytes": moved,
            "total_us": min(compute, dram) * (1 - self.overlap) + max(compute, dram),
        }

    def candidates(self):
        unit = max(self.cube_n, self.cube_k)
        return [
            (q, k)
            for q in range(self.cube_m, up(self.rows, self.cube_m) + 1, self.cube_m)
            for k in range(unit, up(self.kv_len, unit) + 1, unit)
        ]

    def fitting(self):
        return [tile for tile in self.candidates() if self.sram(*tile) <= self.budget]

    def maximal(self):
        """The fitting tiles that no other equals or exceeds on both axes, from the tallest."""
        tiles = self.fitting()
        return [
            (q, k)
            for q, k in reversed(tiles)
            if not any(a >= q and b >= k and (a, b) != (q, k) for a, b in tiles)
        ]
