"""Tables of cases are read alike in every format, and bad ones are refused with a location."""

import json
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import tilewright as tw
from support import refusal, write
from tilewright.datasets.tables import table

CLEAN = 'name,dtype,src,dst\nbias é,float16,"[1,768]","[64,768]"\nmask,int8,"[8,1]","[8,100]"\n'
SEMICOLONS = "name;dtype;src;dst\nbias é;float16;[1,768];[64,768]\nmask;int8;[8,1];[8,100]\n"
ROWS = [
    {"name": "bias é", "dtype": "float16", "src": [1, 768], "dst": [64, 768]},
    {"name": "mask", "dtype": "int8", "src": [8, 1], "dst": [8, 100]},
]
CSV_VARIANTS = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "no final newline": CLEAN.strip().encode(),
    "semicolons": SEMICOLONS.encode(),
    "excel's hint": f"sep=;\n{SEMICOLONS}".encode(),
    "tabs": SEMICOLONS.replace(";", "\t").encode(),
    "a title": f"Shapes, by dtype,,,\n\n,,,\n{CLEAN}".encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n").encode(),
    "comments": CLEAN.replace("\n", "\n# checked\n").encode(),
    "trailing commas": CLEAN.replace("\n", ",,\n").encode(),
    "spaces": SEMICOLONS.replace(";", "  ; ").encode(),
    "a space before a quote": CLEAN.replace(',"', ', "').encode(),
    "shapes without quotes": CLEAN.replace('"', "").encode(),
    "letter case": CLEAN.replace("dtype,src", "DType, SRC ").replace("float16", "HALF").encode(),
    "other shapes": SEMICOLONS.replace("[1,768]", "1x768").replace("[8,1]", "(8, 1)").encode(),
}


def evaluate_softmax(text, name="cases.csv"):
    return tw.evaluate("softmax", write(name, text))


@pytest.mark.parametrize("form", CSV_VARIANTS)
def test_a_csv_gives_the_same_rows_however_it_was_saved(form):
    Path("cases.csv").write_bytes(CSV_VARIANTS[form])
    assert_frame_equal(tw.evaluate("broadcast", "cases.csv"), tw.evaluate("broadcast", ROWS))


@pytest.mark.parametrize(
    "method", ["write_parquet", "write_ipc", "write_ipc_stream", "write_ndjson"]
)
def test_typed_formats_give_the_same_rows(method):
    name = "cases.jsonl" if method == "write_ndjson" else "cases.data"
    getattr(pl.DataFrame(ROWS), method)(name)
    assert_frame_equal(tw.evaluate("broadcast", name), tw.evaluate("broadcast", ROWS))


def test_a_decimal_comma_settles_what_a_dot_means():
    rows = evaluate_softmax(
        "batch;q;k;dtype;lmem_gb_per_s\n1;1.024;2 048;bf16;512,5\n1;8;8,0;bf16;2.000\n"
    )
    assert rows.select("q", "k", "lmem_gb_per_s").rows() == [(1024, 2048, 512.5), (8, 8, 2000.0)]


@pytest.mark.parametrize(
    ("text", "fragments"),
    [
        ("batch,q,k,dtype\n1,2,3,bf16\n\n1,x,3,bf16", ["row 2 (line 4), column 'q'", "'x'"]),
        ("batch,q,k,dtype\n1,2.5,3,bf16", ["column 'q'", "'2.5' is not a whole number"]),
        ("batch,q,k,dtype\n1,,3,bf16", ["row 1", "column 'q'", "a value is required"]),
        ("batch,q,k,dtype\n1,0x10,3,bf16", ["'0x10' is not a whole number"]),
        ("batch,q,k,dtype\n1,9223372036854775808,3,bf16", ["limit of 9223372036854775807"]),
        ("batch,q,k,dtype\n1,-9223372036854775808,3,bf16", ["64-bit limit"]),
        ("batch;q;k;dtype\n1;2.000;3;bf16", ["'2.000' is ambiguous: write 2000 or 2"]),
        ("batch,q,k,dtype\n1,1,024,3,bf16", ["line 2", "5 cells", "has 4"]),
        ("batch,q,k,dtype\n1,3,bf16", ["line 2", "3 cells"]),
        ('batch,q,k,dtype,note\n1,2,3,bf16,"a\n1,2,3,bf16,b\n', ["line 2", "never closed"]),
        ("batch,q,Q,k,dtype\n1,2,3,4,bf16", ["two columns are named 'q'"]),
        ("bacth,q,k,dtype\n1,2,3,bf16", ["no column 'batch'", "'bacth'"]),
        ("", ["no header"]),
        ("x" * (1 << 21), ["limit of 1,048,576 characters"]),
    ],
    ids=range(14),
)
def test_a_bad_csv_is_refused_by_file_row_and_column(text, fragments):
    message = refusal(evaluate_softmax, text)
    assert message.startswith("cases.csv")
    assert all(fragment in message for fragment in fragments), message


