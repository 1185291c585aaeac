"""The public function behind `tilewright generate`."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tilewright.cases.batches import MAX_CASES, CaseDestination
from tilewright.cases.inputs import check_seed
from tilewright.cost.sweep.frames import to_polars
from tilewright.datasets.errors import InputError
from tilewright.datasets.stores import parse_location
from tilewright.pypto.generate import batches
from tilewright.pypto.generate.generators import check_count, read_options

if TYPE_CHECKING:
    import polars as pl


def generate_cases(
    count: int,
    out: str | os.PathLike[str],
    *,
    seed: int = 0,
    form: str = "today",
    dtype: Any = None,
    num_ops: int | None = None,
    pattern: str | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
    scheduler: Any = None,
    constructs: bool = False,
) -> "pl.DataFrame":
    """Write valid random programs, each as a case folder with its inputs and its golden.

    Args:
        count: How many programs to write, up to 100,000.
        out: A folder, or its URI in an object store. It gets `case-00000` and so on, and
            `index.parquet`.
        seed: The same seed gives the same programs, and a larger `count` only adds more.
        form: "today" for a `@pl.program` class, or "classic" for one `@pl.function`.
        dtype: "FP32", "FP16" or "BF16", for each program's first input. By default, a mix.
        num_ops: How many operations to draw for each program, up to 200. By default, 3 to 10.
        pattern: A sequence to insert into each program: "softmax", "layernorm", "gelu", "relu",
            "leaky_relu", "elu", or "any" for a random one of those.
        threads: By default, one for each core. The files do not depend on it.
        overwrite: Replace what tilewright wrote there before.
        progress: Draw a bar, if standard error is a terminal.
        scheduler: A Dask `Client` or a scheduler's address, whose workers then write the cases.
        constructs: Also pass each output through one to three of `spmd` with valid shapes, atomic
            writes, scalars, gathers and sorts, which leave its values as they are.

    Returns:
        The index, as it is stored. Each row has a case's folder name (`case`), its operations,
        dtypes and shapes, its predicted cycles, and statistics of its output and its tolerance.

    Raises:
        InputError: An argument is invalid, or `out` is in use or cannot be written.
    """
    check_count("the number of programs (-n)", count, MAX_CASES)
    seed = check_seed(seed)
    draws_pattern = str(pattern).lower() == "any"
    options = read_options(
        dtype=dtype, form=form, pattern=None if draws_pattern else pattern, num_ops=num_ops
    )
    if constructs and options.is_classic:
        raise InputError("the classic form lacks these constructs; use the form today")
    options = replace(options, has_constructs=constructs)
    destination = CaseDestination(
        parse_location(out),
        overwrite=overwrite,
        threads=threads,
        scheduler=scheduler,
        progress=progress,
    )
    return to_polars(batches.generate_cases(count, seed, options, draws_pattern, destination))
