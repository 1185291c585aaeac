"""The functions behind `tw.golden.compare` and `tw.golden.assert_matches`."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tilewright.cases.expected import Expected
from tilewright.cases.folder import GoldenFolder
from tilewright.cases.golden import Golden
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, warn
from tilewright.datasets.text import user_path
from tilewright.golden.comparison import patterns, statistics
from tilewright.golden.comparison.dumps import read_dump
from tilewright.golden.comparison.rules import Judged, Rule
from tilewright.golden.comparison.verdict import Comparison, Report
from tilewright.golden.loading import load

_TRIED_ROWS = 64


class Pair(NamedTuple):
    """A golden and a dump, both read."""

    expected: Mapping[str, Expected]
    steps: Mapping[str, Expected]
    """The intermediate values that the dump has too."""
    dump: Mapping[str, Array]
    metadata: Mapping[str, Any]
    whole: Callable[[], Golden]


def read_pair(golden: Golden | str | os.PathLike[str], dump: Any) -> Pair:
    if isinstance(golden, Golden):
        outputs, optional = (
            {n: e.spec for n, e in g.items()} for g in (golden.expected, golden.steps)
        )
        found = read_dump(dump, outputs, optional)
        steps = {name: step for name, step in golden.steps.items() if name in found}
        return Pair(golden.expected, steps, found, golden.metadata, lambda: golden)
    folder = GoldenFolder(user_path(golden))
    outputs, optional = folder.specs("output"), folder.specs("intermediate")
    found = read_dump(dump, outputs, optional)
    expected = folder.expected("output", list(outputs))
    steps = folder.expected("intermediate", [name for name in optional if name in found])

    @cache
    def whole() -> Golden:
        return Golden(**vars(folder.data(expected)), program=load(folder.path))

    return Pair(expected, steps, found, folder.manifest, whole)


def compare(
    golden: Golden | str | os.PathLike[str],
    dump: Any,
    *,
    exact: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    finite: bool = False,
) -> Comparison:
    """Judge a device's output, and look for the cause of a mismatch.

    Args:
        golden: A `Golden`, or the folder that one was saved in.
        dump: An `.npz`, `.npy` or raw `.bin` file, or a folder of them; or in memory an array,
            bytes, or a dict of those by name.
        exact: Require equality, in place of the derived tolerance.
        rtol, atol: Or require `abs(dump - golden) <= atol + rtol * abs(golden)`.
        finite: Refuse any NaN or Inf.
    """
    rule = Rule(exact, rtol, atol, finite)
    return judged(read_pair(golden, dump), rule)


def assert_matches(golden: Golden | str | os.PathLike[str], dump: Any, **rule: Any) -> None:
    """`compare`, for tests: it raises AssertionError with the whole report."""
    __tracebackhide__ = True
    comparison = compare(golden, dump, **rule)
    if not comparison.passed:
        raise AssertionError(str(comparison))


def judged(pair: Pair, rule: Rule) -> Comparison:
    with np.errstate(all="ignore"):
        outputs = {n: _report(pair, expected, rule, True) for n, expected in pair.expected.items()}
        departure = None
        for name, step in pair.steps.items():
            if rule.judge(step, pair.dump[name]).bad.any():
                operation = pair.metadata.get("intermediates", {}).get(name, name)
                departure = {"name": name, "operation": operation} | _report(
                    pair, step, rule, False
                )
                break
    return Comparison(rule.text(pair.metadata["tolerance"]["rule"]), outputs, departure)


def excesses(pair: Pair, rule: Rule) -> dict[str, Array]:
    with np.errstate(all="ignore"):
        return {
            name: statistics.excess(each, pair.dump[name], rule.judge(each, pair.dump[name]))
            for name, each in pair.expected.items()
        }


def _report(pair: Pair, expected: Expected, rule: Rule, is_output: bool) -> Report:
    spec, dump = expected.spec, pair.dump[expected.spec.name]
    verdicts = rule.judge(expected, dump)
    report: Report = {"dtype": spec.format.name, "shape": list(spec.shape), "elements": dump.size}
    masks = {"bad": verdicts.bad, "undecided": verdicts.undecided}
    for kind, test in (("nan", np.isnan), ("inf", np.isinf)):
        masks |= {kind: test(dump), f"golden_{kind}": test(expected.values)}
    report |= {name: int(np.count_nonzero(mask)) for name, mask in masks.items()}
    report |= {"proven": None, "pattern": None, "causes": [], "worst": []}
    if report["bad"]:
        report["pattern"], guess = patterns.pattern(verdicts.bad, dump)
        tried = list(_causes(pair, expected, rule, verdicts, is_output))
        report["causes"] = tried or [guess] * bool(guess)
        report["worst"] = statistics.worst(expected, dump, verdicts)
        report["proven"] = statistics.proven(expected, dump, verdicts) if rule.is_derived else None
    return report | statistics.errors(expected, dump)


def _causes(
    pair: Pair, expected: Expected, rule: Rule, verdicts: Judged, is_output: bool
) -> Iterator[str]:
    """Each is tried, and counts only if the dump then passes."""
    name = expected.spec.name
    dump = pair.dump[name]
    for cause, other in patterns.rearranged(expected.spec, dump):
        if not rule.judge(expected, other).bad.any():
            yield cause
            return
    if not is_output:
        return
    matrix = dump.reshape(-1, (1, *dump.shape)[-1])
    rows = _some_rows(verdicts.bad.reshape(matrix.shape).max(axis=1))
    try:
        golden = pair.whole()
        for cause, hypothesis in golden.program.fault_hypotheses(golden, name, rows):
            if not rule.judge(hypothesis, matrix[rows]).bad.any():
                yield cause
    except InputError as error:
        warn(f"No causes were tried: {error}")


def _some_rows(is_bad: Array) -> Array:
    """Bad rows, and rows from all over, each evenly spread."""
    groups = np.flatnonzero(is_bad), np.arange(len(is_bad))
    return np.union1d(*(rows[:: -(-len(rows) // (_TRIED_ROWS // 2))] for rows in groups))
