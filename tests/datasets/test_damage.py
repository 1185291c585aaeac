"""Pitfall 32: a damaged part is named, and written again."""

import random
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import tilewright as tw
from support import DATA, files, printed, refusal, softmax_grid

GRID = softmax_grid(columns=["vec_real"])


def flip(path, bit):
    data = bytearray(Path(path).read_bytes())
    data[bit // 8] ^= 1 << bit % 8
    Path(path).write_bytes(data)


def test_a_flipped_bit_in_any_byte_is_found():
    tw.sweep(softmax_grid(3, 3), "out")
    part, chance = Path("out/part-00000.parquet"), random.Random(0)
    for byte in range(part.stat().st_size):
        flip(part, bit := 8 * byte + chance.randrange(8))
        assert "part-00000.parquet is damaged" in refusal(tw.scan, "out"), byte
        flip(part, bit)
    assert len(tw.scan("out").collect()) == 9


@pytest.mark.parametrize("parts", [[2], [0, 3], [0, 1, 2, 3]])
@pytest.mark.parametrize("place", [0.0, 0.4, 0.999])
def test_damaged_parts_are_named_and_written_again(parts, place):
    tw.sweep(GRID, "out")
    sound = files("out")
    names = [f"part-0000{part}.parquet" for part in parts]
    for name in names:
        flip(f"out/{name}", int(8 * place * len(sound[name])))
    for message in (printed("info", "out"), refusal(tw.scan, "out")):
        assert "incomplete" in message
        assert [name for name in sorted(sound) if name in message] == names
    assert tw.sweep(GRID, "out", resume=True).new_rows == len(parts) * 256 * 512
    assert files("out") == sound


def test_a_lone_part_that_is_cut_short_is_replaced_only_by_resuming():
    tw.sweep(spec := softmax_grid(3, 3), "out")
    sound = files("out")
    Path("out/part-00000.parquet").write_bytes(sound["part-00000.parquet"][:100])
    assert "part-00000.parquet is damaged" in printed("info", "out")
    assert "will not remove" in refusal(tw.sweep, spec, "out", overwrite=True)
    tw.sweep(spec, "out", resume=True)
    assert files("out") == sound


@pytest.mark.parametrize("out", ["out", "out.parquet"])
def test_a_damaged_result_can_be_overwritten(out):
    tw.sweep(softmax_grid(3, 3), out)
    file = Path(out) if out.endswith("parquet") else Path(out, "part-00000.parquet")
    flip(file, 8 * file.read_bytes().index(b"format_version"))
    assert ("--overwrite" if file.name == out else "--resume") in refusal(tw.scan, out)
    tw.sweep(softmax_grid(2, 2), out, overwrite=True)
    assert len(tw.scan(out).collect()) == 4


def test_scan_can_leave_the_bytes_unread():
    tw.sweep(GRID, "out")
    flip("out/part-00001.parquet", 800)
    assert tw.scan("out", verify=False).collect_schema().names() == ["q", "k", "status", "vec_real"]


def test_a_released_part_whose_rows_cannot_be_read_is_written_again():
    """Such a part has no checksum."""
    shutil.copytree(DATA / "v1/unfinished", "out")
    part = "out/part-00001.parquet"
    flip(part, 8 * pq.read_metadata(part).row_group(0).column(0).data_page_offset)
    assert "part-00001.parquet is damaged" in printed("info", "out")
    tw.sweep(DATA / "v1/unfinished.yaml", "out", resume=True)
    assert tw.scan("out").collect()["q"].to_list() == list(range(1, 140_001))
