"""A sample of a space is uniform, has no repeats and depends only on its seed."""

import itertools

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from support import refusal, softmax_grid, swept
from tilewright.cost.space.sampling import Shuffle


def sample_spec(rows, seed=7, size=(1024, 512), **more):
    return softmax_grid(*size, sample={"rows": rows, "seed": seed}, columns=["vec_real"], **more)


@pytest.mark.parametrize("sizes", [[1], [3, 5], [16, 16], [7, 11, 13]])
def test_a_shuffle_visits_every_point_once(sizes):
    shuffle = Shuffle(sizes, seed=1)
    points = zip(*shuffle.positions(range(shuffle.length)), strict=True)
    assert sorted(points) == list(itertools.product(*map(range, sizes)))


@pytest.mark.parametrize("size", [1024, 10**6, 10**15])
def test_a_sample_is_uniform_and_has_no_repeats(size):
    rows = swept(sample_spec(64_000, size=(size, size))).select("q", "k")
    assert rows.n_unique() == 64_000
    q = rows["q"].to_numpy() - 1
    k = rows["k"].to_numpy() - 1
    cells_by_high_bits = (q * 8 // size) * 8 + k * 8 // size
    cells_by_low_bits = (q % 8) * 8 + k % 8
    for cells in (cells_by_high_bits, cells_by_low_bits):
        chi_squared = ((np.bincount(cells, minlength=64) - 1000) ** 2 / 1000).sum()
        assert chi_squared < 110  # With 63 degrees of freedom, chance exceeds this once in 4,000.


def test_every_point_is_as_likely_to_come_first():
    firsts = [Shuffle([10], seed).positions(range(1))[0][0] for seed in range(1000)]
    chi_squared = ((np.bincount(firsts) - 100) ** 2 / 100).sum()
    assert chi_squared < 30  # There are 9 degrees of freedom.


def test_the_seed_alone_decides_the_sample():
    rows = swept(sample_spec(300_000), threads=1)
    assert_frame_equal(swept(sample_spec(300_000), threads=3), rows)
    assert_frame_equal(swept(sample_spec(100)), rows.head(100))
    assert not swept(sample_spec(100, seed=8)).equals(rows.head(100))


def test_a_filtered_sample_still_has_all_its_rows():
    rows = swept(sample_spec(30_000, where=["q % 3 == 0", "k < q"]))
    assert rows.n_unique() == len(rows) == 30_000
    assert all(q % 3 == 0 and k < q for q, k in rows.select("q", "k").rows())


def test_a_sample_larger_than_its_space_says_so(caplog):
    assert len(swept(sample_spec(100, size=(3, 4)))) == 12
    assert "asks for 100 rows, and gets all 12" in caplog.text


def test_a_sample_that_needs_too_many_draws_is_refused():
    assert "narrow the axes" in refusal(
        swept, sample_spec(1000, size=(10**9, 10**9), where=["q == k"])
    )
