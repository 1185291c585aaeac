"""`Golden`, the result of running a program with tolerances."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tilewright.cases.data import GoldenData
from tilewright.cases.expected import ExpectedTensor
from tilewright.cases.folder import write_golden
from tilewright.datasets.arrays import Array
from tilewright.datasets.staging import new_folder
from tilewright.datasets.text import user_path
from tilewright.numerics import codec


class FaultHypothesis(NamedTuple):
    """What some elements of an output would be if the kernel had one particular fault."""

    cause: str
    """The fault in words, such as "the bias left out"."""
    expected: ExpectedTensor


class GoldenProgram(Protocol):
    """What a golden needs from the program that computed it. `Program` documents the members."""

    kind: str

    @property
    def expert_rows(self) -> Sequence[int]: ...

    def files(self, golden: "Golden") -> dict[str, str]: ...

    def fault_hypotheses(
        self, golden: "Golden", name: str, rows: Array, columns: Array
    ) -> Iterator[FaultHypothesis]: ...


@dataclass(frozen=True, repr=False)
class Golden(GoldenData):
    """A program's inputs, the outputs that it must produce, and their tolerances.

    `Program.golden` returns one. It shares no memory with the caller's arrays, and it can be
    pickled. The arrays in `inputs`, `outputs` and `intermediates` have the NumPy or ml_dtypes type
    of their tensor. `tolerance` holds, for each output, how far each element may be from its value.

    Streamed weights that come from a file are read from it again by `save` and by `inputs`.
    """

    program: GoldenProgram = field(kw_only=True)

    @classmethod
    def from_data(cls, data: GoldenData, program: GoldenProgram) -> "Golden":
        return cls(
            input_tensors=data.input_tensors,
            output_tensors=data.output_tensors,
            metadata=data.metadata,
            intermediate_tensors=data.intermediate_tensors,
            sources=data.sources,
            program=program,
        )

    @cached_property
    def inputs(self) -> dict[str, Array]:
        """The input arrays, by name. This holds even the streamed ones in memory."""
        return {name: tensor.user_array() for name, tensor in self.input_tensors.items()}

    @cached_property
    def outputs(self) -> dict[str, Array]:
        """The golden values of the outputs, by name."""
        return _typed_arrays(self.output_tensors)

    @cached_property
    def intermediates(self) -> dict[str, Array]:
        """The intermediate values of a PyPTO program that was run with `intermediates=True`."""
        return _typed_arrays(self.intermediate_tensors)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a case folder: the arrays, device bytes, tolerances, program and a manifest.

        Args:
            folder: The folder to write. It must be new or empty, unless `overwrite` is true.
            overwrite: Replace a golden or a folder of cases that tilewright wrote there before.

        Raises:
            InputError: The folder holds files that may not be replaced, or it cannot be written.
        """
        # The index needs Parquet, which is slow to import and of no use until a golden is saved.
        from tilewright.cases.index import owned_files

        with new_folder(user_path(folder), overwrite, owned_files) as staging:
            self.write_into(staging)

    def write_into(self, folder: Path) -> dict[str, Any]:
        """Write every file into an existing, empty folder, and return the manifest."""
        return write_golden(self, self.program.kind, self.program.files(self), folder)

    def __repr__(self) -> str:
        outputs = ", ".join(str(output.spec) for output in self.output_tensors.values())
        return f"<Golden of {outputs}>"


def _typed_arrays(tensors: Mapping[str, ExpectedTensor]) -> dict[str, Array]:
    """Convert each tensor's values from the compute dtype to the dtype of its own format."""
    return {
        name: codec.to_user_dtype(tensor.values, tensor.spec.format)
        for name, tensor in tensors.items()
    }
