"""The coverage of a calibration: the sizes and labels on which a model's constants were fitted.

`calibrate` records it in the chip file, so that later runs can flag predictions that lie beyond it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilewright.core.literals import parse_boolean, parse_real
from tilewright.core.yaml_tree import YamlNode

_RECORD_FIELDS = (
    "validated",
    "data",
    "sha256",
    "constants_sha256",
    "rows",
    "problems",
    "ranges",
    "labels",
    "cross_validated",
    "undetermined",
)
_REQUIRED_FIELDS = ("validated", "sha256", "ranges", "labels")


@dataclass(frozen=True)
class Coverage:
    """What the calibration of one model was fitted on."""

    validated: bool
    sha256: str
    """The digest of the timings."""
    constants_sha256: str | None
    """The digest of the constants that were scored. A record may have none."""
    ranges: Mapping[str, tuple[float, float]]
    """The smallest and the largest measured value of each numeric input."""
    labels: Mapping[str, list[str]]
    """The measured values of each input that is a label or a flag."""

    def covers(self, name: str) -> bool:
        """Return whether the record says which values of a column were measured."""
        return name in self.ranges or name in self.labels

    def is_outside(self, name: str, sizes: Any) -> Any:
        """Return whether each size of an array is outside the measured range of an input.

        A size that is not positive stands for a missing value, and is recorded as 0.
        """
        low, high = self.ranges[name]
        sizes = sizes.clip(min=0)
        return (sizes < low) | (sizes > high)

    def words(self, name: str, value: object) -> str:
        """Return the clause that tells the user that an input's value is not covered."""
        if name in self.labels:
            return f"{name}={value} was not measured (only {', '.join(self.labels[name])})"
        low, high = self.ranges[name]
        return f"{name}={value} is outside the measured {low:,.12g} to {high:,.12g}"


def read_coverage(node: YamlNode) -> Coverage:
    """Read one model's record from the `calibrations` of a chip file."""
    fields = node.fields(_RECORD_FIELDS, required=_REQUIRED_FIELDS)
    constants_sha256 = fields.get("constants_sha256")
    return Coverage(
        validated=fields["validated"].read(parse_boolean),
        sha256=fields["sha256"].text(),
        constants_sha256=constants_sha256.text() if constants_sha256 else None,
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
