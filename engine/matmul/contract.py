"""A matmul contract, and the steps of the computation that it implies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import FLOAT32, INT32, Format
from tilewright.numerics.layouts import Layout
from tilewright.numerics.scaling import FP8_ROWS, MX, BlockScaling

SIZES = ("m", "n", "k", "batch")
MAX_SIZE = 2**31 - 1
BIAS_ORDERS = ("before_scale", "after_scale")
ACTIVATIONS = ("relu", "gelu", "gelu_tanh", "silu")
DEFAULT_RULE = "drift"
FLOAT32_SUM_BITS = 24
"""The significant bits that an addition in float32 keeps."""


@dataclass(frozen=True)
class Tensor:
    """One tensor of a contract, whose shape is given in terms of the contract's sizes."""

    name: str
    format: Format
    axes: tuple[str, ...]
    """The names of the sizes that make up the logical shape, not counting a batch or groups."""
    scaling: BlockScaling | None = None
    """How blocks of the elements share scales, if they do."""
    mx: str | None = None
    """The rule that picks the MX scales, or None if the tensor has no such scales."""
    layout: str = "nd"
    transposed: bool = False
    c0: int | None = None
    """The width of a column block in the NZ layout, or None for the default."""
    cast: Convention = field(default_factory=Convention)
    """How the result is rounded to the format. It matters only for the output."""

    @property
    def device_layout(self) -> Layout:
        return Layout(self.layout, self.transposed, self.c0)

    @property
    def scale_name(self) -> str:
        """The name of the input that holds the scales of the tensor's blocks."""
        return f"{self.name}_scale"

    @property
    def global_scale_name(self) -> str:
        return f"{self.name}_global_scale"

    @property
    def input_names(self) -> list[str]:
        """The names of the inputs that hold the tensor: its elements, and then its scales."""
        if self.scaling is None:
            return [self.name]
        global_names = [self.global_scale_name] if self.scaling.has_global_scale else []
        return [self.name, self.scale_name, *global_names]

    @property
    def has_float_scales(self) -> bool:
        """Whether the tensor has scales that need not be powers of two."""
        return self.scaling not in (None, MX)

    @property
    def is_block_fp8(self) -> bool:
        return self.scaling is not None and self.scaling.name == FP8_ROWS.name

    @property
    def contiguous_axis(self) -> str:
        """The name of the size along which elements are stored next to each other."""
        return self.axes[0] if self.transposed else self.axes[-1]

    @property
    def type_text(self) -> str:
        if self.scaling is None:
            return self.format.name
        detail = self.mx or self.scaling.block_text
        return f"{self.format} with {self.scaling.name} scales ({detail})"

    @property
    def layout_text(self) -> str:
        return str(self.device_layout)


class EpilogueStep(NamedTuple):
    """One operation on the finished sum, such as a bias, a scale or an activation."""

    name: str
    op: str
    """A key of `epilogue.OPS`."""
    operand: Tensor | float | None = None
    """The second operand, if the operation takes one."""

    def applied_to(self, value: str) -> str:
        """Return the step as a call on the expression `value`, such as `add(y, bias)`."""
        if self.operand is None:
            return f"{self.op}({value})"
        operand = self.operand.name if isinstance(self.operand, Tensor) else self.operand
        return f"{self.op}({value}, {operand})"


class ContractIssue(NamedTuple):
    """A reason why a contract cannot be carried out as it stands."""

    status: str
    """Either "conflict", if two statements disagree, or "blocking", if something is missing."""
    subject: str
    """The field or the tensor that is concerned."""
    problem: str
    remedy: str
    authority: str = "the contract"
    """The source of the requirement that is not met."""

    def __str__(self) -> str:
        reason = f"{self.problem} (authority: {self.authority})"
        return f"{self.status}: {self.subject}: {reason}. {self.remedy}"


