"""Saves each distinct launch of an emulation as a case folder with its golden."""

import contextlib
import os
from typing import Any

from tilewright.datasets.errors import InputError, capture_warnings
from tilewright.datasets.text import PathLike, user_path
from tilewright.emulation.summary import Emulation, add_notice
from tilewright.triton.host_launch import HostLaunch


class Capture:
    """A folder of cases that is being written. It appears at its path when it is closed."""

    def __init__(self, folder: PathLike, overwrite: bool, emulation: Emulation) -> None:
        # These modules need Parquet, which is slow to import and of no use without a capture.
        from tilewright.cases import batches, index

        self._index = index
        self._max_cases = batches.MAX_CASES
        self._emulation = emulation
        self._exits = contextlib.ExitStack()
        destination = batches.CaseDestination(user_path(folder).absolute(), overwrite)
        self._staging = user_path(str(self._exits.enter_context(destination.open())))
        self._seen: set[tuple[Any, ...]] = set()
        self._rows: list[dict[str, Any]] = []

    def add(self, prepared: HostLaunch) -> None:
        """Save a launch that is about to run, unless one like it has been saved."""
        key = _launch_key(prepared)
        if key in self._seen:
            return
        self._seen.add(key)
        name = prepared.compiled.specialisation.name
        try:
            if len(self._rows) == self._max_cases:
                raise InputError(f"a folder holds at most {self._max_cases:,} cases")
            # The launch itself prints, and reports what the sanitizer finds.
            with capture_warnings(), contextlib.redirect_stdout(None):
                golden = prepared.golden()
        except InputError as error:
            add_notice(self._emulation, f"A launch of {name} was not saved: {error}")
            return

        case = self._index.case_name(len(self._rows))
        (self._staging / case).mkdir()
        manifest = golden.write_into(self._staging / case)
        row = {
            "case": case,
            "kernel": name,
            "source": prepared.kernel.source,
            "grid": list(prepared.options.grid),
            "test": os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0],
        }
        self._rows.append(row | self._index.golden_columns(golden, manifest, with_tensors=False))
        self._emulation.saved += 1

    def close(self) -> None:
        with self._exits:
            if self._rows:
                index = self._index.build_index(self._rows, {})
                self._index.write_index(self._staging / self._index.INDEX_FILE, index)


def _launch_key(prepared: HostLaunch) -> tuple[Any, ...]:
    """Return what makes a launch distinct, which is everything except the tensors' contents."""
    layouts = [(each.array.shape, each.array.strides) for each in prepared.tensors.values()]
    buffers = [prepared.host.numbers[name] for name in prepared.tensors]
    sharing = [buffers.index(number) for number in buffers]
    arguments = prepared.compiled.arguments.items()
    scalars = [repr(value) for name, value in arguments if name not in prepared.tensors]
    return prepared.compiled.specialisation, prepared.options.grid, *layouts, *sharing, *scalars