@pytest.mark.parametrize(
    ("name", "content", "fragment"),
    [
        ("a.parquet", b"PAR1 cut short", "cannot read as Parquet"),
        ("a.arrow", b"text", "cannot read as Arrow"),
        ("a.xlsx", b"PK\x03\x04", "save or unpack the table as CSV"),
        ("a.csv", bytes(range(256)), "not a text file"),
        ("a.jsonl", b'{"q": 1}\n{"q": \n', "line 2"),
        ("a.jsonl", b"[1, 2]\n", "not one JSON object"),
        ("a.jsonl", b"[" * 100_000, "not one JSON object"),
        ("a.jsonl", b'{"q": 1, "q": 2}\n', "two columns are named 'q'"),
        ("a.jsonl", b'{"batch": 1, "q": true, "k": 1, "dtype": "bf16"}', "'True' is not a whole"),
    ],
    ids=range(9),
)
def test_a_bad_file_of_another_format_is_refused_by_name(name, content, fragment):
    Path(name).write_bytes(content)
    message = refusal(tw.evaluate, "softmax", name)
    assert message.startswith(name)
    assert fragment in message


def test_parquet_whose_text_is_not_utf8_is_refused():
    path = Path("a.parquet")
    pl.DataFrame(ROWS).write_parquet(path, compression="uncompressed")
    path.write_bytes(path.read_bytes().replace(b"int8", b"int\xe4"))
    assert "a.parquet: cannot read as Parquet" in refusal(tw.evaluate, "broadcast", path)


def test_other_columns_get_the_type_that_loses_nothing():
    rows = evaluate_softmax("""
        batch,q,k,dtype,id,count,time_us,good,long,status
        1,2,3,bf16,007,1,1,TRUE,12345678901234567890123,old
        1,2,3,bf16,12,,2.5e-3,false,1,
    """)
    assert rows.select("id", "count", "time_us", "good", "long", "status_input").rows() == [
        ("007", 1, "1", "TRUE", "12345678901234567890123", "old"),
        ("12", None, "2.5e-3", "false", "1", None),
    ]


def test_a_decimal_comma_in_a_column_that_passes_through():
    rows = evaluate_softmax(
        "batch;q;k;dtype;time_us;unclear\n1;2;3;bf16;12,5;1,024\n1;2;3;bf16;1,024;8\n"
    )
    assert rows.select("time_us", "unclear").rows() == [("12,5", "1,024"), ("1,024", "8")]


def test_json_rows_may_differ_in_keys_and_types():
    lines = [
        {"dtype": "int8", "src": [1, 4], "dst": "2x4", "meta": {"a": [1]}},
        {"DType": "int8", "src": "1x4", "dst": [2, 4], "const_rank": -1},
    ]
    rows = tw.evaluate("broadcast", write("cases.jsonl", "\n\n".join(map(json.dumps, lines))))
    assert rows.select("src", "dst", "meta", "const_rank").rows() == [
        ([1, 4], [2, 4], '{"a": [1]}', None),
        ([1, 4], [2, 4], None, -1),
    ]


@pytest.mark.parametrize("block_characters", [1, 7, 40, 41, 200])
def test_blocks_may_end_anywhere(block_characters, monkeypatch):
    monkeypatch.setattr(table, "_BLOCK_CHARACTERS", block_characters)
    notes = ["plain", 'two\nlines, "quoted"', '5" disk', "1", "a\n\nb"] * 6
    text = "batch,q,k,dtype,note\n"
    for q, note in enumerate(notes, start=1):
        cell = '"' + note.replace('"', '""') + '"' if "\n" in note else note
        text += f"1,{q},3,bf16,{cell}\n"
    assert evaluate_softmax(text).select("q", "note").rows() == list(enumerate(notes, start=1))

    next_line = text.count("\n") + 1
    assert f"row 31 (line {next_line})" in refusal(evaluate_softmax, text + "1,x,3,bf16,z\n")


def test_a_table_of_several_parts_keeps_its_order_and_its_row_numbers():
    size = 600_000
    cases = pl.select(batch=1, q=pl.int_range(1, size + 1), k=5, dtype=pl.lit("bf16"))
    cases.write_csv("cases.csv")
    assert tw.sweep("softmax", "out", cases="cases.csv").parts == 3
    assert (pl.read_parquet("out")["vec_real"] == cases["q"] * (37 * 5 + 41)).all()
    with Path("cases.csv").open("a") as file:
        file.write("1,oops,5,bf16\n")
    assert "row 600001 (line 600002)" in refusal(tw.sweep, "softmax", "new", cases="cases.csv")
    assert not Path("new").exists()
    refusal(tw.sweep, "softmax", "out", cases="cases.csv", overwrite=True)
    assert tw.scan("out").select(pl.len()).collect().item() == size


@pytest.mark.parametrize("out", ["out", "out.parquet"])
def test_a_table_with_no_rows_gives_a_result_with_every_column(out):
    tw.sweep("broadcast", out, cases=write("cases.csv", "dtype,src,dst\n"))
    rows = tw.scan(out).collect()
    assert len(rows) == 0
    assert rows.schema["src"] == pl.List(pl.Int64)
    assert rows.schema["cycles"] == pl.Int64


def test_nested_and_temporal_columns_pass_through():
    extra = {"when": pa.array([1], pa.timestamp("ns")), "tile": [{"m": 1, "n": [2]}], "a.b": [1]}
    cases = pa.table({"batch": [1], "q": [2], "k": [3], "dtype": ["bf16"], **extra})
    tw.sweep("softmax", "out", cases=cases)
    assert_frame_equal(pl.read_parquet("out").select(*extra), pl.from_arrow(cases).select(*extra))
