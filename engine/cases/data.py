"""The contents of a golden as plain data: what a front end computes, and what a folder stores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tilewright.cases.expected import Expected
from tilewright.cases.tensors import InputTensor
from tilewright.datasets.arrays import Array


@dataclass(frozen=True, repr=False)
class GoldenData:
    given: Mapping[str, InputTensor]
    """The input tensors."""
    expected: Mapping[str, Expected]
    """The output tensors."""
    metadata: Mapping[str, Any]
    """The fields of the manifest, other than the list of tensors."""
    steps: Mapping[str, Expected] = field(default_factory=dict)
    """The intermediate values, in the order in which they were computed."""
    sources: Mapping[str, Array] = field(default_factory=dict)
    """The arrays from which the MX inputs were quantised."""
