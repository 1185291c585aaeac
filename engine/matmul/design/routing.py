"""Decides the *route* of a request: whether and how the kernel library can build it.

A request is divided into *partitions*: the product, the bias, each later step, and each class of
shapes. A *gap* is a partition that the library is known not to cover. If there is no evidence
either way, or the request is unclear, there is an open question instead, and no route.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tilewright.matmul.contract import Contract, ContractIssue, EpilogueStep
from tilewright.matmul.design.branches import Branch, plan_branches
from tilewright.matmul.design.choices import OPTIONAL_FEATURES, TilingChoice
from tilewright.matmul.design.library import FEATURES, Library, Scenario
from tilewright.matmul.design.request import DesignRequest
from tilewright.matmul.epilogue import ELEMENTWISE, OPS

NATIVE = "blaze_native"
"""The route on which the library covers every partition."""
CUSTOM = "blaze_custom"
"""The route on which exactly one scenario fills every gap."""
UNSUPPORTED = "unsupported"
"""The route on which there are gaps, and either no scenario or several fill them."""


class ComputePartition(NamedTuple):
    """A partition that is a part of the computation, as opposed to a class of shapes."""

    id: str
    description: str
    feature: str
    """The key of FEATURES that the library must cover."""
    kind: str
    """What a scenario must take in order to supply the partition."""
    assumption: str = ""
    """What the predicted cost assumes about the partition, if anything."""


class Gap(NamedTuple):
    """Something that the request needs and that the library or the chip is known not to give."""

    id: str
    """The id of the partition that is concerned."""
    need: str
    kind: str
    """What a scenario must take in order to fill the gap."""
    evidence: str
    remedy: str


def _product_partition(contract: Contract) -> ComputePartition:
    if contract.a.mx:
        feature = "mx"
    elif contract.a.format.bits == 8:
        feature = "8_bit"
    else:
        feature = "plain"
    in_nz = [tensor.name for tensor in (contract.a, contract.out) if tensor.layout == "nz"]
    assumption = f"{' and '.join(in_nz)} in NZ costs as in ND" if in_nz else ""
    return ComputePartition(
        "product", "y = a @ b", feature=feature, kind=feature, assumption=assumption
    )


def _step_partition(step: EpilogueStep) -> ComputePartition:
    op = OPS[step.op]
    assumption = f"{op.instructions} vector instructions an element" if op.instructions > 1 else ""
    return ComputePartition(
        id=step.name.replace("epilogue_", "epilogue."),
        description=f"y = {step.applied_to('y')}",
        feature="epilogue",
        kind=op.kind,
        assumption=assumption,
    )


@dataclass(frozen=True)
class Routing:
    """A request set against a library. Each conclusion is worked out when it is first needed."""

    request: DesignRequest
    library: Library

    @cached_property
    def partitions(self) -> list[ComputePartition]:
        """The parts of the computation, in order."""
        request = self.request
        groups = request.contract.groups
        partitions = [_product_partition(request.contract)]

        def add(name: str, description: str, feature: str) -> None:
            partitions.append(ComputePartition(name, description, feature=feature, kind=feature))

        if request.batch > 1:
            add("product.batch", f"{request.batch:,} products", feature="batch")
        if groups:
            description = f"{len(groups):,} groups, each costed as a product of its own"
            add("product.groups", description, feature="groups")
        if request.has_cube_bias:
            add("bias", "y = add(y, bias)", feature="bias")
        return partitions + [_step_partition(step) for step in request.vector_steps]

    @cached_property
    def branches(self) -> list[Branch]:
        """The classes of shapes. If the library is known, their tilings use only what it covers."""
        disabled: set[str] = set()
        if self.library.release:
            disabled = OPTIONAL_FEATURES.keys() - self.library.covers.keys()
        return plan_branches(self.request, disabled)

    @cached_property
    def choices(self) -> dict[str, TilingChoice]:
        """The branches' distinct tilings, named T1, T2 and so on from the most general one."""
        distinct = {id(branch.choice): branch.choice for branch in self.branches if branch.choice}
        numbered = enumerate(reversed(distinct.values()), start=1)
        return {f"T{number}": choice for number, choice in numbered}

    def name_of(self, choice: TilingChoice) -> str:
        return next(name for name, other in self.choices.items() if other is choice)

    @cached_property
    def questions(self) -> list[ContractIssue]:
        """What must be answered before there can be a route."""
        return self.request.blockers or list(self._questions_about_library())

    def _questions_about_library(self) -> Iterator[ContractIssue]:
        library = self.library
        chip = self.request.chip
        if not chip.architecture:
            problem = f"the architecture of {chip.name} is not stated"
            yield ContractIssue("blocking", "chip", problem, "Add `architecture` to the chip file")
            return

        remedy = "Look in your checkout, and record what it has in a file for --library"
        if not library.release:
            problem = f"nothing is known of {library.name} on architecture {chip.architecture}"
            yield ContractIssue(
                "blocking", "library", problem, remedy, authority="the library file"
            )
            return
        for partition in self.partitions:
            if not library.knows(partition.feature):
                feature = FEATURES[partition.feature]
                problem = f"whether {library.release} has {feature} is not known"
                yield ContractIssue(
                    "blocking", partition.id, problem, remedy, authority="the library file"
                )

    @cached_property
    def gaps(self) -> list[Gap]:
        lacks = self.library.lacks
        gaps = [self._library_gap(each) for each in self.partitions if each.feature in lacks]
        if not self.choices:
            gaps.append(self._tiling_gap())
        return gaps

    def _library_gap(self, partition: ComputePartition) -> Gap:
        if partition.feature == "epilogue":
            remedy = "Run it as a kernel of its own on the device, after this one"
        else:
            remedy = "Leave it out of the request"
        return Gap(
            id=partition.id,
            need=partition.description,
            kind=partition.kind,
            evidence=self.library.lacks[partition.feature],
            remedy=remedy,
        )

    def _tiling_gap(self) -> Gap:
        """Return the gap of a request for which every class of shapes is rejected."""
        chip = self.request.chip
        rejection = self.branches[-1].rejection
        assert rejection
        if rejection.status == "dtype":
            remedy = f"Use one of {', '.join(chip['dtypes'])}"
        elif rejection.status == "fp4_odd":
            remedy = "Pad each stored row of 4-bit elements to an even length"
        else:
            remedy = "Shorten the epilogue, or take a chip with larger buffers"
        return Gap(
            id="product",
            need="a legal tiling",
            kind="tiling",
            evidence=f"{chip.name}, {rejection}",
            remedy=remedy,
        )

    def gaps_left_by(self, scenario: Scenario) -> list[Gap]:
        return [gap for gap in self.gaps if gap.kind not in scenario.takes]

    @cached_property
    def matching_scenarios(self) -> list[Scenario]:
        """The scenarios that each fill every gap."""
        return [each for each in self.library.scenarios if not self.gaps_left_by(each)]

    @cached_property
    def route(self) -> str | None:
        if self.questions:
            return None
        if not self.gaps:
            return NATIVE
        return CUSTOM if len(self.matching_scenarios) == 1 else UNSUPPORTED

    @property
    def has_plan(self) -> bool:
        """Whether the report gives tilings. It does so even if the library's coverage is open."""
        if self.request.blockers or self.route == UNSUPPORTED:
            return False
        return bool(self.choices)

    @property
    def uncosted_steps(self) -> list[ComputePartition]:
        """The epilogue steps that are not elementwise, which have no cost and no golden."""
        steps = [each for each in self.partitions if each.feature == "epilogue"]
        return [step for step in steps if step.kind != ELEMENTWISE]

    def blocks_route(self, partition: ComputePartition) -> bool:
        """Return whether the partition is a gap that makes the request unsupported."""
        if self.route != UNSUPPORTED or partition.feature not in self.library.lacks:
            return False
        has_scenario = any(partition.kind in each.takes for each in self.library.scenarios)
        return not has_scenario or len(self.matching_scenarios) > 1

    def status(self, partition: ComputePartition) -> str:
        """Return `blocking`, `unknown`, `assumed` or `confirmed`."""
        if self.blocks_route(partition):
            return "blocking"
        if not self.library.knows(partition.feature):
            return "unknown"
        return "assumed" if partition.assumption else "confirmed"
