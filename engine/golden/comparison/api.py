"""`tw.golden.compare` and `tw.golden.assert_matches`."""

from typing import Any

from tilewright.cases.golden import Golden
from tilewright.datasets.text import PathLike
from tilewright.golden.comparison.judging import judge_pair, read_pair
from tilewright.golden.comparison.rules import ComparisonRule
from tilewright.golden.comparison.verdict import Comparison


def compare(
    golden: Golden | PathLike,
    dump: Any,
    *,
    exact: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    finite: bool = False,
) -> Comparison:
    """Judge a device's output against a golden, and look for the cause of any mismatch.

    By default, each element must be within the tolerance that the golden derived for it. With
    `rtol` or `atol`, a float must satisfy `abs(dump - golden) <= atol + rtol * abs(golden)`
    instead, and an integer must be equal.

    Args:
        golden: A `Golden`, or the folder in which one was saved.
        dump: The device's output: an .npz, .npy or raw .bin file, or a folder of such files named
            after the outputs. In memory, it is an array, bytes, or a dict of those by name.
        exact: Require every element to equal its golden value.
        rtol: A fixed relative tolerance. It is 0 if only `atol` is given.
        atol: A fixed absolute tolerance. It is 0 if only `rtol` is given.
        finite: Fail every NaN and Inf, even where the golden has the same.

    Returns:
        A `Comparison`, which is true if the dump passed.

    Raises:
        InputError: The golden cannot be read, or an output is missing from the dump or has the
            wrong size or dtype.
    """
    rule = ComparisonRule(exact=exact, rtol=rtol, atol=atol, finite=finite)
    return judge_pair(read_pair(golden, dump), rule)


def assert_matches(golden: Golden | PathLike, dump: Any, **rule: Any) -> None:
    """Assert in a test that a dump matches a golden. The arguments are those of `compare`.

    Raises:
        AssertionError: The dump did not pass. The message is the whole report.
        InputError: As for `compare`.
    """
    __tracebackhide__ = True  # pytest then points to the caller's line.
    comparison = compare(golden, dump, **rule)
    if not comparison.passed:
        raise AssertionError(str(comparison))
