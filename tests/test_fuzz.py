"""A damaged file gives a result or an `InputError`, and never a crash or a hang."""

import signal

import pytest

import fuzzing

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
CASES = {"request": 15, "contract": 30}


@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_damaged_files(target):
    outcomes = {fuzzing.attempt(target, number) for number in range(CASES.get(target, 40))}
    assert outcomes == {True, False}
