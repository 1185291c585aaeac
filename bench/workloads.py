"""The specs and tables that the benchmarks share."""

import os
import shutil
from pathlib import Path

import numpy as np
import polars as pl

import tilewright as tw

ROOT = Path(__file__).parents[1]
SIZES = {"int8": 1, "float16": 2, "float32": 4, "int64": 8}
"""The bytes of one element of each dtype that the Broadcast benchmarks use."""
SMALL = os.environ.get("BENCH_SIZE") == "small"
"""Whether to run each benchmark once at a small size, only to see that it works."""


def sized(full, small):
    """Return the value for a full-size run or for a small one, whichever this is."""
    return small if SMALL else full


def fresh_sweep(spec, path, threads, **options):
    """Delete what an earlier round wrote to `path`, and sweep there again."""
    if path.is_file():
        path.unlink()
    shutil.rmtree(path, ignore_errors=True)
    return tw.sweep(spec, path, threads=threads, progress=False, **options)


# Each of the next three returns a function to time. It uses only the public API, so the released
# commit can run it too, and its result is small enough to send between processes.


def sweep_call(spec, path, **options):
    return lambda: fresh_sweep(spec, path, 1, **options).size_bytes


def evaluate_call(model, cases, output):
    return lambda: tw.evaluate(model, cases, threads=1)[output].gather_every(4097).to_list()


def search_call(model, problems, **options):
    return lambda: tw.best(model, problems, threads=1, progress=False, **options).rows()


def row_scaling(rows=1024, dtypes=tuple(SIZES), **more):
    """Return the spec of examples/broadcast.yaml, with this many values of `rows`."""
    return {
        "model": "broadcast",
        "axes": {"dtype": dtypes, "rows": range(1, rows + 1), "cols": range(1, 1025)},
        "inputs": {"src": ["rows", 1], "dst": ["rows", "cols"]},
        **more,
    }


def rank_3():
    """Return a spec that broadcasts a bias for each head and key over the queries."""
    axes = {"heads": range(1, 33), "queries": range(1, sized(129, 3)), "keys": range(1, 257)}
    inputs = {"src": ["heads", 1, "keys"], "dst": list(axes)}
    return {"model": "broadcast", "axes": {"dtype": tuple(SIZES), **axes}, "inputs": inputs}


def rank_4():
    """Return a spec that broadcasts a padding mask over the heads and the queries."""
    axes = {"batch": range(1, 9), "heads": range(1, 17)}
    axes |= {"queries": range(1, sized(65, 2)), "keys": range(1, 129)}
    inputs = {"src": ["batch", 1, 1, "keys"], "dst": list(axes)}
    return {"model": "broadcast", "axes": {"dtype": tuple(SIZES), **axes}, "inputs": inputs}


def softmax_blocks():
    """Return seeded random columns of the softmax model's sizes."""
    random = np.random.default_rng(0)
    limits = {"batch": 129, "q": 4097, "k": 131_073}
    rows = sized(1 << 22, 1 << 16)
    return {name: random.integers(1, limit, rows) for name, limit in limits.items()}


def softmax_grid(**axes):
    return {"model": "softmax", "axes": {"dtype": ["bf16"], **axes}}


def grid(*axes):
    """Return the columns of a cross product, in which the last axis varies fastest."""
    return [column.ravel() for column in np.meshgrid(*map(np.array, axes), indexing="ij")]


def mixed_ranks():
    """Return the 200,000 reference queries, or the tests' sample repeated if they are absent."""
    inputs = ["dtype", "src", "dst", "const_rank"]
    reference = ROOT.parent / "shared/reference/broadcast/cases.parquet"
    if reference.exists() and not SMALL:
        return pl.read_parquet(reference, columns=inputs).rechunk()
    sample = pl.read_parquet(ROOT / "tests/data/broadcast.parquet", columns=inputs)
    return pl.concat([sample] * sized(200_000 // len(sample), 1)).rechunk()


def matmul_problems():
    return pl.read_csv(ROOT / "examples/llm_matmul.csv").to_dicts()


def attention_problems():
    """Return the example problems with pooled heads and no mask, as the rival requires."""
    return pl.read_csv(ROOT / "examples/llm_attention.csv").drop("kv_group", "causal").to_dicts()


def every_tile_fits(rows, kv_len=131_072):
    """Return an attention problem whose local memory is so large that no tiling is ruled out."""
    sizes = {"batch": 64, "q_len": rows, "kv_len": kv_len, "qk_dim": 128, "v_dim": 128}
    return [sizes | {"dtype": "bf16", "out_bytes": 2, "lmem_capacity_bytes": 2**60}]
