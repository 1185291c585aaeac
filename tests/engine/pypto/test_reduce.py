"""`reduce` keeps only the operations on which a command, or a function, fails."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tilewright as tw
from support import DATA, ROOT, printed, refusal, run, write

SOFTMAX = ROOT / "examples/pypto/softmax.py"
FAULTY_DEVICE = """
    import pathlib, sys
    text = pathlib.Path(sys.argv[1], "program.py").read_text()
    sys.exit(3 if all(word in text for word in sys.argv[2:]) else 0)
"""
"""A script that fails on a case if the program has all the words that follow the folder's path."""


class FailsOn:
    """A predicate that fails on a case whose program has some text, and counts its calls."""

    def __init__(self, text):
        self.text = text
        self.calls = 0

    def __call__(self, folder):
        self.calls += 1
        return self.text in (folder / "program.py").read_text()


@pytest.mark.parametrize(
    ("form", "words"), [("today", ["pl.exp("]), ("classic", ["pl.sqrt(", "pl.matmul("])]
)
def test_the_command_keeps_only_the_planted_fault(form, words):
    programs = (
        tw.pypto.KernelGenerator(seed).generate_kernel(num_ops=30, form=form) for seed in range(20)
    )
    faulty = next(p for p in programs if all(word in p.source for word in words))
    faulty.save("case")
    command = [sys.executable, "-S", write("faulty.py", FAULTY_DEVICE), "{}", *words]

    assert f"to {len(words)} operation" in printed("reduce", "case", "-o", "small", "--", *command)
    program = tw.golden.load("small")
    assert program.check()
    assert all(word in Path("small/program.py").read_text() for word in words)
    assert tw.golden.compare("small", program.run())

    passing = [*command, "absent"]
    assert "nothing to reduce" in refusal(printed, "reduce", "case", "-o", "none", "--", *passing)


def test_a_function_can_stand_in_for_the_command(caplog):
    predicate = FailsOn("pl.exp(")
    reduction = tw.pypto.reduce(SOFTMAX, predicate)
    assert "drawn from the seed 0" in caplog.text
    assert reduction.operations_before == 4 * 5  # There are four bands of five operations.
    assert reduction.operations_after == 1
    assert reduction.runs == predicate.calls
    assert not reduction.is_original
    assert not list(Path().iterdir())

    reduction.golden.save("small")
    assert predicate(Path("small"))


def test_the_original_is_kept_if_nothing_else_fails():
    reduction = tw.pypto.reduce(SOFTMAX, FailsOn("BAND"), "out")
    assert reduction.is_original
    assert reduction.operations_after == reduction.operations_before
    assert Path("out/program.py").read_text() == SOFTMAX.read_text()


def test_a_candidate_that_cannot_be_written_is_not_run_or_counted():
    """The second sum has no axes, so no annotation can describe it."""
    text = """
        @pl.jit
        def f(x: pl.Tensor[[8, 8], pl.FP32]):
            a = pl.load(x, [0, 0], [8, 8])
            return pl.exp(pl.add(a, pl.sum(pl.sum(a, 0), 0)))
    """
    predicate = FailsOn("pl.exp(")
    reduction = tw.pypto.reduce(write("p.py", text), predicate)
    assert reduction.operations_after == 1
    assert reduction.runs == predicate.calls


def test_bad_arguments_are_refused_before_anything_runs():
    predicate = FailsOn("pl.")
    assert "takes a PyPTO program" in refusal(tw.pypto.reduce, DATA / "triton/softmax", predicate)
    assert "no such file" in refusal(tw.pypto.reduce, "absent.py", predicate)
    assert "list of words" in refusal(tw.pypto.reduce, SOFTMAX, "./test.sh {}")
    assert "list of words" in refusal(tw.pypto.reduce, SOFTMAX, [])
    assert "above 0" in refusal(tw.pypto.reduce, SOFTMAX, predicate, timeout=0)
    assert "unknown entry" in refusal(tw.pypto.reduce, SOFTMAX, predicate, entry="other")
    write("taken/notes.txt", "These are someone else's.")
    assert "taken" in refusal(tw.pypto.reduce, SOFTMAX, predicate, "taken")
    assert predicate.calls == 0


def test_a_timeout_ends_the_commands_children():
    # The child holds the pipe open, so reading reaches its end only once the child has died.
    os.mkfifo("pipe")
    script = "if [ -e started ]; then exit 0; fi; touch started; sleep 600 > pipe & wait"
    with ThreadPoolExecutor(1) as pool:
        reduction = pool.submit(tw.pypto.reduce, SOFTMAX, ["sh", "-c", script], timeout=1)
        assert run("timeout", "60", "cat", "pipe").returncode == 0
        reduction.result()
