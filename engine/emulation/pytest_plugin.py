"""The pytest plug-in. It does nothing, and imports nothing more, without a `--tilewright` flag."""

import contextlib
import os
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tilewright.emulation.emulator import Emulator

_OPTIONS: dict[str, dict[str, Any]] = {
    "strict": {
        "action": "store_true",
        "help": "Fail a test in which the sanitizer finds a fault, instead of warning.",
    },
    "ignore": {
        "action": "append",
        "metavar": "CODE",
        "help": "Drop the sanitizer's findings of this code. all turns the sanitizer off.",
    },
    "config": {
        "metavar": "N|all",
        "help": "Run this config of each autotuner (default: 0), or run all and compare them.",
    },
    "bounds": {
        "metavar": "storage|tensor",
        "help": "Keep each access within its argument's storage (the default), or its own bytes.",
    },
    "dot": {
        "metavar": "fast|hopper",
        "help": "Round each matrix product once (the default), or give an H100's bits.",
    },
    "max_passes": {
        "type": int,
        "metavar": "N",
        "help": "Stop a program instance after this many loop iterations (default: 250,000).",
    },
    "save": {"metavar": "DIR", "help": "Save each distinct launch here, as a case folder."},
    "overwrite": {
        "action": "store_true",
        "help": "Let --tilewright-save replace the cases that it wrote before.",
    },
}
"""The arguments of `emulate_cuda`. Each has a flag, such as `--tilewright-strict`."""
_MARKER = "tilewright_ignore"
_WORKER_OUTPUT = "tilewright"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tilewright", "running Triton kernels on the CPU")
    group.addoption(
        "--tilewright",
        action="store_true",
        help="Run code for a CUDA GPU on the CPU, and check every Triton launch for faults.",
    )
    for name, settings in _OPTIONS.items():
        group.addoption(f"--tilewright-{name.replace('_', '-')}", default=None, **settings)


def pytest_configure(config: pytest.Config) -> None:
    description = "drop the sanitizer's findings of these codes in this test."
    config.addinivalue_line("markers", f"{_MARKER}(*codes): {description}")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Start emulating before any `conftest.py`, which may import a library that asks for a GPU."""
    parsed = vars(early_config.known_args_namespace)
    options: dict[str, Any] = {name: parsed.get(f"tilewright_{name}") for name in _OPTIONS}
    options = {name: value for name, value in options.items() if value is not None}
    if not (parsed.get("tilewright") or options):
        return

    from tilewright.datasets.errors import InputError
    from tilewright.emulation.api import open_emulator

    if "save" in options and "PYTEST_XDIST_WORKER" in os.environ:
        options["save"] = Path(options["save"], os.environ["PYTEST_XDIST_WORKER"])
    elif parsed.get("numprocesses"):
        options.pop("save", None)
    exits = contextlib.ExitStack()
    early_config.add_cleanup(exits.close)
    try:
        emulator = exits.enter_context(open_emulator(**options))
    except InputError as error:
        raise pytest.UsageError(f"--tilewright: {error}") from None
    early_config.pluginmanager.register(_EmulatingRun(emulator))


class _EmulatingRun:
    """The hooks of a run that emulates CUDA."""

    def __init__(self, emulator: "Emulator") -> None:
        self._emulator = emulator

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        codes = [code for marker in item.iter_markers(_MARKER) for code in marker.args]
        self._emulator.ignore_also(codes)
        return (yield)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Add the record of a pytest-xdist worker."""
        from tilewright.emulation.summary import merge_plain_data

        if data := getattr(node, "workeroutput", {}).get(_WORKER_OUTPUT):
            merge_plain_data(self._emulator.emulation, data)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        from tilewright.emulation.summary import to_plain_data

        emulation = self._emulator.emulation
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput[_WORKER_OUTPUT] = to_plain_data(emulation)
        # The code under test may have caught the failure that a finding raised.
        if self._emulator.options.strict and emulation.findings and not session.exitstatus:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("tilewright")
        terminalreporter.line(str(self._emulator.emulation))
