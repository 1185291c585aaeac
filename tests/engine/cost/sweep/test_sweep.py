"""Writing a sweep: its summary, resuming, overwriting and the limits on its size."""

import dataclasses
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

import tilewright as tw
from support import COMMAND, files, printed, refusal, run, softmax_grid, swept, write
from tilewright.datasets.folder import open_folder
from tilewright.models import registry

LONG_SWEEP = softmax_grid(4096, 4096, columns=["vec_real", "t_softmax_us"])


def modification_times(folder="out"):
    return {path.name: path.stat().st_mtime_ns for path in Path(folder).iterdir()}


def has_parts(count):
    return Path("out").exists() and len(modification_times()) >= count


def assert_resumes(spec):
    """Check that resuming `out` keeps its parts and ends with the bytes of an unstopped sweep."""
    assert "incomplete" in refusal(tw.scan, "out")
    assert "incomplete" in printed("info", "out")
    before = modification_times()
    tw.sweep(spec, "out", resume=True)
    assert modification_times() == modification_times() | before
    tw.sweep(spec, "unstopped")
    assert files("out") == files("unstopped")
    assert not list(Path().glob(".*"))


def test_the_summary_counts_rows_by_status():
    spec = softmax_grid()
    spec["axes"]["q"]["from"] = -1
    summary = tw.sweep(spec, "out")
    assert (summary.rows, summary.statuses) == (1026 * 512, {"ok": 1024 * 512, "q": 2 * 512})
    assert summary.size_bytes == sum(path.stat().st_size for path in Path("out").iterdir())


def test_threads_and_single_files_change_no_row():
    rows = swept(softmax_grid(), threads=1)
    assert (rows["vec_real"] == rows["q"] * (37 * rows["k"] + 41)).all()
    assert_frame_equal(swept(softmax_grid(), threads=7), rows, check_exact=True)
    tw.sweep(softmax_grid(), "one.parquet", threads=3)
    assert_frame_equal(tw.scan("one.parquet").collect(), rows, check_exact=True)


