"""Tests `make track` on saved runs whose ratios are made up."""

import json
import runpy
import sys
from pathlib import Path

import polars as pl
import pytest

from support import ROOT, write

USUAL = [2.79, 2.81, 2.55, 2.90, 2.77]


def save_run(number, ratio, error=0.02, rounds=15, cpu="A", small=False, seconds=None):
    info = {"contest": "softmax", "rival": "NumPy", "rows": 100, "small": small}
    info |= {
        "ratios": {"tilewright": [ratio, error]},
        "seconds": {"tilewright": seconds or 1 / ratio},
    }
    saved = {
        "machine_info": {"cpu": {"brand_raw": cpu, "count": 2}},
        "commit_info": {"id": "abc"},
        "datetime": f"2026-01-{number + 1:02}T00:00:00+00:00",
        "benchmarks": [
            {"fullname": "test_softmax", "extra_info": info, "stats": {"rounds": rounds}}
        ],
    }
    write(f".benchmarks/Linux/{number:04}.json", json.dumps(saved))


@pytest.fixture
def track(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["track.py"])
    for number, ratio in enumerate(USUAL):
        save_run(number, ratio)
    return runpy.run_path(str(ROOT / "bench/track.py"))["main"]


def test_unchanged_runs_pass_and_are_recorded(track):
    assert track() == 0
    history = pl.read_parquet("out/benchmarks/history.parquet")
    assert history["ratio"].to_list() == USUAL and not history["regressed"].any()
    assert history["usual"].to_list() == pytest.approx([None, 2.79, 2.79, 2.79, 2.79])
    assert Path("out/benchmarks/trend.png").read_bytes().startswith(b"\x89PNG")


def test_thirty_percent_more_time_fails(track, capsys):
    save_run(5, 2.79 / 1.3)
    assert track() == 1
    assert "softmax: tilewright is 2.15x as fast as NumPy, and was 2.79x" in capsys.readouterr().out


@pytest.mark.parametrize(
    "circumstance", [{"error": 0.2}, {"rounds": 3}, {"cpu": "B"}, {"small": True}]
)
def test_a_fall_in_a_noisy_or_incomparable_run_passes(track, circumstance):
    save_run(5, 2.79 / 1.3, **circumstance)
    assert track() == 0


def test_only_the_last_run_can_fail(track):
    save_run(5, 1.0)
    save_run(6, 2.8)
    assert track() == 0


@pytest.mark.parametrize(("seconds", "status"), [(0.9, 0), (1.3, 1)])
def test_against_one_run_the_time_itself_must_rise(track, seconds, status):
    save_run(5, 4.0, cpu="B", seconds=1.0)
    save_run(6, 3.0, cpu="B", seconds=seconds)
    assert track() == status


@pytest.mark.parametrize(("ratios", "status"), [([2.7], 0), ([2.2, 2.7], 0), ([2.2, 2.1], 1)])
def test_a_fall_counts_only_if_it_recurs(track, monkeypatch, ratios, status):
    monkeypatch.syspath_prepend(ROOT / "bench")
    save_run(5, 2.15)
    waiting = iter(ratios)
    repeat = runpy.run_path(str(ROOT / "bench/repeat.py"))["repeat"]
    repeat(lambda names: {name: {"tilewright": next(waiting)} for name in names})
    assert not list(waiting)
    assert track() == status
    assert pl.read_parquet("out/benchmarks/history.parquet")["ratio"].to_list() == [*USUAL, 2.15]


def test_a_damaged_run_is_named(track, capsys):
    write(".benchmarks/Linux/0009.json", "{")
    with pytest.raises(SystemExit, match="2"):
        track()
    assert "0009.json: not a saved benchmark run" in capsys.readouterr().err
