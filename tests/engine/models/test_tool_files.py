"""Other tools' files are read as cases and timings. The samples imitate what those tools write."""

from pathlib import Path

import polars as pl
import pytest

import tilewright as tw
from support import printed, refusal, swept, write
from tilewright.cost.calibrate.timings import read_timings
from tilewright.cost.sweep import uncompiled
from tilewright.cost.sweep.opening import open_cases
from tilewright.models.tool_files import reading

TUNED = """\
Validator,PT_VERSION,2.9.0
Validator,GCN_ARCH_NAME,gfx942:sramecc+:xnack-
GemmTunableOp_BFloat16_TN,tn_512_16_1024_ld_1024_1024_512,Gemm_Hipblaslt_1,0.0123
"""
VLLM_NAME = "N=512,K=1024,device_name=NVIDIA_H200,dtype=fp8_w8a8,block_shape=[128, 128].json"
VLLM = """\
{
  "triton_version": "3.4.0",
  "16": {"BLOCK_SIZE_M": 64, "BLOCK_SIZE_N": 32, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 1,
         "num_warps": 4, "num_stages": 3},
  "2048": {"BLOCK_SIZE_M": 128, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 128, "GROUP_SIZE_M": 32,
           "num_warps": 8, "num_stages": 4, "kpack": 2}
}
"""
MSPROF_HEADER = (
    "Device_id,Op Name,OP Type,Task Start Time(us),Task Duration(us),Input Shapes,"
    "Input Data Types,Input Formats,Output Shapes,Output Data Types,Output Formats\n"
)
HIPBLASLT_ROW = {
    **{"transA": "T", "transB": "N", "grouped_gemm": 0, "batch_count": 1},
    **{"m": 512, "n": 16, "k": 1024, "alpha": 1, "lda": 1024, "stride_a": 524288, "beta": 0},
    **{"ldb": 1024, "stride_b": 16384, "ldd": 512, "a_type": "bf16_r", "b_type": "bf16_r"},
    **{"d_type": "bf16_r", "compute_type": "f32_r", "scaleA": 0, "amaxD": 0, "swizzle_a": 0},
    **{"activation_type": "none", "bias_vector": 0, "bias_type": "non-supported type"},
    **{"rotating_buffer": 512, "hipblaslt-Gflops": 1364, "us": 12.3},
}
CUTLASS_ROW = {
    **{"Problem": 1, "Provider": "CUTLASS", "OperationKind": "gemm"},
    **{"Operation": "cutlass3x_sm90_tensorop_gemm", "Disposition": "passed", "Status": "success"},
    **{"gemm_kind": "universal", "m": 16, "n": 512, "k": 1024, "A": "bf16:row", "B": "bf16:column"},
    **{"C": "void:column", "D": "bf16:column", "alpha": 1, "beta": 0, "split_k_slices": 1},
    **{"batch_count": 1, "raster_order": "heuristic", "op_class": "tensorop", "accum": "f32"},
    **{"cta_m": 128, "cta_n": 64, "cta_k": 32, "cluster_m": 1, "cluster_n": 1, "cluster_k": 1},
    **{"stages": 3, "warps_m": 2, "warps_n": 2, "warps_k": 1, "Bytes": 1097728},
    **{"Runtime": 0.0123, "GB/s": 83.1, "GFLOPs": 1364},
}
LINEAR_LAYER = {"m": 16, "n": 512, "k": 1024, "trans_a": False, "trans_b": True}


def csv_line(cells):
    return ",".join(map(str, cells)) + "\n"


def msprof(inputs, output, kind="MatMulV3", dtypes="DT_BF16;DT_BF16", formats="ND;ND", name="op"):
    """Return a row of an op_summary, with the profiler's tripled quotes and its stray tab."""
    shapes = f'"""{inputs}""",{dtypes},{formats},"""{output}"""'
    return f"0,{name},{kind},1700000000000000.5\t,12.3,{shapes},DT_BF16,ND\n"


def hipblaslt(index=0, **changes):
    row = HIPBLASLT_ROW | changes
    return f"[{index}]:{csv_line(row)}    {csv_line(row.values())}"


def cutlass(*rows):
    return csv_line(CUTLASS_ROW) + "".join(csv_line((CUTLASS_ROW | row).values()) for row in rows)


