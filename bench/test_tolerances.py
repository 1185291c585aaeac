"""Counts each tolerance's false alarms and missed faults on a population of simulated kernels."""

from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np
import pytest

from oracles.programs import program
from simulated import (
    DISTRIBUTIONS,
    KERNELS,
    OUTPUTS,
    ROWS,
    SUM_ORDERS,
    SimulatedDevice,
    faulty_outputs,
    pypto_source,
)
from tilewright.golden.comparison.rules import ComparisonRule
from workloads import sized

DEPTHS = sized((32, 136, 1000, 4104, 16384), (32,))
TORCH_RTOL = {"float16": 1e-3, "bfloat16": 1.6e-2, "float32": 1.3e-6}
TORCH_ATOL = 1e-5
"""These are the defaults of `torch.testing.assert_close`."""
RULES = ("drift", "sqrt", "rigorous")


def tolerance_checks(kernel, dtype, inputs, exact):
    """Return, for each tolerance, a function that says whether it rejects an output."""

    def fails_allclose(out, rtol, atol):
        return not np.allclose(out, exact, rtol, atol, equal_nan=True)

    def fails_golden(out, expected):
        return ComparisonRule().judge(expected, out).bad.any()

    checks = {
        "torch": partial(fails_allclose, rtol=TORCH_RTOL[dtype], atol=TORCH_ATOL),
        "1e-2": partial(fails_allclose, rtol=1e-2, atol=1e-2),
        "1e-3": partial(fails_allclose, rtol=1e-3, atol=1e-3),
    }
    loaded = program(pypto_source(kernel, dtype, depth=inputs[0].shape[1]))
    for rule in RULES:
        expected = loaded.golden(inputs, rule=rule).output_tensors["result"]
        checks[rule] = partial(fails_golden, expected=expected)
    return checks


def outcomes(kernel, dtype, depth, distribution):
    """Yield, for each simulated run, a row of the summary and whether each tolerance was wrong."""
    rng = np.random.default_rng([0, depth])
    draw = DISTRIBUTIONS[distribution]
    inputs = [draw(rng, shape).astype(dtype) for shape in ((ROWS, depth), (depth, OUTPUTS))]
    x, w = (array.astype(np.float32) for array in inputs)
    run = KERNELS[kernel].run

    def cast(out):
        return out.astype(dtype).astype(np.float32)

    exact = cast(run(x.astype(float), w, SimulatedDevice(add=lambda terms: terms.sum(axis=-1))))
    checks = tolerance_checks(kernel, dtype, inputs, exact)
    correct = [cast(run(x, w, SimulatedDevice(add))) for add in SUM_ORDERS.values()]
    for out in correct:
        yield "false alarms", {name: rejects(out) for name, rejects in checks.items()}

    low = np.min(correct, axis=0)
    high = np.max(correct, axis=0)
    for fault, uncast in faulty_outputs(kernel, x, w, dtype):
        out = cast(uncast)
        # A fault counts only if it leaves the span of the correct results.
        if (np.clip(out, low, high) == out).all():
            continue
        missed = {name: not rejects(out) for name, rejects in checks.items()}
        yield "misses", missed
        yield f"  {fault}", missed
        if depth <= 1000:
            yield "  K up to 1,000", missed
        if distribution == "integer":
            yield "  integer data", missed


@pytest.mark.study
def test_population(note):
    rows = defaultdict(list)
    dtypes = sized(TORCH_RTOL, ["float32"])
    distributions = sized(DISTRIBUTIONS, ["normal"])
    with np.errstate(all="ignore"):
        for case in product(KERNELS, dtypes, DEPTHS, distributions):
            for group, is_wrong in outcomes(*case):
                rows[group].append(is_wrong)
    note(f"{'% of runs':<26}{'runs':>6}" + "".join(f"{name:>10}" for name in rows["misses"][0]))
    for group, runs in rows.items():
        shares = [100 * np.mean([run[name] for run in runs]) for name in runs[0]]
        note(f"{group:<26}{len(runs):>6}" + "".join(f"{share:>10.1f}" for share in shares))
    assert not any(run["drift"] or run["rigorous"] for run in rows["false alarms"])
    assert np.mean([run["drift"] for run in rows["misses"]]) <= 0.12
