"""Ascend matmul, one job, one tile and one load at a time; its default space; and its baseline."""

from itertools import product
from math import isqrt

_BOTH = {"l1_bytes": 524288, "l0a_bytes": 65536, "l0b_bytes": 65536, "l0a_rate": 256}
_BOTH |= {"load_head": 500, "fix_head": 164, "fix_rate": 80, "ub_rate": 40, "vector_lanes": 64}
_DIFFERING = {
    "cores": (32, 24),
    "frequency_ghz": (1.65, 1.85),
    "l0c_bytes": (262144, 131072),
    "ub_bytes": (253952, 196608),
    "bias_max_n": (512, 256),
    "int8_l0c_rows": (16, 32),
    "l0c_to_ub": (True, False),
    "dram_gb_per_s": (1600, 1800),
    "l2_rate": (100, 110),
    "l0b_rate": (256, 128),
    "fp32_passes": (8, 2),
    "mte1_head": (27, 47),
    "cube_head": (2, 9),
    "line_bytes": (128, 256),
}
BITS = {"FP32": 32, "FP16": 16, "BF16": 16, "INT8": 8, "FP8": 8, "MXFP8": 8, "MXFP4": 4}
OMITTED = {
    **dict.fromkeys(["base_m", "base_n", "base_k", "k_l1"]),
    **{"l1_buffers": 2, "l0_buffers": 2, "l0c_buffers": 1, "unit_flag": True},
    **{"core_m": None, "core_n": None, "split_k": 1, "tail_split": False},
    **{"full_load": "none", "scale_steps": 1},
}


