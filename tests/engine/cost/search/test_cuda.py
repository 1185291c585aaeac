"""`--device cuda` gives the CPU's rows: in numba's simulator, and on a GPU where there is one."""

import importlib.util
import shutil

import pyarrow.parquet as pq
import pytest
import yaml

from support import COMMAND, ROOT, printed, run, write

HEAD = {"batch": 8, "q_len": 600, "kv_len": 500, "qk_dim": 64, "dtype": "bf16"}
GEMM = {"m": 20, "n": 30, "k": 48, "dtype": "bf16", "cores": 2}
SMALL = {
    "attention": {"axes": {"causal": [False, True], "v_dim": [64, 99_999]}, "inputs": HEAD},
    "matmul": {"axes": {"bias": [False, True]}, "inputs": GEMM},
    "gpu_matmul": {"axes": {"m": [5, 900], "stages": [3]}, "inputs": {"n": 512, "k": 2000}},
    "gpu_attention": {"axes": {"k": [70, 4096]}, "inputs": {"heads": 8, "q": 99, "head_dim": 64}},
    "tpu_matmul": {"axes": {"m": [5, 90]}, "inputs": {"n": 100, "k": 200, "dtype": "bf16"}},
    "ascend_attention": {"axes": {"k": [70, 4096]}, "inputs": {"heads": 8, "q": 9, "head_dim": 64}},
    "tiled_broadcast": {"inputs": {"dtype": "fp32", "src": [20, 1], "dst": [20, 30], "cores": 4}},
    "softmax": {
        "axes": {"q": [5, 0, 17, 5], "k": [16, 15], "frequency_ghz": [1.5, 0.7]},
        "inputs": {"batch": 1, "dtype": "fp16"},
    },
    "broadcast": {
        "axes": {"cols": [30, 32, 200]},
        "inputs": {"dtype": "fp16", "src": [64, 1], "dst": [64, "cols"]},
    },
}
HAS_GPU = bool(shutil.which("nvidia-smi") and importlib.util.find_spec("numba_cuda"))
on_a_gpu = pytest.mark.skipif(not HAS_GPU, reason="no GPU here")


def same_rows(arguments, is_simulated):
    printed("best", *arguments, "-o", "cpu.parquet")
    arguments = ["best", *arguments, "--device", "cuda", "-o", "gpu.parquet"]
    if is_simulated:
        result = run(*COMMAND, *arguments, env={"NUMBA_ENABLE_CUDASIM": "1"})
        assert result.returncode == 0, result.stderr
    else:
        printed(*arguments)
    return pq.read_table("cpu.parquet").equals(pq.read_table("gpu.parquet"))


@pytest.mark.parametrize("is_simulated", [True, pytest.param(False, marks=on_a_gpu)])
@pytest.mark.parametrize(
    ("model", "flag"), [*((model, "--top=3") for model in SMALL), ("attention", "--pareto")]
)
def test_a_small_search_gives_the_cpus_rows(model, flag, is_simulated):
    spec = write("spec.yaml", yaml.safe_dump({"model": model} | SMALL[model]))
    assert same_rows([spec, flag], is_simulated)


@on_a_gpu
@pytest.mark.parametrize("flag", ["--top=1", "--top=200", "--pareto"])
@pytest.mark.parametrize("model", ["attention", "matmul"])
def test_the_examples_give_the_cpus_rows(model, flag):
    assert same_rows([model, "--cases", ROOT / f"examples/llm_{model}.csv", flag], False)


@on_a_gpu
@pytest.mark.parametrize("model", ["attention", "matmul"])
def test_unusual_hardware_gives_the_cpus_rows(model):
    assert same_rows([model, "--cases", ROOT / f"tests/data/{model}.parquet", "--top=20"], False)


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU here")
def test_without_a_gpu_the_error_says_what_is_missing():
    result = run(*COMMAND, "best", ROOT / "examples/hardware.yaml", "--device", "cuda")
    assert result.returncode == 2
    assert result.stderr.startswith("error: --device cuda")
    assert result.stderr.count("\n") == 1