SAMPLES = {
    "tunable_op": TUNED,
    "msprof": MSPROF_HEADER + msprof("16,1024;512,1024", "16,512"),
    "hipblaslt": f"hipBLASLt version: 1000\nwith 206 GB, 2100 MHz\n{hipblaslt()}  --a, b\n",
    "cutlass": f"CSV Results:\n\n{cutlass({})}\nDone, with no errors.\n",
}
each_sample = pytest.mark.parametrize("text", SAMPLES.values(), ids=SAMPLES)


@pytest.fixture(autouse=True)
def without_compiling(monkeypatch):
    """These tests are about reading, so their few rows are costed in plain Python."""
    monkeypatch.setattr(uncompiled, "MAX_JOB_ROWS", 100)
    monkeypatch.setattr(uncompiled, "_rows_left", 1000)


def rows_of(path, model="gpu_matmul", searching=False):
    table, _ = open_cases(model, path, None, searching)
    return next(table.batches(100)).data.to_pylist()


def read(text, name="file.csv", **options):
    return rows_of(write(name, text), **options)


def assert_has(row, expected):
    assert {name: row.get(name) for name in expected} == expected


@each_sample
def test_every_tool_describes_the_same_linear_layer(text, caplog):
    (row,) = read(text)
    assert_has(row, LINEAR_LAYER | {"dtype": "bfloat16", "out_dtype": "bfloat16", "time_us": 12.3})
    assert "1024" in text.splitlines()[row["line"] - 1]
    assert ("m and n are exchanged" in caplog.text) == ("hipBLASLt" in text)
    assert ("is for the device 'gfx942" in caplog.text) == ("gfx942" in text)
    assert "left out" not in caplog.text


@each_sample
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_may_come_from_windows(text, encoding):
    Path("windows.txt").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert rows_of("windows.txt") == read(text)


@each_sample
def test_a_spec_adds_a_tiling_to_a_file(text):
    write("file.csv", text)
    tiling = {"base_m": 16, "base_n": 64, "base_k": 64, "k_l1": 256}
    rows = swept({"model": "matmul", "problems": "file.csv", "inputs": tiling})
    plain = tw.evaluate("matmul", [LINEAR_LAYER | tiling | {"dtype": "bf16", "out_bytes": 2}])
    assert rows["total_us"].to_list() == plain["total_us"].to_list()
    assert rows["time_us"].to_list() == [12.3]


def test_a_library_takes_a_linear_layer_as_its_normal_case(caplog):
    fp8 = "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_BFloat16_TN,tn_512_16_1024_rw_0\n"
    rows = tw.evaluate("library_matmul", write("linear.csv", TUNED + fp8))
    assert rows["time_us_input"].to_list() == [12.3, None]
    assert "does not read" not in caplog.text
    rows = tw.evaluate("library_matmul", write("plain.csv", "GemmTunableOp_Half_NN,nn_512_16_512"))
    assert not rows["validated"].any()
    assert "the column 'trans_b' holds False" in caplog.text


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("GemmTunableOp_Half_NN,nn_8_4_2", {"m": 4, "n": 8, "trans_b": False, "time_us": None}),
        ("GemmTunableOp_tf32_NT,nt_8_4_2_ld_8_4_8", {"trans_a": True, "dtype": "tfloat32"}),
        ("GemmTunableOp_float_TN,tn_8_4_2_ld_2_6_8", {"a_layout": "ld=6", "b_layout": None}),
        ("GemmTunableOp_float_TN,tn_8_1_2_ld_2_6_9", {"a_layout": None, "out_layout": None}),
        ("GemmTunableOp_float_TN,tn_8_4_2,BLAS_PARAMS: {M: 8, N: 4}", {"time_us": None}),
        ("GemmTunableOp_float_TN,tn_8_4_2,Default,2,BLAS_PARAMS: {M: 8, N: 4}", {"time_us": 2000}),
        ("GemmTunableOp_float_TN,tn_8_4_2,Default,0", {"kernel": "Default", "time_us": None}),
        ("GemmTunableOp_float_TN;tn_8_4_2;Default;0,5", {"time_us": 500}),
        ("GemmAndBiasTunableOp_Half_TN,tn_8_4_2_ld_2_2_8", {"bias": True, "batch": 1}),
        ("GemmStridedBatchedTunableOp_Half_NN,nn_8_4_2_B_3_ld_8_2_8", {"batch": 3, "bias": False}),
        (
            "ScaledGemmTunableOp_Float8_e5m2_Float8_e4m3fn_float_TN,"
            "tn_8_4_2_ld_2_2_8_rw_1_bias_BFloat16",
            {"dtype": "float8_e5m2", "b_dtype": "float8_e4m3fn", "out_dtype": "float32"}
            | {"quant": "rowwise", "bias": True},
        ),
        (
            "ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e4m3fnuz_Half_TN,tn_8_4_2_rw_0_bias_None",
            {"dtype": "float8", "quant": None, "bias": False},
        ),
    ],
)
def test_tunable_op_signatures(line, expected):
    assert_has(read(line)[0], expected)


