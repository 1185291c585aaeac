"""Measures the peak resident memory of a command."""

import subprocess
import sys

# A child's peak starts at its parent's size, so the command gets a small parent of its own.
_PARENT = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def peak_mib(command):
    arguments = [sys.executable, "-c", _PARENT, *command]
    peak = int(subprocess.run(arguments, capture_output=True, check=True).stdout)
    # ru_maxrss is in bytes on macOS, and in KiB on Linux.
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
