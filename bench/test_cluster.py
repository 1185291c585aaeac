"""Times two Dask workers against two threads, and kills processes during a long sweep."""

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
    millions = sized(32, 1)
    spec = grid_of(millions)
    found = contest(
        "spec to Parquet on two Dask workers",
        lambda: fresh_sweep(spec, tmp_path / "on_workers", 1, scheduler=client),
        {"two threads": lambda: fresh_sweep(spec, tmp_path / "on_threads", 2)},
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
    spec = tmp_path / "spec.yaml"
    on_threads = tmp_path / "on_threads"
    on_workers = tmp_path / "on_workers"
    millions = sized(200, 9)
    spec.write_text(json.dumps(grid_of(millions), default=list))

    def wait_for_a_third():
        while len(list(on_workers.glob("part-*"))) < millions // 3:
            time.sleep(0.01)

    def assert_same_files_and_clear():
        names = sorted(file.name for file in on_threads.iterdir())
        assert sorted(file.name for file in on_workers.iterdir()) == names
        assert filecmp.cmpfiles(on_threads, on_workers, names, shallow=False)[0] == names
        shutil.rmtree(on_workers)

    local = fresh_sweep(spec, on_threads, 2)
    distributed = fresh_sweep(spec, on_workers, 1, scheduler=client)
    assert_same_files_and_clear()
    note(f"{local.rows:,} rows: {local.seconds:.1f} s on threads")
    note(f"  and {distributed.seconds:.1f} s on workers")

    command = [*COMMAND, "sweep", spec, "-o", on_workers, "--scheduler", client.scheduler.address]
    with subprocess.Popen(command) as process:
        wait_for_a_third()
        process.kill()
    assert 0 < tw.sweep(spec, on_workers, resume=True, scheduler=client).new_rows < local.rows
    assert_same_files_and_clear()

    worker_pid = next(iter(client.run(os.getpid).values()))
    with ThreadPoolExecutor(1) as pool:
        sweep = pool.submit(tw.sweep, spec, on_workers, scheduler=client)
        wait_for_a_third()
        os.kill(worker_pid, signal.SIGKILL)
        assert not sweep.done() and sweep.result().rows == local.rows
    assert_same_files_and_clear()
    shutil.rmtree(on_threads)
