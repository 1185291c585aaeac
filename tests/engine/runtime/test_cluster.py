"""A cluster and an object store give the same results as local threads and a local disk."""

import os
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from threadpoolctl import threadpool_info, threadpool_limits

import servers
import tilewright as tw
from support import COMMAND, DATA, ROOT, files, printed, refusal, run, softmax_grid, write
from tilewright.datasets.folder import DatasetFolder
from tilewright.datasets.stores import RemotePath, parse_location
from tilewright.models import registry
from tilewright.runtime.cluster import client as cluster_client
from tilewright.runtime.cluster.client import connected

LONG_SWEEP = softmax_grid(4096, 6144, columns=["t_softmax_us"])


@pytest.fixture(scope="module")
def client():
    with servers.cluster() as client:
        yield client


@pytest.fixture(scope="module")
def bucket():
    with servers.bucket() as bucket:
        yield bucket


def wait_for_a_part(folder):
    deadline = time.monotonic() + 120
    while not any(Path(folder).glob("part-*")):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    "spec",
    [
        softmax_grid(),
        softmax_grid(where=["q % 3 != k % 5"], sample={"rows": 300_000, "seed": 1}),
        ROOT / "examples/networks.yaml",
        ROOT / "examples/gpu_tilings.yaml",
    ],
    ids=["grid", "sample", "shapes", "tilings"],
)
def test_a_space_gives_the_same_bytes(client, spec):
    remote = tw.sweep(spec, "remote", scheduler=client)
    local = tw.sweep(spec, "local")
    assert files("remote") == files("local")
    assert (remote.statuses, remote.size_bytes) == (local.statuses, local.size_bytes)
    assert sorted(os.listdir()) == ["local", "remote"]  # noqa: PTH208


def test_the_client_sends_a_table_to_the_workers(client):
    chip = write(
        "mine.yaml", printed("chips", "sg2262", "--template").replace("lanes: 16", "lanes: 8")
    )
    rows = pl.DataFrame({"q": range(600_000)}).with_columns(batch=1, k=7, dtype=pl.lit("bf16"))
    rows = rows.with_columns(chip=pl.when(pl.col("q") % 2 == 0).then(pl.lit(str(chip))))
    tw.sweep("softmax", "remote", cases=rows, scheduler=client.scheduler.address)
    tw.sweep("softmax", "local", cases=rows)
    assert files("remote") == files("local")


def test_a_late_bad_row_is_named_and_leaves_nothing(client):
    write("cases.csv", "batch,q,k,dtype\n" + "1,2,3,bf16\n" * 600_000 + "1,x,3,bf16\n")
    message = refusal(tw.sweep, "softmax", "out", cases="cases.csv", scheduler=client)
    assert message == refusal(tw.sweep, "softmax", "out", cases="cases.csv")
    assert not Path("out").exists()


def test_a_workers_error_and_warning_reach_the_client(client, caplog):
    def work(number, advance):
        from tilewright.datasets.errors import warn

        warn("a warning from every task")
        if number >= 7:
            raise tw.InputError(f"row {number} is bad")

    with connected(client) as cluster:
        assert refusal(list, cluster.map(work, range(1000), print)) == "row 7 is bad"
    assert caplog.messages == ["a warning from every task"]


def test_tasks_in_flight_are_bounded_and_every_worker_gets_some(client):
    submitted = []

    def items():
        for number in range(60):
            submitted.append(number)
            yield number

    def work(number, advance):
        time.sleep(0.03)
        return os.getpid()

    in_flight = []
    workers = set()
    with connected(client) as cluster:
        for finished, pid in enumerate(cluster.map(work, items(), print)):
            in_flight.append(len(submitted) - finished)
            workers.add(pid)
    assert len(in_flight) == 60
    assert max(in_flight) == 6
    assert len(workers) == 2


@pytest.mark.parametrize("options", [{"top": 3}, {"pareto": True}])
def test_best_gives_the_same_rows(client, options):
    """The last problem has no legal tiling."""
    cases = pl.read_csv(ROOT / "examples/llm_attention.csv").head(6)
    cases = cases.with_columns(lmem_capacity_bytes=pl.Series([None] * 5 + [64]))
    remote = tw.best("attention", cases, scheduler=client, **options)
    assert remote["rank"].null_count() == 1
    assert_frame_equal(remote, tw.best("attention", cases, **options), check_exact=True)


@pytest.mark.parametrize("kind", ["generate", "contract", "pypto", "triton"])
def test_cases_are_the_same_bytes(client, kind):
    write("seeds.csv", "seed,note\n1,a\n2,b\n3,c\n")
    golden = ["golden", "--cases", "seeds.csv"]
    command = {
        "generate": ["generate", "-n", 70],
        "contract": [*golden, ROOT / "examples/mx_matmul.yaml", "m=32", "n=32", "k=64"],
        "pypto": [*golden, ROOT / "examples/pypto/softmax.py"],
        "triton": [*golden, DATA / "triton/softmax"],
    }[kind]
    with threadpool_limits(3):  # This differs from a worker, whose BLAS has one thread.
        printed(*command, "-o", "local")
        assert {library["num_threads"] for library in threadpool_info()} == {3}
    printed(*command, "-o", "remote", "--scheduler", client.scheduler.address)
    assert files("remote") == files("local")


