"""Implements `tw.tuners.triton_pruner`, which keeps the configs that a model predicts are best."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.core.dtypes import parse_dtype
from tilewright.core.literals import BadValue
from tilewright.cost.sweep.job import Job
from tilewright.cost.sweep.opening import open_rows
from tilewright.cost.sweep.sources import TableSource
from tilewright.datasets.arrays import to_numpy
from tilewright.datasets.errors import InputError, quote, unknown, warn
from tilewright.datasets.text import PathLike, canonical_name
from tilewright.models.declaration import Model
from tilewright.models.hardware import Hardware, chip_for
from tilewright.models.registry import find_model

InputGetter = str | Callable[[Mapping[str, Any]], Any]
"""The name of a kernel's argument, or a function of the dict of all its arguments."""

_LAUNCH_OPTION_NAMES = {"warps": ("num_warps",), "stages": ("num_stages",)}
_USUAL_ARGUMENT_NAMES: dict[str, dict[str, tuple[str, ...]]] = {
    "gpu_matmul": {
        "tile_m": ("block_m", "block_size_m", "bm"),
        "tile_n": ("block_n", "block_size_n", "bn"),
        "tile_k": ("block_k", "block_size_k", "bk"),
    },
    "gpu_attention": {
        "tile_q": ("block_q", "block_m", "block_size_m"),
        "tile_k": ("block_kv", "block_n", "block_size_n", "block_k"),
        "q": ("q_len", "seqlen_q", "n_ctx"),
        "k": ("kv_len", "seqlen_k", "n_ctx"),
        "head_dim": ("block_dmodel",),
    },
}
"""For each model and input, what Triton kernels tend to call it, in order of preference."""


def triton_pruner(
    model: str = "gpu_matmul",
    top: int = 5,
    *,
    chip: PathLike | None = None,
    names: Mapping[str, InputGetter] | None = None,
    **fixed: Any,
) -> Callable[..., list[Any]]:
    """Return a function for `prune_configs_by={"early_config_prune": ...}` in `triton.autotune`.

    Args:
        model: The name of a model.
        top: How many configs to leave for the autotuner to time.
        chip: The name of a bundled chip or the path of a chip file. Each model has a default.
        names: For an input of the model, the name of the kernel's argument that gives it, or a
            function of the dict of arguments. Usual names such as M and BLOCK_SIZE_M need no
            entry, and the dtype is that of the first tensor.
        fixed: Values for the inputs that the kernel's arguments do not give.
    """
    cost_model = find_model(model)
    getters = dict(names or {})
    hardware = Hardware(cost_model, chip_for(cost_model, chip), Path())
    check_top(top)
    for name in (*getters, *fixed):
        if name not in cost_model.settable:
            raise InputError(f"triton_pruner: {unknown('input', name, cost_model.settable)}")

    def prune(configs: Sequence[Any], named_args: Mapping[str, Any], **keywords: Any) -> list[Any]:
        rows = []
        for config in configs:
            arguments = {**named_args, **keywords, **config.all_kwargs()}
            rows.append(_model_inputs(cost_model, getters, arguments) | fixed)
        kept = [configs[i] for i in _fastest_rows(hardware, rows, top)]
        if not kept:
            warn(f"{cost_model.name} gives none of these configs a cost, so all are kept.")
        return kept or list(configs)

    return prune


def check_top(top: int) -> None:
    if not (hasattr(top, "__index__") and top >= 1):
        raise InputError(f"top must be a whole number of at least 1, not {quote(top)}")


def _model_inputs(
    model: Model, getters: Mapping[str, InputGetter], arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the model's inputs for one launch, with None for a required one that is not found."""
    by_name = {canonical_name(name): value for name, value in arguments.items()}
    usual_names = _LAUNCH_OPTION_NAMES | _USUAL_ARGUMENT_NAMES.get(model.name, {})
    row: dict[str, Any] = dict.fromkeys(model.required)
    if model.dtype_input:
        row[model.dtype_input] = _first_dtype(arguments)
    for name in model.required:
        for spelling in (name, *usual_names.get(name, ())):
            if isinstance(by_name.get(spelling), int | np.integer):
                row[name] = by_name[spelling]
                break
    for name, getter in getters.items():
        if callable(getter):
            row[name] = getter(arguments)
        elif getter in arguments:
            row[name] = arguments[getter]
        else:
            raise InputError(f"triton_pruner, {name}: {unknown('argument', getter, arguments)}")
    return row


def _first_dtype(arguments: Mapping[str, Any]) -> str | None:
    """Return the element type of the first argument that has a known one."""
    for value in arguments.values():
        # A tensor descriptor keeps its tensor in `base`.
        dtype = getattr(getattr(value, "base", None), "dtype", None) or getattr(value, "dtype", "")
        try:
            return parse_dtype(str(dtype).rpartition(".")[2]).name
        except BadValue:
            continue
    return None


def _fastest_rows(hardware: Hardware, rows: list[dict[str, Any]], top: int) -> list[int]:
    """Return the numbers of up to `top` rows with a cost, the legal and fast ones first."""
    model = hardware.model
    for name in model.required:
        if any(row[name] is None for row in rows):
            raise InputError(
                f"triton_pruner: no argument gives {name}; "
                f"pass names={{{name!r}: ...}} or {name}=..."
            )
    source = TableSource(open_rows(rows, model, hardware.kinds), hardware)
    table = Job(source, [model.objective]).sample(len(rows)).table().combine_chunks()
    costs = table[model.objective].cast("float64").to_numpy()
    is_illegal = to_numpy(table["status"].chunk(0).indices) != 0
    order = np.lexsort((costs, is_illegal))
    return [i for i in order[:top].tolist() if not np.isnan(costs[i])]
