"""Finding the cause of a mismatch by experiment.

A cause is reported only if the dump passes once that cause is assumed.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from tilewright.cases.expected import ExpectedTensor
from tilewright.cases.golden import Golden
from tilewright.cases.tensors import TensorSpec
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, warn
from tilewright.golden.comparison.rules import ComparisonRule
from tilewright.kernels.arithmetic import cdiv
from tilewright.numerics.layouts import NZ_ROWS, Layout

_MAX_SAMPLED_ROWS = 64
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
    for layout, values in _read_in_other_layouts(expected.spec, dump):
        if rule.accepts(expected, values):
            return _describe_layout(layout, expected.spec)
    return None


def find_program_causes(
    load_golden: Callable[[], Golden], name: str, dump: Array, bad: Array, rule: ComparisonRule
) -> list[str]:
    """Return the faults, among those that the program suggests, that explain the output `name`.

    Each fault means running the program again, so it is tested on a sample of the rows. A golden
    whose inputs or program cannot be loaded gives a warning, since the verdict stands without them.
    """
    width = dump.shape[-1] if dump.ndim else 1
    rows = _sample_rows(np.any(bad.reshape(-1, width), axis=1))
    sample = dump.reshape(-1, width)[rows]
    causes = []
    try:
        golden = load_golden()
        for hypothesis in golden.program.fault_hypotheses(golden, name, rows):
            if rule.accepts(hypothesis.expected, sample):
                causes.append(hypothesis.cause)
    except InputError as error:
        warn(f"The cause of the mismatch could not be searched for: {error}")
    return causes


def _sample_rows(is_bad: Array) -> Array:
    """Return ascending row numbers: half spread over the bad rows, and half over all the rows."""

    def spread(rows: Array) -> Array:
        return rows[:: cdiv(len(rows), _MAX_SAMPLED_ROWS // 2)]

    return np.union1d(spread(np.flatnonzero(is_bad)), spread(np.arange(len(is_bad))))


def _read_in_other_layouts(spec: TensorSpec, dump: Array) -> Iterator[tuple[Layout, Array]]:
    """Yield each likely layout that has the dump's size, with the dump as it reads in it."""
    if dump.ndim < 2:
        return
    # The dump may have arrived as device bytes, or as an array that was never unpacked.
    element_orders = [spec.layout.to_stored(dump, spec.format).ravel()]
    if spec.layout != Layout():
        element_orders.append(dump.ravel())

    for elements in element_orders:
        for layout in _LIKELY_LAYOUTS:
            if math.prod(layout.stored_shape(dump.shape, spec.format)) == elements.size:
                yield layout, layout.to_logical(elements, dump.shape, spec.format)


def _describe_layout(layout: Layout, spec: TensorSpec) -> str:
    if layout.name == "nz":
        return f"a result still packed as {layout}, with C0 = {layout.block_columns(spec.format)}"
    if layout.transposed:
        return "a transposed result"
    return f"a plain ND result, in place of {spec.layout}"