def test_a_vllm_file_costs_what_its_plain_table_does(caplog):
    rows = tw.evaluate("gpu_matmul", write(VLLM_NAME, VLLM))
    problem = {"m": [16, 2048], "n": [512] * 2, "k": [1024] * 2, "dtype": ["fp8"] * 2}
    tiles = {"tile_m": [64, 128], "tile_n": [32, 64], "tile_k": [128] * 2}
    plain = tw.evaluate("gpu_matmul", problem | tiles | {"warps": [4, 8], "stages": [3, 4]})
    assert rows["time_us"].to_list() == plain["time_us"].to_list()
    assert rows["line"].to_list() == [3, 5]
    for named in ("'block_shape=[128,128]'", "'group_m'", "'kpack=2'", "'trans_b'", "'out_dtype'"):
        assert named in caplog.text
    assert "is for the device" not in caplog.text


def test_a_search_only_passes_a_tools_tiling_through():
    row = read(VLLM, VLLM_NAME, model="matmul", searching=True)[0]
    assert_has(row, {"base_m_input": 64, "warps_input": 4, "group_m_input": 1, "out_bytes": 2})


def test_a_vllm_files_name_is_part_of_its_identity():
    paths = [write(f"N={n},K=64,dtype=fp8_w8a8.json", VLLM) for n in (64, 128)]
    assert len({open_cases("gpu_matmul", path, None)[0].digest() for path in paths}) == 2


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (msprof("16,64;64,32", "16,32"), {"k": 64, "trans_a": False, "trans_b": False}),
        (msprof("64,16;64,32", "16,32"), {"m": 16, "k": 64, "trans_a": True, "bias": False}),
        (msprof("16,64;32,64;32", "16,32"), {"n": 32, "trans_b": True, "bias": True}),
        (msprof("16,64;32,64;;", "16,32"), {"bias": False, "epilogue": None}),
        (msprof("16,64;64,64", "16,64", name="MatMulV2_ND_false_true_all"), {"trans_b": True}),
        (msprof("3,16,64;3,64,32", "3,16,32", "BatchMatMulV2"), {"m": 16, "batch": 3}),
        (msprof("3,16,64;64,32", "3,16,32", "BatchMatMulV2"), {"m": 48, "batch": 1}),
        (msprof("16,64;3,64,32", "3,16,32", "BatchMatMul"), {"batch": 3, "a_layout": "broadcast"}),
        # B is 40 x 100, padded to 3 blocks of rows and 7 of columns.
        (
            msprof("16,100;7,3,16,16", "16,40", formats="ND;FRACTAL_NZ"),
            {"n": 40, "k": 100, "trans_b": True, "b_nz": True},
        ),
        (
            msprof(
                "16,64;4,4,16,32;128;;128;16",
                "16,128",
                "QuantBatchMatmulV3",
                dtypes="INT8;INT8;FLOAT;DT_UNDEFINED;INT32;FLOAT",
                formats="ND;FRACTAL_NZ;ND;NULL;ND;ND",
            ),
            {"n": 128, "k": 64, "dtype": "int8", "trans_b": False, "bias": True, "quant": "scaled"},
        ),
    ],
)
def test_msprof_shapes(row, expected, caplog):
    assert_has(read(MSPROF_HEADER + row)[0], expected)
    assert not caplog.text


