"""The classes that declare a model's default tilings, which `best` and `tilings:` in a spec use.

A *tiling* is a value for each input that a kernel's author is free to choose, such as a tile size.
The remaining inputs make up the *problem*. A *candidate* is a tiling that a search considers.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tilewright.kernels.steps import Steps


@dataclass(frozen=True)
class Limit:
    """A test that lets a search skip many illegal candidates at once."""

    exceeded: Callable[..., bool]
    """A formula that returns True only if every tiling with these argument values is illegal."""
    growing: Collection[str] = ()
    """The tiling fields for which a limit that is exceeded stays exceeded at every larger value."""


@dataclass(frozen=True, kw_only=True)
class Tilings:
    """A model's default space of tilings, and what a search needs to rank and prune them.

    Only `fields` and `axes` are required. Every function except `cautions` is a `@formula` that
    takes inputs, parameters and stages by name.

    Raises:
        ValueError: An axis is not one of `fields`.
    """

    fields: Sequence[str]
    """The names of the inputs that make up a tiling."""
    axes: Mapping[str, Callable[..., Steps]]
    """The fields that are searched, outermost first, each with a formula that returns its values.
    The values may depend on earlier axes, but their number may depend only on the problem."""
    ties: Sequence[str] = ()
    """The outputs that break ties in the objective. `fields` break any that remain, in order."""
    footprint: str | None = None
    """The output, usually a buffer size, that a Pareto search trades against the objective."""
    shown: Sequence[str] = ()
    """The outputs that `best` prints by default. Without any, it prints only the objective."""
    baseline: Callable[..., Sequence[int]] | None = None
    """A formula that returns a value for each axis. Gains are measured against that tiling, which
    is also a candidate."""
    baseline_name: str = "the baseline"
    """What printed results call the baseline tiling."""
    refusal: Callable[..., int] | None = None
    """A formula that returns the status that rules out every tiling of a problem, or else OK."""
    limits: Sequence[Limit] = ()
    """The tests by which a search skips illegal candidates."""
    floors: Sequence[Callable[..., tuple[Any, Any]]] = ()
    """Formulas that each return two lower bounds: on the objective, and on the first of `ties`.
    The bounds must hold for every legal tiling with the formula's argument values."""
    cautions: Callable[[Mapping[str, Any]], Iterable[str]] = lambda row: ()
    """A plain Python function that takes a row's inputs, parameters and outputs, and returns
    sentences that warn the user of what the prediction leaves out."""
    screen: Callable[..., float] | None = None
    """A formula that returns a lower bound on a REAL objective, and takes the last axis as a float.

    The search runs it on many values of that axis at once, in vector lanes, and costs only the
    tilings that it does not rule out. It should therefore not branch or loop on that value.
    """
    footprint_floor: Callable[..., int] | None = None
    """A formula that returns a lower bound on an INTEGER `footprint`. The bound must never fall as
    the last axis rises. A Pareto search can use `floors` and `screen` only if this is given."""
    sizes: Sequence[str] = ()
    """The INTEGER inputs of a problem for all of whose values one kernel can serve. The tree of
    `dispatch` compares them with thresholds. By default, they are all the INTEGER inputs."""
    at_any_size: Mapping[str, Any] = field(default_factory=dict)
    """The values that some fields must have for a tiling to be legal at every size."""

    def __post_init__(self) -> None:
        for name in self.axes:
            if name not in self.fields:
                raise ValueError(f"the axis {name!r} is not among the tiling's fields")

    @property
    def functions(self) -> list[Callable[..., Any]]:
        """Every formula that the declaration names."""
        optional = [self.baseline, self.refusal, *self.floors, self.screen, self.footprint_floor]
        return [
            *self.axes.values(),
            *(limit.exceeded for limit in self.limits),
            *(function for function in optional if function),
        ]
