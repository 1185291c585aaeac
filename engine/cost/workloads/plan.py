"""Reads the arguments of `network` into the steps that they describe."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from tilewright.chips.chip import Chip, is_bundled
from tilewright.chips.fields import MEMORY
from tilewright.core.literals import BadValue, parse_integer
from tilewright.cost.workloads.architectures import language_model, read_transformer
from tilewright.cost.workloads.backends import Backend, backends_of
from tilewright.cost.workloads.config import open_config
from tilewright.cost.workloads.costing import cost_steps, counted, problems_by_model
from tilewright.cost.workloads.precision import choose_precision
from tilewright.cost.workloads.step import PHASES, Steps
from tilewright.datasets.errors import InputError, quote, unknown, warn
from tilewright.datasets.text import PathLike
from tilewright.models.hardware import open_chip

MAX_STEPS = 100_000
MAX_TOKENS = 2**31 - 1
"""The limit on the tokens of a step, and so on a batch and on a context."""

_GROUPED = re.compile(r"[0-9]{1,3},[0-9]{3}")

Sizes = int | str | Iterable[int]


@dataclass(frozen=True, kw_only=True)
class ServingPlan:
    """The steps of one network on one chip."""

    label: str
    backends: Sequence[Backend]
    steps: Sequence[Steps]

    @property
    def chip(self) -> Chip:
        return self.backends[0].chip

    @cached_property
    def table(self) -> pl.DataFrame:
        return cost_steps(self.steps, self.backends[0])

    def problems(self) -> dict[str, pl.DataFrame]:
        """Return the distinct problems of every model of the chip that could run an operation."""
        calls = [
            (steps, call)
            for backend in self.backends
            for steps in self.steps
            for call in backend.calls(steps.operations())
        ]
        # With this column, `best` and `dispatch` need no --chip.
        chip = self.chip.path.stem if is_bundled(self.chip.path) else str(self.chip.path.resolve())
        return {
            name: counted(rows).select(pl.lit(chip).alias("chip"), pl.all())
            for name, rows in problems_by_model(calls).items()
        }

    def least_fitting_tp(self) -> int | None:
        """Return the fewest devices that hold the weights and cache of every step, if any do."""
        for tp in self.steps[0].network.valid_tp():
            if all(self._fits(replace(steps, tp=tp)) for steps in self.steps):
                return tp
        return None

    def _fits(self, steps: Steps) -> bool:
        held_bytes = sum(
            operation.count * (operation.weight_bytes + operation.work().cache_bytes)
            for operation in steps.operations()
        )
        return bool(np.all(held_bytes <= self.chip[MEMORY.name]))

    def description(self) -> dict[str, Any]:
        """Return what a stored table records of the network and the chip."""
        steps = self.steps[0]
        return {
            "config": self.label,
            "model_type": steps.network.model_type,
            "chip": self.chip.name,
            "chip_sha256": self.chip.digest(),
            "memory_bytes": self.chip.constants.get(MEMORY.name),
            "dram_gb_per_s": self.backends[0].peak_gb_per_s,
            "peak_tflops": {
                dtype.name: self.backends[0].peak_flops_per_us(dtype) / 1e6
                for dtype in steps.precision
            },
        }


def read_plan(
    config: PathLike | Mapping[str, Any],
    chip: PathLike,
    phase: str | Iterable[str],
    batch: Sizes,
    context: Sizes,
    tp: Sizes,
    dtype: str | None,
) -> ServingPlan:
    """Check the arguments of `network`, and return the steps that they describe."""
    phases = _read_phases(phase)
    batches = _read_sizes("batch", batch)
    contexts = _read_sizes("context", context)
    device_counts = _read_sizes("tp", tp)
    _check_totals(phases, batches, contexts, device_counts)

    decoder = language_model(open_config(config))
    transformer = read_transformer(decoder)
    for devices in device_counts:
        transformer.check_tp(devices)
    backends = backends_of(open_chip(chip))
    precision = choose_precision(decoder, dtype, backends[0].chip.name, backends[0].supports)
    steps = [
        Steps(
            network=transformer,
            precision=precision,
            phase=name,
            tp=devices,
            batch=np.repeat(batches, len(contexts)),
            context=np.tile(contexts, len(batches)),
        )
        for name in phases
        for devices in device_counts
    ]
    return ServingPlan(label=decoder.label, backends=backends, steps=steps)


def _listed(name: str, values: Any) -> list[str]:
    """Return the text of each value of a list, of a single value, or of text with commas."""
    if isinstance(values, str):
        values = values.split(",")
    is_list = isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0
    texts = [str(value).strip() for value in islice(values if is_list else [values], MAX_STEPS + 1)]
    if not texts:
        raise InputError(f"{name} is an empty list")
    return texts


def _read_phases(values: str | Iterable[str]) -> list[str]:
    phases = [text.lower() for text in _listed("phase", values)]
    for phase in phases:
        if phase not in PHASES:
            raise InputError(unknown("phase", phase, PHASES))
    return list(dict.fromkeys(phases))


def _read_sizes(name: str, values: Sizes) -> list[int]:
    sizes = []
    for text in _listed(name, values):
        if len(text) > 1 and text.startswith("0") and text.isdigit():
            raise InputError(f"{name}: {quote(values)} is a list; leave out thousands separators")
        try:
            size = parse_integer(text)
        except BadValue as error:
            raise InputError(f"{name}: {error}") from None
        if not 1 <= size <= MAX_TOKENS:
            raise InputError(f"{name} must be from 1 to {MAX_TOKENS:,}, not {size:,}")
        sizes.append(size)
    if (
        isinstance(values, str)
        and _GROUPED.fullmatch(values)
        and int(values.replace(",", "")) % 1024 == 0
    ):
        warn(f"{name}: {quote(values)} is read as a list. For one number, leave out the comma.")
    return list(dict.fromkeys(sizes))


def _check_totals(
    phases: Sequence[str], batches: Sequence[int], contexts: Sequence[int], tps: Sequence[int]
) -> None:
    if math.prod(map(len, (phases, batches, contexts, tps))) > MAX_STEPS:
        raise InputError(f"the lists combine into more than the limit of {MAX_STEPS:,} steps")
    tokens = max(batches) * max(contexts)
    if "prefill" in phases and tokens > MAX_TOKENS:
        raise InputError(
            f"a prefill of batch {max(batches):,} and context {max(contexts):,} has {tokens:,} "
            f"tokens; the limit is {MAX_TOKENS:,}"
        )