def test_msprof_says_what_it_leaves_out_and_what_it_cannot_tell(caplog):
    rows = [
        *[msprof("8;8", "8", "Add")] * 2,
        msprof("8,64;2,64,32", "8,32", "GroupedMatmul"),
        msprof("16,64;64,64", "16,64"),
        msprof("N/A", "N/A"),
        msprof("4,1,16,16;4,2,16,16", "16,32", formats="FRACTAL_NZ;FRACTAL_NZ"),
        msprof("16,64;48,32", "16,32"),
    ]
    square, padded = read(MSPROF_HEADER + "".join(rows))
    assert_has(square, {"line": 5, "n": 64, "k": 64, "trans_a": False, "trans_b": None})
    assert_has(padded, {"k": 64, "a_layout": "nz"})
    assert "3 rows of other operations (1 GroupedMatmul, 2 Add; from line 2)" in caplog.text
    assert "1 row without shapes" in caplog.text
    assert "fit no product (1 '16,64;48,32 to 16,32'; line 8)" in caplog.text
    assert "(line 5), a square operand" in caplog.text
    assert "(line 7), a size that only NZ shapes give" in caplog.text


def test_a_missing_dtype_is_assumed_only_if_nothing_else_gives_one(caplog):
    text = 'OP Type,Input Shapes,Output Shapes,Task Duration(us)\nMatMulV3,"4,8;2,8","4,2",9.5\n'
    tiling = {"base_m": 16, "base_n": 64, "base_k": 64, "k_l1": 256}
    spec = {"model": "matmul", "problems": str(write("file.csv", text)), "inputs": tiling}
    assert swept(spec | {"axes": {"dtype": ["INT8"]}})["dtype"].to_list() == ["INT8"]
    assert "gives no dtype" not in caplog.text
    (row,) = read(text, model="matmul", searching=True)
    assert_has(row, {"m": 4, "n": 2, "k": 8, "dtype": "bfloat16", "time_us": 9.5})
    assert "gives no dtype, so it is taken as bfloat16" in caplog.text


def test_kernel_details_has_other_names_and_a_duration_has_its_own_unit():
    header = MSPROF_HEADER.replace("OP Type", "Type").replace("Task Duration(us)", "Duration(ms)")
    assert_has(read(header + msprof("16,64;64,32", "16,32"))[0], {"m": 16, "time_us": 12300})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            {"transA": "N", "lda": 512, "transB": "T", "ldb": 16},
            {"trans_a": True, "trans_b": False},
        ),
        (
            {"a_type": "f8_r", "b_type": "bf8_r"},
            {"dtype": "float8_e5m2", "b_dtype": "float8_e4m3fn"},
        ),
        ({"b_type": "f32_r", "compute_type": "xf32_r"}, {"dtype": "tfloat32"}),
        ({"compute_type": "f32_bf16_r"}, {"compute_type": "f32_bf16_r"}),
        ({"d_type": "f32_r", "bias_vector": 1}, {"out_dtype": "float32", "bias": True}),
        ({"beta": 0.5, "activation_type": "gelu"}, {"beta": "0.5", "activation": "gelu"}),
        ({"alpha": 2, "amaxD": 1, "scaleA": 1}, {"epilogue": "alpha=2 amaxD=1", "quant": None}),
        ({"scaleA": 2, "swizzle_a": 1}, {"quant": "scaleA=2", "b_layout": "swizzled"}),
        ({"batch_count": 4, "stride_a": 0}, {"batch": 4, "b_layout": "broadcast"}),
        ({"ldb": 2048, "ldd": 640}, {"a_layout": "ld=2048", "out_layout": "ld=640"}),
        ({"a_type": "i8_r", "b_type": "f8_fnuz_r"}, {"dtype": "float8", "b_dtype": "int8"}),
    ],
)
def test_hipblaslt_arguments(changes, expected):
    assert_has(read(hipblaslt(**changes))[0], expected)


def test_hipblaslts_counters_are_not_a_part_of_the_problem():
    text = (
        hipblaslt().replace("buffer,", "buffer,flush,tiles_per_cu,").replace(",1364", ",1,3,1364")
    )
    assert_has(read(text)[0], {"epilogue": None, "time_us": 12.3})


