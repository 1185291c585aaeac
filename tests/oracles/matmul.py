"""An oracle for the Ascend matmul model, which visits every job, tile and load in turn.

It also lists the default search space, and works out the vendor-style baseline.
"""

from itertools import product
from math import isqrt
from typing import NamedTuple

_BOTH_CHIPS = {
    "l1_bytes": 524288,
    "l0a_bytes": 65536,
    "l0b_bytes": 65536,
    "l0a_rate": 256,
    "load_head": 500,
    "fix_head": 164,
    "fix_rate": 80,
    "ub_rate": 40,
    "vector_lanes": 64,
    "launch_us": 1.0,
}
CHIPS = {
    "ascend950": {
        **_BOTH_CHIPS,
        "cores": 32,
        "frequency_ghz": 1.65,
        "l0c_bytes": 262144,
        "ub_bytes": 253952,
        "bias_max_n": 512,
        "int8_l0c_rows": 16,
        "l0c_to_ub": True,
        "dram_gb_per_s": 1600,
        "l2_rate": 100,
        "l0b_rate": 256,
        "fp32_passes": 8,
        "mte1_head": 27,
        "cube_head": 2,
        "line_bytes": 128,
    },
    "ascend910b": {
        **_BOTH_CHIPS,
        "cores": 24,
        "frequency_ghz": 1.85,
        "l0c_bytes": 131072,
        "ub_bytes": 196608,
        "bias_max_n": 256,
        "int8_l0c_rows": 32,
        "l0c_to_ub": False,
        "dram_gb_per_s": 1800,
        "l2_rate": 110,
        "l0b_rate": 128,
        "fp32_passes": 2,
        "mte1_head": 47,
        "cube_head": 9,
        "line_bytes": 256,
    },
}
BITS = {"FP32": 32, "FP16": 16, "BF16": 16, "INT8": 8, "FP8": 8, "MXFP8": 8, "MXFP4": 4}
PROBLEM_DEFAULTS = {
    "batch": 1,
    "out_bytes": 2,
    "vec_ops": 0,
    "vec_inputs": 0,
    "trans_a": False,
    "trans_b": False,
    "b_nz": False,
    "bias": False,
}
OMITTED = {
    "base_m": None,
    "base_n": None,
    "base_k": None,
    "k_l1": None,
    "l1_buffers": 2,
    "l0_buffers": 2,
    "l0c_buffers": 1,
    "unit_flag": True,
    "core_m": None,
    "core_n": None,
    "split_k": 1,
    "tail_split": False,
    "full_load": "none",
    "scale_steps": 1,
}
"""The default of each tiling field, in the order in which the fields break ties in a search."""


def cdiv(x, unit):
    return (x + unit - 1) // unit


def align_up(x, unit):
    return cdiv(x, unit) * unit


def lengths(total, size):
    """Return the lengths of the pieces into which `total` is cut, each of at most `size`."""
    return [min(size, total - start) for start in range(0, total, size)]


class OracleCycles(NamedTuple):
    mte2: int
    mte1: int
    cube: int
    fixpipe: int
    vector: int
    stall: int


