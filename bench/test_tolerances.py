"""False alarms and missed faults of each tolerance, on a population of simulated kernels."""

from collections import defaultdict
from itertools import product

import numpy as np
import pytest

from oracles.programs import program
from simulated import DATA, KERNELS, ORDERS, OUTPUTS, ROWS, Device, F, faults, source
from tilewright.golden.comparison.rules import ComparisonRule
from workloads import sized

DEPTHS = sized((32, 136, 1000, 4104, 16384), (32,))
TORCH = {"float16": 1e-3, "bfloat16": 1.6e-2, "float32": 1.3e-6}
"""`torch.testing.assert_close`'s rtol. Its atol is 1e-5."""
RULES = ("drift", "sqrt", "rigorous")


def judges(kernel, dtype, inputs, exact):
    """Each says whether it rejects an output."""
    loaded = program(source(kernel, dtype, inputs[0].shape[1]))
    expected = {rule: loaded.golden(inputs, rule=rule).output_tensors["result"] for rule in RULES}
    fixed = {"torch": (TORCH[dtype], 1e-5), "1e-2": (1e-2, 1e-2), "1e-3": (1e-3, 1e-3)}
    return {
        **{
            name: lambda out, t=t: not np.allclose(out, exact, *t, equal_nan=True)
            for name, t in fixed.items()
        },
        **{
            rule: lambda out, e=e: ComparisonRule().judge(e, out).bad.any()
            for rule, e in expected.items()
        },
    }


def outcomes(kernel, dtype, depth, data, seed):
    """A fault counts only if it leaves the span of the correct results."""
    chance = np.random.default_rng([seed, depth])
    inputs = [
        DATA[data](chance, shape).astype(dtype) for shape in ((ROWS, depth), (depth, OUTPUTS))
    ]
    (x, w), run = (array.astype(F) for array in inputs), KERNELS[kernel][0]

    def cast(out):
        return out.astype(dtype).astype(F)

    exact = cast(run(x.astype(float), w, Device(lambda terms: terms.sum(axis=-1))))
    tests = judges(kernel, dtype, inputs, exact)
    correct = [cast(run(x, w, Device(add))) for add in ORDERS.values()]
    for out in correct:
        yield "false alarms", {name: rejects(out) for name, rejects in tests.items()}
    low, high = np.min(correct, axis=0), np.max(correct, axis=0)
    for fault, wide in faults(kernel, x, w, dtype):
        if not (np.clip(out := cast(wide), low, high) == out).all():
            missed = {name: not rejects(out) for name, rejects in tests.items()}
            groups = ["misses", f"  {fault}", *["  K up to 1,000"] * (depth <= 1000)]
            yield from (
                (group, missed) for group in groups + ["  integer data"] * (data == "integer")
            )


@pytest.mark.study
def test_population(note):
    rows = defaultdict(list)
    with np.errstate(all="ignore"):
        for case in product(
            KERNELS, sized(TORCH, ["float32"]), DEPTHS, sized(DATA, list(DATA)[:1]), [0]
        ):
            for group, found in outcomes(*case):
                rows[group].append(found)
    note(f"{'% of runs':<26}{'runs':>6}" + "".join(f"{name:>10}" for name in rows["misses"][0]))
    for group, runs in rows.items():
        shares = [100 * np.mean([run[name] for run in runs]) for name in runs[0]]
        note(f"{group:<26}{len(runs):>6}" + "".join(f"{share:>10.1f}" for share in shares))
    assert not any(run["drift"] or run["rigorous"] for run in rows["false alarms"])
    assert np.mean([run["drift"] for run in rows["misses"]]) <= 0.12
