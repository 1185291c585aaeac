"""`Program`, the base class of matmul contracts, PyPTO programs and Triton kernels.

Each kind of program has a *front end*: a subclass that binds inputs to its parameters and executes.
Everything that the kinds share is here: reading and copying the arguments, checking the options,
and building the `Golden`.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.cases.data import GoldenData
from tilewright.cases.golden import FaultHypothesis, Golden
from tilewright.cases.inputs import PROFILES, check_seed
from tilewright.cases.tensors import as_array
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, unknown
from tilewright.datasets.npy import open_npz
from tilewright.datasets.text import user_path
from tilewright.ir.diagnostics import Diagnostics
from tilewright.numerics.conventions import parse_option
from tilewright.numerics.sums import TOLERANCE_RULES
from tilewright.runtime.threads import thread_count

Arguments = Mapping[str, Any] | Sequence[Any] | str | os.PathLike[str] | None
"""A program's inputs: by name, in the order of its parameters, or as the path of an .npz file."""


@dataclass(frozen=True)
class InputSource:
    """Where the inputs of a run come from: the caller's arrays, and a seed for any others."""

    arrays: Mapping[str, Any]
    label: str = ""
    """The path of the file that the arrays were read from, or "" if they were passed in memory."""
    seed: int | None = None
    profile: str = "normal"
    threads: int | None = 1

    @property
    def is_from_file(self) -> bool:
        return bool(self.label)

    @property
    def _origin(self) -> str:
        return self.label if self.is_from_file else "arguments"

    def label_of(self, name: str) -> str:
        """Return what messages call the input of this name."""
        return f"{self.label}, {name}" if self.is_from_file else name

    def check_names(self, valid: Collection[str]) -> None:
        """Raise InputError if an array has a name that is not among the valid ones."""
        for name in self.arrays:
            if name not in valid:
                raise InputError(f"{self._origin}: {unknown('input', name, valid)}")

    def seed_for(self, what: object) -> int:
        """Return the seed for generating the input `what`, or raise InputError if there is none."""
        if self.seed is None:
            raise InputError(
                f"{self._origin}: there is no {what}; give this input, or a seed to generate it"
            )
        return self.seed

    def metadata(self) -> dict[str, Any]:
        """Return the fields of the manifest that record where the inputs came from."""
        profile = None if self.seed is None else self.profile
        return {"seed": self.seed, "profile": profile, "given": sorted(self.arrays)}


