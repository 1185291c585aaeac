"""Ids of problems, tilings and rows that depend only on their inputs.

They are stored in exports, so the rule may never change. Each column that is not blank or at its
default adds a SplitMix64 hash of its name and value. Text and shapes go through BLAKE2b first.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tilewright.datasets.arrays import Array, to_numpy
from tilewright.datasets.columns import Block
from tilewright.models.declaration import Model


def mixed(x: Array) -> Array:
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)  # type: ignore[no-any-return]


def _digests(values: Iterable[object]) -> Array:
    digests = (hashlib.blake2b(str(value).encode(), digest_size=8).digest() for value in values)
    return np.frombuffer(b"".join(digests), "<u8")


def _words(column: pa.Array) -> Array:
    if pa.types.is_dictionary(column.type):
        return _digests([*column.dictionary.to_pylist(), ""])[to_numpy(column.indices, blank=-1)]
    if not pa.types.is_primitive(column.type):
        return _digests(column.to_pylist())
    values = to_numpy(column)
    return (values if values.itemsize == 8 else values.astype(np.int64)).view(np.uint64)


def _total(model: Model, block: Block, names: Iterable[str]) -> Array:
    total = np.zeros(block.rows, np.uint64)
    for name in (name for name in names if name in block.columns):
        column, declared = block.arrow(name), model.settable.get(name)
        words, is_stated = _words(column), ~to_numpy(column.is_null())
        if declared and (default := getattr(declared, "default", None)) is not None:
            usual = declared.kind.parse(default) if isinstance(default, str) else default
            is_stated &= words != _words(declared.kind.from_values([usual]))
        total += mixed(mixed(words) ^ _digests([name])) * is_stated
    return total


def _signed(total: Array) -> Array:
    return (total >> np.uint64(1)).view(np.int64)


def problem_ids(model: Model, block: Block) -> Array:
    names = [name for name in (*model.settable, "chip") if name not in model.tiling_fields]
    return _signed(_total(model, block, names))


def tiling_ids(model: Model, block: Block) -> Array:
    return _signed(_total(model, block, model.tiling_fields))


def row_ids(model: Model, block: Block) -> Array:
    return _signed(_total(model, block, [*model.settable, "chip"]))
