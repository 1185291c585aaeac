"""The fused search beside NumPy, in candidates covered a second. Every result is compared."""

import numpy as np
import pytest

from rivals import attention, matmul
from tilewright.search.api import Question, answer
from tilewright.search.cpu import Cpu
from tilewright.search.finding import find_top
from tilewright.search.plan import Plan
from tilewright.search.request import read_request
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


def searched(model, problems, skips=True, threads=1):
    grid = grid_of(model, problems)
    return lambda: find_top([grid], TOP, Cpu(threads), False, skips)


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
    run = searched(*THREADED[work], threads=threads)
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
