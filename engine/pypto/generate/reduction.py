"""Reduces a failing PyPTO program to the few operations that still make it fail."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tilewright.cases.case_file import read_case_file
from tilewright.cases.folder import golden_files
from tilewright.cases.golden import Golden
from tilewright.core.yaml_tree import read_document
from tilewright.datasets.errors import InputError, first_line, quote, reading, warn
from tilewright.datasets.staging import check_folder
from tilewright.datasets.text import require_file, user_path
from tilewright.ir.ops import Op
from tilewright.kernels.arithmetic import cdiv
from tilewright.pypto.generate.subprograms import Subprograms
from tilewright.pypto.program import PROGRAM_FILE, PyptoProgram
from tilewright.pypto.source import SourceFile

_MAX_TIMEOUT_SECONDS = 1e6
"""A longer timeout, such as infinity, would overflow the system's timer."""

Predicate = Callable[[Path], bool]
Subset = tuple[Op, ...]


@dataclass(frozen=True)
class Reduction:
    """The outcome of `reduce`.

    Attributes:
        golden: The smallest case that still fails. Its `save` writes the program too.
        operations_before: How many operations the program has once its loops are unrolled, not
            counting loads, stores, moves and constants.
        operations_after: How many of those the smallest case has.
        runs: How many times the command was run.
        is_original: Whether `golden` is of the original source, because no rewritten program
            failed in the same way.
    """

    golden: Golden
    operations_before: int
    operations_after: int
    runs: int
    is_original: bool


def reduce(
    source: str | os.PathLike[str],
    command: Sequence[str | os.PathLike[str]] | Predicate,
    out: str | os.PathLike[str] | None = None,
    *,
    entry: str | None = None,
    timeout: float = 600,
    overwrite: bool = False,
) -> Reduction:
    """Remove operations from a PyPTO program for as long as a command still fails on it.

    Each candidate is written to a temporary case folder, with its own inputs and golden. It is kept
    only if the command ends as it did on the whole program: with the same exit status, or again
    with a timeout.

    Args:
        source: A case folder, or a `.py` file. Without stored inputs, those of the seed 0 are used.
        command: The words of a command, which is run without a shell. The candidate's path replaces
            `{}`, or else is added as the last word. It is also in `$TILEWRIGHT_CASE`. This may
            instead be a function that takes the path, and returns true if the candidate fails.
        out: A folder in which to save the smallest case.
        entry: The function to run, where the file has several.
        timeout: The seconds after which one run of a command is stopped. A function has no limit.
        overwrite: Replace what tilewright wrote to `out` before.

    Returns:
        The smallest case that still fails, with counts of the operations and the runs.

    Raises:
        InputError: The program cannot run or has over 4,000 operations, the command cannot start
            or does not fail on the whole program, or `out` is in use.
    """
    program = _load(source, entry)
    if not timeout > 0:
        raise InputError(f"--timeout must be above 0 seconds, not {timeout:g}")
    test = _FailureTest(command, min(timeout, _MAX_TIMEOUT_SECONDS))
    if out is not None:
        check_folder(user_path(out), overwrite, golden_files)

    if program.inputs_path:
        golden = program.golden()
    else:
        warn(f"{program.source.file} has no stored inputs, so they are drawn from the seed 0.")
        golden = program.golden(seed=0)

    reduction = _search(Subprograms(program, golden), golden, test)
    if out is not None:
        reduction.golden.save(out, overwrite)
    return reduction


def _load(source: str | os.PathLike[str], entry: str | None) -> PyptoProgram:
    """Return the PyPTO program in a case folder or a file, and refuse any other kind."""
    path = user_path(source)
    with reading(path):
        if path.is_dir():
            path = path / PROGRAM_FILE
        elif not path.exists():
            require_file(path)
        if path.suffix.lower() != ".py" or not path.is_file():
            raise InputError(
                f"{source}: reduce takes a PyPTO program, which is a .py file "
                f"or a case folder with a {PROGRAM_FILE}"
            )

    def case_file(name: str) -> Path | None:
        file = path.with_name(name)
        return file if path.name == PROGRAM_FILE and file.exists() else None

    case = read_case_file(case_file("case.json"))
    program = PyptoProgram(SourceFile(read_document(path), str(path), path), case, entry, sizes={})
    program.inputs_path = case_file("inputs.npz")
    return program


class _FailureTest:
    """The user's command or function, and a count of its runs."""

    def __init__(
        self, command: Sequence[str | os.PathLike[str]] | Predicate, timeout: float
    ) -> None:
        is_word_list = isinstance(command, list | tuple) and len(command) > 0
        if not is_word_list and not callable(command):
            raise InputError(
                "the command must be a list of words, such as ['./test.sh', '{}'], "
                f"or a function, not {quote(command)}"
            )
        self._command = command
        self._timeout = timeout
        self.runs = 0

    def outcome(self, golden: Golden, folder: Path) -> int | str:
        """Save a case in `folder` and test it. Return the exit status, or "timeout"; 0 passes."""
        shutil.rmtree(folder, ignore_errors=True)
        golden.save(folder)
        self.runs += 1
        if callable(self._command):
            return 1 if self._command(folder) else 0
        return _run_command([str(word) for word in self._command], folder, self._timeout)


def _run_command(words: Sequence[str], folder: Path, timeout: float) -> int | str:
    """Run a command silently on a case folder, and return its exit status or "timeout"."""
    if any("{}" in word for word in words):
        words = [word.replace("{}", str(folder)) for word in words]
    else:
        words = [*words, str(folder)]
    try:
        process = subprocess.Popen(
            words,
            env=os.environ | {"TILEWRIGHT_CASE": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise InputError(f"cannot run {words[0]}: {first_line(error)}") from None
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return "timeout"
    finally:
        if process.poll() is None:  # The command has timed out, or the user has pressed Ctrl-C.
            _kill_with_children(process)


def _kill_with_children(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], check=False)
    else:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _search(subprograms: Subprograms, original: Golden, test: _FailureTest) -> Reduction:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "case")
        failure = test.outcome(original, folder)
        if failure == 0:
            raise InputError(
                "the command passes on the whole program, so there is nothing to reduce"
            )

        @cache
        def still_fails(subset: Subset) -> bool:
            candidate = subprograms.golden(subset)
            return candidate is not None and test.outcome(candidate, folder) == failure

        subset = _minimise(tuple(subprograms.ops), still_fails)
        # If nothing could be removed, the rewritten program has not been tested yet.
        reduced = subprograms.golden(subset) if subset and still_fails(subset) else None

    return Reduction(
        golden=reduced or original,
        operations_before=len(subprograms.ops),
        operations_after=len(subset),
        runs=test.runs,
        is_original=reduced is None,
    )


def _minimise(ops: Subset, still_fails: Callable[[Subset], bool]) -> Subset:
    """Return a subset that fails but passes without any one of its ops, by delta debugging.

    The ops are split into chunks, and each chunk is tried alone and then left out. If no such
    subset fails, the chunks are halved.
    """
    chunk_count = 2
    while len(ops) > 1:
        size = cdiv(len(ops), chunk_count)
        starts = range(0, len(ops), size)
        chunks = (ops[start : start + size] for start in starts)
        complements = (ops[:start] + ops[start + size :] for start in starts)
        if failing := next(filter(still_fails, chunks), None):
            ops = failing
            chunk_count = 2
        elif failing := next(filter(still_fails, complements), None):
            ops = failing
            chunk_count = max(chunk_count - 1, 2)
        elif size == 1:
            break
        else:
            chunk_count *= 2
    return ops
