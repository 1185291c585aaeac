"""Writes the loops that one core runs for a branch, as pseudocode."""

from collections.abc import Collection

from tilewright.matmul.design.choices import TilingChoice
from tilewright.matmul.design.request import DesignRequest


def pseudocode(choice: TilingChoice, tail_axes: Collection[str]) -> list[str]:
    """Return the lines of a kernel that may meet a partial tile along each of `tail_axes`."""
    tiling = choice.tiling
    lines = []
    if choice.has_full_load:
        lines.append(f"load all of {tiling['full_load']} into L1")
    lines.append(f"for job in range(core, {_job_count(choice)}, used_cores):")
    lines += _indented(_locate_tile(choice, tail_axes))
    lines += _indented(_accumulate(choice, tail_axes))
    lines += _indented(_write_tile(choice))

    if choice.splits_k:
        reduction = f"y = sum of the {tiling['split_k']} slices, in order"
        lines.append("wait for all cube cores")
        lines.append("for rows of this vector core, in stages:")
        lines += _indented([reduction, *_epilogue(choice.request)])
    lines.append("drain")
    return lines


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _job_count(choice: TilingChoice) -> str:
    tiling = choice.tiling
    factors = [f"cdiv(m, {tiling['base_m']})", f"cdiv(n, {tiling['base_n']})"]
    if choice.splits_k:
        factors.append(str(tiling["split_k"]))
    if choice.request.batch > 1:
        factors.append(str(choice.request.batch))
    return " * ".join(factors)


def _locate_tile(choice: TilingChoice, tail_axes: Collection[str]) -> list[str]:
    """Return the lines that find the origin, the height and the width of a job's tile."""
    position = "m0, n0, slice" if choice.splits_k else "m0, n0"
    lines = [f"{position} = place of job"]
    for variable, axis in (("h", "m"), ("w", "n")):
        side = choice.tiling[f"base_{axis}"]
        extent = f"min({side}, {axis} - {axis}0)" if axis in tail_axes else side
        lines.append(f"{variable} = {extent}")
    if choice.tiling["tail_split"]:
        lines.append("in a partial last round: cut h and w among the idle cores")
    return lines


def _accumulate(choice: TilingChoice, tail_axes: Collection[str]) -> list[str]:
    """Return the two loops over K: the outer one loads L1, and the inner one feeds the cube."""
    tiling = choice.tiling
    if not choice.request.has_cube_bias:
        initial = "0"
    elif choice.splits_k:
        initial = "bias if slice == 0 else 0"
    else:
        initial = "bias"

    streamed = " and ".join(name for name in "ab" if name != tiling["full_load"])
    load = f"load {streamed} into L1"
    if choice.request.contract.a.mx:
        load += f", and scales every {tiling['scale_steps']} loads"
    copy = "copy a step to L0A and L0B"
    if "k" in tail_axes:
        copy += ", zero past the end of k"

    depth = "this slice of k" if choice.splits_k else "k"
    return [
        f"acc[h, w] = {initial}",
        f"for k1 in {depth}, by {tiling['k_l1']}:",
        f"    {load}",
        f"    for k2 in this load, by {tiling['base_k']}:",
        f"        {copy}",
        "        acc += a @ b",
    ]


def _write_tile(choice: TilingChoice) -> list[str]:
    if not choice.blocks.uses_vectors:
        return [f"write acc to out as {choice.request.contract.out.format}"]
    lines = ["write acc to workspace" if choice.blocks.parts else "write acc to UB"]
    # The epilogue of a split sum has to wait until every slice is finished.
    if not choice.splits_k:
        lines.append("for half of the rows on each vector core, in stages:")
        lines += _indented(_epilogue(choice.request))
    return lines


def _epilogue(request: DesignRequest) -> list[str]:
    steps = [f"y = {step.applied_to('y')}" for step in request.vector_steps]
    return [*steps, f"store y to out as {request.contract.out.format}"]
