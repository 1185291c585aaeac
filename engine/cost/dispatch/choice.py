"""Chooses the kernels from the candidates, and gives each problem its fastest kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tilewright.core.text_layout import plural
from tilewright.core.validation_gate import mixed_caveat
from tilewright.cost.dispatch.candidates import Candidates
from tilewright.cost.dispatch.problems import Problems, filled_values
from tilewright.cost.dispatch.selection import growing_choices, penalties
from tilewright.datasets.arrays import Array, take, to_arrow
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import InputError
from tilewright.models.binding import ModelBinding
from tilewright.models.cases import stored_names
from tilewright.models.declaration import VALIDATED, LaterInput
from tilewright.models.validation import problem_validator

LAST_COLUMNS = ("slowdown", "loss", "measured", VALIDATED)
_REFINEMENTS = 3
"""How often the neighbours of the chosen tilings become candidates too."""


class Loss(NamedTuple):
    """How much some kernels lose. It is infinite if a problem has no usable kernel among them."""

    kernels: int
    mean: float
    worst: float


@dataclass(frozen=True, kw_only=True)
class Choice:
    """The chosen kernels, with each problem's (row's) loss under each of them."""

    problems: Problems
    kernels: list[dict[str, Any]]
    losses: Array
    curve: Sequence[Loss]
    """The losses of the best choices of 1, 2, 4 and more kernels."""
    is_measured: bool

    def for_rows(self, problems: Problems, places: Array) -> "Choice":
        """Return the choice for rows that repeat the problems, each at its place among them."""
        return replace(self, problems=problems, losses=self.losses[places])

    @cached_property
    def picks(self) -> Array:
        return self.losses.argmin(axis=1)  # type: ignore[no-any-return]

    def loss_of(self, picks: Array) -> Loss:
        return _loss(len(self.kernels), self.losses[np.arange(len(picks)), picks], self.problems)

    @cached_property
    def _tilings(self) -> dict[str, pa.Array]:
        """Each problem's tiling, including the fields that keep their defaults."""
        model = self.problems.model
        fields = [
            name
            for name in model.tiling_fields
            if not isinstance(model.arguments[name], LaterInput)
        ]
        blanks = dict.fromkeys(fields, pa.nulls(len(self.kernels)))
        given = blanks | self.problems.tiling_columns(self.kernels)
        columns = {
            name: model.arguments[name].kind.from_values(filled_values(model, given, name))
            for name in given
        }
        return {name: take(column, to_arrow(self.picks)) for name, column in columns.items()}

    @cached_property
    def _validated(self) -> pa.Array:
        problems = self.problems
        if self.is_measured:
            return to_arrow(np.ones(len(problems), bool))
        hardware = problems.hardware
        unread = hardware.unread(list(problems.columns))
        others = {name: problems.columns[name] for name in unread}
        block = Block(problems.inputs | others | self._tilings, len(problems))
        return problem_validator(ModelBinding(hardware), unread).validated(block).to_arrow()

    @property
    def basis(self) -> str:
        """A phrase that says where the times come from."""
        if self.is_measured:
            return "measured"
        return mixed_caveat(self._validated.true_count, len(self.problems), "problem")

    def table(self, picks_by_code: Array | None) -> pa.Table:
        """Return each problem with its kernel, and with the kernel that emitted code gives it."""
        problems = self.problems
        losses = self.losses.min(axis=1)
        results = {"kernel": to_arrow(self.picks), **self._tilings}
        if picks_by_code is not None:
            results["emitted_kernel"] = to_arrow(picks_by_code)
        results |= {
            "slowdown": to_arrow(np.exp(losses)),
            "loss": to_arrow(losses),
            "measured": to_arrow(np.full(len(problems), self.is_measured)),
            VALIDATED: self._validated,
        }
        stored = stored_names(list(problems.columns), [*results, *problems.model.tiling_fields])
        return pa.table({stored[name]: each for name, each in problems.columns.items()} | results)


def _loss(kernels: int, losses: Array, problems: Problems) -> Loss:
    worst = float(losses.max())
    mean = float(losses @ problems.weights) if np.isfinite(worst) else worst
    return Loss(kernels=kernels, mean=mean, worst=worst)


def choose_kernels(candidates: Candidates, max_kernels: int, is_measured: bool) -> Choice:
    problems = candidates.problems
    for refinement in range(_REFINEMENTS + 1):
        losses = candidates.losses()
        choices = list(growing_choices(penalties(losses, problems.weights), max_kernels))
        if is_measured or refinement == _REFINEMENTS:
            break
        refined = candidates.with_neighbours(sorted({index for each in choices for index in each}))
        if refined is candidates:
            break
        candidates = refined

    chosen = choices[-1]
    _check_served(candidates, losses, chosen, is_measured)
    served = np.bincount(losses[:, chosen].argmin(axis=1), problems.weights, len(chosen))
    chosen = [chosen[index] for index in np.argsort(-served, kind="stable")]
    curve = {len(each): _loss(len(each), losses[:, each].min(axis=1), problems) for each in choices}
    return Choice(
        problems=problems,
        kernels=[dict(candidates.tilings[index]) for index in chosen],
        losses=losses[:, chosen],
        curve=[curve[size] for size in sorted(curve) if size <= len(chosen)],
        is_measured=is_measured,
    )


def _check_served(
    candidates: Candidates, losses: Array, chosen: Sequence[int], is_measured: bool
) -> None:
    problems = candidates.problems
    is_unserved = np.isinf(losses[:, chosen]).all(axis=1)
    if not is_unserved.any():
        return
    is_hopeless = np.isinf(losses).all(axis=1)
    row = int(np.argmax(is_hopeless if is_hopeless.any() else is_unserved))
    problem = problems.locate(row)
    usable = "measured" if is_measured else "legal"
    if is_hopeless.any():
        reach = " at every size, as --emit needs" if candidates.suits_any_size else ""
        raise InputError(
            f"{problem}: no {'measured' if is_measured else 'candidate'} tiling is legal{reach}"
        )
    raise InputError(
        f"{problem} has no {usable} tiling among the best {plural(len(chosen), 'kernel')}, which "
        f"leave {plural(int(is_unserved.sum()), 'problem')} without one; raise --max-kernels"
    )
