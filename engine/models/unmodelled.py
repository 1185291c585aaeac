"""Recognises the columns that would change a problem, but that a model does not read.

Any column may pass through a model. Most are notes, such as a layer's name. But a column named
`batch` or `is_causal` says that the row is another problem than the one that the model costs. Such
a column is *unmodelled*: it has the name of another model's input or parameter, or one of the names
that other tools use, which this module lists.
"""

import contextlib
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tilewright.core.dtypes import parse_dtype
from tilewright.core.literals import BadValue, parse_boolean, parse_real
from tilewright.datasets.arrays import Array, dictionary_encode, is_text, to_numpy
from tilewright.models.declaration import Input, Model
from tilewright.models.registry import all_models


class _Quantity(NamedTuple):
    """One property of a problem or of a kernel, under all of its usual names."""

    names: str
    """The names, separated by spaces. A model that reads one of them accounts for the quantity."""
    neutral: tuple[Any, ...] = ()
    """The values with which the quantity makes no difference."""
    like: str = ""
    """The inputs, separated by spaces, that it makes no difference to be equal to."""
    in_linear_layer: tuple[Any, ...] = ()
    """The values that replace `neutral` for a model of a linear layer."""


_OFF = (False, "none")
_QUANTITIES = (
    _Quantity("batch batch_size batch_count batches num_batches bs bsz b z l", (1,)),
    _Quantity("groups num_groups group_count g experts num_experts num_local_experts e", (1,)),
    _Quantity("top_k topk experts_per_token num_experts_per_tok", (1,)),
    _Quantity("dtype data_type datatype type_a a_dtype dtype_a in_dtype input_dtype precision"),
    _Quantity("b_dtype dtype_b type_b w_dtype weight_dtype kv_dtype kv_cache_dtype", like="dtype"),
    _Quantity(
        "out_dtype output_dtype c_dtype dtype_c d_dtype",
        like="dtype",
        in_linear_layer=("bfloat16", "float16"),
    ),
    _Quantity("acc_dtype accumulator_dtype compute_type", ("float32",)),
    _Quantity("quant quantization quant_mode sparse sparsity", _OFF),
    _Quantity("trans_a transpose_a transposed_a a_transposed ta", _OFF),
    _Quantity("trans_b transpose_b transposed_b b_transposed tb", _OFF, in_linear_layer=(True,)),
    _Quantity(
        "layout a_layout b_layout layout_a layout_b out_layout", ("nn", "row", "row_major", "nd")
    ),
    _Quantity("bias has_bias use_bias with_bias", _OFF),
    _Quantity("activation epilogue beta", _OFF),
    _Quantity("split_k k_splits num_splits kv_splits num_kv_splits", (1,)),
    _Quantity("stream_k persistent warp_specialize kernel_options", _OFF),
    _Quantity("num_ctas cluster_size", (1,)),
    _Quantity("group_m group_size_m", (8,)),
    _Quantity("heads num_heads n_heads q_heads num_q_heads num_attention_heads h hq", (1,)),
    _Quantity(
        "kv_heads num_kv_heads n_kv_heads num_key_value_heads nheads_k nheads_kv hkv", like="heads"
    ),
    _Quantity("kv_group gqa_ratio gqa_group num_queries_per_kv num_key_value_groups", (1,)),
    _Quantity("q_len q seqlen_q seq_len_q query_len"),
    _Quantity("kv_len k seqlen_k seqlen_kv seq_len_kv key_len"),
    _Quantity("head_dim qk_dim head_size head_dim_qk"),
    _Quantity("v_dim head_dim_v v_head_dim", like="head_dim"),
    _Quantity("causal is_causal causal_mask mask attn_mask mask_type", _OFF),
    _Quantity("window window_size sliding_window window_left", (*_OFF, -1)),
    _Quantity("dropout dropout_p softcap alibi page_size paged varlen backward", _OFF),
    _Quantity("warps num_warps"),
    _Quantity("stages num_stages"),
    _Quantity("tile_q block_q"),
    _Quantity("tile_m base_m block_m block_size_m", like="tile_q"),
    _Quantity("tile_n base_n block_n block_size_n", like="tile_k"),
    _Quantity("tile_k base_k block_k block_size_k block_kv"),
    _Quantity("sms num_sms sm_count cores num_cores"),
)


def _key(name: str) -> str:
    """Return a name without its case and separators, so that `isCausal` matches `is_causal`."""
    return re.sub(r"[\s_\-.]+", "", name.lower())


_QUANTITY_BY_KEY = {_key(name): each for each in _QUANTITIES for name in each.names.split()}