def test_a_killed_worker_loses_no_row(client):
    tw.sweep(LONG_SWEEP, "local")
    victim = next(iter(client.run(os.getpid).values()))
    with ThreadPoolExecutor(1) as pool:
        sweep = pool.submit(tw.sweep, LONG_SWEEP, "remote", scheduler=client)
        wait_for_a_part("remote")
        os.kill(victim, signal.SIGKILL)
        assert not sweep.done()
        assert sweep.result().rows == 4096 * 6144
    assert files("remote") == files("local")
    client.wait_for_workers(2)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_client_resumes(client, stop):
    tw.sweep(LONG_SWEEP, "local")
    arguments = ["sweep", write("spec.yaml", str(LONG_SWEEP)), "-o", "remote"]
    command = [*COMMAND, *arguments, "--scheduler", client.scheduler.address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for_a_part("remote")
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert "incomplete" in refusal(tw.scan, "remote")
    result = run(*command, "--resume")
    assert "were already there" in result.stdout, result.stderr
    assert files("remote") == files("local")


def test_other_versions_are_refused(client, monkeypatch):
    def set_version(version):
        import tilewright

        tilewright.__version__ = version

    one_worker = list(client.nthreads())[:1]
    with connected(client) as cluster:  # This stands for a worker that joins later.
        client.run(set_version, "9.9")
        assert "9.9" in refusal(list, cluster.map(max, [1], print))
    client.run(set_version, tw.__version__)
    client.run(set_version, "9.9", workers=one_worker)
    message = refusal(tw.sweep, softmax_grid(), "out", scheduler=client)
    client.run(set_version, tw.__version__)
    mismatch = f"has tilewright at version 9.9, and this client at {tw.__version__}"
    assert f"{one_worker[0]} {mismatch}" in message
    assert not Path("out").exists()

    model = registry.find_model("softmax")
    for changed, words in (
        (replace(model, version=2), "the softmax model at version 1, and this client at 2"),
        (replace(model, name="mine"), "lacks the mine model"),
    ):
        monkeypatch.setitem(registry._MODELS, changed.name, changed)
        spec = softmax_grid() | {"model": changed.name}
        assert words in refusal(tw.sweep, spec, "out", scheduler=client)


def test_a_scheduler_that_cannot_be_used_is_refused(client, monkeypatch):
    monkeypatch.setattr(cluster_client, "CONNECT_TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(cluster_client, "WORKER_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as silent, servers.cluster(workers=0) as empty:
        silent.bind(("127.0.0.1", 0))
        for scheduler, words in (
            (f"tcp://127.0.0.1:{silent.getsockname()[1]}", "no Dask scheduler at"),
            (7, "an address or a Dask Client"),
            (empty, "has had no worker"),
        ):
            assert words in refusal(tw.sweep, softmax_grid(), "out", scheduler=scheduler)
    assert "closed" in refusal(tw.sweep, softmax_grid(), "out", scheduler=empty)
    assert "must be a folder" in refusal(tw.sweep, softmax_grid(), "out.csv", scheduler=client)


def test_a_worker_on_another_file_system_says_so():
    folder = DatasetFolder(Path("out"), Path("out").absolute(), Path("elsewhere"))
    assert "share the folder, or use a URI" in refusal(folder.add, "part", print)


def test_a_store_is_written_resumed_read_and_replaced(client, bucket):
    spec = softmax_grid()
    uri = bucket.uri("a/data")
    tw.sweep(spec, "local")
    assert tw.sweep(spec, uri, scheduler=client).path == "s3://bucket/a/data"
    assert bucket.files("a/data") == files("local")
    assert "already holds a dataset" in refusal(tw.sweep, spec, uri)

    bucket.store.delete_file("bucket/a/data/part-00001.parquet")
    bucket.store.open_output_stream("bucket/a/data/part-00002.parquet").close()
    assert "2 of 4 parts are written, and part-00002.parquet is damaged" in printed("info", uri)
    assert tw.sweep(spec, uri, resume=True, scheduler=client).new_rows == 1024 * 256
    expected = pl.scan_parquet("local").filter(q=700, dtype="bfloat16").collect()
    assert_frame_equal(tw.scan(uri).filter(q=700, dtype="bfloat16").collect(), expected)
    assert_frame_equal(tw.scan(uri).collect(), pl.read_parquet("local"))

    tw.sweep(softmax_grid(5, 5), uri, overwrite=True)
    assert list(bucket.files("a/data")) == ["part-00000.parquet"]
    assert tw.tuners.export(uri, "csv", "rows.csv").rows == 25
    assert tw.report(uri, "page.html").exists()


def test_a_part_that_fails_is_never_published(bucket):
    def write_half(sink):
        sink.write(b"half")
        raise tw.InputError("stopped")

    remote = parse_location(bucket.uri("failed"))
    assert refusal(DatasetFolder(remote, remote, None).add, "part", write_half) == "stopped"
    assert not bucket.files("failed")


def test_cases_go_to_a_store(client, bucket):
    printed("generate", "-n", 3, "-o", "local")
    command = ["generate", "-n", 3, "-o", bucket.uri("cases")]
    printed(*command, "--scheduler", client.scheduler.address)
    assert bucket.files("cases") == files("local")
    assert "not empty" in refusal(printed, *command, "--overwrite")


def test_a_store_that_cannot_be_used_is_refused(bucket):
    with bucket.store.open_output_stream("bucket/theirs/notes.txt") as file:
        file.write(b"mine")
    secret = bucket.uri("theirs").replace("s3://", "s3://key:hunter2@")
    for uri, words in (
        (secret, "s3://bucket/theirs: holds notes.txt, which tilewright did not write"),
        (bucket.uri("out", bucket="none"), "s3://none/out: cannot write"),
        (bucket.uri("out.parquet"), "not a single file"),
        ("ftp://bucket/out", "the stores are s3, "),
    ):
        assert words in refusal(tw.sweep, softmax_grid(5, 5), uri, overwrite=True)
    assert "local path" in refusal(tw.evaluate, "softmax", bucket.uri("cases.csv"))
    shutil.rmtree(tw.sweep(softmax_grid(5, 5), Path("a b").absolute().as_uri()).path)
    assert not list(Path().iterdir())


def test_a_key_may_hold_an_at_sign(bucket):
    uri = bucket.uri("run@2/data")
    assert tw.sweep(softmax_grid(5, 5), uri).path == "s3://bucket/run@2/data"
    assert list(bucket.files("run@2/data")) == ["part-00000.parquet"]
    assert printed("info", uri).startswith("s3://bucket/run@2/data: complete")
    assert str(RemotePath("s3://key:a/b@bucket/run@2")) == "s3://bucket/run@2"


def test_a_part_that_may_not_be_read_is_not_called_damaged(bucket, monkeypatch):
    from moto.s3.exceptions import AccessForbidden
    from moto.s3.responses import S3Response

    uri = bucket.uri("private")
    tw.sweep(softmax_grid(5, 5), uri)

    def forbid(*_):
        raise AccessForbidden("Access Denied")

    monkeypatch.setattr(S3Response, "_key_response_get", forbid)
    for message in (refusal(tw.scan, uri), refusal(tw.sweep, softmax_grid(5, 5), uri, resume=True)):
        assert "part-00000.parquet: cannot read: access denied" in message


def test_the_death_of_the_last_worker_is_an_error(monkeypatch):
    monkeypatch.setattr(cluster_client, "WORKER_TIMEOUT_SECONDS", 1)
    # The cluster closes first, which ends a sweep that would otherwise wait for ever.
    with ThreadPoolExecutor(1) as pool, servers.cluster(workers=1) as client:
        sweep = pool.submit(refusal, tw.sweep, LONG_SWEEP, "remote", scheduler=client)
        wait_for_a_part("remote")
        client.cluster.scale(0)
        assert "has had no worker for 1 s. Finish the sweep with --resume" in sweep.result(120)


def test_a_plugin_reaches_workers_that_have_no_copy_of_it(client, monkeypatch):
    monkeypatch.setattr(registry, "_MODELS", dict(registry._MODELS))
    shutil.copytree(ROOT / "examples/own", "own")
    registry.load_plugin("own/all_reduce.py")
    Path("own/all_reduce.py").unlink()
    spec = {"model": "all_reduce", "axes": {"size": [10**6, 10**8]}, "inputs": {"devices": 8}}
    assert tw.best(spec, scheduler=client).equals(tw.best(spec))
    tw.sweep(spec | {"tilings": "legal"}, "remote", scheduler=client)
    assert tw.scan("remote").collect()["sends"][0] == 14 * 31


def test_a_worker_never_runs_a_stale_plugin(client, monkeypatch):
    monkeypatch.setattr(registry, "_MODELS", dict(registry._MODELS))
    shutil.copytree(ROOT / "examples/own", "own")
    source = Path("own/all_reduce.py").read_text().replace("sends = 2 *", "sends = PASSES *")
    write("own/all_reduce.py", f"from ring_constants import PASSES\n{source}")
    spec = {
        "model": "all_reduce",
        "axes": {"size": [4096]},
        "inputs": {"devices": 2, "chunk": 4096},
    }
    for passes in (3, 40):
        write("own/ring_constants.py", f"PASSES = {passes}")
        registry.load_plugin("own/all_reduce.py")
        tw.sweep(spec, f"out{passes}", scheduler=client)
        assert tw.scan(f"out{passes}").collect()["sends"].item() == passes

    # The worker does not offer that model to a job that has no plugin.
    tw.models.register(replace(registry.find_model("all_reduce")))
    assert "lacks the all_reduce model" in refusal(tw.sweep, spec, "other", scheduler=client)
