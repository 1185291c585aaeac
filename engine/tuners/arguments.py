"""Reads a model's inputs from the arguments of a Triton launch."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tilewright.core.dtypes import parse_dtype
from tilewright.core.literals import BadValue
from tilewright.datasets.errors import InputError, unknown
from tilewright.datasets.text import canonical_name
from tilewright.models.declaration import Model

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


def model_inputs(
    model: Model, getters: Mapping[str, InputGetter], arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the model's inputs for one launch, with None for a required one that is not found."""
    by_name = {canonical_name(name): value for name, value in whole_numbers(arguments).items()}
    usual_names = _LAUNCH_OPTION_NAMES | _USUAL_ARGUMENT_NAMES.get(model.name, {})
    row: dict[str, Any] = dict.fromkeys(model.required)
    if model.dtype_input:
        row[model.dtype_input] = _first_dtype(arguments)
    for column in model.inputs:
        spellings = (column.name, *usual_names.get(column.name, ()))
        spelling = next((each for each in spellings if each in by_name), None)
        if spelling and column.name != model.dtype_input:
            row[column.name] = by_name[spelling]
    for name, getter in getters.items():
        if callable(getter):
            row[name] = getter(arguments)
        elif getter in arguments:
            row[name] = arguments[getter]
        else:
            raise InputError(f"triton_pruner, {name}: {unknown('argument', getter, arguments)}")
    return row


def whole_numbers(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that are integers or flags."""
    return {name: each for name, each in arguments.items() if isinstance(each, int | np.integer)}


def _tensors(arguments: Mapping[str, Any]) -> Iterator[Any]:
    for value in arguments.values():
        # A tensor descriptor has no dtype of its own, and keeps its tensor in `base`.
        tensor = value if hasattr(value, "dtype") else getattr(value, "base", None)
        if hasattr(tensor, "dtype") and not isinstance(tensor, np.generic):
            yield tensor


def _first_dtype(arguments: Mapping[str, Any]) -> str | None:
    """Return the element type of the first tensor that has a known one."""
    for tensor in _tensors(arguments):
        name = str(tensor.dtype).rpartition(".")[2]
        try:
            return parse_dtype(name).name
        except BadValue:
            if name.startswith(("fp8", "float8")):  # All 8-bit floats cost the same.
                return "float8"
    return None


def is_b_k_major(arguments: Mapping[str, Any]) -> bool:
    """Return whether a matmul's second operand is contiguous along K, as a transposed weight is."""
    by_name = {canonical_name(name): value for name, value in whole_numbers(arguments).items()}
    if "stride_bk" in by_name:
        return bool(by_name["stride_bk"] == 1)
    tensors = list(_tensors(arguments))
    if len(tensors) < 2:
        return False
    if isinstance(tensors[1], np.ndarray):
        return bool(np.isfortran(tensors[1]))
    b = getattr(tensors[1], "base", tensors[1])  # A reinterpreted tensor keeps its own in `base`.
    return hasattr(b, "stride") and len(b.stride()) > 1 and b.stride()[-2] == 1