@dataclass(frozen=True)
class Contract:
    """What a matmul computes. It may be incomplete or inconsistent: `diagnostics` checks that."""

    label: str
    """What messages call the contract: the path of its file, if it has one."""
    sizes: Mapping[str, Sequence[int]]
    """The values that each size may take, in ascending order. `batch` is present only if stated."""
    a: Tensor
    b: Tensor
    out: Tensor
    groups: tuple[int, ...] = ()
    """In a grouped product, the number of rows of `a` that each matrix of `b` multiplies."""
    bias: Tensor | None = None
    bias_order: str | None = None
    """One of `BIAS_ORDERS`, if the contract states it."""
    col_scale: Tensor | None = None
    row_scale: Tensor | None = None
    activation: str | None = None
    epilogue: tuple[EpilogueStep, ...] = ()
    """The steps that follow the activation."""
    rule: str = DEFAULT_RULE
    """The tolerance rule for sums."""
    sum_bits: int = FLOAT32_SUM_BITS
    """The significant bits that the tolerance assumes each addition keeps."""
    missing: tuple[ContractIssue, ...] = ()
    """What the file left out. Placeholders fill the gaps, so nothing may be computed."""

    def with_sizes(self, sizes: Mapping[str, int]) -> "Contract":
        """Return the contract with each of these sizes fixed at one value."""
        fixed = {name: [size] for name, size in sizes.items()}
        still_missing = tuple(issue for issue in self.missing if issue.subject not in sizes)
        return replace(self, sizes={**self.sizes, **fixed}, missing=still_missing)

    def size(self, name: str) -> int:
        """Return the smallest value of a size, which is the only value once the size is fixed."""
        return self.sizes[name][0] if name in self.sizes else 1

    @property
    def accumulator(self) -> Format:
        return FLOAT32 if self.a.format.is_float or self.b.format.is_float else INT32

    @property
    def scales(self) -> list[Tensor]:
        """The column scale and the row scale, as far as the contract has them."""
        return [scale for scale in (self.col_scale, self.row_scale) if scale]

    @property
    def steps(self) -> list[EpilogueStep]:
        """Every step between the sum and the output's cast, in the order of computation."""
        steps = [EpilogueStep(scale.name, "mul", scale) for scale in self.scales]
        if self.bias:
            position = len(steps) if self.bias_order == "after_scale" else 0
            steps.insert(position, EpilogueStep("bias", "add", self.bias))
        if self.activation:
            steps.append(EpilogueStep("activation", self.activation))
        return [*steps, *self.epilogue]

    @property
    def inputs(self) -> list[Tensor]:
        """The two matrices, and then the operand of each step that has a tensor for one."""
        operands = [step.operand for step in self.steps if isinstance(step.operand, Tensor)]
        return [self.a, self.b, *operands]

    @property
    def starts_with_bias(self) -> bool:
        """Whether the bias is the first step after the sum."""
        return self.bias is not None and self.steps[0].name == "bias"

    @property
    def adds_bias_in_int32(self) -> bool:
        """Whether an integer bias is added to an integer sum. Every other step is in float32."""
        if self.bias is None or self.bias.format.is_float or self.accumulator.is_float:
            return False
        return self.starts_with_bias

    def formula(self) -> list[str]:
        """Return the computation as lines of pseudocode, each with its rounding as a comment."""
        product = f"{_operand_text(self.a)} @ {_operand_text(self.b)}"
        if self.groups:
            product += " for each group"
        if self.accumulator.is_float:
            lines = [f"y = {product}  # rounded once to float32"]
        else:
            lines = [f"y = {product}  # exact, wrapped to int32"]

        for step in self.steps:
            is_integer = step.name == "bias" and self.adds_bias_in_int32
            rounding = "wrapped to int32" if is_integer else "rounded to float32"
            lines.append(f"y = {step.applied_to('y')}  # {rounding}")

        lines.append(f"out = {self.out.format}(y)  # {_cast_text(self.out.cast)}")
        return lines


def _operand_text(tensor: Tensor) -> str:
    return f"decode({tensor.name})" if tensor.format.bits <= 8 else tensor.name


def _cast_text(cast: Convention) -> str:
    parts = [cast.rounding, cast.overflow or "overflow not stated"]
    if cast.nan_to_zero:
        parts.append("NaN to 0")
    return ", ".join(parts)
