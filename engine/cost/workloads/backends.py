"""States each operation as a problem of one of a chip's cost models.

A *backend* is a set of models that together cover a network: a serving library's on a GPU, Triton
kernels on a GPU, an Ascend NPU's or a TPU's. A chip has a backend if it has all of its models.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tilewright.chips.chip import Chip
from tilewright.chips.fields import DRAM_RATE
from tilewright.core.dtypes import DType
from tilewright.cost.workloads.operations import Attention, Experts, Linear, Operation
from tilewright.datasets.errors import InputError
from tilewright.kernels.library.attention import LATENT_DIM, ROPE_DIM
from tilewright.kernels.matmul.problem import CUBE_DEPTH_BITS, CUBE_SIDE
from tilewright.models.hardware import supported_models

_JOBS_PER_CORE = 4
"""A decoding step splits its keys until each core has this many jobs, which evens out the cores."""
_MIN_KEYS_PER_SPLIT = 512


class Problem(NamedTuple):
    """A model's name and its inputs, each a single value or one for each step."""

    model: str
    inputs: Mapping[str, Any]


class Call(NamedTuple):
    """An operation, with its problem if a model costs it."""

    operation: Operation
    problem: Problem | None


class MemoryCost(NamedTuple):
    """The constants of a kernel that only moves data."""

    launch_us: float
    gb_per_s: float


class Backend(ABC):
    """The models of one kind of chip."""

    models: ClassVar[tuple[str, ...]]

    def __init__(self, chip: Chip) -> None:
        self.chip = chip

    def calls(self, operations: Iterable[Operation]) -> Iterator[Call]:
        for operation in operations:
            if isinstance(operation, Linear):
                yield Call(operation, self.linear(operation))
            elif isinstance(operation, Attention):
                yield Call(operation, self.attention(operation))
            elif isinstance(operation, Experts):
                yield from self.experts(operation)
            else:
                yield Call(operation, None)

    def experts(self, experts: Experts) -> Iterator[Call]:
        return self.calls(experts.unfused())

    def supports(self, dtype: DType) -> bool:
        return True

    @property
    def peak_gb_per_s(self) -> float:
        """The data sheet's DRAM bandwidth. A file for only the Triton models need not give it."""
        return float(self.chip.constants.get(DRAM_RATE.name) or self.memory_cost().gb_per_s)

    @abstractmethod
    def linear(self, linear: Linear) -> Problem: ...

    @abstractmethod
    def attention(self, attention: Attention) -> Problem: ...

    @abstractmethod
    def memory_cost(self) -> MemoryCost: ...

    @abstractmethod
    def peak_flops_per_us(self, dtype: DType) -> float:
        """Return the rate of all the chip's matrix units, for a roofline."""


def _matmul_inputs(linear: Linear) -> dict[str, Any]:
    return {
        "m": linear.m,
        "n": linear.n,
        "k": linear.k,
        "batch": linear.products,
        "dtype": linear.dtype.name,
    }


def _attention_inputs(attention: Attention) -> dict[str, Any]:
    return {
        "heads": attention.requests * attention.heads,
        "q": attention.costed_q,
        "k": attention.k,
        "head_dim": attention.head_dim,
        "dtype": attention.dtype.name,
        "causal": attention.q > 1,
        "kv_group": attention.heads // attention.kv_heads,
    }


class TritonBackend(Backend):
    """Kernels that the user writes and tunes for a GPU."""

    models: ClassVar[tuple[str, ...]] = ("gpu_matmul", "gpu_attention")

    def linear(self, linear: Linear) -> Problem:
        return Problem("gpu_matmul", _matmul_inputs(linear))

    def attention(self, attention: Attention) -> Problem:
        return Problem("gpu_attention", _attention_inputs(attention))

    def memory_cost(self) -> MemoryCost:
        constants = self.chip[self.models[0]]
        return MemoryCost(constants["launch_us"], constants["reached_dram_gb_per_s"])

    def peak_flops_per_us(self, dtype: DType) -> float:
        macs_per_cycle = self.chip["sms"] * self.chip["wgmma_rate"] * 16 / dtype.bits
        return float(2e3 * macs_per_cycle * self.chip["frequency_ghz"])


