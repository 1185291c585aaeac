"""Generated programs are valid and repeatable. The benchmarks check 10,000 in the same way."""

import random
import re
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tilewright as tw
from oracles.programs import swap_is_caught, verify
from support import COMMAND, files, printed, refusal, run
from tilewright.pypto import KernelGenerator, OrchestratorGenerator
from tilewright.pypto.generate.batches import generate_numbered
from tilewright.pypto.generate.drawing import GeneratorOptions
from tilewright.pypto.generate.patterns import PATTERNS
from tilewright.pypto.generate.steps import steps_of_form

PATTERN_MARKERS = {
    "softmax": "row_max",
    "layernorm": "1e-05",
    "gelu": "1.702",
    "relu": "relu",
    "leaky_relu": "0.01",
    "elu": "subs",
}
"""Text that the source has if the pattern is in it."""


@pytest.mark.parametrize("is_classic", [False, True])
def test_generated_programs_are_valid_and_catch_swaps(is_classic):
    counts = Counter()
    caught = Counter()
    rng = random.Random(0)
    for number in range(200):
        generated = generate_numbered(1, number, GeneratorOptions(is_classic))
        golden = verify(generated)
        caught[swap_is_caught(generated, golden, rng)] += 1
        assert 3 <= len(generated.operations) <= 10
        counts.update(generated.operations)
        if not is_classic:
            assert not re.search(r"pl\.(block|adds|sum|max|min)\b", generated.source)
            assert "[memory]" not in str(generated.program.check())

    weights = {name: step.weight for name, step in steps_of_form(is_classic).items()}
    assert counts.keys() == weights.keys()
    for weight in set(weights.values()):
        names = [name for name in weights if weights[name] == weight]
        share = sum(counts[name] for name in names) / counts.total()
        assert share == pytest.approx(weight * len(names) / sum(weights.values()), rel=0.25)
    assert caught[True] >= 0.95 * (caught[True] + caught[False]) > 100


@pytest.mark.parametrize("form", ["today", "classic"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_each_pattern_can_be_inserted(pattern, form):
    generated = KernelGenerator(2).generate_kernel(pattern=pattern, form=form, dtype="BF16")
    verify(generated)
    assert PATTERN_MARKERS[pattern] in generated.source


def test_requested_shapes_are_repaired_with_a_warning(caplog):
    generated = KernelGenerator(0).generate_kernel(
        "mine", input_shapes=[(128, 1), (128, 5), (128, 8)], output_shape=(128, 5)
    )
    verify(generated)
    assert sorted(generated.input_shapes) == [(128, 1), (128, 8), (128, 8)]
    assert generated.output_shape == (128, 8)
    assert "def mine(" in generated.source
    assert "the input shape (128, 5) is not aligned in FP32, so it is now (128, 8)" in caplog.text
    assert "neither" in refusal(KernelGenerator().generate_kernel, input_shapes=[(8, 8), (16, 16)])


def test_a_temporary_shape_is_repaired_with_a_warning(caplog):
    generated = OrchestratorGenerator(0).generate_program(3, temporary_shape=(128, 10))
    verify(generated)
    assert "pl.create_tensor([128, 16]" in generated.source
    assert "kernel_2" in generated.source
    assert "(128, 10) is not aligned" in caplog.text


def test_the_same_seed_gives_the_same_bytes_in_another_process():
    arguments = ["generate", "-n", 6, "--seed", 7, "--pattern", "any", "-o"]
    assert "operation pairs" in printed(*arguments, "one", "--threads", 1)
    assert run(*COMMAND, *arguments, "two", env={"PYTHONHASHSEED": "5"}).returncode == 0
    assert files("one") == files("two")
    row = pl.read_parquet("one/index.parquet").row(5, named=True)
    assert row["cycles"] == tw.golden.load(f"one/{row['case']}").cost().cycles
    printed("compare", "one", "two")


def test_generate_cases_returns_the_index_that_it_stores():
    options = {"seed": 3, "form": "classic", "dtype": "FP16", "num_ops": 4, "pattern": "relu"}
    index = tw.pypto.generate_cases(3, Path("three"), **options)
    assert_frame_equal(index, pl.read_parquet("three/index.parquet"))
    assert index["case"].to_list() == ["case-00000", "case-00001", "case-00002"]
    assert index.select("seed", "form", "pattern").unique().rows() == [(3, "classic", "relu")]
    assert index["operations"].list.len().to_list() == [4, 4, 4]
    assert index["dtypes"].list.contains("float16").all()

    tw.pypto.generate_cases(2, "two", **options)
    assert files("two/case-00001") == files("three/case-00001")
    assert "overwrite" in refusal(tw.pypto.generate_cases, 1, "two")
    assert len(tw.pypto.generate_cases(1, "two", overwrite=True)) == 1


@pytest.mark.parametrize(
    ("count", "options", "fragment"),
    [
        (0, {}, "from 1 to 100,000, not 0"),
        (1.5, {}, "from 1 to 100,000, not 1.5"),
        (1, {"num_ops": 201}, "from 1 to 200, not 201"),
        (1, {"dtype": "INT8"}, "FP32, FP16 or BF16"),
        (1, {"pattern": "softmx"}, "'softmax'"),
        (1, {"seed": -1}, "not -1"),
    ],
)
def test_generate_cases_refuses_bad_arguments_before_it_writes(count, options, fragment):
    assert fragment in refusal(tw.pypto.generate_cases, count, "out", **options)
    assert not Path("out").exists()


def test_constructs_leave_a_programs_values_as_they_were():
    drawn = set()
    for number in range(25):
        plain = generate_numbered(1, number, GeneratorOptions())
        extended = generate_numbered(1, number, GeneratorOptions(has_constructs=True))
        drawn.update(extended.constructs)
        assert extended.program.check()
        assert tw.golden.compare(extended.golden(), plain.golden().outputs, exact=True)
    assert drawn == {"spmd", "atomic", "scalars", "gather", "sort"}
