"""What every kind of program offers: a matmul contract, PyPTO source, or TTIR."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, unknown
from tilewright.datasets.npy import read_npz
from tilewright.datasets.text import user_path
from tilewright.golden.inputs import PROFILES, check_seed
from tilewright.golden.result import Expected, Golden
from tilewright.numerics.conventions import one_of
from tilewright.programs.diagnostics import Findings
from tilewright.runtime.threads import thread_count
from tilewright.tolerances.sums import RULES

Arguments = Mapping[str, Any] | Sequence[Any] | str | os.PathLike[str] | None


@dataclass(frozen=True)
class Supply:
    """Where a run's inputs come from: those given, and for the rest a seed."""

    arrays: Mapping[str, Any]
    label: str = ""
    seed: int | None = None
    profile: str = "normal"
    threads: int | None = 1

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

    def about(self) -> dict[str, Any]:
        profile = None if self.seed is None else self.profile
        return {"seed": self.seed, "profile": profile, "given": sorted(self.arrays)}


class Trial(NamedTuple):
    """What some rows of an output would be, had the device made one particular mistake."""

    cause: str
    expected: Expected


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
            return self._run(self._supply(args), **launch)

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
        given = Supply({}) if args is None and seed is not None else self._supply(args)
        seed = None if seed is None else check_seed(seed)
        profile = one_of("profile", profile, tuple(PROFILES))
        supply = Supply(given.arrays, given.label, seed, profile, thread_count(threads))
        with np.errstate(all="ignore"):
            return self._golden(supply, rule and one_of("rule", rule, RULES), **launch)

    def check(self) -> Findings:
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

    def _supply(self, args: Arguments) -> Supply:
        if isinstance(args, dict):
            return Supply(args)
        if args is None or isinstance(args, str | os.PathLike):
            path = self.inputs_path if args is None else user_path(args)
            return Supply(read_npz(path), str(path)) if path else Supply({})
        if isinstance(args, Mapping):
            return Supply(args)
        names = self.parameters
        if len(args) > len(names):
            raise InputError(f"{len(args)} arguments for the parameters {', '.join(names)}")
        return Supply({name: x for name, x in zip(names, args, strict=False) if x is not None})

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
    def _run(self, supply: Supply, **launch: Any) -> dict[str, Array]: ...

    @abstractmethod
    def _golden(self, supply: Supply, rule: str | None, **launch: Any) -> Golden: ...

    def trials(self, golden: Golden, name: str, rows: Array) -> Iterator[Trial]:
        """For these rows of an output, counted over all axes but its last."""
        return iter(())


def refuse_options(launch: Mapping[str, Any], what: str) -> None:
    for name in launch:
        raise InputError(f"{name!r} does not apply to {what}")
