"""The two steps of a comparison: reading a golden with its dump, and judging them."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tilewright.cases.expected import ExpectedTensor
from tilewright.cases.folder import GoldenFolder
from tilewright.cases.golden import Golden
from tilewright.datasets.arrays import Array
from tilewright.datasets.text import PathLike, user_path
from tilewright.golden.comparison import statistics
from tilewright.golden.comparison.causes import find_layout_cause, find_program_causes
from tilewright.golden.comparison.dumps import read_dump
from tilewright.golden.comparison.patterns import find_pattern
from tilewright.golden.comparison.report import DepartureReport, TensorReport
from tilewright.golden.comparison.rules import ComparisonRule
from tilewright.golden.comparison.verdict import Comparison
from tilewright.golden.loading import load


class GoldenDumpPair(NamedTuple):
    """A dump, and the parts of a golden that are needed to judge it."""

    outputs: Mapping[str, ExpectedTensor]
    intermediates: Mapping[str, ExpectedTensor]
    """The golden's intermediate values that the dump has too."""
    dump: Mapping[str, Array]
    metadata: Mapping[str, Any]
    load_golden: Callable[[], Golden]
    """Returns the golden with its inputs and program, which only a mismatch needs."""


def read_pair(golden: Golden | PathLike, dump: Any) -> GoldenDumpPair:
    """Read the first two arguments of `compare`."""
    if not isinstance(golden, Golden):
        return _read_saved_pair(GoldenFolder(user_path(golden)), dump)
    output_specs = {name: tensor.spec for name, tensor in golden.output_tensors.items()}
    intermediate_specs = {name: tensor.spec for name, tensor in golden.intermediate_tensors.items()}
    arrays = read_dump(dump, output_specs, intermediate_specs)
    return GoldenDumpPair(
        outputs=golden.output_tensors,
        intermediates={
            name: tensor for name, tensor in golden.intermediate_tensors.items() if name in arrays
        },
        dump=arrays,
        metadata=golden.metadata,
        load_golden=lambda: golden,
    )


def _read_saved_pair(folder: GoldenFolder, dump: Any) -> GoldenDumpPair:
    arrays = read_dump(dump, folder.output_specs, folder.intermediate_specs)
    outputs = folder.read_outputs()
    dumped_intermediates = [name for name in folder.intermediate_specs if name in arrays]

    @cache
    def load_golden() -> Golden:
        return Golden.from_data(folder.read_data(outputs), load(folder.path))

    return GoldenDumpPair(
        outputs=outputs,
        intermediates=folder.read_intermediates(dumped_intermediates),
        dump=arrays,
        metadata=folder.manifest,
        load_golden=load_golden,
    )


def judge_pair(pair: GoldenDumpPair, rule: ComparisonRule) -> Comparison:
    """Judge every output, and find the first intermediate value that fails."""
    with np.errstate(all="ignore"):
        outputs = {
            name: _report_tensor(pair, expected, rule, is_output=True)
            for name, expected in pair.outputs.items()
        }
        departure = _find_departure(pair, rule)
    return Comparison(
        rule=rule.name(pair.metadata["tolerance"]["rule"]),
        requirement=rule.requirement,
        outputs=outputs,
        departure=departure,
    )


def _find_departure(pair: GoldenDumpPair, rule: ComparisonRule) -> DepartureReport | None:
    operations = pair.metadata.get("intermediates", {})
    for name, expected in pair.intermediates.items():
        if not rule.accepts(expected, pair.dump[name]):
            report = _report_tensor(pair, expected, rule, is_output=False)
            return {"name": name, "operation": operations.get(name, name), **report}
    return None


def _report_tensor(
    pair: GoldenDumpPair, expected: ExpectedTensor, rule: ComparisonRule, *, is_output: bool
) -> TensorReport:
    """Judge one tensor, and diagnose it if any element is bad."""
    spec = expected.spec
    dump = pair.dump[spec.name]
    verdicts = rule.judge(expected, dump)
    report: TensorReport = {
        "dtype": spec.format.name,
        "shape": list(spec.shape),
        "elements": dump.size,
        "bad": _count(verdicts.bad),
        "undecided": _count(verdicts.undecided),
        "nan": _count(np.isnan(dump)),
        "golden_nan": _count(np.isnan(expected.values)),
        "inf": _count(np.isinf(dump)),
        "golden_inf": _count(np.isinf(expected.values)),
        "proven": None,
        "pattern": None,
        "causes": [],
        "worst": [],
        **statistics.error_statistics(expected, dump),
    }
    if not report["bad"]:
        return report

    pattern = find_pattern(verdicts.bad, dump)
    report["pattern"] = pattern.description
    report["worst"] = statistics.worst_elements(expected, dump, verdicts)
    if rule.is_derived:
        report["proven"] = statistics.count_proven(expected, dump, verdicts.bad)

    # A cause that an experiment confirms takes precedence over one that the pattern only suggests.
    layout_cause = find_layout_cause(expected, dump, rule)
    if layout_cause is not None:
        report["causes"] = [layout_cause]
    elif is_output:
        report["causes"] = find_program_causes(
            pair.load_golden, spec.name, dump, verdicts.bad, rule
        )
    if not report["causes"] and pattern.cause is not None:
        report["causes"] = [pattern.cause]
    return report


def _count(mask: Array) -> int:
    return int(np.count_nonzero(mask))
