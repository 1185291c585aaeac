"""What the Parquet writer writes is read back by pyarrow, polars and DuckDB."""

from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewright as tw
from support import softmax_grid
from tilewright.datasets.arrays import SHAPE_TYPE
from tilewright.datasets.columns import Block, Extents, Flat, Repeated
from tilewright.datasets.parquet.writer import Encoder

RANGES = [
    (5, 5),
    (0, 1),
    (0, 255),
    (250, 260),
    (65_536, 65_700),
    (-3, 3),
    (-300, -200),
    (0, 2**40),
    (-(2**63), 2**63 - 1),
]
LABELS = ["b", "a", "", "\u00e9\u4e2d", "z" * 300]


def write(path, blocks, nullable=True):
    """Write the blocks as a Parquet file, and return its schema."""
    schema = pa.schema(
        [(name, column.type, nullable) for name, column in blocks[0].columns.items()]
    )
    encoder = Encoder(schema, blocks[0], statistics=())
    with pa.OSFile(path, "wb") as sink:
        encoder.write(sink, encoder.groups(blocks), {b"key": "value"})
    return schema


def assert_read_by_all(path, expected):
    """Check that all three readers see `expected`, a list of Python values for each column."""
    assert pq.read_table(path, page_checksum_verification=True).to_pydict() == expected
    assert pl.read_parquet(path).to_dict(as_series=False) == expected
    assert duckdb.read_parquet(path).fetchall() == list(zip(*expected.values(), strict=True))


@settings(max_examples=60)
@given(
    st.sampled_from([1, 7, 8, 9, 64, 1000]),
    st.sampled_from(RANGES),
    st.sampled_from([0, 0, 0.3, 1]),
    st.integers(0, 99),
)
def test_every_kind_of_column_with_and_without_nulls(rows, bounds, null_share, seed):
    rng = np.random.default_rng(seed)

    def integers(count):
        return rng.integers(*bounds, count, endpoint=True).tolist()

    def with_nulls(values):
        return [None if rng.random() < null_share else value for value in values]

    expected = {
        "integer": with_nulls(integers(rows)),
        "flag": with_nulls((rng.random(rows) < seed / 99).tolist()),
        "label": with_nulls(rng.choice(LABELS[: 1 + seed % 5], rows).tolist()),
        "shape": with_nulls([integers(rank) for rank in rng.integers(seed % 2, 5, rows)]),
        "real": with_nulls(rng.random(rows).tolist()),
        "many labels": with_nulls([str(number) for number in range(rows)]),
        "a.b": with_nulls([{"x": number, "y": ["text"]} for number in range(rows)]),
    }
    types = {
        "integer": pa.int64(),
        "flag": pa.bool_(),
        "label": pa.dictionary(pa.int8(), pa.string()),
        "shape": SHAPE_TYPE,
        "real": pa.float64(),
        "many labels": pa.dictionary(pa.int32(), pa.string()),
        "a.b": pa.struct({"x": pa.int32(), "y": pa.list_(pa.string())}),
    }
    columns = {name: pa.array(values, types[name]) for name, values in expected.items()}

    # The tail is written before the head, so that the writer has to join slices of arrays.
    cut = seed % rows
    head = Block({name: column[:cut] for name, column in columns.items()}, cut)
    tail = Block({name: column[cut:] for name, column in columns.items()}, rows - cut)
    schema = write("rows.parquet", [tail, head], nullable=null_share > 0)
    assert_read_by_all(
        "rows.parquet", {name: values[cut:] + values[:cut] for name, values in expected.items()}
    )
    assert pq.read_schema("rows.parquet").types[:6] == schema.types[:6]


@pytest.mark.parametrize("nullable", [False, True])
@pytest.mark.parametrize("rows", [1, 13, 3000])
def test_axes_constants_and_narrow_integers(rows, nullable):
    indices = range(77, 77 + rows)
    slow = Repeated.positions(indices, stride=100, size=7)
    fast = Repeated.positions(indices, stride=1, size=300)
    runs = Repeated.positions(indices, stride=300, size=4)
    run_values = [-(2**40), 5, 5, 9]
    narrow = np.array([index * 13 % 60_000 for index in indices], np.uint16)
    columns = {
        "slow": Flat(slow.with_values(slow.values * 1000 - 2500)),
        "runs": Flat(runs.with_values(np.array(run_values)[runs.values])),
        "label": Flat(slow, labels=pa.array(list("abcdefg")), label_type=pa.int8()),
        "true": Flat(Repeated.constant(True, rows)),
        "axes": Extents((slow, 1, fast), rows),
        "mixed": Extents((narrow, fast, 2**33), rows),
    }
    write("rows.parquet", [Block(columns, rows)], nullable)
    expected = {
        "slow": [index // 100 % 7 * 1000 - 2500 for index in indices],
        "runs": [run_values[index // 300 % 4] for index in indices],
        "label": ["abcdefg"[index // 100 % 7] for index in indices],
        "true": [True] * rows,
        "axes": [[index // 100 % 7, 1, index % 300] for index in indices],
        "mixed": [[index * 13 % 60_000, index % 300, 2**33] for index in indices],
    }
    assert_read_by_all("rows.parquet", expected)


def test_statistics_let_a_filter_skip_row_groups():
    tw.sweep(softmax_grid(), "out")
    dataset = ds.dataset("out")
    for condition in (ds.field("q") == 300, ds.field("vec_real") > 1023 * (37 * 512 + 41)):
        parts = [part for part in dataset.get_fragments() if part.split_by_row_group(condition)]
        assert len(parts) == 1
    assert pl.scan_parquet("out").filter(q=300).collect().height == 512
    assert duckdb.sql("select count(*) from 'out/*.parquet' where q = 300").fetchall() == [(512,)]


def test_every_page_has_a_crc():
    """Flipping a bit in the last byte of any page makes pyarrow's own check fail."""
    tw.sweep(softmax_grid(40, 40), "rows.parquet")
    intact = Path("rows.parquet").read_bytes()
    group = pq.read_metadata("rows.parquet").row_group(0)
    for chunk in map(group.column, range(group.num_columns)):
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        ends = {start + chunk.total_compressed_size, chunk.data_page_offset} - {start}
        for end in ends:
            damaged = intact[: end - 1] + bytes([intact[end - 1] ^ 1]) + intact[end:]
            with pytest.raises(OSError, match="CRC"):
                pq.read_table(pa.BufferReader(damaged), page_checksum_verification=True)