def cdiv(x, unit):
    return -(-x // unit)


def up(x, unit):
    return cdiv(x, unit) * unit


def lengths(total, size):
    return [min(size, total - start) for start in range(0, total, size)]


class Matmul:
    def __init__(self, chip="ascend950", **values):
        self.is_950 = chip == "ascend950"
        vars(self).update(_BOTH, **{n: pair[not self.is_950] for n, pair in _DIFFERING.items()})
        vars(self).update(OMITTED, batch=1, out_bytes=2, vec_ops=0, vec_inputs=0)
        vars(self).update(dict.fromkeys(["trans_a", "trans_b", "b_nz", "bias"], False), **values)
        self.stated = {"chip": chip} | {n: v for n, v in values.items() if n not in OMITTED}
        self.core_m, self.core_n = self.core_m or self.base_m, self.core_n or self.base_n
        self.bits, self.mx = BITS[self.dtype], self.dtype.startswith("MX")
        self.k0 = 256 // self.bits
        self.um = max(16, self.k0) if self.trans_a else 16
        self.un = 16 if self.trans_b else max(16, self.k0)
        self.uk = self.k0 if self.trans_b and not self.trans_a else max(16, self.k0)
        self.uk = 64 if self.mx else self.uk
        self.ks = min(self.k, up(cdiv(self.k, self.split_k), 64 if self.mx else 1))
        self.vectors = self.vec_ops > 0 or self.split_k > 1
        self.parts = 0 if self.l0c_to_ub and self.split_k == 1 else self.split_k

    def tiled(self, **tiling):
        return Matmul(**self.stated, **tiling)

    def data(self, x):
        return cdiv(x * self.bits, 8)

    def scales(self, x):
        return 2 * cdiv(x, 64) * self.mx

    def budgets(self):
        stream = self.l1_buffers * self.data(self.k_l1)
        stream += min(self.l1_buffers, 2) * self.scales(self.k_l1 * self.scale_steps)
        whole = self.data(up(self.k, self.uk)) + self.scales(self.k)
        a = up(self.m, self.um) * whole if self.full_load == "a" else self.base_m * stream
        b = up(self.n, self.un) * whole if self.full_load == "b" else self.base_n * stream
        rows = up(self.base_m, self.int8_l0c_rows if self.dtype == "INT8" else 16)
        staged = self.vec_inputs + 1 + self.parts + (0 if self.parts else cdiv(self.base_m, 2))
        return {
            "l0a_used": self.l0_buffers * self.base_m * self.data(self.base_k),
            "l0b_used": self.l0_buffers * self.base_n * self.data(self.base_k),
            "l0c_used": self.l0c_buffers * rows * self.base_n * 4,
            "l1_used": a + b + self.l1_buffers * self.base_n * 4 * self.bias,
            "ub_used": staged * self.base_n * 4 * self.vectors,
            "workspace_bytes": self.parts * self.m * self.n * 4 * self.batch * self.vectors,
        }

    def status(self):
        used, is_full = self.budgets(), self.full_load != "none"
        jobs = cdiv(self.m, self.core_m) * cdiv(self.n, self.core_n) * self.split_k * self.batch
        rows = [self.m if self.trans_a else self.k]
        rows += [] if self.b_nz else [self.k if self.trans_b else self.n]
        units = [(self.base_m, self.um), (self.base_n, self.un), (self.base_k, self.uk)]
        units += [(self.k_l1, self.base_k), (self.core_m, self.base_m), (self.core_n, self.base_n)]
        blocked = (self.core_m, self.core_n) != (self.base_m, self.base_n)
        empty = (self.split_k - 1) * self.ks >= self.k
        broken = {
            "dtype": not self.is_950 and "FP" in self.dtype and self.bits < 16,
            "fp4_odd": self.bits == 4 and any(length % 2 for length in rows),
            "align": any(size % unit for size, unit in units),
            "split_k": self.split_k > 1 and (jobs > self.cores or empty or is_full or blocked),
            **{b: used[f"{b}_used"] > getattr(self, f"{b}_bytes") for b in ("l0a", "l0b", "l0c")},
            "bias": self.bias and self.base_n > self.bias_max_n,
            **{b: used[f"{b}_used"] > getattr(self, f"{b}_bytes") for b in ("l1", "ub")},
            "full_load": is_full and self.batch > 1,
        }
        return next((rule for rule, is_broken in broken.items() if is_broken), "ok")

    def get(self, operand, rows, depth):
        if operand == "b" and self.b_nz:
            moved = up(rows, 16) * self.data(up(depth, self.k0))
        elif self.trans_b if operand == "b" else not self.trans_a:
            moved = rows * up(self.data(depth), self.line_bytes)
        else:
            moved = depth * up(self.data(rows), self.line_bytes)
        return moved + rows * self.scales(depth)

    def chunk(self, h, w, depth):
        return sum(self.get(o, r, depth) for o, r in (("a", h), ("b", w)) if o != self.full_load)

    def tile(self, h, w):
        depths, steps = lengths(self.ks, self.k_l1), len(lengths(self.ks, self.base_k))
        loads = len(depths) + len(depths[:: self.scale_steps]) * self.mx
        moved = sum(self.chunk(h, w, depth) for depth in depths) + 4 * w * self.bias
        height, width, depth = up(h, self.um), up(w, self.un), up(self.ks, self.uk)
        row = self.data(depth) + self.scales(depth)
        mte1 = cdiv(height * row, self.l0a_rate) + cdiv(width * row, self.l0b_rate)
        blocks = height // 16 * (width // 16) * (depth // self.k0)
        cube = blocks * (self.fp32_passes if self.bits == 32 else 1) + steps * self.cube_head
        written = h * up(w * (4 if self.vectors else self.out_bytes), 32)
        fix = self.fix_head + cdiv(written, self.fix_rate)
        vec = cdiv(w, self.vector_lanes) * (self.vec_ops + self.split_k - 1)
        vec += cdiv(w * (4 * (self.vec_inputs + self.parts) + self.out_bytes), self.ub_rate)
        stall = max(0, fix - 2 * (cube // steps)) if self.unit_flag else fix
        return (
            *(cdiv(moved, self.l2_rate) + loads * self.load_head, mte1 + steps * self.mte1_head),
            *(cube, fix, cdiv(h, 2 * self.split_k) * vec * self.vectors),
            stall * (self.l0c_buffers == 1),
        )

    def jobs_of_core_0(self):
        jobs = list(product(lengths(self.m, self.core_m), lengths(self.n, self.core_n)))
        jobs = sorted(jobs * self.split_k * self.batch, key=lambda j: (-j[0] * j[1], -j[0]))
        used = min(len(jobs), self.cores)
        mine, left, down, across = jobs[::used], len(jobs) % used, 1, 1
        while self.tail_split and left and (down + 1) * across * left <= used:
            down += 1
            if down * (across + 1) * left <= used:
                across += 1
        h, w = mine.pop()
        return [*mine, (min(h, up(cdiv(h, down), self.um)), min(w, up(cdiv(w, across), self.un)))]

    def cost(self):
        jobs = [
            list(product(lengths(h, self.base_m), lengths(w, self.base_n)))
            for h, w in self.jobs_of_core_0()
        ]
        tiles = [self.tile(*tile) for job in jobs for tile in job]
        mte2, mte1, cube, fix, vec, stall = map(sum, zip(*tiles, strict=True))
        *_, last_fix, last_vec, last_stall = self.tile(*jobs[-1][0])
        rows = {"none": 0, "a": self.m, "b": self.n}[self.full_load]
        pre = cdiv(self.get(self.full_load, rows, self.k), self.l2_rate) if rows else 0
        depth = min(self.ks, self.k_l1)
        first = self.chunk(min(self.m, self.base_m), min(self.n, self.base_n), depth)
        fill, steps = pre + self.load_head + cdiv(first, self.l2_rate), cdiv(depth, self.base_k)
        waiting = mte1 + cube * max(0, steps - self.l0_buffers) // steps
        load = mte2 + pre + waiting * (self.l1_buffers == 1)
        math = cube + stall - last_stall + mte1 * (self.l0_buffers == 1)
        cycles = max(load, fill + max(math, mte1, fix - last_fix, vec - last_vec))
        cycles += last_fix + last_vec
        moved = (self.m + self.n) * (self.data(self.k) + self.scales(self.k))
        moved = self.batch * (moved + self.m * self.n * (self.out_bytes + 4 * self.vec_inputs))
        longer = max(cycles / self.frequency_ghz / 1e3, moved / self.dram_gb_per_s / 1e3)
        names = ("mte2_cycles", "mte1_cycles", "cube_cycles", "fixpipe_cycles", "vector_cycles")
        sums = dict(zip(names, (mte2 + pre, mte1, cube, fix, vec), strict=True))
        return sums | {"cycles": cycles, "dram_bytes": moved, "total_us": 1.0 + longer}

    def space(self):
        depths = [self.uk << i for i in range(32) if self.uk << i < 2 * up(self.k, self.uk)]
        axes = {
            "base_m": range(self.um, min(512, up(self.m, self.um)) + 1, self.um),
            "base_n": range(self.un, min(512, up(self.n, self.un)) + 1, self.un),
            "base_k": depths,
            "k_l1": range(1, 9),
            "l0c_buffers": (1, 2),
            "split_k": range(1, self.cores + 1),
            "tail_split": (False, True),
            "full_load": ("none", "a", "b"),
            "scale_steps": (1, 2, 4, 8) if self.mx else (1,),
        }
        tilings = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        tilings = [tiling | {"k_l1": tiling["k_l1"] * tiling["base_k"]} for tiling in tilings]
        return tilings + [self.baseline()] * (self.baseline() not in tilings)

    def elements(self, size):
        return size * 8 // self.bits

    def tiles(self, x, y):
        return cdiv(self.m, x) * cdiv(self.n, y) * self.batch

    def block_score(self, block):
        x, y = block
        rounds = cdiv(self.tiles(x, y), self.cores)
        spare = self.cores // (self.tiles(x, y) - (rounds - 1) * self.cores)
        if rounds > 1 and x * y // spare >= 4096:
            rounds = rounds - 1 + 1 / (isqrt(spare) * (spare // isqrt(spare)))
        return rounds * (x + y), rounds * x * y, -x

    def balanced(self):
        m, n, split, grain = self.m, self.n, 1, 32 if self.bits == 32 else 256
        if up(self.k, 256) >= self.elements(8192) and self.tiles(grain, grain) <= self.cores // 2:
            x, y = up(cdiv(m, cdiv(m, 256)), self.um), up(cdiv(n, cdiv(n, 256)), self.un)
            split = self.cores // self.tiles(256, 256)
        else:
            dx = self.elements(128) if self.trans_a else 16
            dy = 16 if self.trans_b else self.elements(128)
            sides = product(range(dx, 513, dx), range(dy, 513, dy))
            blocks = [(min(x, up(m, self.um)), min(y, up(n, self.un))) for x, y in sides]
            fitting = [(x, y) for x, y in blocks if 4 * x * y <= self.l0c_bytes]
            x, y = min(fitting, key=self.block_score)
        cap = self.elements(self.l0a_bytes // 2) // max(x, y)
        if up(self.k, self.uk) <= cap:
            return x, y, up(self.k, self.uk), split
        if self.trans_a and not self.trans_b:
            return x, y, cap - cap % 16, split
        return x, y, cap - cap % self.elements(256) or 1 << cap.bit_length() - 1, split

    def baseline(self):
        x, y = min(self.l0c_bytes // 1024, up(self.m, self.um)), min(256, up(self.n, self.un))
        fixed = x, y, min(self.elements(128), up(self.k, self.uk)), 1
        sizes = self.balanced() if self.is_950 and self.bits >= 16 else fixed
        tiling = dict(zip(("base_m", "base_n", "base_k", "split_k"), sizes, strict=True))
        tiling |= {"tail_split": True, "full_load": "none", "scale_steps": 1}
        double = self.tiled(**tiling, k_l1=1, l0c_buffers=2).budgets()["l0c_used"]
        tiling["l0c_buffers"] = 2 if double <= self.l0c_bytes else 1
        depths = [steps * tiling["base_k"] for steps in (4, 3, 2, 1)]
        used = {d: self.tiled(**tiling, k_l1=d).budgets()["l1_used"] for d in depths}
        return tiling | {"k_l1": next((d for d in depths if used[d] <= self.l1_bytes), depths[-1])}
