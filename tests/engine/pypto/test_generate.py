"""`generate` and `reduce`. The benchmarks run the same checks on 10,000 programs."""

import random
import re
import sys
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

import tilewright as tw
from oracles.programs import swap_is_caught, verify
from support import COMMAND, printed, refusal, run, write
from tilewright.pypto import KernelGenerator, OrchestratorGenerator
from tilewright.pypto.generate.batches import numbered
from tilewright.pypto.generate.drawing import GeneratorOptions
from tilewright.pypto.generate.steps import PATTERNS, STEPS


@pytest.mark.parametrize("is_classic", [False, True])
def test_generated_programs_are_valid_and_catch_swaps(is_classic):
    counts, caught, chance = Counter(), Counter(), random.Random(0)
    for number in range(200):
        made = numbered(1, number, GeneratorOptions(is_classic))
        caught[swap_is_caught(made, verify(made), chance)] += 1
        assert 3 <= len(made.operations) <= 10
        counts.update(made.operations)
        old = re.search(r"pl\.(block|adds|sum|max|min)\b", made.source)
        assert is_classic or not (old or "[memory]" in str(made.program.check()))
    weights = {
        name: step.weight for name, step in STEPS.items() if not (is_classic and step.is_recent)
    }
    assert counts.keys() == weights.keys()
    for weight in set(weights.values()):
        names = [name for name in weights if weights[name] == weight]
        share = sum(counts[name] for name in names) / counts.total()
        assert share == pytest.approx(weight * len(names) / sum(weights.values()), rel=0.25)
    assert caught[True] >= 0.95 * (caught[True] + caught[False]) > 100


@pytest.mark.parametrize("form", ["today", "classic"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_each_pattern_can_be_inserted(pattern, form):
    marks = {
        "softmax": "row_max",
        "layernorm": "1e-05",
        "gelu": "1.702",
        "relu": "relu",
        "leaky_relu": "0.01",
        "elu": "subs",
    }
    made = KernelGenerator(2).generate_kernel(pattern=pattern, form=form, dtype="BF16")
    verify(made)
    assert marks[pattern] in made.source


def test_requested_shapes_are_repaired_with_a_warning(caplog):
    made = KernelGenerator(0).generate_kernel(
        "mine", input_shapes=[(128, 1), (128, 5), (128, 8)], output_shape=(128, 5)
    )
    verify(made)
    assert (sorted(made.input_shapes), made.output_shape) == (
        [(128, 1), (128, 8), (128, 8)],
        (128, 8),
    )
    assert "def mine(" in made.source
    assert "the input shape (128, 5) is not aligned in FP32, so it is now (128, 8)" in caplog.text
    made = OrchestratorGenerator(0).generate_program(3, temporary_shape=(128, 10))
    verify(made)
    assert "pl.create_tensor([128, 16]" in made.source and "kernel_2" in made.source
    assert "(128, 10) is not aligned" in caplog.text
    assert "neither" in refusal(KernelGenerator().generate_kernel, input_shapes=[(8, 8), (16, 16)])


def test_the_same_seed_gives_the_same_bytes_in_another_process():
    arguments = ["generate", "-n", 6, "--seed", 7, "--pattern", "any", "-o"]
    assert "operation pairs" in printed(*arguments, "one", "--threads", 1)
    assert run(*COMMAND, *arguments, "two", env={"PYTHONHASHSEED": "5"}).returncode == 0
    for file in Path("one").rglob("*.*"):
        assert file.read_bytes() == Path("two", *file.parts[1:]).read_bytes()
    row = pl.read_parquet("one/index.parquet").row(5, named=True)
    assert row["cycles"] == tw.golden.load(f"one/{row['case']}").cost().cycles
    printed("compare", "one", "two")


FAULTY = """
    import pathlib, sys
    text = pathlib.Path(sys.argv[1], "program.py").read_text()
    sys.exit(3 * all(word in text for word in sys.argv[2:]))
"""


@pytest.mark.parametrize(
    ("form", "words"), [("today", ["pl.exp("]), ("classic", ["pl.sqrt(", "pl.matmul("])]
)
def test_reduce_keeps_only_the_planted_fault(form, words):
    drawn = (KernelGenerator(seed).generate_kernel(num_ops=30, form=form) for seed in range(20))
    next(made for made in drawn if all(word in made.source for word in words)).save("case")
    command = [sys.executable, "-S", write("faulty.py", FAULTY), "{}", *words]
    assert f"to {len(words)} operation" in printed("reduce", "case", "-o", "small", "--", *command)
    program = tw.golden.load("small")
    assert program.check() and all(word in Path("small/program.py").read_text() for word in words)
    assert tw.golden.compare("small", program.run())
    assert "nothing to reduce" in refusal(
        printed, "reduce", "case", "-o", "none", "--", *command, "absent"
    )
