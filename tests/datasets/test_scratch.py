"""A killed run neither blocks its folder nor leaves files behind for good."""

import sys
from pathlib import Path

import pytest

from support import files, printed, refusal, run, write

KILLED_RUN = """
    import os, pathlib, sys
    from tilewright.cli.app import main

    original = pathlib.Path.rename

    def rename(source, target):
        if source.match(os.environ["DIE_AT"]):
            os.kill(os.getpid(), 9)
        return original(source, target)

    pathlib.Path.rename = pathlib.Path.replace = rename
    main()
"""
GENERATE = ["generate", "-n", 3, "-o", "cases"]


def kill_at(pattern, *arguments):
    """Run a command until it is about to rename a file that matches the pattern."""
    result = run(
        sys.executable, write("killed.py", KILLED_RUN), *arguments, env={"DIE_AT": pattern}
    )
    assert result.returncode == -9, result.stderr


def hidden_paths():
    return list(Path().rglob(".*"))


@pytest.mark.parametrize("folder_exists", [True, False])
def test_a_batch_that_was_killed_starts_again(folder_exists):
    if folder_exists:
        Path("cases").mkdir()
    kill_at("case-00001", *GENERATE)
    assert hidden_paths()
    printed(*GENERATE)
    printed(*GENERATE[:-1], "whole")
    assert files("cases") == files("whole")
    assert not hidden_paths()


def test_a_move_that_was_killed_is_completed():
    printed("generate", "-n", 4, "--seed", 9, "-o", "cases")
    kill_at("case-00001/manifest.json", *GENERATE, "--overwrite")
    assert "pass --overwrite" in refusal(printed, *GENERATE)
    printed(*GENERATE[:-1], "whole")
    assert files("cases") == files("whole")
    assert not hidden_paths()


def test_the_temporary_of_a_single_file_goes():
    write("cases.csv", "batch,q,k,dtype\n1,2,3,bf16\n")
    command = ["sweep", "softmax", "--cases", "cases.csv", "-o", "rows.csv"]
    kill_at("rows.csv", *command)
    assert hidden_paths()
    printed(*command)
    assert not hidden_paths()
