"""A matmul contract, and the steps that it implies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import FLOAT32, INT32, Format

SIZES = ("m", "n", "k", "batch")
ORDERS = ("before_scale", "after_scale")
ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "silu")


@dataclass(frozen=True)
class Tensor:
    name: str
    format: Format
    axes: tuple[str, ...]
    """The sizes that make its logical shape, leaving out a batch."""
    mx: str | None = None
    layout: str = "nd"
    transposed: bool = False
    c0: int | None = None
    cast: Convention = field(default_factory=Convention)

    @property
    def type_text(self) -> str:
        return f"{self.format} with MX scales ({self.mx})" if self.mx else self.format.name

    @property
    def layout_text(self) -> str:
        return self.layout.upper() + ", transposed" * self.transposed

    @property
    def contiguous_axis(self) -> str:
        return self.axes[0 if self.transposed else -1]


class EpilogueStep(NamedTuple):
    """Something that is done to the finished sum."""

    name: str
    op: str
    operand: Tensor | float | None = None

    def applied_to(self, value: str) -> str:
        operand = self.operand.name if isinstance(self.operand, Tensor) else self.operand
        return f"{self.op}({value})" if operand is None else f"{self.op}({value}, {operand})"


class Finding(NamedTuple):
    """Why a contract cannot be carried out as it stands."""

    status: str
    """`conflict` where two statements disagree, and `blocking` where one is missing."""
    subject: str
    problem: str
    remedy: str
    authority: str = "the contract"

    def __str__(self) -> str:
        why = f"{self.problem} (authority: {self.authority})"
        return f"{self.status}: {self.subject}: {why}. {self.remedy}"


@dataclass(frozen=True)
class Contract:
    label: str
    sizes: Mapping[str, Sequence[int]]
    """The rising values that each may take. `batch` is here only if it was given."""
    a: Tensor
    b: Tensor
    out: Tensor
    groups: tuple[int, ...] = ()
    bias: Tensor | None = None
    bias_order: str | None = None
    col_scale: Tensor | None = None
    row_scale: Tensor | None = None
    activation: str | None = None
    epilogue: tuple[EpilogueStep, ...] = ()
    rule: str = "drift"
    sum_bits: int = 24
    """For the tolerance: its rule for sums, and the bits that each addition keeps."""
    missing: tuple[Finding, ...] = ()
    """What the file left out. Stand-ins take its place, so nothing may be computed."""

    def at(self, **sizes: int) -> "Contract":
        missing = tuple(finding for finding in self.missing if finding.subject not in sizes)
        fixed = {name: [size] for name, size in sizes.items()}
        return replace(self, sizes={**self.sizes, **fixed}, missing=missing)

    @property
    def accumulator(self) -> Format:
        return FLOAT32 if self.a.format.is_float or self.b.format.is_float else INT32

    @property
    def scales(self) -> list[Tensor]:
        return [scale for scale in (self.col_scale, self.row_scale) if scale]

    @property
    def steps(self) -> list[EpilogueStep]:
        """In the order that they are computed."""
        bias = [EpilogueStep("bias", "add", self.bias)] if self.bias else []
        scales = [EpilogueStep(scale.name, "mul", scale) for scale in self.scales]
        linear = scales + bias if self.bias_order == "after_scale" else bias + scales
        activation = [EpilogueStep("activation", self.activation)] if self.activation else []
        return [*linear, *activation, *self.epilogue]

    @property
    def inputs(self) -> list[Tensor]:
        operands = [step.operand for step in self.steps]
        return [self.a, self.b, *(tensor for tensor in operands if isinstance(tensor, Tensor))]

    def is_integer_after(self, count: int) -> bool:
        """Whether the value is still an integer after this many steps. Only a bias keeps it so."""
        is_exact = self.bias and not self.bias.format.is_float
        kept = all(step.name == "bias" and is_exact for step in self.steps[:count])
        return kept and not self.accumulator.is_float

    def formula(self) -> list[str]:
        """One line for each step, with the type that it rounds to."""
        a, b = (f"decode({t.name})" if t.format.bits <= 8 else t.name for t in (self.a, self.b))
        rule = "rounded once to float32" if self.accumulator.is_float else "exact, wrapped to int32"
        lines = [f"y = {a} @ {b}{' for each group' * bool(self.groups)}  # {rule}"]
        for count, step in enumerate(self.steps, start=1):
            rule = "wrapped to int32" if self.is_integer_after(count) else "rounded to float32"
            lines.append(f"y = {step.applied_to('y')}  # {rule}")
        cast = self.out.cast
        rule = f"{cast.rounding}, {cast.overflow or 'overflow not stated'}"
        return [*lines, f"out = {self.out.format}(y)  # {rule}{', NaN to 0' * cast.nan_to_zero}"]
