"""A design request: a contract, a chip and the user's words, as the matmul model sees them."""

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
from tilewright.matmul.diagnostics import find_issues
from tilewright.matmul.epilogue import OPS
from tilewright.matmul.reading import Source, open_fields, read_contract
from tilewright.models.hardware import chip_for
from tilewright.models.matmul import MATMUL
from tilewright.numerics.formats import E2M1, E4M3, E5M2

_CUBE_TYPES = {
    **{(name, False): name for name in ("float32", "float16", "bfloat16", "int8")},
    **{
        (fp8.name, is_mx): "mxfp8" if is_mx else "float8"
        for fp8 in (E4M3, E5M2)
        for is_mx in (False, True)
    },
    (E2M1.name, True): "mxfp4",
}
Shape = Mapping[str, int]


def _cube_type(tensor: Tensor) -> str | None:
    return _CUBE_TYPES.get((tensor.format.name, bool(tensor.mx)))


@dataclass(frozen=True)
class DesignRequest:
    contract: Contract
    chip: Chip
    is_chip_stated: bool
    needs: Sequence[str]

    @cached_property
    def dtype(self) -> str:
        return _cube_type(self.contract.a) or ""

    @cached_property
    def unclear(self) -> list[ContractIssue]:
        """While there is one, no tiling can be given."""
        return find_issues(self.contract) or list(self._outside_the_model())

    def _outside_the_model(self) -> Iterator[ContractIssue]:
        a, b, out = self.contract.a, self.contract.b, self.contract.out
        remedy = "Use FP32, FP16, BF16, INT8, FP8, MXFP8 or MXFP4 for both a and b"
        if not self.dtype or self.dtype != _cube_type(b):
            problem = f"no cube figures are known for {a.type_text} times {b.type_text}"
            yield ContractIssue("blocking", "a and b", problem, remedy, "the matmul model")
        if out.format.stored_bits not in (8, 16, 32):
            problem = f"no figures are known for writing {out.format}"
            yield ContractIssue(
                "blocking", "out", problem, "Use 1, 2 or 4 bytes", "the matmul model"
            )
        if len(self.contract.sizes.get("batch", ())) > 1:
            yield ContractIssue(
                "blocking", "batch", "it is a range", "Make a request for each batch"
            )

    @cached_property
    def sizes(self) -> dict[str, Sequence[int]]:
        """Experts are products of their own, so their rows are the values of m."""
        sizes = {name: self.contract.sizes[name] for name in "mnk"}
        groups = sorted(set(self.contract.groups) - {0})
        return sizes | {"m": groups} if groups else sizes

    @property
    def batch(self) -> int:
        return self.contract.sizes.get("batch", [1])[0]

    @cached_property
    def has_cube_bias(self) -> bool:
        """The cube adds a bias that comes first. One that follows a scale is a vector step."""
        return [step.name for step in self.contract.steps[:1]] == ["bias"]

    @cached_property
    def vector_steps(self) -> list[EpilogueStep]:
        return self.contract.steps[self.has_cube_bias :]

    def operands(self, whole: bool) -> list[Tensor]:
        """Of the vector steps: those that are m x n, or those that are broadcast."""
        tensors = [step.operand for step in self.vector_steps if isinstance(step.operand, Tensor)]
        return [tensor for tensor in tensors if (len(tensor.axes) == 2) == whole]

    def problem(self, shape: Shape) -> dict[str, Any]:
        contract = self.contract
        vec_ops = sum(OPS[step.op].instructions for step in self.vector_steps)
        return {
            **shape,
            "batch": self.batch,
            "dtype": self.dtype,
            "out_bytes": contract.out.format.stored_bits // 8,
            "trans_a": contract.a.transposed,
            "trans_b": contract.b.transposed,
            "b_nz": contract.b.layout == "nz",
            "bias": self.has_cube_bias,
            "vec_ops": vec_ops,
            "vec_inputs": len(self.operands(whole=True)),
        }

    def query(self, shape: Shape, tiling: Mapping[str, Any]) -> Query:
        return Query(MATMUL, self.chip, self._first.given | dict(shape) | dict(tiling))

    @cached_property
    def _first(self) -> Query:
        ones = dict.fromkeys(MATMUL.required, 1)
        return read_query(MATMUL, self.chip.path, ones | self.problem(dict.fromkeys("mnk", 1)))


def read_request(source: Source, chip: str | os.PathLike[str] | None) -> DesignRequest:
    fields = open_fields(source)
    contract, named = read_contract(fields), fields.get("chip")
    folder = Path() if isinstance(source, Mapping) else user_path(source).parent
    if chip is None and named:
        loaded = named.read(lambda text: chip_for(MATMUL, text, folder))
    else:
        loaded = chip_for(MATMUL, chip)
    needs = [item.text() for item in fields["needs"].items()] if "needs" in fields else []
    return DesignRequest(contract, loaded, bool(chip or named), needs)
