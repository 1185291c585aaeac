"""Measures again each benchmark of the last saved run that looks slower, and adds that to the run.

Among forty ratios, one often falls by chance. Such a fall seldom recurs in a new process.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from track import STORAGE, flag_regressions, last_run, read_history

REPEATS = 2


def measure_ratios(names):
    """Run the benchmarks in a new process, and return each one's ratios by contender."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.json")
        options = ["--quiet", "--benchmark-quiet", f"--benchmark-json={path}"]
        subprocess.run([sys.executable, "-m", "pytest", *names, *options], check=True)
        benchmarks = json.loads(path.read_text())["benchmarks"]
    return {
        each["fullname"]: {who: ratio for who, (ratio, _) in each["extra_info"]["ratios"].items()}
        for each in benchmarks
    }


def repeat(measure=measure_ratios):
    for _ in range(REPEATS):
        suspects = last_run(flag_regressions(read_history(STORAGE))).filter("regressed")
        if suspects.is_empty():
            return
        names = suspects["benchmark"].unique(maintain_order=True).to_list()
        print(f"Measuring again: {', '.join(names)}", flush=True)
        _add_repeats(Path(suspects["run"][0]), measure(names))


def _add_repeats(run_path, ratios):
    saved = json.loads(run_path.read_text())
    for benchmark in saved["benchmarks"]:
        if benchmark["fullname"] in ratios:
            benchmark["extra_info"].setdefault("repeats", []).append(ratios[benchmark["fullname"]])
    staged = run_path.with_suffix(".new")
    staged.write_text(json.dumps(saved, indent=4))
    staged.replace(run_path)


if __name__ == "__main__":
    try:
        repeat()
    except (ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
