"""Runs each contender, and ends with each rival's time as a ratio of tilewright's."""

import os
from collections import defaultdict

os.environ["POLARS_MAX_THREADS"] = "1"  # before polars loads: every contest is on one thread

import pyarrow as pa
import pytest

pa.set_cpu_count(1)
OURS = "tilewright"
_seconds = defaultdict(dict)
_notes = []


@pytest.fixture
def contest(benchmark):
    """Time one contender in a named contest. The best of the rounds counts."""

    def run(name, contender, function, rows=None, rounds=15, warmup=1):
        benchmark.group, benchmark.name = name, contender
        benchmark.extra_info.update(contender=contender, rows=rows)
        result = benchmark.pedantic(function, rounds=rounds, warmup_rounds=warmup)
        if benchmark.stats:
            _seconds[name][contender] = benchmark.stats["min"], rows
        return result

    return run


@pytest.fixture
def note():
    """Add a line, such as a size, to the closing summary."""
    return _notes.append


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("time as a multiple of tilewright's")
    for name, contenders in _seconds.items():
        terminalreporter.line(name)
        for contender, (seconds, rows) in contenders.items():
            pace = f"{rows / seconds / 1e6:8.2f} M rows/s" if rows else f"{seconds:8.2f} s       "
            ratio = f"{seconds / contenders[OURS][0]:7.2f}x" if OURS in contenders else ""
            terminalreporter.line(f"  {contender:<34}{pace}{ratio}")
    for line in _notes:
        terminalreporter.line(line)
