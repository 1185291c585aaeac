"""Ask polars about the two datasets that `make run` sweeps: `python examples/questions.py out`."""

import sys
from pathlib import Path

import polars as pl

import tilewright as tw


def most_common_branches(broadcast: pl.LazyFrame) -> pl.LazyFrame:
    """Which code paths do these shapes take, and how many elements does each fill in a cycle?"""
    rate = pl.col("rows") * pl.col("cols") / pl.col("cycles")
    return (
        broadcast.group_by("branch")
        .agg(shapes=pl.len(), elements_per_cycle=rate.median().round(1))
        .sort("shapes", descending=True)
        .head(5)
    )


def largest_cost_jumps(broadcast: pl.LazyFrame) -> pl.LazyFrame:
    """Where does one more column cost the most, for 64 rows of float16?"""
    return (
        broadcast.filter(dtype="float16", rows=64)
        .select("cols", "branch", "cycles", rise=pl.col("cycles").diff())
        .drop_nulls()
        .sort("rise", "cols", descending=[True, False])
        .head(3)
    )


def padding_waste(softmax: pl.LazyFrame) -> pl.LazyFrame:
    """What share of the vector work is padding, for short and for tall blocks?"""
    waste = 1 - pl.col("vec_real").sum() / pl.col("vec_theo").sum()
    return (
        softmax.filter(dtype="BF16")
        .group_by("lanes", q_under_32=pl.col("q") < 32)
        .agg(padding=waste.round(3))
        .sort("lanes", "q_under_32")
    )


def main(folder: Path) -> None:
    broadcast = tw.scan(folder / "broadcast")
    softmax = tw.scan(folder / "softmax")
    questions = [
        (most_common_branches, broadcast),
        (largest_cost_jumps, broadcast),
        (padding_waste, softmax),
    ]
    with pl.Config(
        tbl_formatting="ASCII_MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
    ):
        for question, rows in questions:
            print(f"\n{question.__doc__}\n{question(rows).collect()}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
