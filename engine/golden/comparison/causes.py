"""Finding the cause of a mismatch by experiment.

A cause is reported only if the dump passes once that cause is assumed.
"""

import math
from collections.abc import Iterator

import numpy as np

from tilewright.cases.expected import ExpectedTensor
from tilewright.cases.golden import Golden
from tilewright.cases.tensors import TensorSpec
from tilewright.datasets.arrays import Array
from tilewright.golden.comparison.rules import ComparisonRule
from tilewright.golden.comparison.samples import OutputSample, as_matrix
from tilewright.numerics.layouts import NZ_ROWS, Layout

_LIKELY_LAYOUTS = (
    Layout("nd"),
    Layout("nd", transposed=True),
    Layout("nz"),
    Layout("nz", c0=NZ_ROWS),
    Layout("nz", transposed=True),
    Layout("nz", transposed=True, c0=NZ_ROWS),
)


def find_layout_cause(expected: ExpectedTensor, dump: Array, rule: ComparisonRule) -> str | None:
    """Return a description of another layout in which the dump passes, if there is one."""
    spec = expected.spec
    if dump.ndim < 2:
        return None
    for elements in _element_orders(spec, dump):
        for layout in _LIKELY_LAYOUTS:
            if math.prod(layout.stored_shape(dump.shape, spec.format)) != elements.size:
                continue
            if rule.accepts(expected, layout.to_logical(elements, dump.shape, spec.format)):
                return _describe_layout(layout, spec)
    return None


def find_program_causes(
    golden: Golden, name: str, dump: Array, sample: OutputSample, rule: ComparisonRule
) -> list[list[str]]:
    """Return the faults, among those that the program suggests, that explain the output `name`.

    The result has a list for each part of the sample. Faults that explain the whole sample are in
    every list, and exclude the others.
    """
    values = as_matrix(dump)[np.ix_(sample.rows, sample.columns)]
    whole_causes = []
    part_causes: list[list[str]] = [[] for _ in sample.parts]
    for hypothesis in golden.program.fault_hypotheses(golden, name, sample.rows, sample.columns):
        bad = rule.judge(hypothesis.expected, values).bad
        if not bad.any():
            whole_causes.append(hypothesis.cause)
        for part, causes in zip(sample.parts, part_causes, strict=True):
            if not bad[sample.positions(part)].any():
                where = "" if part.expert is None else f", in the rows of expert {part.expert}"
                causes.append(hypothesis.cause + where)
    return [whole_causes] * max(1, len(sample.parts)) if whole_causes else part_causes


def _element_orders(spec: TensorSpec, dump: Array) -> Iterator[Array]:
    """Yield the dump's elements as device bytes would hold them, and as if never unpacked."""
    if spec.layout != Layout():
        yield spec.layout.to_stored(dump, spec.format).ravel()
    yield dump.ravel()


def _describe_layout(layout: Layout, spec: TensorSpec) -> str:
    if layout.name == "nz":
        return f"a result still packed as {layout}, with C0 = {layout.block_columns(spec.format)}"
    if layout.transposed:
        return "a transposed result"
    return f"a plain ND result, in place of {spec.layout}"
