"""The contents of a golden as plain data: what a front end computes, and what a folder stores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.cases.expected import ExpectedTensor
from tilewright.cases.tensors import InputTensor
from tilewright.datasets.arrays import Array
from tilewright.numerics.intervals import Interval

_MAX_UNINFORMATIVE_SHARE = 0.5
"""The share of an output that may be zero, not finite or undecided without earning a caution."""


@dataclass(frozen=True, repr=False)
class GoldenData:
    """The tensors and the metadata of a golden, without the program that computed them."""

    input_tensors: Mapping[str, InputTensor]
    """The input tensors."""
    output_tensors: Mapping[str, ExpectedTensor]
    """The output tensors."""
    metadata: Mapping[str, Any]
    """The fields of the manifest, other than the list of tensors."""
    intermediate_tensors: Mapping[str, ExpectedTensor] = field(default_factory=dict)
    """The intermediate values, in the order in which they were computed."""
    sources: Mapping[str, Array] = field(default_factory=dict)
    """The arrays from which the MX inputs were quantised."""

    @cached_property
    def tolerance(self) -> dict[str, Array]:
        """How far each element of each output may be from its golden value."""
        return {name: output.tolerance for name, output in self.output_tensors.items()}

    def cautions(self) -> list[str]:
        """Return a sentence for each reason why a faulty kernel could pass against this golden."""
        cautions = []
        for name, output in self.output_tensors.items():
            masks = {"zero": output.values == 0, "not finite": ~np.isfinite(output.values)}
            if output.bounds is not None:
                masks["undecided"] = Interval(output.bounds.low, output.bounds.high).unbounded
            for state, mask in masks.items():
                share = np.count_nonzero(mask) / max(mask.size, 1)
                if share > _MAX_UNINFORMATIVE_SHARE:
                    cautions.append(
                        f"{share:.0%} of {name} is {state}, so a pass would say little."
                    )
        return cautions
