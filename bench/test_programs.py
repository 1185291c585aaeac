"""Times the goldens of generated PyPTO programs against NumPy, and the generator itself."""

import random
import time
from collections import Counter
from itertools import islice

import numpy as np
import pytest

from oracles.programs import numpy_version, swap_is_caught, verify
from tilewright.cases.batches import CaseDestination
from tilewright.numerics import FORMATS
from tilewright.pypto.generate.batches import generate_cases, generate_numbered
from tilewright.pypto.generate.drawing import GeneratorOptions
from tilewright.pypto.generate.steps import STEPS
from workloads import sized

PROGRAMS = sized(200, 3)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_values(contest, dtype):
    drawn = (
        generate_numbered(0, number, GeneratorOptions(True, FORMATS[dtype]))
        for number in range(10 * PROGRAMS)
    )
    single_dtype = (each for each in drawn if {op.type.element.name for op in each.ops} == {dtype})
    made = list(islice(single_dtype, PROGRAMS))
    rivals = [(numpy_version(each.source), each.inputs, each.output_shape) for each in made]

    def with_numpy():
        for function, inputs, shape in rivals:
            out = np.empty(shape, dtype)
            function(None, inputs | {"result": out})
        return out

    def with_ours():
        for each in made:
            out = each.program.run(each.inputs)["result"]
        return out

    name = f"{PROGRAMS} generated programs in {dtype}"
    assert np.array_equal(*contest(name, with_ours, {"NumPy": with_numpy}).values())


@pytest.mark.study
def test_generate(note, tmp_path):
    for _ in range(2):  # The first run may have to compile.
        start = time.perf_counter()
        target = CaseDestination(tmp_path / "cases", True, 1)
        assert len(generate_cases(PROGRAMS, 0, GeneratorOptions(), False, target)) == PROGRAMS
    note(f"generate, with goldens on disk: {PROGRAMS / (time.perf_counter() - start):.0f} a second")


@pytest.mark.study
def test_ten_thousand_programs(note):
    counts = Counter()
    caught = Counter()
    rng = random.Random(0)
    for number in range(sized(10_000, 20)):
        is_classic = number % 5 == 0
        made = generate_numbered(0, number, GeneratorOptions(is_classic=is_classic))
        caught[swap_is_caught(made, verify(made), rng)] += 1
        if not is_classic:
            counts.update(made.operations)
    total = sum(step.weight for step in STEPS.values())
    ratios = [counts[name] / counts.total() * total / step.weight for name, step in STEPS.items()]
    assert caught[True] > sized(20, 10) * caught[False]
    note(f"Frequencies are {min(ratios):.2f} to {max(ratios):.2f} of the weights'")
    note(f"{caught[True]:,} of {caught[True] + caught[False]:,} swaps that matter are caught")
