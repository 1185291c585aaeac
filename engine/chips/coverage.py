"""The coverage of a calibration: the sizes and labels on which a model's constants were fitted.

`calibrate` records it in the chip file, so that later runs can flag predictions that lie beyond it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilewright.core.literals import parse_boolean, parse_real
from tilewright.core.yaml_tree import YamlNode

_FAR_FACTOR = 2
"""A size is far outside the measured range once it is this factor beyond either end."""
_RECORD_FIELDS = (
    "validated",
    "data",
    "sha256",
    "rows",
    "problems",
    "ranges",
    "labels",
    "cross_validated",
    "undetermined",
)
_REQUIRED_FIELDS = ("validated", "sha256", "ranges", "labels")
"""The fields that are read. The others are in the record for people."""


@dataclass(frozen=True)
class Coverage:
    """What the calibration of one model was fitted on."""

    validated: bool
    sha256: str
    """The digest of the timings."""
    ranges: Mapping[str, tuple[float, float]]
    """The smallest and the largest measured value of each numeric input."""
    labels: Mapping[str, list[str]]
    """The measured values of each input that is a label."""

    def is_far(self, name: str, sizes: Any) -> Any:
        """Return whether a size, or each one of an array, is far outside an input's range.

        A size that is not positive stands for a missing value, and is never far.
        """
        low, high = self.ranges[name]
        return (sizes > 0) & ((sizes / _FAR_FACTOR >= high) | (sizes <= low / _FAR_FACTOR))

    def words(self, name: str, value: object) -> str:
        """Return the clause that tells the user that an input's value is not covered."""
        if name in self.labels:
            return f"{name}={value} was not measured (only {', '.join(self.labels[name])})"
        low, high = self.ranges[name]
        return f"{name}={value} is far outside the measured {low:,.0f} to {high:,.0f}"


def read_coverage(node: YamlNode) -> Coverage:
    """Read one model's record from the `calibrations` of a chip file."""
    fields = node.fields(_RECORD_FIELDS, required=_REQUIRED_FIELDS)
    return Coverage(
        validated=fields["validated"].read(parse_boolean),
        sha256=fields["sha256"].text(),
        ranges={name: _read_range(entry) for name, entry in fields["ranges"].entries().items()},
        labels={name: _read_labels(entry) for name, entry in fields["labels"].entries().items()},
    )


def _read_range(node: YamlNode) -> tuple[float, float]:
    items = node.items()
    if len(items) != 2:
        raise node.error(f"must have 2 values, the smallest and the largest, not {len(items)}")
    low, high = (item.read(parse_real) for item in items)
    return low, high


def _read_labels(node: YamlNode) -> list[str]:
    return [item.text() for item in node.items()]