def test_hipblaslt_keeps_only_the_winner_of_a_run(caplog):
    tuning = hipblaslt(0, us=9) + hipblaslt(1, us=7) + "Winner: \n" + hipblaslt(1, us=7)
    log = hipblaslt(us=3) + tuning + hipblaslt(grouped_gemm=1) + hipblaslt(us=5)
    assert [row["time_us"] for row in read(log)] == [3, 7, 5]
    assert "left out 2 rows for the solutions" in caplog.text
    assert "1 grouped_gemm" in caplog.text


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {"m": 16, "tile_m": 128, "tile_n": 64, "tile_k": 32, "warps": 4, "stages": 3}),
        ({"Operation": "cutlass_tensorop_gemm"}, {"tile_m": 64, "out_layout": "column_major"}),
        (
            {"Operation": "cutlass_gemm", "D": "f32:row"},
            {"m": 16, "tile_m": 128, "out_layout": None},
        ),
        ({"A": "bf16:column", "B": "bf16:row"}, {"trans_a": True, "trans_b": False}),
        ({"A": "s4:row", "B": "fe4m3:column"}, {"dtype": "int4", "b_dtype": "float8_e4m3fn"}),
        ({"A": "f32:row", "B": "f32:row", "Operation": "a_s1688tf32gemm"}, {"dtype": "tfloat32"}),
        ({"batch_count": 3, "split_k_slices": 2}, {"batch": 3, "split_k": 2}),
        ({"beta": 1, "accum": "f16"}, {"beta": "1", "compute_type": "f16"}),
        (
            {"cluster_m": 2, "op_class": "simt"},
            {"cluster_size": 2, "kernel_options": "op_class=simt"},
        ),
        ({"Disposition": "incorrect"}, {"time_us": None}),
        ({"Provider": "cuBLAS"}, {"tile_m": None, "time_us": 12.3}),
    ],
)
def test_cutlass_arguments(changes, expected):
    assert_has(read(cutlass(changes))[0], expected)


def test_a_cutlass_log_may_be_long():
    log = "   OperationKind: gemm\n         Runtime: 0.0123  ms\n" * 3000 + cutlass({})
    assert read(log)[0]["line"] == 6002


def test_timings_leave_out_failed_runs_and_other_problems(caplog):
    plain = {"A": "bf16:row", "B": "bf16:row", "D": "bf16:row"}
    rows = [plain, plain | {"m": 64, "Status": "error_internal"}, plain | {"m": 32, "beta": 1}]
    timings = read_timings("gpu_matmul", write("runs.csv", cutlass(*rows)), None, "time_us")
    assert timings.times.tolist() == [12.3]
    assert "left out 1 row with no time_us" in caplog.text
    assert "left out 1 row, because the column 'beta'" in caplog.text
    path = write("others.csv", cutlass(plain | {"beta": 1}, plain | {"alpha": 2}))
    message = refusal(read_timings, "gpu_matmul", path, None, "time_us")
    assert "every timed row has a value that gpu_matmul ignores" in message


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", TUNED, "no tile_m, tile_n, tile_k, warps, stages, which gpu_matmul needs"),
        ("a.csv", TUNED.replace("_16_", "_x_"), "a.csv, line 3: cannot read the sizes"),
        ("a.csv", TUNED.replace("_TN", "_NN"), "line 3: 'GemmTunableOp_BFloat16_NN' and"),
        ("a.csv", TUNED.replace("0.0123", "fast"), "line 3: the time 'fast'"),
        ("a.csv", TUNED.replace("_16_", f"_{2**63}_"), "line 3: '9223372036854775808' is past"),
        ("a.csv", TUNED.replace("BFloat16", "c10::complex<float>"), "1 row in a dtype that no"),
        ("a.csv", "Validator,PT_VERSION,2.9.0\n", "a TunableOp file, but it has no matmul"),
        ("E=8,N=14336.json", VLLM, "fused MoE kernel"),
        ("B=16,K=128,N=512.json", VLLM, "cannot tell how 'b=16' in the file's name"),
        ("configs.json", VLLM, "vLLM keeps N in the file's name"),
        (VLLM_NAME, VLLM.replace(": 8,", ": 8.5,"), "line 5: num_warps: '8.5'"),
        (VLLM_NAME, VLLM.replace('"2048"', '"16"'), "the key '16' is given twice"),
        (VLLM_NAME, VLLM.replace("3},", "3}"), "line 5: not valid JSON"),
        ("a.csv", MSPROF_HEADER + msprof("2,4,8;3,8,5", "2,4,5"), "shapes that fit no product"),
        ("a.csv", MSPROF_HEADER + msprof("16,k;4,4", "16,4"), "line 2: column 'Input Shapes'"),
        ("a.csv", "OP Type,Task Duration(us)\nMatMul,3\n", "only 1 row without shapes"),
        ("a.log", hipblaslt(transA="X"), "line 2: column 'transA': 'X' must be N, T or C"),
        ("a.log", hipblaslt() + "T,N,0,1,5", "line 3: the row has 5 cells"),
        ("a.csv", cutlass({}, {"k": ""}), "line 3: column 'k': a value is required"),
        ("a.csv", cutlass({"OperationKind": "conv2d"}), "other operations (1 conv2d; line 2)"),
    ],
)
def test_a_bad_file_is_refused(name, text, message):
    assert message in refusal(tw.evaluate, "gpu_matmul", write(name, text))


