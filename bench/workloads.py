"""The specs and tables that the benchmarks share."""

import os
import shutil
from pathlib import Path

import numpy as np
import polars as pl

import tilewright as tw

ROOT = Path(__file__).parents[1]
SIZES = {"int8": 1, "float16": 2, "float32": 4, "int64": 8}
SMALL = os.environ.get("BENCH_SIZE") == "small"
"""Run everything once at a small size, only to see that it works."""


def sized(full, small):
    return small if SMALL else full


def fresh_sweep(spec, path, threads, **options):
    if path.is_file():
        path.unlink()
    shutil.rmtree(path, ignore_errors=True)
    return tw.sweep(spec, path, threads=threads, progress=False, **options)


# Each of the next three makes a function to time, from the public API alone. So the released commit
# can run it too, and what it returns is small enough to send between processes.


def sweeping(spec, path, **options):
    return lambda: fresh_sweep(spec, path, 1, **options).size_bytes


def evaluating(model, cases, output):
    return lambda: tw.evaluate(model, cases, threads=1)[output].gather_every(4097).to_list()


def searching(model, problems, **options):
    return lambda: tw.best(model, problems, threads=1, progress=False, **options).rows()


def row_scaling(rows=1024, dtypes=tuple(SIZES), **more):
    """The grid of examples/broadcast.yaml."""
    return {
        "model": "broadcast",
        "axes": {"dtype": dtypes, "rows": range(1, rows + 1), "cols": range(1, 1025)},
        "inputs": {"src": ["rows", 1], "dst": ["rows", "cols"]},
        **more,
    }


def rank_3():
    """A bias for each head and key, stretched over the queries."""
    axes = {"heads": range(1, 33), "queries": range(1, sized(129, 3)), "keys": range(1, 257)}
    inputs = {"src": ["heads", 1, "keys"], "dst": list(axes)}
    return {"model": "broadcast", "axes": {"dtype": tuple(SIZES), **axes}, "inputs": inputs}


def rank_4():
    """A padding mask, stretched over the heads and the queries."""
    axes = {"batch": range(1, 9), "heads": range(1, 17)}
    axes |= {"queries": range(1, sized(65, 2)), "keys": range(1, 129)}
    inputs = {"src": ["batch", 1, 1, "keys"], "dst": list(axes)}
    return {"model": "broadcast", "axes": {"dtype": tuple(SIZES), **axes}, "inputs": inputs}


def softmax_blocks():
    random = np.random.default_rng(0)
    limits = {"batch": 129, "q": 4097, "k": 131_073}
    rows = sized(1 << 22, 1 << 16)
    return {name: random.integers(1, limit, rows) for name, limit in limits.items()}


def softmax_grid(**axes):
    return {"model": "softmax", "axes": {"dtype": ["bf16"], **axes}}


def grid(*axes):
    """The columns of a cross product, the last axis fastest."""
    return [column.ravel() for column in np.meshgrid(*map(np.array, axes), indexing="ij")]


def mixed_ranks():
    """The 200,000 reference queries, or where they are absent the tests' sample, repeated."""
    inputs = ["dtype", "src", "dst", "const_rank"]
    reference = ROOT.parent / "shared/reference/broadcast/cases.parquet"
    if reference.exists() and not SMALL:
        return pl.read_parquet(reference, columns=inputs).rechunk()
    sample = pl.read_parquet(ROOT / "tests/data/broadcast.parquet", columns=inputs)
    return pl.concat([sample] * sized(200_000 // len(sample), 1)).rechunk()


def matmul_problems():
    return pl.read_csv(ROOT / "examples/llm_matmul.csv").to_dicts()


def attention_problems():
    """The examples with heads pooled and no mask, which is all that the rival knows."""
    return pl.read_csv(ROOT / "examples/llm_attention.csv").drop("kv_group", "causal").to_dicts()


def every_tile_fits(rows, kv_len=131_072):
    """A local memory so large that every candidate has to be ranked."""
    sizes = {"batch": 64, "q_len": rows, "kv_len": kv_len, "qk_dim": 128, "v_dim": 128}
    return [sizes | {"dtype": "bf16", "out_bytes": 2, "lmem_capacity_bytes": 2**60}]
