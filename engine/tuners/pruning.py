"""A hook for `triton.autotune` that keeps only the configs that a model expects to be fastest."""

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

Source = str | Callable[[Mapping[str, Any]], Any]
_SIDES = {"tile_m": "m", "tile_n": "n", "tile_k": "k"}
_USUAL = {
    "gpu_matmul": {name: f"block_{s} block_size_{s} b{s}" for name, s in _SIDES.items()},
    "gpu_attention": {
        "tile_q": "block_q block_m block_size_m",
        "tile_k": "block_kv block_n block_size_n block_k",
        "q": "q_len seqlen_q n_ctx",
        "k": "kv_len seqlen_k n_ctx",
        "head_dim": "block_dmodel",
    },
}
_LAUNCH = {"warps": "num_warps", "stages": "num_stages"}


def _element_type(named: Mapping[str, Any]) -> str | None:
    """Of the first argument that has a known one."""
    for value in named.values():
        dtype = getattr(getattr(value, "base", None), "dtype", None) or getattr(value, "dtype", "")
        try:
            return parse_dtype(str(dtype).rpartition(".")[2]).name
        except BadValue:
            continue
    return None


def _row(model: Model, names: Mapping[str, Source], named: Mapping[str, Any]) -> dict[str, Any]:
    by_name = {canonical_name(key): value for key, value in named.items()}
    numbers = {key: value for key, value in by_name.items() if isinstance(value, int | np.integer)}
    row: dict[str, Any] = {model.dtype_input: _element_type(named)} if model.dtype_input else {}
    for name in model.required:
        spellings = f"{name} {_LAUNCH.get(name, '')} {_USUAL.get(model.name, {}).get(name, '')}"
        row[name] = next((numbers[s] for s in spellings.split() if s in numbers), row.get(name))
    for name, source in names.items():
        if not callable(source) and source not in named:
            raise InputError(f"triton_pruner, {name}: {unknown('argument', source, named)}")
        row[name] = source(named) if callable(source) else named[source]
    return row


def triton_pruner(
    model: str = "gpu_matmul",
    top: int = 5,
    *,
    chip: PathLike | None = None,
    names: Mapping[str, Source] | None = None,
    **fixed: Any,
) -> Callable[..., list[Any]]:
    """A function for `prune_configs_by={"early_config_prune": ...}`. It costs all in one call.

    Args:
        model: A model's name.
        top: How many configs to leave to the autotuner.
        chip: By default, the model's own.
        names: For an input, the kernel's argument or a function of the dict of them. Usual names
            such as M and BLOCK_SIZE_M are found unaided, and so is the first tensor's type.
        fixed: Values for inputs that the kernel does not show.
    """
    found, sources = find_model(model), dict(names or {})
    hardware = Hardware(found, chip_for(found, chip), Path())
    if not (hasattr(top, "__index__") and top >= 1):
        raise InputError(f"top is a whole number from 1, not {quote(top)}")
    for name in {*sources, *fixed} - found.settable.keys():
        raise InputError(f"triton_pruner: {unknown('input', name, found.settable)}")

    def prune(configs: Sequence[Any], named_args: Mapping[str, Any], **keywords: Any) -> list[Any]:
        given = {**named_args, **keywords}
        rows = [_row(found, sources, given | each.all_kwargs()) | fixed for each in configs]
        for name in (name for name in found.required for row in rows if row[name] is None):
            hint = f"names={{{name!r}: ...}} or {name}=..."
            raise InputError(f"triton_pruner: no argument gives {name}; pass {hint}")
        source = TableSource(open_rows(rows, found, hardware.kinds), hardware)
        table = Job(source, [found.objective]).sample(len(rows)).table().combine_chunks()
        costs = table[found.objective].cast("float64").to_numpy()
        order = np.lexsort((costs, to_numpy(table["status"].chunk(0).indices) != 0))
        kept = [configs[i] for i in order[:top] if not np.isnan(costs[i])]
        if not kept:
            warn(f"{found.name} gives none of these configs a cost, so all are kept.")
        return kept or list(configs)

    return prune
