"""Reads a design request, and translates it into inputs of the matmul cost model."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tilewright.chips.chip import Chip
from tilewright.cost.explain.query import Query, read_query
from tilewright.datasets.text import user_path
from tilewright.matmul.contract import Contract, ContractIssue, EpilogueStep, Tensor
from tilewright.matmul.design.regions import Box, Shape
from tilewright.matmul.diagnostics import find_issues
from tilewright.matmul.epilogue import OPS
from tilewright.matmul.reading import Source, open_fields, read_contract
from tilewright.models.hardware import chip_for
from tilewright.models.matmul import MATMUL
from tilewright.numerics.formats import E2M1, E4M3, E5M2

_PLAIN_DTYPES = {
    "float32": "float32",
    "float16": "float16",
    "bfloat16": "bfloat16",
    "int8": "int8",
    E4M3.name: "float8",
    E5M2.name: "float8",
}
_MX_DTYPES = {E4M3.name: "mxfp8", E5M2.name: "mxfp8", E2M1.name: "mxfp4"}


def _model_dtype(tensor: Tensor) -> str | None:
    """Return the cost model's dtype for an operand, or None if the model has none for it."""
    if tensor.has_float_scales:
        return None
    dtypes = _MX_DTYPES if tensor.mx else _PLAIN_DTYPES
    return dtypes.get(tensor.format.name)


@dataclass(frozen=True)
class DesignRequest:
    """A matmul contract whose sizes may be ranges, and the chip on which it is to run."""

    contract: Contract
    chip: Chip
    is_chip_stated: bool
    needs: Sequence[str]
    """The user's requirements in free text. The report quotes them and does not act on them."""

    @cached_property
    def blockers(self) -> list[ContractIssue]:
        """The faults of the request that must be resolved before any tiling can be chosen."""
        return find_issues(self.contract) or list(self._unmodelled_inputs())

    def _unmodelled_inputs(self) -> Iterator[ContractIssue]:
        contract = self.contract
        dtype = _model_dtype(contract.a)
        if dtype is None or dtype != _model_dtype(contract.b):
            product = f"{contract.a.type_text} times {contract.b.type_text}"
            yield ContractIssue(
                status="blocking",
                subject="a and b",
                problem=f"no cube figures are known for {product}",
                remedy="Use FP32, FP16, BF16, INT8, FP8, MXFP8 or MXFP4 for both a and b",
                authority="the matmul model",
            )
        if contract.out.format.stored_bits not in (8, 16, 32):
            yield ContractIssue(
                status="blocking",
                subject="out",
                problem=f"no figures are known for writing {contract.out.format}",
                remedy="Use an output format of 1, 2 or 4 bytes",
                authority="the matmul model",
            )
        if len(contract.sizes.get("batch", ())) > 1:
            yield ContractIssue(
                status="blocking",
                subject="batch",
                problem="the batch has several values, but a design covers only one",
                remedy="Make a request for each batch size",
            )

    @cached_property
    def sizes(self) -> Box:
        """The values of m, n and k that the kernel must handle.

        Each group of a grouped product is costed as a product of its own, so the groups' numbers
        of rows are then the values of m.
        """
        sizes = {axis: self.contract.sizes[axis] for axis in "mnk"}
        group_rows = sorted(set(self.contract.groups) - {0})
        if group_rows:
            sizes["m"] = group_rows
        return sizes

    @property
    def batch(self) -> int:
        return self.contract.size("batch")

    @property
    def has_cube_bias(self) -> bool:
        """Whether the cube adds the bias. A bias that follows a scale is a vector step instead."""
        return self.contract.starts_with_bias

    @cached_property
    def vector_steps(self) -> list[EpilogueStep]:
        """The steps after the sum that the vector cores run."""
        steps = self.contract.steps
        return steps[1:] if self.has_cube_bias else steps

    @property
    def full_operands(self) -> list[Tensor]:
        """The operands of the vector steps that have the output's shape, m x n."""
        return [tensor for tensor in self._vector_operands if len(tensor.axes) == 2]

    @property
    def broadcast_operands(self) -> list[Tensor]:
        """The operands of the vector steps that are one row, one column or one element."""
        return [tensor for tensor in self._vector_operands if len(tensor.axes) != 2]

    @property
    def _vector_operands(self) -> list[Tensor]:
        return [step.operand for step in self.vector_steps if isinstance(step.operand, Tensor)]

    def problem(self, shape: Shape) -> dict[str, Any]:
        """Return the cost model's inputs for one shape, without a tiling."""
        contract = self.contract
        return {
            **shape,
            "batch": self.batch,
            "dtype": _model_dtype(contract.a),
            "out_bytes": contract.out.format.stored_bits // 8,
            "trans_a": contract.a.transposed,
            "trans_b": contract.b.transposed,
            "b_nz": contract.b.layout == "nz",
            "bias": self.has_cube_bias,
            "vec_ops": sum(OPS[step.op].instructions for step in self.vector_steps),
            "vec_inputs": len(self.full_operands),
        }

    def query(self, shape: Shape, tiling: Mapping[str, Any]) -> Query:
        """Return the cost model's query for one shape with one tiling."""
        return Query(MATMUL, self.chip, {**self._parsed_inputs, **shape, **tiling})

    @cached_property
    def _parsed_inputs(self) -> dict[str, Any]:
        """The inputs that all queries share, parsed once. Ones stand in for sizes and tiling."""
        placeholders = dict.fromkeys(MATMUL.required, 1)
        problem = self.problem(dict.fromkeys("mnk", 1))
        return read_query(MATMUL, self.chip.path, placeholders | problem).given


def read_request(source: Source, chip: str | os.PathLike[str] | None) -> DesignRequest:
    """Read a request from a file or a dict. `chip`, if given, replaces the chip that it names."""
    fields = open_fields(source)
    contract = read_contract(fields)

    chip_field = fields.get("chip")
    if chip is None and chip_field:
        folder = Path() if isinstance(source, Mapping) else user_path(source).parent
        loaded_chip = chip_field.read(lambda text: chip_for(MATMUL, text, folder))
    else:
        loaded_chip = chip_for(MATMUL, chip)

    needs = [item.text() for item in fields["needs"].items()] if "needs" in fields else []
    return DesignRequest(
        contract=contract, chip=loaded_chip, is_chip_stated=bool(chip or chip_field), needs=needs
    )
