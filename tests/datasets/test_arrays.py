"""The fast array operations give the same results as Arrow's own."""

import numpy as np
import pyarrow as pa
import pytest

from tilewright.datasets.arrays import dictionary_encode, take, to_arrow, to_numpy


@pytest.mark.parametrize(
    "labels",
    [["bf16"], ["bf16", "bfloat16", "int8", ""], ["a label of over twelve bytes", "b"], range(500)],
)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_encoding_string_views_keeps_every_label(labels, is_sorted):
    texts = np.random.default_rng(0).choice(list(map(str, labels)), 80_000).tolist()
    if is_sorted:
        texts.sort()
    texts.append("late")
    assert dictionary_encode(pa.array(texts, pa.string_view())[3:]).to_pylist() == texts[3:]


def test_conversions_share_memory_and_respect_slices():
    values = np.arange(10)
    view = to_numpy(to_arrow(values)[3:])
    assert view.tolist() == [3, 4, 5, 6, 7, 8, 9]
    assert np.shares_memory(view, values)
    assert to_numpy(pa.array([True, False, None, False])[1:], blank=True).tolist() == [0, 1, 0]


@pytest.mark.parametrize("indices", [[1, 1, 1], [1, 0, 1], [1, None, 1], []])
@pytest.mark.parametrize("values", [[5, 6], [0.5, None], ["a", "b"]])
def test_take_agrees_with_arrow(values, indices):
    positions = pa.array(indices, pa.int32())
    for array in (pa.array(values), pa.array(values).dictionary_encode()):
        assert take(array, positions).to_pylist() == array.take(positions).to_pylist()
