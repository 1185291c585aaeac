"""The two steps of a comparison: reading a golden with its dump, and judging them."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from tilewright.cases.expected import ExpectedTensor, typical_magnitude
from tilewright.cases.folder import GoldenFolder
from tilewright.cases.golden import Golden, GoldenProgram
from tilewright.cases.tensors import TensorSpec
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, warn
from tilewright.datasets.text import PathLike, user_path
from tilewright.golden.comparison import statistics
from tilewright.golden.comparison.causes import find_layout_cause, find_program_causes
from tilewright.golden.comparison.distortions import find_distortion
from tilewright.golden.comparison.dumps import read_dump
from tilewright.golden.comparison.patterns import find_pattern
from tilewright.golden.comparison.report import DepartureReport, TensorReport
from tilewright.golden.comparison.rules import ComparisonRule, in_blocks
from tilewright.golden.comparison.samples import OutputSample, as_matrix, choose_sample
from tilewright.golden.comparison.verdict import Comparison
from tilewright.golden.loading import load
from tilewright.numerics.intervals import Interval


class GoldenDumpPair(NamedTuple):
    """A dump, and functions that load the parts of a golden when they are needed to judge it."""

    outputs: Sequence[str]
    intermediates: Sequence[str]
    """The golden's intermediate values that the dump has too."""
    dump: Mapping[str, Array]
    metadata: Mapping[str, Any]
    load_tensor: Callable[[str], ExpectedTensor]
    load_program: Callable[[], GoldenProgram]
    load_golden: Callable[[], Golden]
    """Returns the golden with its inputs, which only a mismatch needs."""
    check_files: Callable[[], None]
    """Raises InputError if a file that the device may have read is not the one that was saved."""

    def expected(self, name: str) -> ExpectedTensor:
        """Return a tensor in the shape of its dump, which may be that of a strided argument."""
        tensor = self.load_tensor(name)
        view = tensor.spec.view
        if view is None or self.dump[name].shape == tensor.spec.shape:
            return tensor
        spec = TensorSpec(name, tensor.spec.format, view.shape)
        return tensor.map(view.gather)._replace(spec=spec)


def read_pair(golden: Golden | PathLike, dump: Any) -> GoldenDumpPair:
    """Read the first two arguments of `compare`."""
    if not isinstance(golden, Golden):
        return _read_saved_pair(GoldenFolder(user_path(golden)), dump)
    output_specs = {name: tensor.spec for name, tensor in golden.output_tensors.items()}
    intermediate_specs = {name: tensor.spec for name, tensor in golden.intermediate_tensors.items()}
    arrays = read_dump(dump, output_specs, intermediate_specs)
    return GoldenDumpPair(
        outputs=list(output_specs),
        intermediates=[name for name in intermediate_specs if name in arrays],
        dump=arrays,
        metadata=golden.metadata,
        load_tensor={**golden.output_tensors, **golden.intermediate_tensors}.__getitem__,
        load_program=lambda: golden.program,
        load_golden=lambda: golden,
        check_files=lambda: None,
    )


def _read_saved_pair(folder: GoldenFolder, dump: Any) -> GoldenDumpPair:
    arrays = read_dump(dump, folder.output_specs, folder.intermediate_specs)
    dump_path = user_path(dump) if isinstance(dump, str | os.PathLike) else None
    load_program = cache(lambda: load(folder.path))
    return GoldenDumpPair(
        outputs=list(folder.output_specs),
        intermediates=[name for name in folder.intermediate_specs if name in arrays],
        dump=arrays,
        metadata=folder.manifest,
        load_tensor=folder.read_expected,
        load_program=load_program,
        load_golden=cache(lambda: Golden.from_data(folder.read_data(), load_program())),
        check_files=cache(lambda: folder.check_device_files(dump_path)),
    )


def judge_pair(pair: GoldenDumpPair, rule: ComparisonRule) -> Comparison:
    """Judge every output, and find the first intermediate value that fails."""
    with np.errstate(all="ignore"):
        outputs = {name: _report_tensor(pair, name, rule) for name in pair.outputs}
        departure = _find_departure(pair, rule)
    estimated = pair.metadata["tolerance"].get("estimated", ()) if rule.is_derived else ()
    return Comparison(
        rule=rule.name(pair.metadata["tolerance"]["rule"]),
        requirement=rule.requirement,
        outputs=outputs,
        departure=departure,
        estimated=tuple(name for name in outputs if name in estimated),
    )


