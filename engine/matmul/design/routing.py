"""Partitions, the gaps among them, and the route that follows.

A gap needs evidence that the library lacks something. Where there is none either way, or the
request is unclear, there is an open question and no route.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tilewright.matmul.contract import ContractIssue, EpilogueStep
from tilewright.matmul.design.branches import Branch, branches
from tilewright.matmul.design.choices import TilingChoice
from tilewright.matmul.design.library import FEATURES, Library, Scenario
from tilewright.matmul.design.request import DesignRequest
from tilewright.matmul.epilogue import ELEMENTWISE, OPS

NATIVE, CUSTOM, UNSUPPORTED = "blaze_native", "blaze_custom", "unsupported"


class Partition(NamedTuple):
    """A partition that is a computing step."""

    id: str
    text: str
    feature: str
    kind: str
    """What a scenario must take to fill it."""
    assumption: str = ""


class Gap(NamedTuple):
    id: str
    need: str
    kind: str
    evidence: str
    remedy: str


def _step_part(step: EpilogueStep) -> Partition:
    op, name = OPS[step.op], step.name.replace("epilogue_", "epilogue.")
    guess = f"{op.instructions} vector instructions an element" * (op.instructions > 1)
    return Partition(name, f"y = {step.applied_to('y')}", "epilogue", op.kind, guess)


@dataclass(frozen=True)
class Routing:
    request: DesignRequest
    library: Library

    @cached_property
    def parts(self) -> list[Partition]:
        request, contract = self.request, self.request.contract
        feature = "mx" if contract.a.mx else "8_bit" if contract.a.format.bits == 8 else "plain"
        packed = [t.name for t in (contract.a, contract.out) if t.layout == "nz"]
        guess = f"{' and '.join(packed)} in NZ costs as in ND" * bool(packed)
        parts = [Partition("product", "y = a @ b", feature, feature, guess)]
        if request.batch > 1:
            parts.append(
                Partition("product.batch", f"{request.batch:,} products", "batch", "batch")
            )
        if contract.groups:
            text = f"{len(contract.groups):,} groups, each costed as a product of its own"
            parts.append(Partition("product.groups", text, "groups", "groups"))
        if request.has_cube_bias:
            parts.append(Partition("bias", "y = add(y, bias)", "bias", "bias"))
        return [*parts, *(_step_part(step) for step in request.vector_steps)]

    @cached_property
    def branches(self) -> list[Branch]:
        """Where the library is known, a tiling uses only what it is known to cover."""
        library, optional = self.library, {"split_k", "full_load"}
        return branches(self.request, optional - set(library.covers) if library.release else ())

    @cached_property
    def choices(self) -> dict[str, TilingChoice]:
        """Each different one, by its name in the report."""
        found = {id(branch.choice): branch.choice for branch in self.branches if branch.choice}
        return {f"T{i}": choice for i, choice in enumerate(reversed(found.values()), start=1)}

    def name_of(self, choice: TilingChoice) -> str:
        return next(name for name, other in self.choices.items() if other is choice)

    @cached_property
    def questions(self) -> list[ContractIssue]:
        return self.request.unclear or list(self._unknowns())

    def _unknowns(self) -> Iterator[ContractIssue]:
        library, chip = self.library, self.request.chip
        remedy = "Look in your checkout, and record what it has in a file for --library"
        if not chip.architecture:
            remedy = "Add `architecture` to the chip file"
            yield ContractIssue(
                "blocking", "chip", f"the architecture of {chip.name} is open", remedy
            )
        elif not library.release:
            problem = f"nothing is known of {library.name} on architecture {chip.architecture}"
            yield ContractIssue("blocking", "library", problem, remedy, "the library file")
            return
        for part in self.parts if chip.architecture else ():
            if part.feature not in {**library.covers, **library.lacks}:
                problem = f"whether {library.release} has {FEATURES[part.feature]} is not known"
                yield ContractIssue("blocking", part.id, problem, remedy, "the library file")

    @cached_property
    def gaps(self) -> list[Gap]:
        lacks, gaps = self.library.lacks, []
        for part in self.parts:
            if part.feature in lacks:
                remedy = "Run it as a kernel of its own on the device, after this one"
                remedy = remedy if part.feature == "epilogue" else "Leave it out of the request"
                gaps.append(Gap(part.id, part.text, part.kind, lacks[part.feature], remedy))
        if not self.choices:
            chip, why = self.request.chip, self.branches[-1].refusal
            remedy = "Shorten the epilogue, or take a chip with larger buffers"
            if why.startswith("dtype"):
                remedy = f"Use one of {', '.join(chip['dtypes'])}"
            gaps.append(Gap("product", "a legal tiling", "tiling", f"{chip.name}, {why}", remedy))
        return gaps

    def misses(self, scenario: Scenario) -> list[Gap]:
        return [gap for gap in self.gaps if gap.kind not in scenario.takes]

    @cached_property
    def matches(self) -> list[Scenario]:
        return [scenario for scenario in self.library.scenarios if not self.misses(scenario)]

    @cached_property
    def route(self) -> str | None:
        if self.questions:
            return None
        if not self.gaps:
            return NATIVE
        return CUSTOM if len(self.matches) == 1 else UNSUPPORTED

    @property
    def has_plan(self) -> bool:
        """Tiling and budgets are given also where only the library's coverage is open."""
        if self.request.unclear or self.route == UNSUPPORTED:
            return False
        return bool(self.choices)

    @property
    def uncosted(self) -> list[Partition]:
        return [p for p in self.parts if p.feature == "epilogue" and p.kind != ELEMENTWISE]

    def is_unmet(self, part: Partition) -> bool:
        """Whether it is a gap that stands in the way of a route."""
        is_gap = self.route == UNSUPPORTED and part.feature in self.library.lacks
        is_taken = any(part.kind in scenario.takes for scenario in self.library.scenarios)
        return is_gap and (not is_taken or len(self.matches) > 1)

    def status(self, part: Partition) -> str:
        if self.is_unmet(part):
            return "blocking"
        if part.feature not in {**self.library.covers, **self.library.lacks}:
            return "unknown"
        return "assumed" if part.assumption else "confirmed"
