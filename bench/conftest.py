"""Contests: every contender runs in each round, so that a slow moment slows them all."""

import os
import time

if os.environ.get("BENCH_SIZE") != "small":
    os.environ["POLARS_MAX_THREADS"] = "1"  # before polars loads: a contest is on one thread

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from workloads import SMALL

_lines = []


def paired(ours, theirs):
    """The median of the rounds' ratios, and the standard error of its logarithm."""
    logs = np.log(np.divide(theirs, ours))
    spread = 1.4826 * np.median(np.abs(logs - np.median(logs)))
    return float(np.exp(np.median(logs))), float(1.2533 * spread / np.sqrt(len(logs)))


@pytest.fixture
def contest(benchmark):
    """Times `ours` and `rivals`, each a dict of functions, and returns what each gave last.

    pytest-benchmark's own figures are those of the first of `ours`. What is tracked is how many
    times as fast each of `ours` is as the first rival.
    """

    def run(name, ours, rivals, rows=None, rounds=15, warmup=1):
        ours = ours if isinstance(ours, dict) else {"tilewright": ours}
        contenders, results = ours | rivals, {}
        seconds, (first, *others) = {who: [] for who in contenders}, contenders
        rounds, warmup = (1, 0) if SMALL else (rounds, warmup)

        def timed(*names):
            for who in names:
                results.pop(who, None)
                start = time.perf_counter()
                results[who] = contenders[who]()
                seconds[who].append(time.perf_counter() - start)

        benchmark.group = name
        with threadpool_limits(1):
            options = {"rounds": rounds, "warmup_rounds": warmup, "setup": lambda: timed(*others)}
            benchmark.pedantic(lambda: timed(first), **options)
        seconds = {who: times[-rounds:] for who, times in seconds.items()}
        benchmark.extra_info.update(_record(name, ours, next(iter(rivals)), seconds, rows))
        _lines.extend(_table(name, seconds, rows) if not SMALL else ())
        return {who: results[who] for who in contenders}

    return run


def _record(name, ours, rival, seconds, rows):
    ratios = {who: paired(seconds[who], seconds[rival]) for who in ours}
    about = {"contest": name, "rival": rival, "rows": rows, "small": SMALL}
    return about | {"ratios": ratios, "seconds": {w: np.median(s) for w, s in seconds.items()}}


def _table(name, seconds, rows):
    yield name
    for who, times in seconds.items():
        usual, (ratio, _) = np.median(times), paired(next(iter(seconds.values())), times)
        pace = f"{rows / usual / 1e6:10.2f} M/s" if rows else f"{usual:10.3f} s  "
        yield f"  {who:<34}{pace}{ratio:8.2f}x"


@pytest.fixture
def note():
    """Add a line, such as a size, to the closing summary."""
    return (lambda line: None) if SMALL else _lines.append


def pytest_terminal_summary(terminalreporter):
    if _lines:
        terminalreporter.section("medians, and time as a multiple of the first contender's")
    for line in _lines:
        terminalreporter.line(line)