def _find_departure(pair: GoldenDumpPair, rule: ComparisonRule) -> DepartureReport | None:
    operations = pair.metadata.get("intermediates", {})
    for name in pair.intermediates:
        if not rule.accepts(pair.expected(name), pair.dump[name]):
            report = _report_tensor(pair, name, rule)
            return {"name": name, "operation": operations.get(name, name), **report}
    return None


def _report_tensor(pair: GoldenDumpPair, name: str, rule: ComparisonRule) -> TensorReport:
    """Judge one tensor, and diagnose it if any element is bad.

    A cause that an experiment confirms takes precedence over one that the pattern only suggests.
    """
    expected = pair.expected(name)
    dump = pair.dump[name]
    undefined = pair.metadata.get("undefined", {}).get(name, 0)
    if undefined and expected.bounds:  # No rule and no statistic looks at these elements.
        is_unbounded = Interval(expected.bounds.low, expected.bounds.high).unbounded
        dump = np.where(is_unbounded, expected.values, dump)
    report, bad = _measure(expected, dump, rule)
    report["undefined"] = undefined
    report["undecided"] = max(report["undecided"] - undefined, 0)
    if not report["bad"]:
        return report

    pair.check_files()
    expert_rows = _expert_rows(pair)
    pattern = find_pattern(bad, dump, expert_rows)
    report["pattern"] = pattern.description
    report["places"] = pattern.places
    report["worst"] = statistics.worst_elements(expected, dump, rule)
    # The rigorous radii stay in memory once they are read, so the layouts' copies are made first.
    layout_cause = find_layout_cause(expected, dump, rule)
    if rule.is_derived:
        report["proven"] = statistics.count_proven(expected, dump, bad)
    if layout_cause:
        report["causes"] = [layout_cause]
        return report

    sample = choose_sample(as_matrix(bad), pattern.regions, expert_rows)
    distortions = [find_distortion(expected, dump, part, rule) for part in sample.parts]
    del expected, bad  # This makes room for the program's inputs.
    faults = _program_causes(pair, name, sample, rule)
    causes: list[str | None] = []
    for part_faults, distortion in zip_longest(faults, distortions):
        causes += part_faults or [distortion]
    confirmed = list(dict.fromkeys(filter(None, causes)))
    report["causes"] = confirmed or list(filter(None, [pattern.cause]))
    return report


def _measure(
    expected: ExpectedTensor, dump: Array, rule: ComparisonRule
) -> tuple[TensorReport, Array]:
    """Return the counts and the statistics of a tensor, and the mask of its bad elements."""
    error_statistics = statistics.error_statistics(expected, dump)
    bad = np.empty(dump.size, bool)
    typical = typical_magnitude(expected.values)
    undecided = 0
    for block in in_blocks(expected, dump):
        verdicts = rule.judge(block.expected, block.dump)
        bad[block.positions] = verdicts.bad
        if rule.is_derived:
            undecided += _count(block.expected.is_undecided(typical) & ~verdicts.bad)
    report: TensorReport = {
        "dtype": expected.spec.format.name,
        "shape": list(expected.spec.shape),
        "elements": dump.size,
        "bad": _count(bad),
        "undecided": undecided,
        "undefined": 0,
        "nan": _count(np.isnan(dump)),
        "golden_nan": _count(np.isnan(expected.values)),
        "inf": _count(np.isinf(dump)),
        "golden_inf": _count(np.isinf(expected.values)),
        "proven": None,
        "pattern": None,
        "places": None,
        "causes": [],
        "worst": [],
        **error_statistics,
    }
    return report, bad.reshape(dump.shape)


def _expert_rows(pair: GoldenDumpPair) -> Sequence[int]:
    """Return the rows of each expert. If the program is damaged, the search for causes says so."""
    try:
        return pair.load_program().expert_rows
    except InputError:
        return ()


def _program_causes(
    pair: GoldenDumpPair, name: str, sample: OutputSample, rule: ComparisonRule
) -> list[list[str]]:
    """Test the program's likely faults. The verdict stands even if it cannot be loaded."""
    if name not in pair.outputs:
        return []
    try:
        return find_program_causes(pair.load_golden(), name, pair.dump[name], sample, rule)
    except InputError as error:
        warn(f"The cause of the mismatch could not be searched for: {error}")
        return []


def _count(mask: Array) -> int:
    return int(np.count_nonzero(mask))
