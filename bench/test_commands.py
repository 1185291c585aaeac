"""Times each command on a small input, from the start of its process to its exit."""

import shutil
import statistics
import time

import pytest

from support import COMMAND, DATA, ROOT, run
from workloads import SMALL, sized

TIMINGS = "gpu_matmul --timings data/h200_timings/matmul.parquet"
COMMANDS = [
    "--help",
    "models",
    "sweep broadcast --cases examples/networks.csv -o out",
    "info data/dataset-v1",
    "best matmul --cases examples/llm_matmul.csv --top 5",
    "explain broadcast dtype=float16 src=[64,1] dst=[64,12]",
    "network examples/configs/llama3_8b.json --chip h200 --phase decode --batch 64 --context 4096",
    "dispatch gpu_matmul --cases examples/gpu_shapes.csv --max-kernels 4",
    "cliffs broadcast dtype=float16 src=[64,1] dst=[64,N] --along N=1..4096",
    "design matmul examples/designs/custom.yaml",
    "golden examples/mx_matmul.yaml --seed 1 -o out",
    "compare data/golden-v1 data/golden-v1/out.bin",
    "check examples/pypto/softmax.py",
    "cost examples/pypto/softmax.py",
    "golden examples/pypto/softmax.py --seed 1 -o out",
    "golden data/triton/softmax -o out",
    "generate -n 5 --seed 0 -o out",
    f"score {TIMINGS}",
    f"calibrate {TIMINGS} -o out/chip.yaml",
    "export data/v1/best.parquet --to csv -o out/rows.csv",
    "report data/v1/best.parquet -o out/page.html",
]


@pytest.mark.study
@pytest.mark.parametrize("command", sized(COMMANDS, ["check examples/pypto/softmax.py"]))
def test_start_to_exit(note, command, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "data").symlink_to(DATA)
    environment = {} if SMALL else {"TILEWRIGHT_CACHE_DIR": str(tmp_path / "cache")}

    def seconds():
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        start = time.perf_counter()
        done = run(*COMMAND, *command.split(), cwd=tmp_path, env=environment)
        assert done.returncode == 0, done.stderr
        return time.perf_counter() - start

    first = seconds()
    later = statistics.median(seconds() for _ in range(sized(5, 1)))
    note(f"{first:5.1f} s at first, then {later:.2f} s: {command}")
