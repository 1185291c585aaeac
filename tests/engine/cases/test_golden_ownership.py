"""A golden of any kind of program is self-contained: it owns its inputs, and it can be pickled."""

import pickle
from typing import NamedTuple

import numpy as np
import pytest

import tilewright as tw
from support import DATA, ROOT, files


class Example(NamedTuple):
    """A program, with the shapes of its float32 inputs and the name of its output."""

    source: object
    shapes: dict
    output: str


CONTRACT = {"m": 8, "n": 24, "k": 96, "a": "fp32", "b": "fp32", "out": "fp32", "bias": "fp32"}
EXAMPLES = {
    "matmul": Example(CONTRACT, {"a": (8, 96), "b": (96, 24), "bias": (24,)}, "out"),
    "pypto": Example(ROOT / "examples/pypto/softmax.py", {"x": (64, 256)}, "y"),
    "triton": Example(DATA / "triton/softmax", {"x": (12, 200), "out": (12, 200)}, "out"),
}


@pytest.fixture(params=EXAMPLES)
def example(request):
    return EXAMPLES[request.param]


def random_inputs(example):
    """Return new arrays that hold the same values on every call."""
    rng = np.random.default_rng(0)
    return {name: rng.standard_normal(shape, np.float32) for name, shape in example.shapes.items()}


def golden_of(example, inputs=None, **options):
    return tw.golden.load(example.source).golden(inputs or random_inputs(example), **options)


def saved_files(golden, folder):
    golden.save(folder)
    return files(folder)


def test_changing_the_callers_arrays_afterwards_changes_nothing(example):
    inputs = random_inputs(example)
    golden = golden_of(example, inputs)
    np.testing.assert_equal(inputs, random_inputs(example))

    for array in inputs.values():
        assert array.flags.writeable
        array[...] = 1000

    np.testing.assert_equal(golden.inputs, random_inputs(example))
    assert saved_files(golden, "changed") == saved_files(golden_of(example), "untouched")


def test_changing_the_source_of_an_mx_operand_afterwards_changes_nothing():
    source = np.full((8, 96), 1.5, np.float32)
    golden = tw.golden.load(CONTRACT | {"a": "mxfp4"}).golden({"a": source}, seed=0)
    source[...] = 1000
    golden.save("golden")
    assert (np.load("golden/sources.npz")["a"] == 1.5).all()


def test_pickling_keeps_the_values_and_the_tolerances(example):
    golden = golden_of(example)
    copy = pickle.loads(pickle.dumps(golden))
    np.testing.assert_equal(copy.inputs, golden.inputs)
    np.testing.assert_equal(copy.outputs, golden.outputs)
    np.testing.assert_equal(copy.tolerance, golden.tolerance)
    assert copy.tolerance[example.output].any()
    assert saved_files(copy, "copy") == saved_files(golden, "original")


def test_pickling_keeps_the_rigorous_tolerance(example):
    """A Triton golden computes this one only when it is needed, which here is after unpickling."""
    copy = pickle.loads(pickle.dumps(golden_of(example, rule="sqrt")))
    copy.save("copy")
    stored = np.load("copy/tolerance.npz")[f"{example.output}.rigorous"]

    rigorous = golden_of(example, rule="rigorous").tolerance[example.output]
    assert np.array_equal(stored, rigorous)
    assert (stored > copy.tolerance[example.output]).any()


def test_pickling_keeps_the_verdicts(example):
    golden = golden_of(example)
    copy = pickle.loads(pickle.dumps(golden))
    right = golden.outputs[example.output]
    wrong = right.copy()
    wrong[:, -4:] += 1

    assert tw.golden.compare(copy, right).verdict == "pass"
    mismatch = tw.golden.compare(copy, wrong)
    assert mismatch.verdict == "mismatch"
    assert mismatch.outputs[example.output]["proven"] == 4 * len(right)
    assert mismatch.to_dict() == tw.golden.compare(golden, wrong).to_dict()
