"""The example decode layer, which uses most of the language, against a NumPy oracle."""

import json
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from oracles import decode_layer as oracle
from support import ROOT, printed, refusal

LAYER = ROOT / "examples/pypto/decode_layer/layer.py"
SIZES = {"TOKENS": 3, "PAGES": 3, "SLOTS": 144}


def inputs(dtype):
    rng = np.random.default_rng(1)

    def weights(*shape):
        return (rng.standard_normal(shape) * shape[-2] ** -0.5).astype(dtype)

    return {
        "x": rng.standard_normal((3, 256)).astype(dtype),
        "norms": rng.uniform(0.5, 1.5, (2, 256)).astype(dtype),
        "query": weights(256, 256),
        "key_value": weights(2, 256, 16),
        "router": weights(256, 32),
        "gate": weights(32, 256, 128),
        "up": weights(32, 256, 128),
        "down": weights(32, 128, 256),
        "page_table": rng.permutation(9).reshape(3, 3).astype("int32"),
        "lengths": np.array([1, 32, 39], "int32"),
        "cache": rng.standard_normal((2, 144, 16)).astype(dtype),
    }


@pytest.mark.parametrize(
    ("storage", "dtype", "error"),
    [(0, "bfloat16", 3e-2), (1, "float16", 4e-3), (2, "float32", 1e-5)],
)
def test_the_values_are_the_oracles(storage, dtype, error):
    program = tw.golden.load(LAYER, sizes={"STORAGE": storage})
    arrays = inputs(dtype)
    for lengths in ([1, 32, 39], [48, 2, 17]):  # The second run cannot use the first one's trace.
        arrays["lengths"] = np.array(lengths, "int32")
        outputs = program.run(arrays)
        for name, expected in oracle.decode_layer(**arrays, page_size=16).items():
            np.testing.assert_allclose(
                outputs[name].astype(float), expected.astype(float), atol=error
            )


def test_a_saved_case_holds_its_imports_and_can_be_costed_and_judged():
    arrays = inputs("float32")
    tw.golden.load(LAYER, sizes={"STORAGE": 2}).golden(arrays).save("case")
    assert {path.name for path in Path("case").glob("*.py")} == {
        "program.py",
        "blocks.py",
        "config.py",
    }
    expected = oracle.decode_layer(**arrays, page_size=16)
    assert tw.golden.compare("case", expected)
    expected["cache"] = arrays["cache"]
    assert tw.golden.compare("case", expected).verdict == "mismatch"

    assert tw.golden.load("case").check()
    cost = json.loads(printed("cost", "case", "--json"))
    assert cost["cube_cycles"] > 0
    assert {"sort (counted as 1 cycle)", "the addition of an atomic write"} <= set(cost["unpriced"])


def test_without_arrays_only_a_check_is_possible():
    assert tw.golden.load(LAYER).check()
    program = tw.golden.load(LAYER, sizes=SIZES)
    assert "depends on the values of lengths" in refusal(program.cost)
    assert "depends on the values of lengths" in refusal(program.sweep, {"TOKENS": [1, 2]})
    message = refusal(program.golden, seed=0)
    assert "blocks.py:" in message
    assert "depends on lengths, page_table" in message


def test_a_setting_replaces_a_field_and_what_follows_from_it():
    errors = tw.golden.load(LAYER, sizes={"MODEL.heads": 5}).check().errors
    (failed,) = [error for error in errors if error.rule == "assert"]
    assert failed.file.endswith("config.py")
    assert "the tiles must divide the hidden size" in failed.message
