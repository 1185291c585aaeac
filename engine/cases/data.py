"""The contents of a golden as plain data: what a front end computes, and what a folder stores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.cases.expected import MAX_UNDECIDED_SHARE, ExpectedTensor, typical_magnitude
from tilewright.cases.tensors import InputTensor, StreamedTensor
from tilewright.core.text_layout import plural
from tilewright.datasets.arrays import Array


@dataclass(frozen=True, repr=False)
class GoldenData:
    """The tensors and the metadata of a golden, without the program that computed them."""

    input_tensors: Mapping[str, InputTensor | StreamedTensor]
    """The input tensors."""
    output_tensors: Mapping[str, ExpectedTensor]
    """The output tensors."""
    metadata: Mapping[str, Any]
    """The fields of the manifest, other than the list of tensors."""
    intermediate_tensors: Mapping[str, ExpectedTensor] = field(default_factory=dict)
    """The intermediate values, in the order in which they were computed."""
    sources: Mapping[str, Array] = field(default_factory=dict)
    """The arrays from which inputs were quantised. That of a streamed input is not kept."""

    @cached_property
    def tolerance(self) -> dict[str, Array]:
        """How far each element of each output may be from its golden value."""
        return {name: output.tolerance for name, output in self.output_tensors.items()}

    def cautions(self) -> list[str]:
        """Return a sentence for each reason why a verdict against this golden could mislead."""
        cautions = []
        for name, output in self.output_tensors.items():
            masks = {"zero": output.values == 0, "not finite": ~np.isfinite(output.values)}
            masks["undecided"] = output.is_undecided(typical_magnitude(output.values))
            # An element that is never written is zero and undecided.
            unwritten = self.metadata.get("undefined", {}).get(name, 0)
            if unwritten:
                elements = plural(unwritten, "element")
                cautions.append(f"Nothing writes {elements} of {name}, which are not compared.")
            for state, mask in masks.items():
                share = (np.count_nonzero(mask) - unwritten) / max(mask.size - unwritten, 1)
                if share > MAX_UNDECIDED_SHARE:
                    cautions.append(
                        f"{share:.0%} of {name} is {state}, so a pass would say little."
                    )
        for name in self.metadata["tolerance"].get("estimated", ()):
            cautions.append(f"The tolerance of {name} is an estimate, and not a bound.")
        return cautions
