"""A damaged file gives a result or an `InputError`, and never a crash or a hang."""

import signal

import pytest

import fuzzing

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
CASES = 40
CASES_OF_SLOW_TARGETS = {"request": 15, "contract": 30}


@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_damaged_files(target):
    count = CASES_OF_SLOW_TARGETS.get(target, CASES)
    outcomes = {fuzzing.attempt(target, number) for number in range(count)}
    # If every case were refused, the damage would be too coarse to reach past the parser.
    assert outcomes == {True, False}
