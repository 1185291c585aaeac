"""Text files are decoded correctly, or else with a notice or an error that says what to do."""

from pathlib import Path

import pytest

import tilewright as tw
from support import refusal
from tilewright.core.yaml_tree import read_document
from tilewright.datasets import text
from tilewright.datasets.errors import capture_warnings

HEADER = "batch,q,k,dtype,name\n"
ASCII_ROW = "1,2,3,bf16,plain\n"
UNICODE_ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "utf-32-be",
]


def save_cases(name, encoding, ascii_rows=0):
    """Save a table whose last row has this name, after some rows of plain ASCII."""
    path = Path("cases.csv")
    path.write_bytes(f"{HEADER}{ASCII_ROW * ascii_rows}1,2,3,bf16,{name}\n".encode(encoding))
    return path


def last_name_and_notices(path):
    with capture_warnings() as notices:
        rows = tw.evaluate("softmax", path)
    return rows["name"][-1], notices


@pytest.mark.parametrize("encoding", UNICODE_ENCODINGS)
@pytest.mark.parametrize("name", ["plain", "é", "µs", "头", "注意力", "\x1b[1m", "\a", "🙂"])
def test_short_unicode_files_are_read_without_a_notice(name, encoding):
    assert last_name_and_notices(save_cases(name, encoding)) == (name, [])


@pytest.mark.parametrize(
    ("name", "encoding", "encoding_name"),
    [
        ("é", "cp1252", "Windows-1252"),
        ("Größe ändern", "cp1252", "Windows-1252"),
        ("“bias” in µs", "cp1252", "Windows-1252"),
        ("偏置", "gbk", "GB18030"),
        ("注意力", "gbk", "GB18030"),
        ("矩阵乘法 ß", "gb18030", "GB18030"),
    ],
)
def test_short_legacy_files_are_read_with_a_notice(name, encoding, encoding_name):
    last_name, (notice,) = last_name_and_notices(save_cases(name, encoding))
    assert last_name == name
    assert f"read as {encoding_name}" in notice


@pytest.mark.parametrize(("encoding", "notice_count"), [("utf-8", 0), ("cp1252", 1)])
def test_a_first_accent_after_half_a_megabyte_is_read(encoding, notice_count):
    last_name, notices = last_name_and_notices(save_cases("café", encoding, ascii_rows=30_000))
    assert last_name == "café"
    assert len(notices) == notice_count


def test_utf8_beyond_the_sample_is_read(monkeypatch):
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 1024)
    path = save_cases("注意力", "utf-8", ascii_rows=1000)
    assert last_name_and_notices(path) == ("注意力", [])


@pytest.mark.parametrize(("name", "encoding"), [("café", "cp1252"), ("注意力", "gbk")])
def test_a_legacy_encoding_beyond_the_sample_is_refused(name, encoding, monkeypatch):
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 1024)
    message = refusal(tw.evaluate, "softmax", save_cases(name, encoding, ascii_rows=1000))
    assert message.startswith("cases.csv")
    assert "save it as UTF-8" in message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_sample_may_end_inside_a_character(encoding, monkeypatch):
    content = "a" + "\N{MATHEMATICAL BOLD SMALL A}" * 100
    path = Path("notes.txt")
    path.write_bytes(content.encode(encoding))
    for sample_bytes in range(100, 104):
        monkeypatch.setattr(text, "_SAMPLE_BYTES", sample_bytes)
        assert read_document(path) == content


def test_a_short_file_may_end_in_ctrl_z():
    path = Path("cases.csv")
    path.write_bytes(f"{HEADER}{ASCII_ROW}\x1a".encode())
    assert last_name_and_notices(path) == ("plain", [])


@pytest.mark.parametrize("name", ["cases.csv", "cases.jsonl", "spec.yaml"])
def test_a_file_that_ends_inside_a_character_is_refused(name):
    path = Path(name)
    path.write_bytes('{"q": 1}\n'.encode("utf-16")[:-1])
    if name == "spec.yaml":
        message = refusal(tw.sweep, path, "out")
    else:
        message = refusal(tw.evaluate, "softmax", path)
    assert message.startswith(name)
    assert "save it as UTF-8" in message
