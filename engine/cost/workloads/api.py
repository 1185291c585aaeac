"""Implements `tw.network` and the `network` command."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from tilewright.chips.chip import Chip
from tilewright.chips.fields import MEMORY
from tilewright.core.literals import BadValue, parse_integer
from tilewright.cost.workloads.architectures import language_model, read_transformer
from tilewright.cost.workloads.backends import Backend, backends_of
from tilewright.cost.workloads.config import open_config
from tilewright.cost.workloads.costing import cost_steps, counted, problems_by_model
from tilewright.cost.workloads.precision import choose_precision
from tilewright.cost.workloads.step import PHASES, Steps
from tilewright.datasets.errors import InputError, quote, unknown
from tilewright.datasets.text import PathLike
from tilewright.models.hardware import open_chip

MAX_STEPS = 100_000
MAX_TOKENS = 2**31 - 1
"""The limit on the tokens of a step, and so on a batch and on a context."""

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
        return {name: counted(rows) for name, rows in problems_by_model(calls).items()}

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


def network(
    config: PathLike | Mapping[str, Any],
    *,
    chip: PathLike,
    phase: str | Iterable[str],
    batch: Sizes,
    context: Sizes,
    tp: Sizes = 1,
    dtype: str | None = None,
) -> pl.DataFrame:
    """Predict the time of each operation in one forward pass of a language model, on one device.

    `phase`, `batch`, `context` and `tp` may be lists, and every combination of them is a step.

    Args:
        config: A Hugging Face `config.json`, the folder that holds one, or a dict of its fields.
        chip: A bundled chip's name or a chip file's path.
        phase: "prefill", which takes `batch * context` tokens, or "decode", which takes `batch`.
        batch: The number of requests.
        context: The tokens of each request's prompt, or of its cache.
        tp: The number of devices that share the network under tensor parallelism.
        dtype: The dtype of the projections and the experts: bfloat16, float16, float8 or int8. By
            default, it is the configuration's own.

    Returns:
        A polars frame with a row for each kind of operation of each step. The sum of `total_us`
        over a step is its predicted time, without the collectives. `fits` says whether the step's
        weights and cache fit in the chip's memory.

    Raises:
        InputError: The architecture is not supported, a field is invalid, or `tp` does not divide
            the network.
    """
    return read_plan(config, chip, phase, batch, context, tp, dtype).table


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