@pytest.mark.parametrize(
    ("stop", "parts"), [(signal.SIGKILL, 0), (signal.SIGKILL, 3), (signal.SIGINT, 2)]
)
def test_a_stopped_sweep_resumes_to_the_same_rows(stop, parts):
    write("spec.yaml", yaml.safe_dump(LONG_SWEEP, sort_keys=False))
    with subprocess.Popen(
        [*COMMAND, "sweep", "spec.yaml", "-o", "out", "--threads", "2"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not has_parts(parts):
            time.sleep(0.002)
        process.send_signal(stop)
        errors = process.stderr.read()
    if stop == signal.SIGINT:
        assert process.returncode == 130
        assert errors.endswith("Interrupted. Finish the sweep with --resume.\n")
    assert_resumes(LONG_SWEEP)


def test_a_sweep_stopped_by_a_full_disk_resumes():
    """A limit on file size stands in for the disk. Refused rows make the first parts small."""
    spec = softmax_grid()
    spec["axes"]["q"] = {"from": -511, "to": 512}
    swept(spec)
    write("spec.yaml", yaml.safe_dump(spec, sort_keys=False))
    result = run(
        *(*COMMAND, "sweep", "spec.yaml", "-o", "out", "--threads", "1"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
    )
    assert (result.returncode, len(modification_times())) == (2, 2)
    assert result.stderr.startswith("error: out: cannot write")
    assert_resumes(spec)


def test_a_damaged_part_is_written_again():
    tw.sweep(softmax_grid(), "out")
    Path("out/part-00001.parquet").write_bytes(b"PAR1")
    assert "part-00001.parquet is damaged" in refusal(tw.scan, "out")
    summary = tw.sweep(softmax_grid(), "out", resume=True)
    assert (summary.rows, summary.new_rows) == (1024 * 512, 256 * 512)
    assert_frame_equal(pl.read_parquet("out"), swept(softmax_grid()))


def test_a_table_resumes_unless_it_has_changed():
    cases = pl.select(batch=1, q=pl.int_range(1, 600_000), k=5, dtype=pl.lit("bf16"))
    cases.write_parquet("cases.parquet")
    tw.sweep("softmax", "out", cases="cases.parquet")
    Path("out/part-00001.parquet").unlink()
    assert tw.sweep("softmax", "out", cases="cases.parquet", resume=True).new_rows == 1 << 18
    assert (pl.read_parquet("out")["vec_real"] == cases["q"] * 226).all()
    cases.reverse().write_parquet("cases.parquet")
    assert "has changed (cases)" in refusal(
        tw.sweep, "softmax", "out", cases="cases.parquet", resume=True
    )


def test_resume_refuses_another_spec_chip_or_model_version(monkeypatch):
    chip = write("chip.yaml", printed("chips", "sg2262", "--template"))
    spec = softmax_grid(chip="chip.yaml")
    tw.sweep(spec, "out")
    Path("out/part-00003.parquet").unlink()
    before = modification_times()

    def refused(**change):
        return refusal(tw.sweep, spec | change, "out", resume=True)

    assert "the spec has changed (where)" in refused(where=["q > 0"])
    assert "the spec has changed (columns)" in refused(columns=["vec_real"])
    with monkeypatch.context() as patch:
        patch.setitem(registry._MODELS, "softmax", dataclasses.replace(registry.SOFTMAX, version=2))
        assert "from softmax version 1 to softmax version 2" in refused()
    original = chip.read_text()
    chip.write_text(original.replace("lanes: 16", "lanes: 32"))
    assert "the chip has changed" in refused()
    assert modification_times() == before
    chip.write_text(f"# only a comment\n{original}")
    assert tw.sweep(spec, "out", resume=True).new_rows == 256 * 512


@pytest.mark.parametrize("out", ["out", "out.parquet", "out.csv"])
def test_a_result_is_replaced_only_on_request(out):
    tw.sweep(softmax_grid(), out)
    read = pl.read_csv if out.endswith("csv") else pl.read_parquet
    assert "--overwrite" in refusal(tw.sweep, softmax_grid(2, 2), out)
    refusal(tw.sweep, softmax_grid(where=["1 // (q - 1000) < 5"]), out, overwrite=True)
    assert len(read(out)) == 1024 * 512
    tw.sweep(softmax_grid(2, 2), out, overwrite=True)
    assert len(read(out)) == 4
    assert [path.name for path in Path().iterdir()] == [out]


@pytest.mark.parametrize(
    ("out", "theirs"),
    [
        (".", "notes.txt"),
        (".", "part-00000.parquet"),
        ("a.parquet", "a.parquet"),
        ("a.csv", "a.csv"),
        ("a", "a"),
    ],
)
def test_overwrite_never_removes_what_others_wrote(out, theirs):
    frame = pl.DataFrame({"status": ["mine"], "note": [1]})
    if theirs.endswith("parquet"):
        frame.write_parquet(theirs)
    else:
        frame.write_csv(theirs)
    content = Path(theirs).read_bytes()
    refusal(tw.sweep, softmax_grid(2, 2), out, overwrite=True)
    assert [path.read_bytes() for path in Path().iterdir()] == [content]


def test_overwrite_keeps_a_users_file_among_the_parts(caplog):
    tw.sweep(softmax_grid(), "out")
    write("out/notes.txt", "mine")
    tw.sweep(softmax_grid(2, 2), "out", overwrite=True)
    assert sorted(modification_times()) == ["notes.txt", "part-00000.parquet"]
    assert "notes.txt is not part of the dataset" in caplog.text
    assert len(tw.scan("out").collect()) == 4


def test_a_result_is_not_written_over_its_own_cases():
    tw.sweep(softmax_grid(2, 2), "out.parquet")
    message = refusal(tw.sweep, "softmax", "out.parquet", cases="out.parquet", overwrite=True)
    assert "would replace the cases" in message


@pytest.mark.parametrize("out", ["out", "out.csv"])
def test_a_sweep_larger_than_the_disk_is_refused_at_once(out):
    assert "of free space" in refusal(tw.sweep, softmax_grid(10**8, 10**8), out)
    assert not list(Path().iterdir())


def test_the_free_space_is_that_of_the_disk(monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "1.0 MB of free space" in refusal(tw.sweep, softmax_grid(), "out")
    assert tw.sweep(softmax_grid(columns=["vec_theo"]), "out").size_bytes < 1_000_000


def test_a_space_that_would_never_end_is_refused():
    spec = softmax_grid(10**8, 10**8, where=["q == k"])
    assert "without `sample`" in refusal(tw.sweep, spec, "out.parquet")


def test_two_sweeps_cannot_share_a_folder():
    with open_folder(Path("out")):
        assert "another sweep" in refusal(tw.sweep, softmax_grid(), "out", resume=True)
