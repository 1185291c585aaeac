"""What a chip file records of a model's calibration, as far as later runs need it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilewright.core.literals import parse_boolean, parse_real
from tilewright.core.yaml_tree import YamlNode

FAR = 2
"""A size is far outside the measured range at this many times its end."""
_RECORD = (
    *("validated", "data", "sha256", "rows", "problems", "ranges", "labels"),
    *("cross_validated", "undetermined"),
)


@dataclass(frozen=True)
class Coverage:
    validated: bool
    sha256: str
    ranges: Mapping[str, tuple[float, float]]
    labels: Mapping[str, list[str]]

    def is_far(self, name: str, sizes: Any) -> Any:
        """For a number or an array. A size that is not positive stands for none."""
        low, high = self.ranges[name]
        return (sizes > 0) & ((sizes / FAR >= high) | (sizes <= low / FAR))

    def words(self, name: str, value: object) -> str:
        if name in self.labels:
            return f"{name}={value} was not measured (only {', '.join(self.labels[name])})"
        low, high = self.ranges[name]
        return f"{name}={value} is far outside the measured {low:,.0f} to {high:,.0f}"


def _range(node: YamlNode) -> tuple[float, float]:
    if len(node.items()) != 2:
        raise node.error("needs a least and a greatest value")
    low, high = (item.read(parse_real) for item in node.items())
    return low, high


def read_coverage(node: YamlNode) -> Coverage:
    fields = node.fields(_RECORD, required=("validated", "sha256", "ranges", "labels"))
    return Coverage(
        fields["validated"].read(parse_boolean),
        fields["sha256"].text(),
        {name: _range(each) for name, each in fields["ranges"].entries().items()},
        {n: [i.text() for i in each.items()] for n, each in fields["labels"].entries().items()},
    )
