"""Settings and `case.json` files that cannot be read are refused with a clear message."""

import json

import pytest

import tilewright as tw
from support import ROOT, refusal, write

SOFTMAX = ROOT / "examples/pypto/softmax.py"


@pytest.mark.parametrize("value", ["--5", "+-5", "five"])
def test_a_setting_that_is_not_a_number_is_refused(value):
    message = refusal(tw.golden.load, SOFTMAX, sizes={"BAND": value})
    assert message.startswith("BAND: ")
    assert value in message


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"args": [{"name": "x"}, {"name": "x"}]}, "'x' is given twice"),
        ({"args": [{"shape": [1]}]}, "an argument needs a name"),
        ({"grid": [4, -1]}, "must not be negative, but is [4, -1]"),
    ],
)
def test_a_bad_case_file_is_refused(case, words):
    write("case/program.py", SOFTMAX.read_text())
    write("case/case.json", json.dumps(case))
    assert words in refusal(tw.golden.load, "case")
