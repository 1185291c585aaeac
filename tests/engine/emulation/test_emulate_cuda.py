"""`tw.emulate_cuda` and `tilewright run` on NumPy arrays, which need no torch."""

import gc
import json
import weakref
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tilewright as tw
from support import COMMAND, invoked, refusal, run, write

triton = pytest.importorskip("triton")
planted_faults = pytest.importorskip("planted_faults")
tl = triton.language
cuda = pytest.importorskip("triton.language.extra.cuda")

pytestmark = pytest.mark.filterwarnings("ignore::tilewright.SanitizerWarning")


@triton.jit
def copy(x, out, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i))


@triton.jit
def write_block(out, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= 8)
    tl.store(out, BLOCK)


def tuned(kernel, *blocks, **options):
    return triton.autotune([triton.Config({"BLOCK": n}) for n in blocks], [], **options)(kernel)


def enter(**options):
    with tw.emulate_cuda(**options):
        pass


@pytest.mark.parametrize("operation", planted_faults.FAULTS)
def test_a_finding_has_its_code_and_its_source_line(operation):
    code = planted_faults.FAULTS[operation]
    with tw.emulate_cuda(config="all") as emulation:
        operation(is_faulty=False)
        assert not emulation.findings
        with pytest.warns(tw.SanitizerWarning, match=rf"^\[{code}\] "):
            operation(is_faulty=True)
    (finding,) = emulation.findings
    file, line = finding.file_and_line
    # Triton places a kernel at its decorator or at its `def`, depending on its version.
    assert f"# {code}" in "".join(Path(file).read_text().splitlines()[line - 1 : line + 2])

    with tw.emulate_cuda(config="all", ignore=code, strict=True) as emulation:
        operation(is_faulty=True)
    assert not emulation.findings


def test_a_race_names_both_programs_and_the_address():
    with tw.emulate_cuda() as emulation:
        planted_faults.add_the_next_row(is_faulty=True)
    (finding,) = emulation.findings
    assert (finding.programs, finding.address) == (((1, 0, 0), (0, 0, 0)), "offset 4 of x")


def test_the_patches_are_undone_even_after_an_error():
    def state():
        owners = triton.JITFunction, triton.runtime.Autotuner, triton.runtime.driver, triton.testing
        return [dict(vars(owner)) for owner in owners]

    before = state()
    with pytest.raises(ZeroDivisionError), tw.emulate_cuda():
        assert state() != before
        enter()
        raise ZeroDivisionError
    assert state() == before


def test_an_access_may_reach_the_whole_storage_unless_it_is_told_not_to():
    x = np.arange(8.0)
    out = np.zeros(8)
    with tw.emulate_cuda():
        copy[(1,)](x[:4], out, 8)
        assert "offset 8 of x, which has 8 elements" in refusal(copy[(1,)], x, np.zeros(16), 16)
    assert out.tolist() == x.tolist()
    with tw.emulate_cuda(bounds="tensor"):
        assert "offset 4 of x, which has 4 elements" in refusal(copy[(1,)], x[:4], out, 8)


def test_a_load_out_of_bounds_can_be_let_through_as_an_undefined_value():
    @triton.jit
    def copy_some(x, out, n):
        i = tl.arange(0, 8)
        tl.store(out + i, tl.load(x + i), mask=i < n)

    out = np.zeros(8)
    with tw.emulate_cuda(ignore="bounds", strict=True):
        copy_some[(1,)](np.ones(3), out, 3)
        assert out.sum() == 3
        assert "[undefined]" in refusal(copy_some[(1,)], np.ones(3), out, 4)
        assert "tt.store" in refusal(copy_some[(1,)], out, np.ones(3), 4)
    with tw.emulate_cuda(ignore="all"):
        assert "tt.load" in refusal(copy_some[(1,)], np.ones(3), out, 3)


