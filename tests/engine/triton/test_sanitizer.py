"""The sanitizer in goldens, the idioms that it must let pass, and estimated tolerances."""

import numpy as np
import pytest

import tilewright as tw
from oracles.ttir import case_folders, read_case_json
from support import recorded

triton = pytest.importorskip("triton")
tl = triton.language


def golden_of(kernel, grid, *arguments, **options):
    return tw.golden.from_triton(kernel, **options).golden[grid](*arguments)


@pytest.mark.parametrize("folder", recorded("triton", "triton"))
def test_the_kernels_that_ran_on_a_gpu_get_no_false_finding(folder):
    flagged = []
    for case in case_folders(folder):
        if read_case_json(case)["expect"] != "assert":
            warnings = " ".join(tw.golden.load(case).golden().metadata["warnings"])
            codes = ("race", "collision", "barrier", "overflow", "hint", "launch")
            flagged += [(case.name, code) for code in codes if f"[{code}]" in warnings]
    assert flagged == []


def test_an_output_that_depends_on_an_undefined_lane_is_undecided():
    @triton.jit
    def total(x, out, n):
        i = tl.arange(0, 8)
        tl.store(out, tl.sum(tl.load(x + i, mask=i < n)))

    arguments = np.ones(8, "float32"), np.zeros(1, "float32")
    five = np.array([5], "float32")
    golden = golden_of(total, (1,), *arguments, 5)
    assert "[undefined]" in golden.metadata["warnings"][0]
    assert tw.golden.compare(golden, five).verdict == "undecided"
    assert tw.golden.compare(golden_of(total, (1,), *arguments, 5, ignore="undefined"), five)
    assert not golden_of(total, (1,), *arguments, 8).metadata["warnings"]


@triton.jit
def multiplies_undefined_lanes_by_zero(x, out):
    i = tl.arange(0, 256)
    tl.store(out, tl.sum(tl.load(x + i, mask=i < 5) * tl.load(x + i, mask=i < 5, other=0.0)))


@triton.jit
def hashes_an_index(x, out):
    i = tl.arange(0, 256)
    tl.store(out + i, tl.load(x + ((i * 1640531527) & 255)))


@triton.jit
def wraps_only_in_masked_lanes(x, out):
    i = tl.arange(0, 256)
    tl.store(out + i, tl.load(x + i * 2**28, mask=i < 1, other=0.0))


@triton.jit
def reads_back_its_own_lanes(x, out):
    i = tl.arange(0, 256)
    tl.store(x + i, tl.load(x + i) + 1)
    tl.store(out + i, tl.load(x + i))


@triton.jit
def hints_at_a_wrapped_tail(x, out):
    i = tl.arange(0, 256)
    wrapped = tl.max_contiguous(tl.multiple_of(i % 200, 256), 256)
    tl.store(out + i, tl.load(x + wrapped), mask=i < 200)


@pytest.mark.parametrize(
    "kernel",
    [
        multiplies_undefined_lanes_by_zero,
        hashes_an_index,
        wraps_only_in_masked_lanes,
        reads_back_its_own_lanes,
        hints_at_a_wrapped_tail,
    ],
    ids=lambda kernel: kernel.__name__,
)
def test_a_harmless_idiom_is_no_finding(kernel):
    x = np.arange(1, 257, dtype="float32")
    assert golden_of(kernel, (1,), x, np.zeros_like(x)).metadata["warnings"] == []


@pytest.mark.skipif(
    not triton.__version__.startswith(("3.6", "3.7", "3.8")), reason="no block pointers"
)
def test_the_padding_of_a_block_pointer_counts_as_zeros():
    @triton.jit
    def total(x, out, n):
        block = tl.make_block_ptr(x, [2, n], [n, 1], [0, 0], [4, 8], [1, 0])
        tl.store(out, tl.sum(tl.load(block, boundary_check=[0, 1])))

    golden = golden_of(total, (1,), np.ones(10, "float32"), np.zeros(1, "float32"), 5)
    assert (golden.outputs["out"][0], golden.metadata["warnings"]) == (10, [])


@triton.jit
def project(directions, out, passes):
    i = tl.arange(0, 32)
    h = tl.zeros([32], tl.float32)
    for n in range(passes):
        u = tl.load(directions + 32 * n + i)
        h -= u * (tl.sum(u * h) - 1)
    tl.store(out + i, h)


@pytest.mark.parametrize("passes", [10, 40, 80])
def test_a_stable_recurrence_gets_a_useful_tolerance(passes):
    rng = np.random.default_rng(passes)
    directions = rng.standard_normal((passes, 32))
    directions = (directions / np.linalg.norm(directions, axis=1, keepdims=True)).astype("float32")
    golden = golden_of(project, (1,), directions, np.zeros(32, "float32"), passes)
    assert golden.tolerance["out"].max() < 1e-3

    for _ in range(20):
        h = np.zeros(32, "float32")
        for u in directions:
            h -= u * (rng.permutation(u * h).cumsum()[-1] - 1)
        assert tw.golden.compare(golden, h)
    assert tw.golden.compare(golden, h * np.float32(1.01)).verdict == "mismatch"
    if passes > 10:
        assert "is an estimate" in str(tw.golden.compare(golden, h))


def test_a_tolerance_that_dwarfs_the_values_is_never_a_pass():
    @triton.jit
    def chaotic(x, out):
        i = tl.arange(0, 16)
        values = tl.load(x + i)
        for _ in range(60):
            values = tl.sin(values * 5) * 3
        tl.store(out + i, values)

    x = np.linspace(0.1, 2, 16, dtype="float32")
    golden = golden_of(chaotic, (1,), x, np.zeros_like(x))
    assert tw.golden.compare(golden, golden.outputs).verdict == "undecided"
    assert any("undecided" in caution for caution in golden.cautions())
