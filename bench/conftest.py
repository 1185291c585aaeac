"""The `contest` fixture, which times tilewright against its rivals, and the closing summary.

Every contender runs in each round, so that a slow moment of the machine slows them all.
"""

import os
import time
from typing import NamedTuple

if os.environ.get("BENCH_SIZE") != "small":
    # A contest runs on one thread, and polars reads this setting only when it is imported.
    os.environ["POLARS_MAX_THREADS"] = "1"

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from workloads import SMALL

_SIGMA_PER_MEDIAN_DEVIATION = 1.4826
_MEDIAN_ERROR_PER_MEAN_ERROR = 1.2533
"""Both factors are those of a normal distribution."""

_summary_lines = []


class Speedup(NamedTuple):
    """How many times as fast one contender is as another."""

    ratio: float
    """The median of the rounds' ratios."""
    error: float
    """The standard error of the ratio's logarithm."""


def speedup(our_seconds, their_seconds):
    logs = np.log(np.divide(their_seconds, our_seconds))
    sigma = _SIGMA_PER_MEDIAN_DEVIATION * np.median(np.abs(logs - np.median(logs)))
    error = _MEDIAN_ERROR_PER_MEAN_ERROR * sigma / np.sqrt(len(logs))
    return Speedup(ratio=float(np.exp(np.median(logs))), error=float(error))


@pytest.fixture
def contest(benchmark):
    """A function that times `ours` against `rivals`, and returns each contender's last result.

    Both are dicts of functions by name, but `ours` may also be a single function. `rows` is the
    number of rows that one call handles. The tracked figure is how many times as fast each of
    `ours` is as the first rival. pytest-benchmark's own figures are those of the first of `ours`.
    """

    def run(name, ours, rivals, rows=None, rounds=15, warmup=1):
        if not isinstance(ours, dict):
            ours = {"tilewright": ours}
        if SMALL:
            rounds = 1
            warmup = 0
        contenders = ours | rivals
        first, *others = contenders
        results = {}
        seconds = {contender: [] for contender in contenders}

        def time_each(*names):
            for contender in names:
                results.pop(contender, None)  # The last result is freed before the clock starts.
                start = time.perf_counter()
                results[contender] = contenders[contender]()
                seconds[contender].append(time.perf_counter() - start)

        benchmark.group = name
        with threadpool_limits(1):
            benchmark.pedantic(
                lambda: time_each(first),
                setup=lambda: time_each(*others),
                rounds=rounds,
                warmup_rounds=warmup,
            )
        measured = {contender: times[-rounds:] for contender, times in seconds.items()}
        benchmark.extra_info.update(_record(name, ours, next(iter(rivals)), measured, rows))
        if not SMALL:
            _summary_lines.extend(_summary(name, measured, rows))
        return {contender: results[contender] for contender in contenders}

    return run


def _record(name, ours, rival, seconds, rows):
    """Return what is saved of a contest for `track.py` to read."""
    return {
        "contest": name,
        "rival": rival,
        "rows": rows,
        "small": SMALL,
        "ratios": {contender: speedup(seconds[contender], seconds[rival]) for contender in ours},
        "seconds": {contender: np.median(times) for contender, times in seconds.items()},
    }


def _summary(name, seconds, rows):
    yield name
    first_times = next(iter(seconds.values()))
    for contender, times in seconds.items():
        median = np.median(times)
        pace = f"{rows / median / 1e6:10.2f} M/s" if rows else f"{median:10.3f} s  "
        yield f"  {contender:<34}{pace}{speedup(first_times, times).ratio:8.2f}x"


@pytest.fixture
def note():
    """A function that adds a line, such as a size, to the closing summary of a full-size run."""
    return (lambda line: None) if SMALL else _summary_lines.append


def pytest_terminal_summary(terminalreporter):
    if _summary_lines:
        terminalreporter.section("medians, and time as a multiple of the first contender's")
    for line in _summary_lines:
        terminalreporter.line(line)
