"""Chip files: the bundled ones, users' edited copies, and the errors that name a bad field."""

import csv
import re

import pytest
import yaml

import tilewright as tw
from oracles.softmax import softmax
from support import printed, recorded, refusal, swept, write
from tilewright.chips.chip import bundled_chips, load_chip
from tilewright.chips.microapi import price_of
from tilewright.models.registry import known_chip_fields

CASE = {"batch": 1, "q": 100, "k": 1000, "dtype": "bf16"}
SG2262 = bundled_chips()["sg2262"].read_text()
ASCEND950 = bundled_chips()["ascend950"].read_text()
SG2262_FIELDS = list(yaml.safe_load(SG2262))
REQUIRED_FIELDS = [
    name for name in SG2262_FIELDS[SG2262_FIELDS.index("validated") :] if name != "memory_bytes"
]


def edit_chip(old, new, name="chip.yaml", text=SG2262):
    """Write a copy of a bundled chip with one piece of its text replaced."""
    assert old in text
    return write(name, text.replace(old, new))


@pytest.mark.parametrize("path", recorded("microapi_costs.csv", "broadcast/microapi_costs.csv"))
def test_the_price_table_is_the_vendors(path):
    table = load_chip(bundled_chips()["ascend950"], known_chip_fields())["microapi_costs"]
    with path.open() as file:
        for row in csv.DictReader(file):
            expected = (
                int(row["latency"]),
                int(row["throughput"]),
                row["status"].removeprefix("pair_"),
            )
            assert price_of(table, row["api"], row["dtype"]) == expected, row


@pytest.mark.parametrize("name", bundled_chips())
def test_every_bundled_constant_has_a_unit_and_a_source(name):
    chip = load_chip(bundled_chips()[name], known_chip_fields())
    assert all(chip.sources[field] and known_chip_fields()[field].unit for field in chip.constants)


OPTIONAL = {"sources", "memory_bytes"}


def test_the_template_lists_every_field_and_fills_in_none():
    template = printed("chips", "--template")
    assert set(yaml.safe_load(template)) == set(yaml.safe_load(SG2262)) - OPTIONAL
    message = refusal(tw.evaluate, "softmax", CASE, chip=write("chip.yaml", template))
    assert "cores: a value is required" in message


def test_the_file_alone_sets_the_cost():
    rows = tw.evaluate("softmax", CASE, chip=edit_chip("BF16: 32", "BF16: 48"))
    assert rows["t_vec_us"][0] == softmax(1, 100, 1000, 2, 16, 768, 1.5, 2000)["t_vec_us"]
    assert (
        tw.evaluate("softmax", CASE, chip=edit_chip("BF16: 32", "TF32: 9"))["status"][0] == "dtype"
    )


def test_a_placeholder_can_be_given_a_price():
    price = "StoreUnAlignPost: [{latency: 9, throughput: 4, dtypes: [u16]}]"
    chip = edit_chip("StoreUnAlignPost: placeholder", price, text=ASCEND950)
    case = {"dtype": "half", "src": "64x1", "dst": "64x200"}
    assert tw.evaluate("broadcast", case, chip=chip)["cycles"][0] == 20 + 9 + 5 * 128 + 4


@pytest.mark.parametrize("field", REQUIRED_FIELDS)
def test_no_field_has_a_default(field):
    rest = {
        name: value
        for name, value in yaml.safe_load(SG2262).items()
        if name not in (field, "sources")
    }
    message = refusal(
        tw.evaluate, "softmax", CASE, chip=write("my/chip.yaml", yaml.safe_dump(rest))
    )
    assert message.startswith(f"my/chip.yaml: missing field {field!r}")


@pytest.mark.parametrize(
    ("old", "new", "fragment"),
    [
        ("cores: 64", "cores: 0", "line 9, cores: must be at least 1, not 0"),
        ("lanes: 16", "lanes: 16.5", "lanes: '16.5' is not a whole number"),
        ("frequency_ghz: 1.5", "frequency_ghz: inf", "must be positive and finite"),
        ("lmem_gb_per_s: 2000", "lmem_gbps: 2000", "did you mean 'lmem_gb_per_s'"),
        ("lmem_gb_per_s: 2000", "lmem_gb_per_s: 2,000", "ambiguous"),
        ("overlap: 0.8", "overlap: 80", "must be from 0 to 1, not 80"),
        ("lmem_utilization: 0.45", "lmem_utilization: 0", "must be above 0"),
        ("FP16: 32", "bfloat16: 32", "bfloat16 is given twice"),
        ("FP16: 32", "BF61: 32", "did you mean 'bf16'"),
        ("validated: false", "validated: true", "must name its `measurements`"),
        ("version: 1", "version: 2", "reads format version 1, not 2"),
    ],
)
def test_a_bad_field_is_named(old, new, fragment):
    message = refusal(tw.evaluate, "softmax", CASE, chip=edit_chip(old, new))
    assert message.startswith("chip.yaml, line ")
    assert fragment in message


def test_a_missing_instruction_is_not_free():
    chip = edit_chip("  Gather: placeholder\n", "", text=ASCEND950)
    case = {"dtype": "int8", "src": "1", "dst": "2"}
    assert "microapi_costs.Gather" in refusal(tw.evaluate, "broadcast", case, chip=chip)


def test_a_chip_typed_loosely_is_the_same_chip():
    loose = re.sub(r"(?m)^  ", "\t", SG2262).replace("lanes:", "Lanes :").replace(": 1.5", ": 1,5")
    path = write("chip.yaml", "")
    path.write_bytes(
        loose.replace("134217728", "134,217,728").replace("\n", "\r\n").encode("utf-16")
    )
    known = known_chip_fields()
    assert load_chip(path, known).constants == load_chip(bundled_chips()["sg2262"], known).constants


def test_a_chip_column_names_chips_beside_its_table():
    edit_chip("lmem_gb_per_s: 2000", "lmem_gb_per_s: 1000", "work/slow.yaml")
    header = "batch,q,k,dtype,chip,lmem_gb_per_s\n"
    chip_cells = ("slow.yaml,", "SG2262,", ",", "slow.yaml,4000")
    lines = "".join(f"1,100,1000,bf16,{cells}\n" for cells in chip_cells)
    rows = tw.evaluate("softmax", write("work/cases.csv", header + lines))
    assert rows["t_lmem_us"].to_list() == [0.4, 0.2, 0.2, 0.1]
    assert rows["chip"].to_list() == ["slow.yaml", "sg2262", None, "slow.yaml"]


def test_a_chip_axis_sweeps_over_chips():
    edit_chip("lmem_gb_per_s: 2000", "lmem_gb_per_s: 1000")
    rows = swept({"model": "softmax", "axes": {"chip": ["sg2262", "chip.yaml"]}, "inputs": CASE})
    assert rows["t_lmem_us"].to_list() == [0.2, 0.4]


@pytest.mark.parametrize(
    ("chip", "fragment"),
    [("sg2226", "did you mean 'sg2262'"), ("no.yaml", "no chip file"), ("h200", "no softmax")],
)
def test_an_unknown_or_unsuitable_chip_is_refused(chip, fragment):
    assert fragment in refusal(tw.evaluate, "softmax", CASE, chip=chip)
    assert fragment in refusal(tw.evaluate, "softmax", CASE | {"chip": chip})
