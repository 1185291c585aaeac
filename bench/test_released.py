"""Times today's code against the released commit through the public API, and compares results."""

import os
import shutil
import tempfile
from pathlib import Path

import polars as pl
import pytest

import tilewright as tw
import workloads
from rivals import released
from support import COMMAND, ROOT, run
from workloads import evaluate_call, every_tile_fits, row_scaling, search_call, sized, sweep_call

pytestmark = pytest.mark.skipif(not released.installed(), reason="this clone lacks the release")

RIVAL = f"commit {released.COMMIT}"
TWO_COLUMNS = {"columns": ["branch", "cycles"]}
SIDE = sized(1024, 16)


@pytest.fixture(scope="module", autouse=True)
def one_core():
    """Virtual cores differ in speed, so both processes take turns on the same one."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


@pytest.fixture(scope="module")
def released_process(one_core):
    process = released.ReleasedProcess()
    yield process
    process.close()


def first_if_small(names):
    """The released commit compiles slowly, so a small run takes only the first."""
    return sized(list(names), list(names)[:1])


def assert_same_rows(path, expected):
    ours = tw.scan(path)
    theirs = tw.scan(expected)
    assert ours.collect_schema() == theirs.collect_schema()
    for name in theirs.collect_schema():
        assert ours.select(name).collect().equals(theirs.select(name).collect()), name


GRIDS = {
    "rank 2, branch and cycles": row_scaling(SIDE, **TWO_COLUMNS),
    "rank 2, every column": row_scaling(SIDE),
    "rank 2 with `where`, every column": row_scaling(
        SIDE, where=["prod(dst) * sizeof(dtype) <= 1048576"]
    ),
    "rank 3, every column": workloads.rank_3(),
    "rank 4, every column": workloads.rank_4(),
    "softmax": workloads.softmax_grid(batch=[1, 2, 4, 8], q=range(1, 1025), k=range(1, 1025)),
}


@pytest.fixture
def to_parquet(contest, note, released_process, tmp_path):
    def compare(name, spec, **options):
        ours = tmp_path / "ours"
        theirs = tmp_path / "theirs"
        rows = tw.sweep(spec, ours, progress=False, **options).rows
        rival = {RIVAL: released_process.remote_call(sweep_call, spec, theirs, **options)}
        sizes = contest(f"to Parquet: {name}", sweep_call(spec, ours, **options), rival, rows, 9)
        note("  bytes a row: " + " and ".join(f"{size / rows:.2f}" for size in sizes.values()))
        assert_same_rows(ours, theirs)

    return compare


@pytest.mark.parametrize("grid", first_if_small(GRIDS))
def test_a_grid_to_parquet(to_parquet, grid):
    to_parquet(grid, GRIDS[grid])


def test_a_table_to_parquet(to_parquet):
    cases = pl.concat([workloads.mixed_ranks()] * sized(5, 1), rechunk=True)
    to_parquet("a table of mixed ranks", "broadcast", cases=cases)


TO_CSV = {
    "branch and cycles": row_scaling(SIDE // sized(4, 1), **TWO_COLUMNS),
    "every column": row_scaling(SIDE // 8),
}


@pytest.mark.parametrize("grid", first_if_small(TO_CSV))
def test_a_grid_to_csv(contest, released_process, grid, tmp_path):
    spec = TO_CSV[grid]
    ours = tmp_path / "ours.csv"
    theirs = tmp_path / "theirs.csv"
    rows = tw.sweep(spec, dry_run=True).rows
    rival = {RIVAL: released_process.remote_call(sweep_call, spec, theirs)}
    contest(f"to CSV: {grid}", sweep_call(spec, ours), rival, rows, 9)
    assert ours.read_bytes() == theirs.read_bytes()


TABLES = {
    "broadcast": (workloads.mixed_ranks, "cycles"),
    "softmax": (lambda: pl.DataFrame(workloads.softmax_blocks() | {"dtype": "bf16"}), "t_vec_us"),
}


@pytest.mark.parametrize("model", first_if_small(TABLES))
def test_evaluate(contest, released_process, model):
    make_table, output = TABLES[model]
    cases = make_table()
    rival = {RIVAL: released_process.remote_call(evaluate_call, model, cases, output)}
    ours = evaluate_call(model, cases, output)
    found, expected = contest(f"tw.evaluate: {model}", ours, rival, len(cases), 31).values()
    assert found == expected


UNMASKED = every_tile_fits(sized(16384, 64))
CAUSAL = [problem | {"causal": True} for problem in UNMASKED]
SEARCHES = {
    "causal attention": ("attention", CAUSAL, {"top": 5}),
    "attention's Pareto front": ("attention", UNMASKED, {"pareto": True}),
    "causal attention's Pareto front": ("attention", CAUSAL, {"pareto": True}),
    "matmul's Pareto fronts": ("matmul", workloads.matmul_problems()[::7], {"pareto": True}),
    "matmul": ("matmul", workloads.matmul_problems() * 20, {"top": 5}),
}


@pytest.mark.parametrize("search", first_if_small(SEARCHES))
def test_search(contest, released_process, search):
    model, problems, options = SEARCHES[search]
    rival = {RIVAL: released_process.remote_call(search_call, model, problems, **options)}
    ours = search_call(model, problems, **options)
    found, expected = contest(f"tw.best: {search}", ours, rival, rounds=7).values()
    assert found == expected


COMMANDS = [
    "sweep examples/broadcast.yaml -o out",
    "sweep examples/softmax.yaml -o out",
    "sweep broadcast --cases examples/networks.csv -o out",
    "best matmul --cases examples/llm_matmul.csv --top 5",
]


@pytest.mark.study
@pytest.mark.parametrize("cache", ["empty", "filled"])
@pytest.mark.parametrize("command", sized(COMMANDS, []))
def test_start_to_exit(contest, command, cache, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    def command_call(environment):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        environment = environment | {"TILEWRIGHT_CACHE_DIR": str(folder)}

        def start():
            shutil.rmtree(tmp_path / "out", ignore_errors=True)
            if cache == "empty":
                shutil.rmtree(folder, ignore_errors=True)
            return run(*COMMAND, *command.split(), cwd=tmp_path, env=environment).returncode

        return start

    rival = {RIVAL: command_call(released.environment())}
    rounds = 3 if cache == "empty" else 9
    statuses = contest(f"{command}, cache {cache}", command_call({}), rival, rounds=rounds)
    assert set(statuses.values()) == {0}