class Program(ABC):
    """A matmul contract, a PyPTO program or a Triton kernel. `tw.golden.load` returns one.

    Several methods take launch options as keyword arguments. A Triton kernel accepts `grid`, `dot`,
    `num_warps` and `max_passes`. The `golden` of a PyPTO program accepts `intermediates`.
    """

    kind: str
    """The name of the front end, which the manifest records."""
    inputs_path: Path | None = None
    """The `inputs.npz` of the case folder that the program was loaded from, if there is one."""

    def run(self, args: Arguments = None, **launch: Any) -> dict[str, Array]:
        """Run the program without deriving tolerances, and return its outputs by name.

        Args:
            args: The inputs, as a dict by name, a list in the order of the parameters, or the path
                of an .npz file. They are not modified. The default is the case folder's inputs.
            **launch: The launch options of this kind of program.

        Raises:
            InputError: An input is missing or does not fit, or the program cannot be run.
            ProgramFailure: The program failed an assertion or accessed memory out of bounds.
        """
        with np.errstate(all="ignore"):
            return self._run(self._input_source(args), **launch)

    def golden(
        self,
        args: Arguments = None,
        *,
        seed: int | None = None,
        profile: str = "normal",
        rule: str | None = None,
        threads: int | None = None,
        **launch: Any,
    ) -> Golden:
        """Run the program, and return its inputs, its outputs and a tolerance for each element.

        Args:
            args: The inputs, as for `run`. The golden keeps copies of them. The case folder's
                inputs are the default only if there is no seed.
            seed: The seed from which to generate each input that `args` lacks.
            profile: The distribution of generated inputs: "normal", "positive", "small", "offset",
                "integer", "boundary" or "nonfinite".
            rule: The tolerance rule for sums: "drift", "sqrt" or "rigorous". The default is
                "drift", unless a matmul contract names another.
            threads: The number of threads, by default one per core. The inputs do not depend on it.
            **launch: The launch options of this kind of program.

        Raises:
            InputError: An input is missing or does not fit, or the program cannot be run.
            ProgramFailure: The program failed an assertion or accessed memory out of bounds.
        """
        is_fully_seeded = args is None and seed is not None
        supplied = InputSource({}) if is_fully_seeded else self._input_source(args)
        input_source = InputSource(
            arrays=supplied.arrays if supplied.is_from_file else _copy_arrays(supplied.arrays),
            label=supplied.label,
            seed=None if seed is None else check_seed(seed),
            profile=parse_option("profile", profile, tuple(PROFILES)),
            threads=thread_count(threads),
        )
        rule = parse_option("rule", rule, TOLERANCE_RULES) if rule else None

        with np.errstate(all="ignore"):
            data = self._execute(input_source, rule, **launch)
        metadata = {**input_source.metadata(), **data.metadata}
        return Golden.from_data(replace(data, metadata=metadata), self)

    def check(self) -> Diagnostics:
        """Return the rules that a PyPTO program or a Triton kernel breaks, by source line.

        The result is true if it holds no errors. A matmul contract raises InputError.
        """
        raise InputError(
            "check takes PyPTO source or TTIR; to check a matmul contract, use `design` or `golden`"
        )

    def cost(
        self, chip: str | os.PathLike[str] | None = None, cores: int = 1, **launch: Any
    ) -> Any:
        """Predict a PyPTO program's cycles, or count the operations of a Triton kernel.

        Args:
            chip: For PyPTO, a bundled chip's name or a chip file's path, in place of the default.
            cores: For PyPTO, the number of cores that share the memory's bandwidth.
            **launch: The launch options of a Triton kernel.

        Returns:
            A report to print, or to read with `to_dict()`. It has cycles by operation and pipe for
            PyPTO, and counts by source line for Triton.

        Raises:
            InputError: The program is a matmul contract, or it cannot be run.
        """
        raise InputError(
            "cost takes PyPTO source or TTIR; to cost a matmul contract, use `design` or `best`"
        )

    def sweep(
        self,
        axes: Mapping[str, Any] | None = None,
        cases: Any = None,
        chip: str | os.PathLike[str] | None = None,
        cores: int = 1,
    ) -> Any:
        """Cost a PyPTO program at many sizes, and return a polars frame with a row for each.

        Args:
            axes: The values that each named size takes. Every combination is costed.
            cases: A table of sizes, in any form that `tw.evaluate` takes. Each of its rows is
                combined with every point of `axes`.
            chip: As for `cost`.
            cores: As for `cost`.

        Raises:
            InputError: The program is not a PyPTO program, or it has no size of a given name.
        """
        raise InputError("only a PyPTO program has named sizes to sweep")

    def _input_source(self, args: Arguments) -> InputSource:
        """Return the caller's arguments by name, without copying them and without a seed."""
        if isinstance(args, Mapping):
            return InputSource(args)
        if args is None or isinstance(args, str | os.PathLike):
            path = self.inputs_path if args is None else user_path(args)
            if path is None:
                return InputSource({})
            return InputSource(open_npz(path, deferred=self._streamed_inputs), str(path))

        names = self.parameters
        if len(args) > len(names):
            raise InputError(
                f"{len(args)} arguments were given, but the parameters are only {', '.join(names)}"
            )
        pairs = zip(names, args, strict=False)
        return InputSource({name: value for name, value in pairs if value is not None})

    # A front end implements the members below.

    @property
    @abstractmethod
    def parameters(self) -> list[str]:
        """The names of the inputs, in order."""

    @property
    @abstractmethod
    def size_names(self) -> list[str]:
        """The names of the sizes that a table of cases may set."""

    @property
    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """The value of each size in `size_names` that has one."""

    @abstractmethod
    def with_sizes(self, sizes: Mapping[str, int]) -> "Program":
        """Return the program at other sizes, or raise InputError if it cannot run at them."""

    @abstractmethod
    def files(self, golden: Golden) -> dict[str, str]:
        """Return the texts, by file name, from which a saved golden's program can be loaded."""

    @abstractmethod
    def _run(self, input_source: InputSource, **launch: Any) -> dict[str, Array]:
        """Bind the inputs, run the program without tolerances, and return the outputs."""

    @abstractmethod
    def _execute(self, input_source: InputSource, rule: str | None, **launch: Any) -> GoldenData:
        """Bind the inputs, and run the program with tolerances under `rule` or its own default.

        Nothing else holds the input arrays, so the result may keep them.
        """

    @property
    def _streamed_inputs(self) -> Collection[str]:
        """The inputs that are too large to read whole. A file gives them as `StoredArray`s."""
        return ()

    @property
    def expert_rows(self) -> Sequence[int]:
        """For a grouped product, the number of rows of the output that belong to each expert."""
        return ()

    def fault_hypotheses(
        self, golden: Golden, name: str, rows: Array, columns: Array
    ) -> Iterator[FaultHypothesis]:
        """Yield what a sample of the output `name` would be under each likely fault of a kernel.

        The sample is where some ascending rows and columns cross. The rows are counted over all of
        the output's axes but the last.
        """
        return iter(())


def refuse_options(launch: Mapping[str, Any], what: str) -> None:
    """Raise InputError if there are any options. `what` names the thing that was given them."""
    if launch:
        raise InputError(f"{what} does not accept {', '.join(map(repr, launch))}")


def _copy_arrays(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Copy each argument that a golden could share memory with. It cannot with numbers or lists."""
    copies = dict(arguments)
    for name, value in arguments.items():
        if isinstance(value, np.ndarray):
            copies[name] = value.copy()
        elif not isinstance(value, int | float | str | list | tuple | np.generic | None):
            copies[name] = as_array(value, name).copy()
    return copies
