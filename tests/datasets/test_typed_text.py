"""What users type in tables and YAML files keeps its meaning and its text."""

from pathlib import Path

import polars as pl
import pytest
import yaml

import tilewright as tw
from support import printed, refusal, swept, write
from tilewright.core.yaml_tree import parse_document

HEADER = "run,batch,q,k,dtype,time_us\n"


@pytest.mark.parametrize(
    "comment",
    [
        "# bad run,1,128,64,bf16,900",
        "  #bad,1,128,64,bf16,900,and,more",
        '# a 5" wafer',
        "# saved by a spreadsheet,,,,,",
        '"# saved, with a comma",,,,,',
    ],
)
def test_a_commented_row_is_skipped(comment):
    write("cases.csv", f"{HEADER}a,1,2,3,bf16,5\n{comment}\nb,1,2,4,bf16,6\n{comment}")
    assert tw.evaluate("softmax", "cases.csv")["run"].to_list() == ["a", "b"]


def test_a_skipped_row_is_counted_and_a_quoted_hash_is_data(caplog):
    rows = ["#1,1,2,3,bf16,5", '"#2",1,2,3,bf16,5', "#N/A,1,2,3,bf16,5", '"a\n# b",1,2,3,bf16,5']
    write("cases.csv", f"# {HEADER}{HEADER}" + "\n".join(rows))
    assert tw.evaluate("softmax", "cases.csv")["run"].to_list() == ["#2", "#N/A", "a\n# b"]
    assert "(1, from line 3)" in caplog.text
    tw.sweep("softmax", "out.csv", cases="cases.csv", columns=["t_vec_us"])
    assert tw.evaluate("softmax", "out.csv")["run"].to_list() == ["#2", "#N/A", "a\n# b"]


def test_gbk_text_passes_through():
    Path("cases.csv").write_bytes(f"{HEADER}注意力分数的第一层,1,2,3,bf16,5\n".encode("gbk"))
    assert tw.evaluate("softmax", "cases.csv")["run"].to_list() == ["注意力分数的第一层"]


def test_a_column_that_a_spec_computes_with_is_a_number_in_any_spelling():
    write("cases.csv", "share,q\n0.50,8\n1,8\n")
    spec = "{model: softmax, problems: cases.csv, inputs: {batch: 1, k: 4, dtype: bf16}"
    assert swept(spec + ", where: share < 0.75}")["share"].to_list() == [0.5]


def test_quoted_yaml_strings_keep_their_text():
    labels = ["模型：甲（一）", "a – “b”", " padded "]  # noqa: RUF001
    spec = f"""
        model: softmax
        axes: {{label: {labels}, release: ["3.10", "3.9"], q: ["8"]}}
        inputs: {{batch: 1, k: 4, dtype: bf16}}
        where: ["label != {labels[0]!r} or q > 0", "release == '3.9' or q > 0"]
    """
    rows = swept(spec).with_columns(pl.col("label", "release").cast(pl.String))
    assert rows["label"].unique(maintain_order=True).to_list() == labels
    assert rows["release"].to_list() == ["3.10", "3.9"] * 3


def test_merges_and_prefixed_integers_mean_what_they_do_in_pyyaml():
    text = """
a: &a {x: 0x40, y: 0b101, z: -0x1_F}
b: &b {x: 1, w: 2}
one: {<<: *a, y: 7}
both: {z: 0, <<: [*b, *a]}
"""
    ours = parse_document(text, Path("t.yaml")).entries()
    for name, expected in yaml.safe_load(text).items():
        assert {key: int(node.text()) for key, node in ours[name].entries().items()} == expected
    assert "line 1" in refusal(parse_document, "a: {<<: 3}", Path("t.yaml"))


def test_a_chip_file_with_a_merge_and_hexadecimal():
    text = printed("chips", "sg2262", "--template")
    lines = [line for line in text.splitlines() if not line.startswith(("lanes:", "cores:"))]
    write("mine.yaml", "\n".join([*lines, "<<: {lanes: 0x20, cores: 0x40}"]))
    case = {"batch": 1, "q": 100, "k": 300, "dtype": "bf16"}
    expected = tw.evaluate("softmax", case | {"lanes": 32})["vec_theo"]
    assert tw.evaluate("softmax", case, chip="mine.yaml")["vec_theo"].equals(expected)
