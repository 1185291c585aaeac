"""Compares the results that two configs of an autotuner give for the same inputs.

Two results agree if their tolerances overlap, so a different order of summation is no finding.
"""

from typing import Any

import numpy as np

from tilewright.core.text_layout import plural
from tilewright.datasets.arrays import Array
from tilewright.ir.operation import interval_of, values_of
from tilewright.numerics.formats import Format
from tilewright.triton.buffers import base_address
from tilewright.triton.effects import Launch
from tilewright.triton.host_launch import HostLaunch
from tilewright.triton.memory import Memory
from tilewright.triton.sanitizer.findings import Finding


class ConfigRun:
    """The results of one launch under one config."""

    def __init__(self, config: Any) -> None:
        self._config = _config_text(config)

    def record(self, prepared: HostLaunch, launch: Launch) -> None:
        """Keep a launch's outputs with their tolerances, before its arguments are restored."""
        self._launch = launch
        self._source = prepared.kernel.source
        self._elements: dict[int, Format] = prepared.kernel.buffer_elements(prepared.values)
        self._outputs = {
            buffer: launch.memory.read_buffer(buffer, self._elements[buffer])
            for buffer in launch.memory.written_buffers & self._elements.keys()
        }
        self._initial = launch.memory.initial_buffers()

    def failure_of(self, config: Any, failure: Exception) -> Finding:
        """Return the finding that another config has failed where this one did not."""
        return Finding(
            "config", self._source, f"the config ({_config_text(config)}) fails: {failure}"
        )

    def findings(self, first: "ConfigRun") -> list[Finding]:
        """Return the sanitizer's findings under this config, and any difference from the first."""
        findings = [
            finding._replace(message=f"under the config ({self._config}), {finding.message}")
            for finding in self._launch.log.findings.values()
        ]
        for buffer in sorted(self._outputs.keys() | first._outputs.keys()):
            ours = self._output(buffer)
            theirs = first._output(buffer)
            differs = _disagree(ours, theirs)
            if differs.any():
                return [*findings, self._difference(first, buffer, differs)]
        return findings

    def _output(self, buffer: int) -> Any:
        if buffer in self._outputs:
            return self._outputs[buffer]
        return Memory([self._initial[buffer - 1]]).read_buffer(1, self._elements[buffer])

    def _difference(self, first: "ConfigRun", buffer: int, differs: Array) -> Finding:
        memory = self._launch.memory
        element = self._elements[buffer]
        offset = int(differs.argmax())
        address = base_address(buffer) + offset * element.code_dtype.itemsize
        name = memory.element_name(address, element)
        ours, theirs = (values_of(run._output(buffer))[offset] for run in (self, first))
        message = (
            f"{name} is {theirs:.9g} under the config ({first._config}), but {ours:.9g} under "
            f"({self._config}); the buffers differ in {plural(int(differs.sum()), 'element')}"
        )
        races = self._launch.races
        writers = races.last_writers(buffer, offset, element) if races else []
        programs = tuple(map(self._launch.log.program_id, writers))
        return Finding("config", self._source, message, programs, name)


def _config_text(config: Any) -> str:
    settings = config.kwargs | {"num_warps": config.num_warps, "num_stages": config.num_stages}
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def _disagree(a: Any, b: Any) -> Array:
    """Mark the elements for which no value is within both tolerances."""
    left = interval_of(a)
    right = interval_of(b)
    is_inexact = left.inexact | right.inexact
    overlaps = (left.low <= right.high) & (right.low <= left.high) & is_inexact
    is_equal = (values_of(a) == values_of(b)) | (np.isnan(values_of(a)) & np.isnan(values_of(b)))
    return ~(is_equal | overlaps | left.unbounded | right.unbounded)  # type: ignore[no-any-return]