class UnmodelledColumn(NamedTuple):
    """A column that the model ignores, with what its values must be for that to be harmless."""

    name: str
    neutral: tuple[Any, ...] = ()
    """The values that make no difference. A blank never does."""
    counterpart: str | None = None
    """The model's input or parameter that makes a value harmless by being equal to it."""

    def find_ignored(self, column: pa.Array, counterpart: pa.Array | None) -> Array:
        """Mark the rows that describe another problem than the one that the model costs."""
        codes, meanings = _distinct_meanings(column)
        matters = np.array([each is not None and each not in self.neutral for each in meanings])
        if counterpart is None:
            return matters[codes]
        other_codes, other_meanings = _distinct_meanings(counterpart)
        code_of_meaning = {each: code for code, each in enumerate(other_meanings)}
        equal_code = np.array([code_of_meaning.get(each, -1) for each in meanings])
        return matters[codes] & (equal_code[codes] != other_codes)  # type: ignore[no-any-return]


def unmodelled_columns(model: Model, unread: Iterable[str]) -> list[UnmodelledColumn]:
    """Return those of the columns that a model does not read which bear on the problem."""
    own_keys = {_key(name) for name in model.results}
    declared = {
        _key(name): column for other in all_models() for name, column in other.settable.items()
    }
    columns = []
    for name in unread:
        key = _key(name)
        if key in _QUANTITY_BY_KEY:
            columns.append(_from_quantity(model, name, _QUANTITY_BY_KEY[key]))
        elif key == _key("out_bytes"):
            columns.append(UnmodelledColumn(name, counterpart=_first_of(model, "element_bytes")))
        elif key in declared and key not in own_keys:
            columns.append(_from_declaration(model, name, declared))
    return columns


def synonym_among(name: str, candidates: Collection[str]) -> str | None:
    """Return the candidate that names the same quantity, as `warps` does for `num_warps`."""
    quantity = _QUANTITY_BY_KEY.get(_key(name))
    synonyms = quantity.names.split() if quantity else []
    return next((each for each in synonyms if each in candidates), None)


def tiling_synonyms(model: Model, names: Iterable[str]) -> dict[str, str]:
    """Return the tiling field that each of these names stands for, as `num_warps` for `warps`."""
    return {
        column.name: column.counterpart
        for column in unmodelled_columns(model, names)
        if column.counterpart and column.counterpart in model.tiling_fields
    }


def _from_quantity(model: Model, name: str, quantity: _Quantity) -> UnmodelledColumn:
    if own_input := _first_of(model, quantity.names):
        return UnmodelledColumn(name, counterpart=own_input)
    neutral = quantity.neutral
    if quantity.in_linear_layer and _is_linear_layer(model):
        neutral = quantity.in_linear_layer
    return UnmodelledColumn(name, neutral, _first_of(model, quantity.like))


def is_matmul(model: Model) -> bool:
    """Return whether a model costs a matrix product, which is so if it takes m, n and k."""
    return {"m", "n", "k"} <= {column.name for column in model.inputs}


def _is_linear_layer(model: Model) -> bool:
    """Return whether a model costs a matmul whose tiling is left to a library.

    That is a linear layer, which stores B as n x k and has a 16-bit output even for FP8 operands.
    """
    return is_matmul(model) and not model.tilings


def _from_declaration(model: Model, name: str, declared: Mapping[str, Any]) -> UnmodelledColumn:
    column = declared[_key(name)]
    if column.name in model.settable:  # The name differs from the model's only in its separators.
        return UnmodelledColumn(name, counterpart=column.name)
    has_default = isinstance(column, Input) and column.default is not None
    return UnmodelledColumn(name, (column.default,) if has_default else ())


def _first_of(model: Model, names: str) -> str | None:
    return next((name for name in names.split() if name in model.arguments), None)


def _distinct_meanings(column: pa.Array) -> tuple[Array, list[Any]]:
    """Return a number for each row, and what each number means. The last one means a blank."""
    if pa.types.is_primitive(column.type):
        column = pc.dictionary_encode(column)
    elif not pa.types.is_dictionary(column.type):
        if not is_text(column.type):
            column = pa.array([str(each or "") for each in column.to_pylist()], pa.string())
        column = dictionary_encode(column)
    meanings = [*map(_meaning, column.dictionary.to_pylist()), None]
    return to_numpy(column.indices.cast(pa.int64()), blank=len(meanings) - 1), meanings


def _meaning(value: object) -> Any:
    """Return a value in a form that ignores its spelling, so that `BF16` equals `bfloat16`."""
    text = "" if value is None else str(value).strip().lower()
    for parse in (parse_real, parse_boolean, lambda each: parse_dtype(each).name):
        with contextlib.suppress(BadValue):
            return parse(text)
    return text or None
