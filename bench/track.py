"""Turns saved benchmark runs into a Parquet history and a plot, and fails on a regression."""

import argparse
import json
import math
import sys
import textwrap
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

MIN_SHARE = 0.87
"""The share of its usual value below which a ratio has regressed.

It lies midway between no change and 30% more time.
"""
NOISE_MULTIPLE = 2
"""A fall must also be this many times the noise, both within the run and between runs."""
EARLIER_RUNS = 5
"""The number of earlier runs whose median is a ratio's usual value."""
MIN_ROUNDS = 5
"""A contest with fewer rounds is recorded, but is too noisy to be judged."""
STORAGE = Path(".benchmarks")
SERIES = ["machine", "contest", "contender", "rival", "rows"]
"""Ratios are compared only if they agree in all of these columns."""
_QUARTILE_RANGE_PER_SIGMA = 1.35


def _rows(path):
    """Yield a row of the history for each ratio that a saved run measured at full size."""
    saved = json.loads(path.read_text())
    cpu = saved["machine_info"]["cpu"]
    for benchmark in saved["benchmarks"]:
        info = benchmark["extra_info"]
        if "ratios" not in info or info["small"]:
            continue
        for contender, (ratio, error) in info["ratios"].items():
            repeats = [ratios[contender] for ratios in info.get("repeats", ())]
            yield {
                "run": str(path),
                "time": saved["datetime"],
                "commit": saved["commit_info"].get("id"),
                "machine": f"{cpu.get('brand_raw')}, {cpu.get('count')} cores",
                "contest": info["contest"],
                "contender": contender,
                "rival": info["rival"],
                "benchmark": benchmark["fullname"],
                "rows": info["rows"] or 0,
                "rounds": benchmark["stats"]["rounds"],
                "seconds": info["seconds"][contender],
                "ratio": ratio,
                "error": error,
                "best": max([ratio, *repeats]),
            }


def read_history(storage):
    rows = []
    for path in sorted(storage.rglob("*.json")):
        try:
            rows += _rows(path)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{path}: not a saved benchmark run ({error!r})") from None
    if not rows:
        raise ValueError(f"{storage}: no saved run; `make bench` saves one")
    return pl.DataFrame(rows).with_columns(pl.col("time").str.to_datetime(time_zone="UTC"))


def flag_regressions(history):
    """Compare each ratio with the median of the earlier runs of its series.

    This adds the columns `usual`, `least_share` and `regressed`.
    """
    earlier = pl.col("ratio").shift()
    window = {"window_size": EARLIER_RUNS, "min_samples": 1}
    logs = earlier.log()
    lower_quartile = logs.rolling_quantile(0.25, "linear", **window)
    upper_quartile = logs.rolling_quantile(0.75, "linear", **window)
    between_runs = (upper_quartile - lower_quartile) / _QUARTILE_RANGE_PER_SIGMA
    noise = pl.max_horizontal("error", pl.col("error").shift(), between_runs)
    is_low = pl.col("best") < pl.col("usual") * pl.col("least_share")
    # A lone earlier ratio may be high only because its rival had a slow moment.
    is_slower = earlier.shift().is_not_null() | (pl.col("seconds").diff() > 0)
    regressed = is_low & is_slower.over(SERIES) & (pl.col("rounds") >= MIN_ROUNDS)
    return (
        history.sort("time")
        .with_columns(
            usual=earlier.rolling_quantile(0.5, "lower", **window).over(SERIES),
            least_share=(-NOISE_MULTIPLE * noise).exp().clip(upper_bound=MIN_SHARE).over(SERIES),
        )
        .with_columns(regressed=regressed.fill_null(False))
    )


def last_run(history):
    return history.filter(pl.col("time") == pl.col("time").max())


def plot(history, path):
    contests = history.partition_by("contest", maintain_order=True)
    columns = min(4, len(contests))
    rows = math.ceil(len(contests) / columns)
    figure = Figure((4 * columns, 2.5 * rows), layout="constrained")
    figure.supylabel("times as fast as the rival")
    figure.supxlabel("run")
    for number, contest in enumerate(contests, start=1):
        axes = figure.add_subplot(rows, columns, number)
        contest = contest.with_columns(x=pl.col("time").rank("dense"))
        for line in contest.partition_by(SERIES, maintain_order=True):
            axes.plot(line["x"], line["ratio"], marker=".", label=line["contender"][0])
        axes.plot(*contest.filter("regressed").select("x", "ratio"), "rx", markersize=10)
        title = f"{contest['contest'][0]}; against {contest['rival'][-1]}"
        axes.set_title(textwrap.fill(title, 50), fontsize=9)
        axes.set_ylim(0, 1.2 * contest["ratio"].max())
        axes.xaxis.get_major_locator().set_params(integer=True)
        if contest["contender"].n_unique() > 1:
            axes.legend(fontsize=7)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--storage", type=Path, default=STORAGE, help="the saved runs")
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks"), help="a folder")
    arguments = parser.parse_args()
    try:
        history = flag_regressions(read_history(arguments.storage))
        arguments.out.mkdir(parents=True, exist_ok=True)
        history.write_parquet(arguments.out / "history.parquet")
        plot(history, arguments.out / "trend.png")
    except (OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")
    last = last_run(history)
    compared = last.filter(pl.col("usual").is_not_null(), pl.col("rounds") >= MIN_ROUNDS)
    print(f"Wrote history.parquet and trend.png to {arguments.out}.")
    print(f"{len(compared)} of the last run's {len(last)} ratios could be judged.")
    for row in last.filter("regressed").iter_rows(named=True):
        print(
            f"REGRESSION: {row['contest']}: {row['contender']} is {row['ratio']:.2f}x as fast as "
            f"{row['rival']}, and was {row['usual']:.2f}x"
        )
    return int(last["regressed"].any())


if __name__ == "__main__":
    sys.exit(main())
