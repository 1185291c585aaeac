"""Runs a launch again with its suspects varied, and reports those that an output depends on."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tilewright.datasets.errors import InputError
from tilewright.ir.ops import Op
from tilewright.numerics.formats import FORMATS, Format
from tilewright.triton.buffers import NamedBuffer, base_address
from tilewright.triton.effects import Launch
from tilewright.triton.sanitizer.suspects import Suspects

Rerun = Callable[[Sequence[NamedBuffer], Suspects], Launch]
"""A function that runs the same launch on some buffers, without the sanitizer."""


class _Consequence(NamedTuple):
    """How a rerun differed from the first run."""

    text: str
    address: str | None = None
    instances: Sequence[int] = ()


class Reruns:
    """The experiments on one finished launch."""

    def __init__(self, launch: Launch, rerun: Rerun, elements: dict[int, Format]) -> None:
        """`elements` has the format of each buffer that an argument points to, by its number."""
        self._launch = launch
        self._rerun = rerun
        self._elements = elements

    def report_overflow(self) -> None:
        """Make a finding if the launch goes otherwise when its offsets have 64 bits."""
        suspects = Suspects(varied=self._noted("overflow"))
        consequence = self._try(suspects) if suspects.varied else None
        wraps = [(op, each) for op, each in suspects.noted.items() if each.code == "overflow"]
        if consequence and wraps:
            op, suspicion = wraps[0]
            message = f"{suspicion.reason}. With 64 bits, {consequence.text}"
            instances = [suspicion.instance, *consequence.instances]
            self._launch.log.find(op, "overflow", message, instances, consequence.address)

    def report_undefined(self) -> list[Op]:
        """Make a finding for each op whose undefined lanes reach an output, and return the ops."""
        noted = self._noted("undefined")
        together = self._try(Suspects(varied=noted)) if noted else None
        if together is None:
            return []
        alone = {op: self._try(Suspects(varied=[op])) for op in noted} if len(noted) > 1 else {}
        guilty = {op: each for op, each in alone.items() if each} or {noted[0]: together}
        for op, consequence in guilty.items():
            suspicion = self._launch.suspects.noted[op]
            message = f"{suspicion.reason}. With another value there, {consequence.text}"
            instances = [suspicion.instance, *consequence.instances]
            self._launch.log.find(op, "undefined", message, instances, consequence.address)
        return list(guilty)

    def _noted(self, code: str) -> list[Op]:
        if code in self._launch.log.ignored:
            return []
        return [op for op, each in self._launch.suspects.noted.items() if each.code == code]

    def _try(self, suspects: Suspects) -> _Consequence | None:
        memory = self._launch.memory
        written = memory.written_buffers
        try:
            other = self._rerun(memory.initial_buffers(), suspects).memory
        except InputError as error:
            return _Consequence(f"the launch fails: {str(error).rpartition(': ')[2]}")
        try:
            # The rerun shares the buffers that the first run did not write.
            for buffer in sorted(other.written_buffers - written):
                name = other.element_name(base_address(buffer), self._element(buffer))
                return _Consequence(f"the buffer at {name} is written", name)
            for buffer in sorted(written):
                differs = memory.buffer_bytes(buffer) != other.buffer_bytes(buffer)
                if differs.any():
                    return self._changed_element(buffer, int(np.argmax(differs)))
            return None
        finally:
            other.undo()

    def _changed_element(self, buffer: int, byte_offset: int) -> _Consequence:
        memory = self._launch.memory
        element = self._element(buffer)
        offset = byte_offset // element.code_dtype.itemsize
        name = memory.element_name(base_address(buffer) + byte_offset, element)
        races = self._launch.races
        writers = races.last_writers(buffer, offset, element) if races else []
        return _Consequence(f"{name} changes", name, writers)

    def _element(self, buffer: int) -> Format:
        return self._elements.get(buffer, FORMATS["int8"])
