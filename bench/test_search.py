"""Times the search against NumPy in candidates a second, and compares every result."""

import importlib.util
import json
import time

import numpy as np
import pytest

from memory import peak_mib
from rivals import attention, matmul
from support import COMMAND
from tilewright.cost.search.api import SearchOptions, search
from tilewright.cost.search.cpu import CpuDevice
from tilewright.cost.search.finding import count_rejections, find_top
from tilewright.cost.search.gpu import CudaDevice
from tilewright.cost.search.plan import SearchPlan
from tilewright.cost.search.request import read_request
from tilewright.runtime.executor import ThreadExecutor
from tilewright.runtime.threads import thread_count
from workloads import ROOT, SMALL, attention_problems, every_tile_fits, matmul_problems, sized

TOP = 5
ATTENTION_SIZES = ["batch", "q_len", "kv_len", "qk_dim", "v_dim"]
WORK = {
    "attention, language models": ("attention", attention_problems()[:: sized(1, 11)]),
    "attention, every tile fits": ("attention", every_tile_fits(sized(16384, 64))),
    "matmul, language models": ("matmul", matmul_problems()[:: sized(7, 50)]),
}


def grid_of(model, problems):
    return SearchPlan(read_request(model, problems, None, {})).grid


def searched(model, problems, skips=True, device=None):
    grid = grid_of(model, problems)
    return lambda: find_top([grid], TOP, device or CpuDevice(ThreadExecutor(1)), False, skips)


def with_numpy(model, problems):
    """Return the two tile sides of each problem's best tilings, as the NumPy rival finds them."""
    if model == "matmul":
        return np.vstack([matmul.best(p["m"], p["n"], p["k"], TOP)[:, 2:4] for p in problems])
    budgets = [int(p.get("lmem_capacity_bytes", 2**27) / 64 * 0.45) for p in problems]
    sizes = [[p[name] for name in ATTENTION_SIZES] for p in problems]
    found = [attention.best(s, TOP, budget) for s, budget in zip(sizes, budgets, strict=True)]
    return np.vstack(found)[:, 2:]


@pytest.fixture
def note_legal_tilings(benchmark, note):
    """A function that notes a contest's rates in legal tilings, as most candidates may not be."""

    def write(grid):
        device = CpuDevice(ThreadExecutor(thread_count(None)))
        legal = count_rejections(grid, device, False).status_counts[:, 0].sum()
        note(f"  {legal:,} of {grid.candidates:,} candidates are legal")
        for who, seconds in benchmark.extra_info["seconds"].items():
            note(f"  {who:<34}{legal / seconds / 1e6:10.2f} M legal tilings/s")

    return sized(write, lambda grid: None)


@pytest.mark.parametrize("work", WORK)
def test_search(contest, note_legal_tilings, work):
    model, problems = WORK[work]
    ours = {"tilewright": searched(model, problems)}
    if not SMALL:
        ours["without skipping"] = searched(model, problems, skips=False)
    rival = {"NumPy": lambda: with_numpy(model, problems)}
    *found, sides = contest(work, ours, rival, grid_of(model, problems).candidates, 7).values()
    for picks in found:
        assert np.array_equal(np.stack(list(picks.words.values())[:2], axis=1), sides)
    note_legal_tilings(grid_of(model, problems))


CAUSAL = [problem | {"causal": True} for problem in every_tile_fits(sized(32768, 64))]


def test_a_causal_search(contest, note_legal_tilings):
    rival = {"without skipping": searched("attention", CAUSAL, skips=False)}
    grid = grid_of("attention", CAUSAL)
    found = contest("attention, causal", searched("attention", CAUSAL), rival, grid.candidates, 5)
    np.testing.assert_equal(*found.values())
    note_legal_tilings(grid)


THREADED = {
    "attention, causal": ("attention", CAUSAL * sized(16, 1)),
    "matmul": ("matmul", matmul_problems() * sized(60, 1)),
}


@pytest.mark.parametrize("work", THREADED)
def test_threads(contest, work):
    one, two = (
        searched(*THREADED[work], device=CpuDevice(ThreadExecutor(threads))) for threads in (1, 2)
    )
    candidates = grid_of(*THREADED[work]).candidates
    found = contest(f"{work}, two threads", two, {"one thread": one}, candidates, 5)
    np.testing.assert_equal(*found.values())


@pytest.mark.study
@pytest.mark.parametrize("model", ["attention", "matmul"])
def test_examples(note, model):
    for _ in range(2):  # the first may compile
        start = time.perf_counter()
        found = search(model, ROOT / f"examples/llm_{model}.csv", SearchOptions(top=TOP))
    note(f"best {model} --top 5, file to table: {time.perf_counter() - start:.2f} s")
    for phase in ("prefill", "decode"):
        rows = [r for r in found.table.to_pylist() if r["rank"] == 1 and r["phase"] == phase]
        gains = np.array([row["gain"] for row in rows])
        assert gains.min() >= 1
        mean = np.exp(np.log(gains).mean())
        note(f"{model} {phase}: gain over the baseline {mean:.3f}, at most {gains.max():.3f}")


ON_A_GPU = {
    "attention, every tile fits": ("attention", every_tile_fits(2**21, 2**21)),
    "attention, causal": ("attention", [every_tile_fits(2**19, 2**20)[0] | {"causal": True}]),
    "matmul": ("matmul", matmul_problems() * 100),
}


@pytest.mark.skipif(SMALL or not importlib.util.find_spec("numba_cuda"), reason="needs a GPU")
@pytest.mark.parametrize("work", ON_A_GPU)
def test_gpu(contest, work):
    model, problems = ON_A_GPU[work]
    ours = {
        "tilewright": searched(model, problems, device=CudaDevice()),
        "without skipping": searched(model, problems, skips=False, device=CudaDevice()),
    }
    all_cores = CpuDevice(ThreadExecutor(thread_count(None)))
    rival = {"every CPU core": searched(model, problems, device=all_cores)}
    candidates = grid_of(*ON_A_GPU[work]).candidates
    *found, expected = contest(f"{work}, on the GPU", ours, rival, candidates, 3).values()
    np.testing.assert_equal(found, [expected] * 2)


@pytest.mark.study
def test_peak_memory(note, tmp_path):
    def search_mib(rows, kv_len):
        spec = {"model": "attention", "inputs": every_tile_fits(rows, kv_len)[0]}
        (tmp_path / "spec.yaml").write_text(json.dumps(spec))
        return peak_mib([*COMMAND, "best", tmp_path / "spec.yaml"])

    sizes = sized([(16, 32), (16_000, 320_000), (1_600_000, 3_200_000)], [(16, 32)])
    peaks = [search_mib(*size) for size in sizes]  # The first peak includes compiling.
    assert min(peaks) > 0
    note(f"peak MiB of best at 10^7 and 10^10 candidates: {np.round(peaks[1:])}")
