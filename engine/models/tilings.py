"""What a model declares about its tilings. The search and `tilings:` in a spec derive from this."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.kernels.steps import Steps


@dataclass(frozen=True)
class Limit:
    """A formula that is true only if every tiling with its arguments is illegal.

    The search then skips them all. If it is also sure to be true for every larger value of a field,
    name that field in `growing`.
    """

    exceeded: Callable[..., bool]
    growing: Collection[str] = ()


@dataclass(frozen=True, kw_only=True)
class Tilings:
    """A model's default space. Each function is a formula, and takes its arguments by name."""

    fields: Sequence[str]
    """The inputs that make a tiling. The others make a problem."""
    axes: Mapping[str, Callable[..., Steps]]
    """The fields that are searched, outermost first. The values of one may depend on those before
    it; their number may depend only on the problem."""
    ties: Sequence[str] = ()
    """Outputs that rank tilings after the objective. Then `fields` do, in their order."""
    footprint: str | None = None
    """The output that a Pareto front sets against the objective."""
    shown: Sequence[str] = ()
    """The outputs that a printed ranking has room for."""
    baseline: Callable[..., Sequence[int]] | None = None
    """Gives a value for each axis. That tiling is the measure of a gain, and also a candidate."""
    baseline_name: str = "the baseline"
    refusal: Callable[..., int] | None = None
    """Gives the status that rules out every tiling of a problem, or 0."""
    limits: Sequence[Limit] = ()
    floors: Sequence[Callable[..., tuple[Any, Any]]] = ()
    """Each gives lower bounds, for every legal tiling with its arguments, on the objective and on
    the first of `ties`."""
    cautions: Callable[[Mapping[str, Any]], Iterable[str]] = lambda row: ()
    """Plain Python: what a reader should know, given a row's inputs, hardware and outputs."""
    screen: Callable[..., float] | None = None
    """Gives a lower bound on a float objective, and takes the last axis's value as a float.

    The search runs it on many values of that axis at once, in vector lanes, and costs only the
    tilings that it leaves in the running. So it should not branch or loop on that value.
    """
    footprint_floor: Callable[..., int] | None = None
    """Gives a lower bound on an integer footprint, which never falls as the last axis rises.

    With it, a Pareto search can use the floors and the screen.
    """

    def __post_init__(self) -> None:
        if stray := [name for name in self.axes if name not in self.fields]:
            raise ValueError(f"the axis {stray[0]!r} is not among the tiling's fields")

    @property
    def functions(self) -> list[Callable[..., Any]]:
        optional = filter(
            None, (self.baseline, self.refusal, *self.floors, self.screen, self.footprint_floor)
        )
        return [*self.axes.values(), *(limit.exceeded for limit in self.limits), *optional]