class LibraryBackend(TritonBackend):
    """A serving library's kernels for a GPU."""

    models = ("library_matmul", "library_attention", "library_mla", "library_moe")

    def linear(self, linear: Linear) -> Problem:
        """Products side by side have the weights and the multiply-adds of one wide product."""
        width = linear.n * linear.products
        inputs = {"m": linear.m, "n": width, "k": linear.k, "dtype": linear.dtype.name}
        return Problem("library_matmul", inputs)

    def attention(self, attention: Attention) -> Problem:
        inputs: dict[str, Any] = {"batch": attention.requests, "query_heads": attention.heads}
        dims = (attention.head_dim, attention.v_dim)
        if attention.is_latent and dims == (LATENT_DIM + ROPE_DIM, LATENT_DIM):
            inputs |= {"k": attention.k, "dtype": attention.dtype.name}
            return Problem("library_mla", inputs)
        inputs |= {
            "kv_heads": attention.kv_heads,
            "q": attention.costed_q,
            "k": attention.k,
            "head_dim": attention.head_dim,
            "dtype": attention.dtype.name,
        }
        if attention.v_dim != attention.head_dim:
            inputs["v_dim"] = attention.v_dim
        return Problem("library_attention", inputs)

    def experts(self, experts: Experts) -> Iterator[Call]:
        inputs = {
            "tokens": experts.tokens,
            "hidden": experts.hidden,
            "intermediate": experts.width * experts.tp,
            "top_k": experts.top_k,
            "experts": experts.experts,
            "tp": experts.tp,
            "dtype": experts.dtype.name,
        }
        yield Call(experts, Problem("library_moe", inputs))


class AscendBackend(Backend):
    """Kernels for the cube and vector cores of an Ascend NPU."""

    models = ("matmul", "ascend_attention")

    def supports(self, dtype: DType) -> bool:
        return dtype.is_among(self.chip["dtypes"])

    def linear(self, linear: Linear) -> Problem:
        layout = {"out_bytes": 2, "trans_b": True, "bias": linear.has_bias}
        return Problem("matmul", _matmul_inputs(linear) | layout)

    def attention(self, attention: Attention) -> Problem:
        jobs = attention.requests * attention.kv_heads
        wanted_splits = -(-_JOBS_PER_CORE * self.chip["cores"] // jobs)
        splits = np.minimum(wanted_splits, attention.k // _MIN_KEYS_PER_SPLIT).clip(min=1)
        own_inputs = {
            "v_dim": attention.v_dim,
            "latent": attention.is_latent,
            "kv_splits": np.where(attention.q == 1, splits, 1),
        }
        return Problem("ascend_attention", _attention_inputs(attention) | own_inputs)

    def memory_cost(self) -> MemoryCost:
        return MemoryCost(self.chip["launch_us"], self.chip["dram_gb_per_s"])

    def peak_flops_per_us(self, dtype: DType) -> float:
        macs_per_cycle = self.chip["cores"] * CUBE_SIDE**2 * CUBE_DEPTH_BITS / dtype.bits
        return float(2e3 * macs_per_cycle * self.chip["frequency_ghz"])


class TpuBackend(Backend):
    """Kernels for a Sophgo-style TPU."""

    models = ("tpu_matmul", "attention")

    def supports(self, dtype: DType) -> bool:
        return dtype.is_among(self.chip["mac_per_lane"])

    def linear(self, linear: Linear) -> Problem:
        return Problem("tpu_matmul", _matmul_inputs(linear))

    def attention(self, attention: Attention) -> Problem:
        names = {"heads": "batch", "q": "q_len", "k": "kv_len", "head_dim": "qk_dim"}
        inputs = {
            names.get(name, name): each for name, each in _attention_inputs(attention).items()
        }
        return Problem("attention", inputs | {"v_dim": attention.v_dim})

    def memory_cost(self) -> MemoryCost:
        return MemoryCost(0.0, self.chip["dram_gb_per_s"] * self.chip["dram_utilization"])

    def peak_flops_per_us(self, dtype: DType) -> float:
        lanes = self.chip["cores"] * self.chip["lanes"]
        macs_per_cycle = lanes * dtype.figure(self.chip["mac_per_lane"], 0)
        return float(2e3 * macs_per_cycle * self.chip["tiu_frequency_ghz"])


_BACKENDS = (LibraryBackend, TritonBackend, AscendBackend, TpuBackend)


def backends_of(chip: Chip) -> list[Backend]:
    """Return a chip's backends. The first is the one that costs a network."""
    names = [model.name for model in supported_models(chip)]
    backends: list[Backend] = [each(chip) for each in _BACKENDS if set(each.models) <= set(names)]
    if not backends:
        needed = "; or ".join(" and ".join(each.models) for each in _BACKENDS[1:])
        raise InputError(
            f"the chip {chip.name} has {', '.join(names) or 'no models'}, but a network needs "
            f"the four library models; or {needed}"
        )
    return backends
