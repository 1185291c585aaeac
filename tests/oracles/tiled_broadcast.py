"""An oracle for `tiled_broadcast`, which walks every tile of every core.

`chip` is the parsed YAML of a chip file. The rules are those of docs/models/tiled-broadcast.md.
"""

import functools
import itertools
import math

import numpy as np

from oracles.broadcast import broadcast
from oracles.broadcast_selector import BYTES


@functools.cache
def _leaf(dtype, src, dst):
    return broadcast(dtype, list(src), list(dst), len(dst))


@functools.cache
def _runs(tensor, window):
    """Return the number, the length and the gap of a window's runs, from its addresses."""
    grids = np.meshgrid(*map(np.arange, window), indexing="ij")
    addresses = np.ravel_multi_index(grids, tensor).ravel()
    steps = np.diff(addresses)
    gaps = set((steps[steps > 1] - 1).tolist())
    runs = 1 + int(np.count_nonzero(steps > 1))
    assert len(gaps) <= 1
    return runs, len(addresses) // runs, max(gaps, default=0)


def _transfer(costs, direction, tensor, window, size, cores):
    runs, length, gap = _runs(tensor, window)
    run_bytes = length * size
    rate_name = direction
    if direction == "load":
        run_bytes = max(run_bytes, 128) if gap else run_bytes
        rate_name = "short_load" if length <= 256 else "load"
    rate = costs[f"{rate_name}_rate"] + costs[f"{rate_name}_shared_rate"] / cores
    return runs * run_bytes / rate + 160 + costs[f"{direction}_gap"] * runs * min(gap * size, 4096)


def _padded(tensor, window, size):
    runs, length, _ = _runs(tensor, window)
    return runs * 32 * math.ceil(length * size / 32)


def _tiles(src, dst, sides):
    """Yield the origin and the shape of each tile, with the stretched axes' loops innermost."""
    order = sorted(range(len(dst)), key=lambda axis: src[axis] != dst[axis])
    for starts in itertools.product(*(range(0, dst[axis], sides[axis]) for axis in order)):
        origin = [starts[order.index(axis)] for axis in range(len(dst))]
        yield origin, tuple(map(min, sides, np.subtract(dst, origin).tolist()))


def tiled_broadcast(chip, dtype, src, dst, axis, tile_rows, tile_columns, cores, buffers):
    """Return the status and the outputs of a row whose values are all in range."""
    src, dst, size = tuple(src), tuple(dst), BYTES[dtype]
    costs = chip["program_costs"]
    sides = [*[1] * axis, tile_rows, *dst[axis + 1 :]]
    sides[-1] = tile_columns
    src_sides = tuple(map(min, sides, src))
    ub_used = buffers * (_padded(src, src_sides, size) + _padded(dst, tuple(sides), size))
    if ub_used > chip["ub_bytes"]:
        return {"status": "ub", "ub_used": ub_used}

    tiles = list(_tiles(src, dst, sides))
    share = math.ceil(len(tiles) / cores)
    shares = [tiles[start : start + share] for start in range(0, len(tiles), share)]
    load_start = 775 if src_sides[-1] * size < 256 else 1174.3
    starts = {"mte2": load_start, "vector": load_start, "mte3": 571}

    by_core = []
    for own_tiles in shares:
        work = dict.fromkeys(starts, 0)
        loaded = []
        for origin, shape in own_tiles:
            src_shape = tuple(map(min, shape, src))
            src_origin = [
                start if extent > 1 else 0 for start, extent in zip(origin, src, strict=True)
            ]
            if src_origin not in loaded[-1:]:
                loaded.append(src_origin)
                work["mte2"] += _transfer(costs, "load", src, src_shape, size, len(shares))
            work["vector"] += _leaf(dtype, src_shape[axis:], shape[axis:])["cycles"]
            work["mte3"] += _transfer(costs, "store", dst, shape, size, len(shares))
        pipes = {pipe: starts[pipe] + work[pipe] for pipe in starts}
        cycles = max(pipes.values()) if buffers == 2 else max(starts.values()) + sum(work.values())
        by_core.append(
            {f"{pipe}_cycles": float(pipes[pipe]) for pipe in pipes}
            | {"cycles": cycles, "loads": len(loaded), "bottleneck": max(pipes, key=pipes.get)}
        )

    def branch(shape):
        return _leaf(dtype, tuple(map(min, shape, src))[axis:], shape[axis:])["branch"]

    return max(by_core, key=lambda core: round(core["cycles"], 6)) | {
        "status": "ok",
        "ub_used": ub_used,
        "tiles": len(tiles),
        "used_cores": len(shares),
        "tiles_per_core": share,
        "branch": branch(tiles[0][1]),
        "tail_branch": branch(tiles[-1][1]),
    }