def test_a_file_must_suit_its_use(monkeypatch):
    assert "softmax does not take m, n and k" in refusal(tw.evaluate, "softmax", write("a", TUNED))
    assert "has no times" in refusal(
        read_timings, "gpu_matmul", write(VLLM_NAME, VLLM), None, "time_us"
    )
    assert "stages, which gpu_matmul needs; `best` shows each time" in refusal(
        read_timings, "gpu_matmul", write("a", TUNED), None, "time_us"
    )
    monkeypatch.setattr(reading, "MAX_MATMULS", 2)
    assert "line 4: the file is over the limit of 2" in refusal(read, cutlass({}, {}, {}))
    monkeypatch.setattr(reading, "MAX_BYTES", 100)
    assert "the limit for a TunableOp file is 100" in refusal(read, TUNED)


@pytest.mark.parametrize(
    "text",
    [
        "op,sizes,m,n,k\nGemmTunableOp_Half_TN,tn_1_2_3,7,8,9\n",
        "OP Type,Task Duration(us),M,N,K\nMatMul,3,7,8,9\n",
        "hipBLASLt version: 1000\ntransA,transB,m,n,k\nT,N,7,8,9\n",
        "Provider,OperationKind,Operation,m,n,k,Runtime,dtype\nCUTLASS,gemm,a,7,8,9,1,fp16\n",
        "transA,transB,m,n,k,hipblaslt-Gflops,tile_m\nT,N,7,8,9,1,64\n",
    ],
)
def test_a_table_that_only_quotes_a_tool_is_still_plain(text):
    assert_has(read(text)[0], {"m": "7", "n": "8", "k": "9"})


TRITON_TABLE = """\
M,N,K,BLOCK_SIZE_M,BLOCK_N,block k,num_warps,numStages
512,256,128,64,128,32,4,3
"""


def test_tritons_names_supply_a_tiling():
    path = write("triton.csv", TRITON_TABLE)
    expected = {"tile_m": 64, "tile_n": 128, "tile_k": 32, "warps": 4, "stages": 3}
    printed("sweep", "gpu_matmul", "--cases", path, "-o", "out.csv")
    for rows in (
        pl.read_csv("out.csv"),
        tw.evaluate("gpu_matmul", pl.read_csv(path)),
        swept({"model": "gpu_matmul", "problems": "triton.csv"}),
    ):
        assert_has(rows.row(0, named=True), expected | {"status": "ok", "validated": True})
    attention = read("heads,BLOCK_M,BLOCK_N\n8,128,64\n", model="gpu_attention")
    assert_has(attention[0], {"tile_q": 128, "tile_k": 64})


def test_a_name_of_tritons_never_replaces_what_is_given():
    both = read("m,warps,num_warps\n1,8,4\n")
    assert both == [{"m": "1", "warps": "8", "num_warps": 4}]
    path = write("triton.csv", TRITON_TABLE)
    spec = {"model": "gpu_matmul", "problems": "triton.csv", "axes": {"warps": [8]}}
    rows = swept(spec | {"inputs": {"stages": "numStages + 1"}})
    assert_has(rows.row(0, named=True), {"warps": 8, "num_warps": 4, "stages": 4})
    assert "BLOCK_SIZE_M" in rows_of(path, searching=True)[0]


def test_errors_use_the_tables_own_names():
    path = write("bad.csv", TRITON_TABLE.replace(",4,", ",four,"))
    assert "(line 2), column 'num_warps'" in refusal(tw.evaluate, "gpu_matmul", path)
    assert "both 'BLOCK_M' and 'BLOCK_SIZE_M'" in refusal(read, "m,BLOCK_M,BLOCK_SIZE_M\n1,2,3\n")