class Matmul:
    """One problem and, if given, its tiling. Each keyword is a column, and becomes an attribute."""

    def __init__(self, chip="ascend950", **columns):
        vars(self).update(CHIPS[chip] | PROBLEM_DEFAULTS | OMITTED | columns)
        self.chip = chip
        self.problem = {name: value for name, value in columns.items() if name not in OMITTED}
        self.core_m = self.core_m or self.base_m
        self.core_n = self.core_n or self.base_n

        self.bits = BITS[self.dtype]
        self.is_mx = self.dtype.startswith("MX")
        self.cube_depth = 256 // self.bits
        contiguous_unit = max(16, self.cube_depth)
        self.m_unit = contiguous_unit if self.trans_a else 16
        self.n_unit = 16 if self.trans_b else contiguous_unit
        if self.is_mx:
            self.k_unit = 64
        elif self.trans_b and not self.trans_a:
            self.k_unit = self.cube_depth
        else:
            self.k_unit = contiguous_unit
        self.padded_m = align_up(self.m, self.m_unit)
        self.padded_n = align_up(self.n, self.n_unit)
        self.padded_k = align_up(self.k, self.k_unit)

        slice_unit = 64 if self.is_mx else 1
        self.slice_depth = min(self.k, align_up(cdiv(self.k, self.split_k), slice_unit))
        self.uses_vectors = self.vec_ops > 0 or self.split_k > 1
        self.workspace_copies = 0 if self.l0c_to_ub and self.split_k == 1 else self.split_k

    def with_tiling(self, **tiling):
        return Matmul(self.chip, **self.problem, **tiling)

    def data_bytes(self, elements):
        return cdiv(elements * self.bits, 8)

    def scale_bytes(self, elements):
        return 2 * cdiv(elements, 64) if self.is_mx else 0

    # Buffers and legality.

    def budgets(self):
        """Return the bytes that the tiling takes of each buffer."""
        streamed_row = self.l1_buffers * self.data_bytes(self.k_l1)
        streamed_row += min(self.l1_buffers, 2) * self.scale_bytes(self.k_l1 * self.scale_steps)
        whole_row = self.data_bytes(self.padded_k) + self.scale_bytes(self.k)
        a_bytes = self.padded_m * whole_row if self.full_load == "a" else self.base_m * streamed_row
        b_bytes = self.padded_n * whole_row if self.full_load == "b" else self.base_n * streamed_row
        bias_bytes = self.l1_buffers * self.base_n * 4 if self.bias else 0
        l0c_rows = align_up(self.base_m, self.int8_l0c_rows if self.dtype == "INT8" else 16)

        ub_rows = self.vec_inputs + 1 + self.workspace_copies
        if self.workspace_copies == 0:
            ub_rows += cdiv(self.base_m, 2)
        workspace_bytes = self.workspace_copies * self.m * self.n * 4 * self.batch
        return {
            "l0a_used": self.l0_buffers * self.base_m * self.data_bytes(self.base_k),
            "l0b_used": self.l0_buffers * self.base_n * self.data_bytes(self.base_k),
            "l0c_used": self.l0c_buffers * l0c_rows * self.base_n * 4,
            "l1_used": a_bytes + b_bytes + bias_bytes,
            "ub_used": ub_rows * self.base_n * 4 if self.uses_vectors else 0,
            "workspace_bytes": workspace_bytes if self.uses_vectors else 0,
        }

    def status(self):
        """Return the first rule that the tiling breaks, or "ok"."""
        used = self.budgets()
        has_full_load = self.full_load != "none"
        stored_rows = [self.m if self.trans_a else self.k]
        if not self.b_nz:
            stored_rows.append(self.k if self.trans_b else self.n)
        sizes_and_units = [
            (self.base_m, self.m_unit),
            (self.base_n, self.n_unit),
            (self.base_k, self.k_unit),
            (self.k_l1, self.base_k),
            (self.core_m, self.base_m),
            (self.core_n, self.base_n),
        ]
        jobs = cdiv(self.m, self.core_m) * cdiv(self.n, self.core_n) * self.split_k * self.batch
        cannot_split = (
            jobs > self.cores
            or (self.split_k - 1) * self.slice_depth >= self.k
            or has_full_load
            or (self.core_m, self.core_n) != (self.base_m, self.base_n)
        )
        is_broken = {
            "dtype": self.chip == "ascend910b" and self.dtype in ("FP8", "MXFP8", "MXFP4"),
            "fp4_odd": self.bits == 4 and any(length % 2 for length in stored_rows),
            "align": any(size % unit for size, unit in sizes_and_units),
            "split_k": self.split_k > 1 and cannot_split,
            "l0a": used["l0a_used"] > self.l0a_bytes,
            "l0b": used["l0b_used"] > self.l0b_bytes,
            "l0c": used["l0c_used"] > self.l0c_bytes,
            "bias": self.bias and self.base_n > self.bias_max_n,
            "l1": used["l1_used"] > self.l1_bytes,
            "ub": used["ub_used"] > self.ub_bytes,
            "full_load": has_full_load and self.batch > 1,
        }
        return next((rule for rule in is_broken if is_broken[rule]), "ok")

    # Cycles.

    def operand_bytes(self, operand, length, depth):
        """Return the bytes moved to load `length` rows of "a", or columns of "b", to a depth."""
        is_k_contiguous = self.trans_b if operand == "b" else not self.trans_a
        if operand == "b" and self.b_nz:
            data = align_up(length, 16) * self.data_bytes(align_up(depth, self.cube_depth))
        elif is_k_contiguous:
            data = length * align_up(self.data_bytes(depth), self.line_bytes)
        else:
            data = depth * align_up(self.data_bytes(length), self.line_bytes)
        return data + length * self.scale_bytes(depth)

    def load_bytes(self, height, width, depth):
        return sum(
            self.operand_bytes(operand, length, depth)
            for operand, length in (("a", height), ("b", width))
            if operand != self.full_load
        )

    def mte2_cycles(self, height, width):
        depths = lengths(self.slice_depth, self.k_l1)
        loads = len(depths)
        if self.is_mx:
            loads += len(depths[:: self.scale_steps])
        loaded_bytes = sum(self.load_bytes(height, width, depth) for depth in depths)
        if self.bias:
            loaded_bytes += 4 * width
        return cdiv(loaded_bytes, self.l2_rate) + loads * self.load_head

    def vector_cycles(self, height, width):
        if not self.uses_vectors:
            return 0
        per_row = cdiv(width, self.vector_lanes) * (self.vec_ops + self.split_k - 1)
        bytes_per_element = 4 * (self.vec_inputs + self.workspace_copies) + self.out_bytes
        per_row += cdiv(width * bytes_per_element, self.ub_rate)
        return cdiv(height, 2 * self.split_k) * per_row

    def tile_cycles(self, height, width):
        steps = len(lengths(self.slice_depth, self.base_k))
        rows = align_up(height, self.m_unit)
        columns = align_up(width, self.n_unit)
        depth = align_up(self.slice_depth, self.k_unit)
        row_bytes = self.data_bytes(depth) + self.scale_bytes(depth)
        mte1 = cdiv(rows * row_bytes, self.l0a_rate) + cdiv(columns * row_bytes, self.l0b_rate)

        blocks = (rows // 16) * (columns // 16) * (depth // self.cube_depth)
        cube = blocks * (self.fp32_passes if self.bits == 32 else 1) + steps * self.cube_head
        written_bytes = height * align_up(width * (4 if self.uses_vectors else self.out_bytes), 32)
        fixpipe = self.fix_head + cdiv(written_bytes, self.fix_rate)
        stall = max(0, fixpipe - 2 * (cube // steps)) if self.unit_flag else fixpipe
        return OracleCycles(
            mte2=self.mte2_cycles(height, width),
            mte1=mte1 + steps * self.mte1_head,
            cube=cube,
            fixpipe=fixpipe,
            vector=self.vector_cycles(height, width),
            stall=stall if self.l0c_buffers == 1 else 0,
        )

    def jobs_of_core_0(self):
        """Deal out all jobs from the largest down, and return the sizes of those of core 0."""
        blocks = list(product(lengths(self.m, self.core_m), lengths(self.n, self.core_n)))
        jobs = blocks * self.split_k * self.batch
        jobs.sort(key=lambda job: (-job[0] * job[1], -job[0]))
        used_cores = min(len(jobs), self.cores)
        *earlier_jobs, (height, width) = jobs[::used_cores]

        last_round_jobs = len(jobs) % used_cores
        down = 1
        across = 1
        if self.tail_split and last_round_jobs:
            while (down + 1) * across * last_round_jobs <= used_cores:
                down += 1
                if down * (across + 1) * last_round_jobs <= used_cores:
                    across += 1
        height = min(height, align_up(cdiv(height, down), self.m_unit))
        width = min(width, align_up(cdiv(width, across), self.n_unit))
        return [*earlier_jobs, (height, width)]

    def preload_cycles(self):
        if self.full_load == "none":
            return 0
        length = self.m if self.full_load == "a" else self.n
        return cdiv(self.operand_bytes(self.full_load, length, self.k), self.l2_rate)

    def cost(self):
        """Return the cycles, the traffic and the time of a legal tiling."""
        tiles_by_job = [
            list(product(lengths(height, self.base_m), lengths(width, self.base_n)))
            for height, width in self.jobs_of_core_0()
        ]
        every_tile = [self.tile_cycles(*tile) for tiles in tiles_by_job for tile in tiles]
        total = OracleCycles(*map(sum, zip(*every_tile, strict=True)))
        last = self.tile_cycles(*tiles_by_job[-1][0])

        preload = self.preload_cycles()
        first_depth = min(self.slice_depth, self.k_l1)
        first_tile = (min(self.m, self.base_m), min(self.n, self.base_n))
        first_load = cdiv(self.load_bytes(*first_tile, first_depth), self.l2_rate)
        fill = preload + self.load_head + first_load

        load = total.mte2 + preload
        if self.l1_buffers == 1:
            steps = cdiv(first_depth, self.base_k)
            load += total.mte1 + total.cube * max(0, steps - self.l0_buffers) // steps
        math = total.cube + total.stall - last.stall
        if self.l0_buffers == 1:
            math += total.mte1
        others = max(math, total.mte1, total.fixpipe - last.fixpipe, total.vector - last.vector)
        cycles = max(load, fill + others) + last.fixpipe + last.vector

        input_bytes = (self.m + self.n) * (self.data_bytes(self.k) + self.scale_bytes(self.k))
        output_bytes = self.m * self.n * (self.out_bytes + 4 * self.vec_inputs)
        dram_bytes = self.batch * (input_bytes + output_bytes)
        longer_us = max(cycles / self.frequency_ghz / 1e3, dram_bytes / self.dram_gb_per_s / 1e3)
        return {
            "mte2_cycles": total.mte2 + preload,
            "mte1_cycles": total.mte1,
            "cube_cycles": total.cube,
            "fixpipe_cycles": total.fixpipe,
            "vector_cycles": total.vector,
            "cycles": cycles,
            "dram_bytes": dram_bytes,
            "total_us": self.launch_us + longer_us,
        }

    # The search space and the baseline.

    def space(self):
        """Return the default candidates. The baseline comes last, unless it is among the others."""
        depths = [self.k_unit << shift for shift in range(32)]
        axes = {
            "base_m": range(self.m_unit, min(512, self.padded_m) + 1, self.m_unit),
            "base_n": range(self.n_unit, min(512, self.padded_n) + 1, self.n_unit),
            "base_k": [depth for depth in depths if depth < 2 * self.padded_k],
            "k_l1": range(1, 9),  # These are multiples of base_k.
            "l0c_buffers": (1, 2),
            "split_k": range(1, self.cores + 1),
            "tail_split": (False, True),
            "full_load": ("none", "a", "b"),
            "scale_steps": (1, 2, 4, 8) if self.is_mx else (1,),
        }
        tilings = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        for tiling in tilings:
            tiling["k_l1"] *= tiling["base_k"]
        if self.baseline() not in tilings:
            tilings.append(self.baseline())
        return tilings

    def elements_in(self, size_bytes):
        return size_bytes * 8 // self.bits

    def tile_count(self, height, width):
        return cdiv(self.m, height) * cdiv(self.n, width) * self.batch

    def balance_score(self, sides):
        """Return the key by which the balanced rules rank a tile. The lowest wins."""
        height, width = sides
        tiles = self.tile_count(height, width)
        rounds = cdiv(tiles, self.cores)
        cores_per_tile = self.cores // (tiles - (rounds - 1) * self.cores)
        if rounds > 1 and height * width // cores_per_tile >= 4096:
            down = isqrt(cores_per_tile)
            rounds = rounds - 1 + 1 / (down * (cores_per_tile // down))
        return rounds * (height + width), rounds * height * width, -height

    def balanced_sides(self):
        height_step = self.elements_in(128) if self.trans_a else 16
        width_step = 16 if self.trans_b else self.elements_in(128)
        heights = [min(side, self.padded_m) for side in range(height_step, 513, height_step)]
        widths = [min(side, self.padded_n) for side in range(width_step, 513, width_step)]
        fitting = [
            (height, width)
            for height, width in product(heights, widths)
            if 4 * height * width <= self.l0c_bytes
        ]
        return min(fitting, key=self.balance_score)

    def balanced_depth(self, height, width):
        max_depth = self.elements_in(self.l0a_bytes // 2) // max(height, width)
        if self.padded_k <= max_depth:
            return self.padded_k
        if self.trans_a and not self.trans_b:
            return max_depth - max_depth % 16
        if max_depth >= self.elements_in(256):
            return max_depth - max_depth % self.elements_in(256)
        return 1 << (max_depth.bit_length() - 1)

    def balanced_tile(self):
        side = 32 if self.bits == 32 else 256
        is_k_long = align_up(self.k, 256) >= self.elements_in(8192)
        if is_k_long and self.tile_count(side, side) <= self.cores // 2:
            height = align_up(cdiv(self.m, cdiv(self.m, 256)), self.m_unit)
            width = align_up(cdiv(self.n, cdiv(self.n, 256)), self.n_unit)
            split_k = self.cores // self.tile_count(256, 256)
        else:
            height, width = self.balanced_sides()
            split_k = 1
        depth = self.balanced_depth(height, width)
        return {"base_m": height, "base_n": width, "base_k": depth, "split_k": split_k}

    def fixed_tile(self):
        return {
            "base_m": min(self.l0c_bytes // 1024, self.padded_m),
            "base_n": min(256, self.padded_n),
            "base_k": min(self.elements_in(128), self.padded_k),
            "split_k": 1,
        }

    def baseline(self):
        """Return the vendor-style tiling, which may be illegal."""
        is_balanced = self.chip == "ascend950" and self.bits >= 16
        tiling = self.balanced_tile() if is_balanced else self.fixed_tile()
        tiling |= {"tail_split": True, "full_load": "none", "scale_steps": 1}

        double_l0c_bytes = self.with_tiling(**tiling, k_l1=1, l0c_buffers=2).budgets()["l0c_used"]
        tiling["l0c_buffers"] = 2 if double_l0c_bytes <= self.l0c_bytes else 1
        for steps in (4, 3, 2):
            k_l1 = steps * tiling["base_k"]
            if self.with_tiling(**tiling, k_l1=k_l1).budgets()["l1_used"] <= self.l1_bytes:
                return tiling | {"k_l1": k_l1}
        return tiling | {"k_l1": tiling["base_k"]}
