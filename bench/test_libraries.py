"""Times ten operations of two kernel libraries under `emulate_cuda` and in Triton's interpreter."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median

import pytest

pytest.importorskip("liger_kernel")
pytest.importorskip("fla")

SCRIPT = Path(__file__).with_name("library_operations.py")
WAYS = ("tilewright", "without the sanitizer", "Triton's interpreter")
ROUNDS = 3


class Server:
    """A process that runs the operations in one way."""

    def __init__(self, way, exits):
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        child = subprocess.Popen([sys.executable, SCRIPT, way], env=environment, **pipes)
        self._child = exits.enter_context(child)
        self.operations = json.loads(child.stdout.readline())

    def run(self, operation):
        """Return the seconds that one call takes, and the norms of its results."""
        start = time.perf_counter()
        print(operation, file=self._child.stdin, flush=True)
        norms = json.loads(self._child.stdout.readline())
        return time.perf_counter() - start, norms


@pytest.mark.study
@pytest.mark.integration
def test_library_operations(note):
    speedups = []
    overheads = []
    with ExitStack() as exits:
        servers = [Server(way, exits) for way in WAYS]
        note(f"Seconds after the first call: {'; '.join(WAYS)}")
        for operation in servers[0].operations:
            *ours, theirs = [server.run(operation)[1] for server in servers]
            assert ours[0] == ours[1] == pytest.approx(theirs, rel=5e-3, abs=1e-5), operation
            rounds = [[server.run(operation)[0] for server in servers] for _ in range(ROUNDS)]
            checked, unchecked, interpreted = map(median, zip(*rounds, strict=True))
            speedups.append(interpreted / checked)
            overheads.append(checked / unchecked)
            times = f"{checked:8.3f}{unchecked:8.3f}{interpreted:8.2f}"
            note(f"  {operation:<22}{times}{speedups[-1]:8.0f}x")
    note(f"The geometric mean of the speed-ups is {geometric_mean(speedups):.0f}.")
    note(f"The sanitizer costs {geometric_mean(overheads):.2f}x, at most {max(overheads):.2f}x.")
