"""Finds the elements of a program's outputs that a device need not give as the golden does."""

import numpy as np

from tilewright.cases.expected import ExpectedTensor, ToleranceBounds, bounds_dtype
from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import WarningLog
from tilewright.ir.ops import Value
from tilewright.numerics.intervals import Interval
from tilewright.pypto.data import ancestors

_CAUSES = {
    "argsort": "a tie or a near tie in a sort or an argmax",
    "undefined": "an element outside a valid shape",
}
"""What may make an element undecided, by the op that an output then depends on."""


def leave_out(output: ExpectedTensor, mask: Array) -> ExpectedTensor:
    """Return an output for which any value passes under a mask."""
    exact = output.values.astype(bounds_dtype(output.spec.format))
    low, high, rigorous = (
        output.bounds.arrays() if output.bounds else (exact, exact, np.zeros_like(exact))
    )
    bounds = ToleranceBounds(
        low=np.where(mask, -np.inf, low),
        high=np.where(mask, np.inf, high),
        rigorous=np.where(mask, np.inf, rigorous),
    )
    return output._replace(bounds=bounds)


def warn_of_undecided(log: WarningLog, output: ExpectedTensor, value: Value, left_out: int) -> None:
    """Warn if a tie or an undefined element has reached an output, whose IR value is `value`."""
    if output.bounds is None or value.origin is None:
        return
    count = np.count_nonzero(Interval(output.bounds.low, output.bounds.high).unbounded) - left_out
    names = {each.origin.name for each in ancestors([value]) if each.origin} if count else set()
    if causes := [cause for name, cause in _CAUSES.items() if name in names]:
        text = f"{' or '.join(causes)} reaches {output.spec.name}, which is undecided there"
        log.add(value.origin, "undecided", text, int(count))
