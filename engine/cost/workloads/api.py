"""Implements `tw.network`."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from tilewright.cost.workloads.plan import Sizes, read_plan
from tilewright.cost.workloads.stored import write_plan
from tilewright.datasets.text import PathLike


def network(
    config: PathLike | Mapping[str, Any],
    *,
    chip: PathLike,
    phase: str | Iterable[str],
    batch: Sizes,
    context: Sizes,
    tp: Sizes = 1,
    dtype: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> pl.DataFrame:
    """Predict the time of each operation in one forward pass of a language model, on one device.

    `phase`, `batch`, `context` and `tp` may be lists, and every combination of them is a step.

    Args:
        config: A Hugging Face `config.json`, the folder that holds one, or a dict of its fields.
        chip: A bundled chip's name or a chip file's path.
        phase: "prefill", which takes `batch * context` tokens, or "decode", which takes `batch`.
        batch: The number of requests.
        context: The tokens of each request's prompt, or of its cache.
        tp: The number of devices that share the network under tensor parallelism.
        dtype: The dtype of the projections and the experts: bfloat16, float16, float8 or int8. By
            default, it is the configuration's own.
        out: A `.parquet` or `.csv` file in which to store the rows as well.
        overwrite: Replace what tilewright wrote to `out` before.

    Returns:
        A polars frame with a row for each kind of operation of each step. The sum of `total_us`
        over a step is its predicted time, without the collectives. `fits` says whether the step's
        weights and cache fit in the chip's memory.

    Raises:
        InputError: The architecture is not supported, a field is invalid, or `tp` does not divide
            the network.
    """
    plan = read_plan(config, chip, phase, batch, context, tp, dtype)
    write_plan(plan, out, None, overwrite)
    return plan.table
