"""What every kind of program offers: a matmul contract, PyPTO source, or TTIR."""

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
from tilewright.datasets.npy import read_npz
from tilewright.datasets.text import user_path
from tilewright.ir.diagnostics import Diagnostics
from tilewright.numerics.conventions import one_of
from tilewright.numerics.sums import RULES
from tilewright.runtime.threads import thread_count

Arguments = Mapping[str, Any] | Sequence[Any] | str | os.PathLike[str] | None


@dataclass(frozen=True)
class InputSource:
    """Where a run's inputs come from: those given, and for the rest a seed."""

    arrays: Mapping[str, Any]
    label: str = ""
    seed: int | None = None
    profile: str = "normal"
    threads: int | None = 1

    @property
    def is_from_file(self) -> bool:
        return bool(self.label)

    def label_of(self, name: str) -> str:
        return f"{self.label}, {name}" if self.label else name

    def check_names(self, valid: Collection[str]) -> None:
        for name in self.arrays:
            if name not in valid:
                raise InputError(f"{self.label or 'arguments'}: {unknown('input', name, valid)}")

    def seed_for(self, what: object) -> int:
        if self.seed is None:
            raise InputError(f"{self.label or 'arguments'}: no {what}; give it, or a seed")
        return self.seed

    def metadata(self) -> dict[str, Any]:
        profile = None if self.seed is None else self.profile
        return {"seed": self.seed, "profile": profile, "given": sorted(self.arrays)}


class Program(ABC):
    """Made by `tw.golden.load`."""

    kind: str
    inputs_path: Path | None = None
    """A case folder's own inputs."""

    def run(self, args: Arguments = None, **launch: Any) -> dict[str, Array]:
        """The outputs by name, with no tolerances. The arguments are left as they are.

        `args` is a dict by name, a list in the order of the parameters, or an `.npz` file. By
        default they are the case folder's own.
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
        """The outputs with their tolerances.

        Args:
            args: As for `run`.
            seed: Makes each input that `args` lacks.
            profile: Of those: "normal", "positive", "small", "offset", "integer", "boundary" or
                "nonfinite".
            rule: For sums: "drift" (the default), "sqrt" or "rigorous".
            threads: By default, one for each core. The inputs do not depend on it.
        """
        given = InputSource({}) if args is None and seed is not None else self._input_source(args)
        seed = None if seed is None else check_seed(seed)
        profile = one_of("profile", profile, tuple(PROFILES))
        rule = rule and one_of("rule", rule, RULES)
        # The golden keeps its inputs, so it must not share memory with the caller's arrays.
        arrays = given.arrays if given.is_from_file else _copies(given)
        input_source = InputSource(arrays, given.label, seed, profile, thread_count(threads))
        with np.errstate(all="ignore"):
            data = self._execute(input_source, rule, **launch)
        data = replace(data, metadata={**input_source.metadata(), **data.metadata})
        return Golden(**vars(data), program=self)

    def check(self) -> Diagnostics:
        """The rules that the program breaks, by line. The result is true if none is an error."""
        raise InputError("check takes PyPTO source or TTIR; `design` and `golden` check a contract")

    def cost(
        self, chip: str | os.PathLike[str] | None = None, cores: int = 1, **launch: Any
    ) -> Any:
        """For PyPTO, predicted cycles by operation and pipe, with `cores` sharing the memory's
        bandwidth. For TTIR, counts by source line. Print the result, or read its `to_dict()`."""
        raise InputError("cost takes PyPTO source or TTIR; `best` and `design` cost a matmul")

    def sweep(
        self,
        axes: Mapping[str, Any] | None = None,
        cases: Any = None,
        chip: str | os.PathLike[str] | None = None,
        cores: int = 1,
    ) -> Any:
        """A polars frame of a PyPTO program's costs: a table of sizes crossed with axes of them."""
        raise InputError("only a PyPTO program has named sizes to sweep")

    def _input_source(self, args: Arguments) -> InputSource:
        if isinstance(args, dict):
            return InputSource(args)
        if args is None or isinstance(args, str | os.PathLike):
            path = self.inputs_path if args is None else user_path(args)
            return InputSource(read_npz(path), str(path)) if path else InputSource({})
        if isinstance(args, Mapping):
            return InputSource(args)
        names = self.parameters
        if len(args) > len(names):
            raise InputError(f"{len(args)} arguments for the parameters {', '.join(names)}")
        return InputSource({name: x for name, x in zip(names, args, strict=False) if x is not None})

    @property
    @abstractmethod
    def parameters(self) -> list[str]:
        """The names of the inputs, in order."""

    @property
    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """Those of `size_names` that have a value."""

    @property
    @abstractmethod
    def size_names(self) -> list[str]:
        """What a table of cases may set."""

    @abstractmethod
    def with_sizes(self, sizes: Mapping[str, int]) -> "Program":
        """The same program at other sizes. It is an error if it cannot run at them."""

    @abstractmethod
    def files(self, golden: Golden) -> dict[str, str]:
        """The texts that make a golden's folder a case folder too."""

    @abstractmethod
    def _run(self, input_source: InputSource, **launch: Any) -> dict[str, Array]: ...

    @abstractmethod
    def _execute(self, input_source: InputSource, rule: str | None, **launch: Any) -> GoldenData:
        """Bind the inputs, and run the program with tolerances under this rule or its own."""

    def fault_hypotheses(self, golden: Golden, name: str, rows: Array) -> Iterator[FaultHypothesis]:
        """For these rows of an output, counted over all axes but its last."""
        return iter(())


def _copies(input_source: InputSource) -> dict[str, Any]:
    """Copy each argument that an array could share memory with. Numbers and lists cannot."""
    copies = dict(input_source.arrays)
    for name, value in input_source.arrays.items():
        if isinstance(value, np.ndarray):
            copies[name] = value.copy()
        elif not isinstance(value, int | float | str | list | tuple | np.generic | None):
            copies[name] = as_array(value, input_source.label_of(name)).copy()
    return copies


def refuse_options(launch: Mapping[str, Any], what: str) -> None:
    if launch:
        raise InputError(f"{what} does not accept {', '.join(map(repr, launch))}")
