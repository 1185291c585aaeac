"""The fused search beside NumPy, in candidates covered a second. Every result is compared."""

import importlib.util
import json
import sys

import numpy as np
import pytest

from memory import peak_mib
from rivals import attention, matmul
from tilewright.search.api import Question, answer
from tilewright.search.cpu import Cpu
from tilewright.search.finding import find_top
from tilewright.search.gpu import Gpu
from tilewright.search.plan import Plan
from tilewright.search.request import read_request
from tilewright.sweeps.threads import thread_count
from workloads import ROOT, attention_problems, every_tile_fits, matmul_problems

TOP = 5
ATTENTION_SIZES = ["batch", "q_len", "kv_len", "qk_dim", "v_dim"]
WORK = {
    "attention, language models": ("attention", attention_problems()),
    "attention, every tile fits": ("attention", every_tile_fits(16384)),
    "matmul, language models": ("matmul", matmul_problems()[::7]),
}


def grid_of(model, problems):
    return Plan(read_request(model, problems, None, {})).grid


def searched(model, problems, skips=True, device=None):
    grid = grid_of(model, problems)
    return lambda: find_top([grid], TOP, device or Cpu(1), False, skips)


def with_numpy(model, problems):
    if model == "matmul":
        return np.vstack([matmul.best(p["m"], p["n"], p["k"], TOP)[:, 2:4] for p in problems])
    budgets = [int(p.get("lmem_capacity_bytes", 2**27) / 64 * 0.45) for p in problems]
    sizes = [[p[name] for name in ATTENTION_SIZES] for p in problems]
    found = [attention.best(s, TOP, budget) for s, budget in zip(sizes, budgets, strict=True)]
    return np.vstack(found)[:, 2:]


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("contender", ["tilewright", "without skipping", "NumPy"])
def test_search(contest, work, contender):
    model, problems = WORK[work]
    candidates = grid_of(model, problems).candidates
    if contender == "NumPy":
        sides = contest(work, contender, lambda: with_numpy(model, problems), candidates, 3)
    else:
        run = searched(model, problems, skips=contender == "tilewright")
        picks = contest(work, contender, run, candidates, 5)
        sides = np.stack(list(picks.words.values())[:2], axis=1)
    assert np.array_equal(sides, with_numpy(model, problems))


THREADED = {
    "attention, causal": ("attention", [p | {"causal": True} for p in every_tile_fits(65536)]),
    "matmul": ("matmul", matmul_problems() * 100),
}


@pytest.mark.parametrize("work", THREADED)
@pytest.mark.parametrize("threads", [2, 1])
def test_threads(contest, work, threads):
    name = "tilewright" if threads == 2 else "one thread"
    run = searched(*THREADED[work], device=Cpu(threads))
    picks = contest(f"{work}, two threads", name, run, grid_of(*THREADED[work]).candidates, 5)
    assert len(picks.rows) == TOP * len(THREADED[work][1])


@pytest.mark.parametrize("model", ["attention", "matmul"])
def test_examples(contest, note, model):
    cases = ROOT / f"examples/llm_{model}.csv"
    found = contest(
        f"best {model} --top 5", "file to table", lambda: answer(model, cases, Question(TOP), {})
    )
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


@pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs the cuda extra")
@pytest.mark.parametrize("work", ON_A_GPU)
@pytest.mark.parametrize("contender", ["tilewright", "without skipping", "every CPU core"])
def test_gpu(contest, work, contender):
    on_cpu = searched(*ON_A_GPU[work], device=Cpu(thread_count(None)))
    run = on_cpu
    if contender != "every CPU core":
        run = searched(*ON_A_GPU[work], skips=contender == "tilewright", device=Gpu())
    picks = contest(f"{work}, on the GPU", contender, run, grid_of(*ON_A_GPU[work]).candidates, 3)
    np.testing.assert_equal(picks, on_cpu())


def test_peak_memory(benchmark, note, tmp_path):
    def search_mib(rows, kv_len):
        spec = {"model": "attention", "inputs": every_tile_fits(rows, kv_len)[0]}
        (tmp_path / "spec.yaml").write_text(json.dumps(spec))
        return peak_mib([sys.executable, "-m", "tilewright", "best", tmp_path / "spec.yaml"])

    search_mib(16, 32)  # compiling would raise the first peak
    sizes = (16_000, 320_000), (1_600_000, 3_200_000)
    small, large = benchmark.pedantic(lambda: [search_mib(*size) for size in sizes], rounds=1)
    benchmark.extra_info.update(mib_at_1e7=small, mib_at_1e10=large)
    note(f"peak memory of best: {small:.0f} MiB at 10^7 candidates, {large:.0f} MiB at 10^10")
