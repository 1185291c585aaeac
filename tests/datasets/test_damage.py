"""A damaged part of a dataset is detected and named, and resuming writes it again."""

import random
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import tilewright as tw
from support import DATA, files, printed, refusal, softmax_grid

GRID = softmax_grid(columns=["vec_real"])


def flip_bit(path, bit):
    data = bytearray(Path(path).read_bytes())
    data[bit // 8] ^= 1 << (bit % 8)
    Path(path).write_bytes(data)


def test_a_flipped_bit_in_any_byte_is_found():
    tw.sweep(softmax_grid(3, 3), "out")
    part = Path("out/part-00000.parquet")
    rng = random.Random(0)
    for byte in range(part.stat().st_size):
        bit = 8 * byte + rng.randrange(8)
        flip_bit(part, bit)
        assert "part-00000.parquet is damaged" in refusal(tw.scan, "out"), byte
        flip_bit(part, bit)
    assert len(tw.scan("out").collect()) == 9


@pytest.mark.parametrize("parts", [[2], [0, 3], [0, 1, 2, 3]])
@pytest.mark.parametrize("relative_offset", [0.0, 0.4, 0.999])
def test_damaged_parts_are_named_and_written_again(parts, relative_offset):
    tw.sweep(GRID, "out")
    intact = files("out")
    names = [f"part-0000{part}.parquet" for part in parts]
    for name in names:
        flip_bit(f"out/{name}", int(8 * relative_offset * len(intact[name])))
    for message in (printed("info", "out"), refusal(tw.scan, "out")):
        assert "incomplete" in message
        assert [name for name in sorted(intact) if name in message] == names
    assert tw.sweep(GRID, "out", resume=True).new_rows == len(parts) * 256 * 512
    assert files("out") == intact


def test_a_lone_part_that_is_cut_short_is_replaced_only_by_resuming():
    spec = softmax_grid(3, 3)
    tw.sweep(spec, "out")
    intact = files("out")
    Path("out/part-00000.parquet").write_bytes(intact["part-00000.parquet"][:100])
    assert "part-00000.parquet is damaged" in printed("info", "out")
    assert "will not remove" in refusal(tw.sweep, spec, "out", overwrite=True)
    tw.sweep(spec, "out", resume=True)
    assert files("out") == intact


@pytest.mark.parametrize(
    ("out", "file", "suggested_flag"),
    [("out", "out/part-00000.parquet", "--resume"), ("out.parquet", "out.parquet", "--overwrite")],
)
def test_a_damaged_result_can_be_overwritten(out, file, suggested_flag):
    tw.sweep(softmax_grid(3, 3), out)
    flip_bit(file, 8 * Path(file).read_bytes().index(b"format_version"))
    assert suggested_flag in refusal(tw.scan, out)
    tw.sweep(softmax_grid(2, 2), out, overwrite=True)
    assert len(tw.scan(out).collect()) == 4


def test_scan_without_verify_reads_only_the_footers():
    tw.sweep(GRID, "out")
    flip_bit("out/part-00001.parquet", 800)
    assert tw.scan("out", verify=False).collect_schema().names() == ["q", "k", "status", "vec_real"]


def test_a_part_with_no_checksum_is_written_again_if_its_rows_cannot_be_read():
    shutil.copytree(DATA / "v1/unfinished", "out")
    part = "out/part-00001.parquet"
    flip_bit(part, 8 * pq.read_metadata(part).row_group(0).column(0).data_page_offset)
    assert "part-00001.parquet is damaged" in printed("info", "out")
    tw.sweep(DATA / "v1/unfinished.yaml", "out", resume=True)
    assert tw.scan("out").collect()["q"].to_list() == list(range(1, 140_001))
