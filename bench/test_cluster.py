"""Two worker processes beside two threads, what a task costs, and a long sweep through kills."""

import filecmp
import json
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import servers
import tilewright as tw
from support import COMMAND
from tilewright.runtime.cluster.client import connected
from workloads import fresh_sweep, sized, softmax_grid


@pytest.fixture(scope="module")
def client():
    with servers.cluster() as client:
        yield client


def grid_of(millions):
    return softmax_grid(batch=range(1, millions + 1), q=range(1, 1025), k=range(1, 1025))


def test_two_workers(contest, client, tmp_path):
    spec = grid_of(millions := sized(32, 1))
    found = contest(
        "spec to Parquet on two Dask workers",
        lambda: fresh_sweep(spec, tmp_path / "there", 1, scheduler=client),
        {"two threads": lambda: fresh_sweep(spec, tmp_path / "here", 2)},
        millions << 20,
        rounds=5,
    )
    assert found["tilewright"].size_bytes == found["two threads"].size_bytes


@pytest.mark.study
def test_the_cost_of_a_task(note, client):
    """The scheduler runs in this process, on the thread of the cluster's event loop."""
    tasks = sized(10_000, 10)
    with connected(client) as cluster:
        before = client.run_on_scheduler(time.thread_time), time.process_time(), time.perf_counter()
        numbers = cluster.map(lambda number, advance: number, range(tasks), lambda steps: None)
        assert sum(numbers) == tasks * (tasks - 1) // 2
        after = client.run_on_scheduler(time.thread_time), time.process_time(), time.perf_counter()
    loop, both, wall = (1e3 * (b - a) / tasks for a, b in zip(before, after, strict=True))
    note(f"ms a task: event loop {loop:.2f}, scheduler and client {both:.2f}, elapsed {wall:.2f}")


@pytest.mark.study
def test_a_long_sweep_survives(note, client, tmp_path):
    spec, here, there = (tmp_path / name for name in ("spec.yaml", "here", "there"))
    spec.write_text(json.dumps(grid_of(millions := sized(200, 9)), default=list))

    def wait_for_a_third():
        while len(list(there.glob("part-*"))) < millions // 3:
            time.sleep(0.01)

    def check():
        names = sorted(file.name for file in here.iterdir())
        assert sorted(file.name for file in there.iterdir()) == names
        assert filecmp.cmpfiles(here, there, names, shallow=False)[0] == names
        shutil.rmtree(there)

    local, spread = fresh_sweep(spec, here, 2), fresh_sweep(spec, there, 1, scheduler=client)
    check()
    note(
        f"{local.rows:,} rows: {local.seconds:.1f} s on threads, {spread.seconds:.1f} s on workers"
    )

    command = [*COMMAND, "sweep", spec, "-o", there, "--scheduler", client.scheduler.address]
    with subprocess.Popen(command) as process:
        wait_for_a_third()
        process.kill()
    assert 0 < tw.sweep(spec, there, resume=True, scheduler=client).new_rows < local.rows
    check()

    victim = next(iter(client.run(os.getpid).values()))
    with ThreadPoolExecutor(1) as pool:
        sweep = pool.submit(tw.sweep, spec, there, scheduler=client)
        wait_for_a_third()
        os.kill(victim, signal.SIGKILL)
        assert not sweep.done() and sweep.result().rows == local.rows
    check()
    shutil.rmtree(here)
