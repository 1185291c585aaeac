"""Computes ids for problems, tilings and rows that depend only on the values of their inputs.

Exports store these ids, so the rule may never change. An id is a sum over columns, cut to 63 bits.
Each value that is neither blank nor the column's default adds a SplitMix64 hash of itself and the
column's name. Text and shapes are first reduced to 64 bits with BLAKE2b.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tilewright.datasets.arrays import Array, to_numpy
from tilewright.datasets.columns import Block
from tilewright.models.declaration import Input, Model

_WORD_BYTES = 8


def problem_ids(model: Model, block: Block) -> Array:
    """Return an id for each row that depends on everything but its tiling."""
    names = [name for name in (*model.settable, "chip") if name not in model.tiling_fields]
    return _hash_rows(model, block, names)


def tiling_ids(model: Model, block: Block) -> Array:
    """Return an id for each row that depends only on its tiling."""
    return _hash_rows(model, block, model.tiling_fields)


def row_ids(model: Model, block: Block) -> Array:
    """Return an id for each row that depends on both its problem and its tiling."""
    return _hash_rows(model, block, [*model.settable, "chip"])


def mixed(words: Array) -> Array:
    """Return the SplitMix64 hash of each unsigned 64-bit word."""
    x = words + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def _hash_rows(model: Model, block: Block, names: Iterable[str]) -> Array:
    """Return a non-negative int64 for each row, from those named columns that the block has."""
    total = np.zeros(block.rows, np.uint64)
    for name in names:
        if name not in block.columns:
            continue
        column = block.arrow(name)
        words = _to_words(column)
        contributes = ~to_numpy(column.is_null())
        declared = model.settable.get(name)
        if isinstance(declared, Input) and declared.default is not None:
            contributes &= words != _default_word(declared)
        hashes = mixed(mixed(words) ^ _text_digests([name]))
        total += np.where(contributes, hashes, np.uint64(0))
    return (total >> np.uint64(1)).view(np.int64)


def _default_word(column: Input) -> Array:
    default = column.default
    if isinstance(default, str):
        default = column.kind.parse(default)
    return _to_words(column.kind.from_values([default]))


def _to_words(column: pa.Array) -> Array:
    """Return one unsigned 64-bit word for each value: a number's bits, or a digest of its text."""
    if pa.types.is_dictionary(column.type):
        labels = [*column.dictionary.to_pylist(), ""]  # A blank selects the last entry.
        return _text_digests(labels)[to_numpy(column.indices, blank=-1)]
    if not pa.types.is_primitive(column.type):
        return _text_digests(column.to_pylist())
    values = to_numpy(column)
    if values.itemsize != _WORD_BYTES:
        values = values.astype(np.int64)
    return values.view(np.uint64)


def _text_digests(values: Iterable[object]) -> Array:
    texts = (str(value).encode() for value in values)
    digests = (hashlib.blake2b(text, digest_size=_WORD_BYTES).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")
