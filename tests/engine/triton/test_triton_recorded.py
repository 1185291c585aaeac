"""Kernels that are checked against the outputs that an H200 gave for them."""

import json
import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from oracles.ttir import case_folders, mismatches, read_case_json, seeded_faults
from support import COMMAND, DATA, invoked, printed, recorded, refusal, run

FOLDERS = recorded("triton", "triton")


def finishing_cases(folder):
    """Return the cases that are not meant to fail an assertion."""
    return [case for case in case_folders(folder) if read_case_json(case)["expect"] != "assert"]


@pytest.mark.parametrize("folder", FOLDERS)
def test_both_texts_give_the_devices_outputs_within_the_derived_tolerance(folder):
    counts = Counter()
    for case in finishing_cases(folder):
        for text in case.glob("*.ttir"):
            program = tw.golden.load(text)
            assert program.check(), text
            assert not mismatches(case, program.run()), text
            comparison = tw.golden.compare(program.golden(), case / "outputs.npz")
            assert comparison, text
            counts.update({name: comparison.total(name) for name in ("elements", "undecided")})
    assert counts["undecided"] < counts["elements"] / 100


@pytest.mark.parametrize("folder", FOLDERS)
def test_hoppers_products_are_bit_equal(folder):
    for case in sorted(folder.glob("dot_*")):
        device = np.load(case / "outputs.npz")
        for name, output in tw.golden.load(case).run(dot="hopper").items():
            assert np.array_equal(output, device[name].view(output.dtype), equal_nan=True), case


@pytest.mark.parametrize("folder", FOLDERS)
def test_seeded_faults_are_rejected(folder):
    rng = random.Random(0)
    faults = [fault for case in finishing_cases(folder) for fault in seeded_faults(case, rng)]
    print(Counter(faults))
    assert len(faults) >= 20
    assert sum(is_rejected for _, is_rejected in faults) >= 0.9 * len(faults)


def test_from_a_case_folder_to_a_verdict_and_back():
    case = DATA / "triton/softmax"
    printed("golden", case, "-o", "g")
    assert not mismatches(case, np.load("g/outputs.npz"))
    assert invoked("compare", "g", case / "outputs.npz")[0] == 0
    assert not mismatches(case, tw.golden.load("g").run())
    name, device = next(iter(np.load(case / "outputs.npz").items()))
    np.savez("wrong.npz", **{name: device * np.float32(1.01)})
    status, text = invoked("compare", "g", "wrong.npz", "--json")
    assert status == 1
    assert json.loads(text)["verdict"] == "mismatch"


def test_triton_3_9_text_runs_with_a_case_recorded_for_3_6():
    case = Path("case")
    shutil.copytree(DATA / "triton/descriptor_reduce", case)
    (case / "kernel-3.9.ttir").replace(case / "kernel.ttir")
    printed("golden", case, "-o", "g")
    assert not mismatches(case, np.load("g/outputs.npz"))


def test_prints_and_assertions():
    case = DATA / "triton/print_values"
    lines = printed("golden", case, "-o", "g").splitlines()
    assert set((case / "stdout.txt").read_text().splitlines()) <= set(lines)
    failed = run(*COMMAND, "golden", DATA / "triton/assert_fails", "-o", "f")
    assert failed.returncode == 1
    assert "program (1, 0, 0), lane [5]: index out of range" in failed.stderr
    assert "Traceback" not in failed.stderr
    assert not Path("f").exists()


def test_a_case_whose_text_is_empty_is_refused():
    case = Path("case")
    shutil.copytree(DATA / "triton/softmax", case)
    (case / "kernel.ttir").write_text("")
    assert "kernel.ttir: there is no tt.func" in refusal(printed, "golden", case, "-o", "g")