@pytest.mark.parametrize(("config", "block", "not_run"), [(0, 8, 2), (2, 16, 3), (-1, 32, 3)])
def test_the_chosen_config_runs_and_no_timing_is_kept(config, block, not_run, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", "triton-cache")
    kernel = tuned(write_block, 4, 8, 16, 32, cache_results=True)
    out = np.zeros(1, "int32")
    with tw.emulate_cuda(config=config) as emulation:
        kernel[(1,)](out)
    assert (out[0], emulation.configs_not_run) == (block, not_run)
    assert not kernel.cache
    assert not list(Path().rglob("*autotune*"))


def test_configs_that_only_sum_in_another_order_agree():
    @triton.jit
    def total(x, out, BLOCK: tl.constexpr):
        sums = tl.zeros([BLOCK], tl.float32)
        for start in range(0, 256, BLOCK):
            sums += tl.load(x + start + tl.arange(0, BLOCK))
        tl.atomic_add(out, tl.sum(sums))

    x = np.random.default_rng(0).standard_normal(256, "float32")
    out = np.ones(1, "float32")
    with tw.emulate_cuda(config="all", strict=True) as emulation:
        tuned(total, 4, 64, reset_to_zero=["out"])[(1,)](x, out)
    assert out[0] == pytest.approx(x.astype(float).sum(), abs=1e-4)
    assert (emulation.launches, emulation.configs_not_run) == (3, 0)


def test_what_does_not_fit_a_gpu_raises_what_triton_raises():
    @triton.jit
    def square(x, SIZE: tl.constexpr):
        i = tl.arange(0, SIZE)
        places = x + i[:, None] * SIZE + i
        tl.store(places, tl.dot(tl.load(places), tl.load(places)))

    x = np.zeros((256, 256), "float32")
    with tw.emulate_cuda(strict=True):
        square[(1,)](x, 64)
        with pytest.raises(triton.OutOfResources, match="shared memory"):
            square[(1,)](x, 256)
        with pytest.raises(triton.OutOfResources, match="threads"):
            copy[(1,)](x, x, 8, num_warps=64)
        assert "[launch]" in refusal(copy[(1,)], x, x, 8, num_ctas=32)
        assert "at most 2,112" in refusal(copy[(2113,)], x, x, 8, launch_cooperative_grid=True)


def test_a_launch_keeps_no_argument_alive():
    with tw.emulate_cuda():
        copy[(1,)](np.ones(4), np.ones(4), 4)
        x = np.ones(4)
        reference = weakref.ref(x)
        gc.collect()
        copy[(1,)](x, x, 4)
        del x
        assert reference() is None


def test_a_warm_up_launches_nothing_and_returns_a_launcher():
    out = np.zeros(4)
    with tw.emulate_cuda() as emulation:
        compiled = copy.run(np.ones(4), out, BLOCK=4, grid=(1,), warmup=True)
        assert (emulation.launches, out.sum()) == (0, 0)
        assert "tt.store" in compiled.asm["ttir"]
        compiled[(1, 1, 1)](np.ones(4), out, 4)
    assert out.sum() == 4


def test_dependent_launches_and_the_multiprocessors_number():
    @triton.jit
    def where_am_i(out):
        cuda.gdc_wait()
        tl.store(out + tl.program_id(0), cuda.smid())
        cuda.gdc_launch_dependents()

    out = np.full(200, -1, "int32")
    with tw.emulate_cuda(strict=True):
        where_am_i[(200,)](out, launch_pdl=True)
    assert set(out.tolist()) == set(range(132))


def test_programs_can_wait_for_later_ones():
    @triton.jit
    def meet(counter, x, out):
        me = tl.program_id(0)
        tl.store(x + me, me * me)
        tl.atomic_add(counter, 1)
        while tl.atomic_add(counter, 0) < tl.num_programs(0):
            pass
        tl.store(out + me, tl.load(x + 3 - me))

    x, out = np.zeros((2, 4), "int32")
    with tw.emulate_cuda(strict=True, max_passes=100):
        meet[(4,)](np.zeros(1, "int32"), x, out)
        assert "limit of 100 loop iterations" in refusal(meet[(4,)], np.array([-1], "int32"), x, x)
    assert out.tolist() == [9, 4, 1, 0]


@pytest.mark.skipif(not hasattr(tl, "atomic_load"), reason="this needs Triton 3.9")
def test_the_additions_of_triton_3_9():
    @triton.jit
    def thirds(x, out):
        i = tl.arange(0, 4)
        tl.atomic_store(out + i, tl.fdiv(tl.atomic_load(x + i), 3.0, approx=True))

    @triton.jit
    def add_up(out, *addends):
        for i in tl.static_range(len(addends)):
            tl.store(out, tl.load(out) + tl.load(addends[i]))

    x = np.array([3, 6, 9, 12], "float32")
    out = np.zeros(4, "float32")
    with tw.emulate_cuda(strict=True):
        thirds[(1,)](x, out)
        np.testing.assert_allclose(out, [1, 2, 3, 4], rtol=1e-6)
        add_up[(1,)](out, x, x[1:], x[3:])
    assert out[0] == pytest.approx(22)


def test_each_distinct_launch_is_saved_and_can_judge_a_dump():
    @triton.jit
    def shift_down(source, target):
        i = tl.arange(0, 4)
        tl.store(target + i, tl.load(source + i) * 2)

    x = np.arange(6, dtype="float32")
    with tw.emulate_cuda(save="cases") as emulation:
        shift_down[(1,)](x[2:], x)
        shift_down[(1,)](x[2:], x)
        copy[(1,)](x, np.zeros(2, "float32"), 2)
        copy[(0,)](x, x, 2)
    assert (emulation.launches, emulation.saved) == (4, 2)
    assert "copy was not saved" in str(emulation)
    assert pl.read_parquet("cases/index.parquet")["kernel"].to_list() == ["shift_down", "copy"]

    case = Path("cases/case-00000")
    on_device = np.array([4, 6, 8, 10, 4, 5], "float32")
    assert json.loads((case / "case.json").read_text())["version"] == 2
    assert np.array_equal(tw.golden.load(case).run()["target"], on_device)
    np.savez("right.npz", target=on_device)
    np.savez("wrong.npz", target=on_device[::-1])
    assert [invoked("compare", case, f"{dump}.npz")[0] for dump in ("right", "wrong")] == [0, 1]
    assert "cases" in refusal(enter, save="cases")
    assert case.exists()


@pytest.mark.parametrize("option", ["config", "bounds", "dot", "ignore", "max_passes"])
def test_a_bad_option_is_named(option):
    message = refusal(enter, **{option: "wrong"})
    assert option in message
    assert "'wrong'" in message


def test_the_run_command():
    write(
        "script.py",
        """
        import sys
        import planted_faults
        planted_faults.count_the_programs(is_faulty=True)
        print(__name__, sys.argv[1:])
        sys.exit(3)
        """,
    )
    library = {"PYTHONPATH": str(Path(planted_faults.__file__).parent)}
    done = run(*COMMAND, "run", "script.py", "--strict", "2", env=library)
    assert (done.returncode, done.stdout) == (3, "__main__ ['--strict', '2']\n")
    assert "1 launch of 1 kernel ran on the CPU, with 1 finding." in done.stderr
    done = run(*COMMAND, "run", "--strict", "script.py", env=library)
    assert (done.returncode, done.stdout) == (1, "")
    assert "[race]" in done.stderr
    assert "Traceback" not in done.stderr
