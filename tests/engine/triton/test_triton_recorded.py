"""Kernels whose outputs an H200 wrote."""

import json
import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from oracles.ttir import cases, described, mismatches, seeded_faults
from support import COMMAND, DATA, invoked, printed, recorded, refusal, run

FOLDERS = recorded("triton", "triton")


def finishing(folder):
    return [case for case in cases(folder) if described(case)["expect"] != "assert"]


@pytest.mark.parametrize("folder", FOLDERS)
def test_both_texts_give_the_devices_outputs_within_the_derived_tolerance(folder):
    counts = Counter()
    for case in finishing(folder):
        for text in case.glob("*.ttir"):
            program = tw.golden.load(text)
            assert program.check(), text
            assert not mismatches(case, program.run()), text
            found = tw.golden.compare(program.golden(), case / "outputs.npz")
            assert found, text
            counts.update({name: found.total(name) for name in ("elements", "undecided")})
    assert counts["undecided"] < counts["elements"] / 100


@pytest.mark.parametrize("folder", FOLDERS)
def test_hoppers_products_are_bit_equal(folder):
    for case in (case for case in cases(folder) if case.name.startswith("dot_")):
        device = np.load(case / "outputs.npz")
        for name, found in tw.golden.load(case).run(dot="hopper").items():
            assert np.array_equal(found, device[name].view(found.dtype), equal_nan=True), case


@pytest.mark.parametrize("folder", FOLDERS)
def test_seeded_faults_are_rejected(folder):
    chance = random.Random(0)
    found = [each for case in finishing(folder) for each in seeded_faults(case, chance)]
    print(Counter(found))
    assert len(found) >= 20
    assert sum(is_rejected for _, is_rejected in found) >= 0.9 * len(found)


def test_from_a_case_folder_to_a_verdict_and_back():
    case = DATA / "triton/softmax"
    printed("golden", case, "-o", "g")
    assert not mismatches(case, np.load("g/outputs.npz"))
    assert invoked("compare", "g", case / "outputs.npz")[0] == 0
    assert not mismatches(case, tw.golden.load("g").run())
    (name, device), *_ = np.load(case / "outputs.npz").items()
    np.savez("wrong.npz", **{name: device * np.float32(1.01)})
    status, text = invoked("compare", "g", "wrong.npz", "--json")
    assert (status, json.loads(text)["verdict"]) == (1, "mismatch")


def test_the_newer_text_in_place_of_the_older():
    shutil.copytree(DATA / "triton/descriptor_reduce", case := Path("case"))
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


def test_a_case_whose_text_is_empty():
    shutil.copytree(DATA / "triton/softmax", case := Path("case"))
    (case / "kernel.ttir").write_text("")
    assert "kernel.ttir: there is no tt.func" in refusal(printed, "golden", case, "-o", "g")
