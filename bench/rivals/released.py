"""Runs the released commit as a rival, in a process of its own that waits for each call."""

import functools
import io
import os
import pickle
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

COMMIT = "11353fc"
ROOT = Path(__file__).parents[2]


@functools.cache
def installed():
    """Return a folder that holds the released package, or None if this clone lacks the commit."""
    target = ROOT / "build" / COMMIT
    if not target.exists():
        command = ["git", "-C", ROOT, "archive", COMMIT, "engine", "kernels", "datasets"]
        try:
            archive = subprocess.run(command, capture_output=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError):
            return None
        target.parent.mkdir(exist_ok=True)
        staged = Path(tempfile.mkdtemp(dir=target.parent))
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(staged, filter="data")
        package = (staged / "engine").rename(staged / "tilewright")
        for name in ("kernels", "datasets"):
            (staged / name).rename(package / name)
        try:
            staged.rename(target)
        except OSError:  # Another test process has unpacked the commit in the meantime.
            shutil.rmtree(staged)
    return target


def environment():
    """Return the variables for a process that imports the released package.

    That package cannot load today's numba extension, so the warning about it is silenced.
    """
    paths = os.pathsep.join([str(installed()), str(ROOT / "bench")])
    return {"PYTHONPATH": paths, "PYTHONWARNINGS": "ignore:Numba extension"}


class ReleasedProcess:
    """A child process that has imported the released package."""

    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, "-P", __file__]
        self._process = subprocess.Popen(command, env=os.environ | environment(), **pipes)

    def remote_call(self, factory, *arguments, **options):
        """Build a function in the child with `factory(...)`, and return one that calls it."""
        key = self._exchange((factory, arguments, options))
        return lambda: self._exchange(key)

    def _exchange(self, request):
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def close(self):
        self._process.communicate()


def serve():
    """Answer requests in the child. A tuple builds a function, and an integer calls one."""
    functions = []
    while sys.stdin.buffer.peek():
        request = pickle.load(sys.stdin.buffer)
        if isinstance(request, int):
            reply = functions[request]()
        else:
            factory, arguments, options = request
            functions.append(factory(*arguments, **options))
            reply = len(functions) - 1
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
