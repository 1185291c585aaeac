"""GPU functions at special values, against the PTX that Triton compiles for them.

No GPU is needed: `oracles.ptx` interprets that PTX, which includes libdevice's own code.
"""

import importlib.util

import numpy as np
import pytest

import tilewright as tw
from oracles.ptx import run_kernel
from support import write

triton = pytest.importorskip("triton")

BLOCK = 128
SOURCE = """
    import triton
    import triton.language as tl
    from triton.language.extra import libdevice

    @triton.jit
    def kernel(first, second, results):
        lanes = tl.program_id(0) * {block} + tl.arange(0, {block})
        x = tl.load(first + lanes)
        y = tl.load(second + lanes)
        tl.store(results + lanes, ({expression}).to({via}).to(tl.float64))
"""


def calls(prefix, names, operands="x"):
    return [f"{prefix}.{name}({operands})" for name in names.split()]


def instructions(opcodes, operands="x", dtype="float32"):
    count = len(operands.split(","))
    registers = ", ".join(f"${number}" for number in range(count + 1))
    options = f'"=r{",r" * count}", [{operands}], tl.{dtype}, True, 1'
    return [
        f'tl.inline_asm_elementwise("{opcode} {registers};", {options})'
        for opcode in opcodes.split()
    ]


EXACT = [
    *calls("tl", "floor ceil abs sqrt_rn"),
    *calls("libdevice", "saturatef rint round trunc sqrt_rd rcp_ru"),
    *calls("libdevice", "fdim nextafter copysign add_rd sub_ru mul_ru div_rz", "x, y"),
    *calls("libdevice", "fma_rd", "x, y, -x"),
    *instructions("cvt.rni.s8.f32 cvt.rzi.u8.f32 cvt.rni.s16.f32 cvt.rmi.s32.f32", dtype="int32"),
    *instructions("abs.ftz.f32 cvt.sat.f32.f32 cvt.rmi.ftz.f32.f32"),
    *instructions("add.sat.f32 max.NaN.f32 min.f32 mul.ftz.f32 add.rz.f32", "x, y"),
    *("x % y", "tl.clamp(x, -1.0, 1.0)", "tl.clamp(x, -2.0, 1.0)", "tl.maximum(x, y)"),
    *("x.to(tl.int32)", "x.to(tl.float64).to(tl.int32)", "x.to(tl.float8e4nv)"),
]
APPROXIMATE = [
    *calls("tl", "sqrt rsqrt"),
    *calls("libdevice", "lgamma j0 y0 cyl_bessel_i1 sinpi erfc fast_logf"),
    *calls("libdevice", "fmod pow fast_powf fast_dividef remainder", "x, y"),
    *calls("libdevice", "pow ldexp", "x, tl.clamp(y, -200.0, 200.0).to(tl.int32)"),
    *instructions("div.approx.f32", "x, y"),
    "x.to(tl.int8)",
]
OTHERS = [
    *calls("tl", "cos erf exp exp2 log log2 sigmoid sin"),
    *calls(
        "libdevice",
        "acos acosh asin asinh atan atanh cbrt cos cosh cospi cyl_bessel_i0 erfcinv erfcx erfinv "
        "exp exp10 exp2 expm1 fast_cosf fast_exp10f fast_expf fast_log10f fast_log2f fast_sinf "
        "fast_tanf j1 log10 log1p logb nearbyint normcdf normcdfinv rcbrt sinh tan tanh tgamma y1",
    ),
    *calls("libdevice", "atan2 hypot", "x, y"),
    *instructions("rcp.approx.ftz.f32 lg2.approx.ftz.f32 ex2.approx.f32 tanh.approx.f32"),
    *instructions("div.full.ftz.f32", "x, y"),
    *("x / y", "x.to(tl.float16) * y.to(tl.float16)", "x.to(tl.uint8)", "x.to(tl.int64)"),
]


def operands():
    """Return every pair of special values, then ordinary pairs, and then pairs of any bits."""
    rng = np.random.default_rng(0)
    sizes = [0, 1e-40, 1.2e-38, 0.5, 1, 2, 2.5, 127.6, 200, 300, 3e38, np.inf, np.nan]
    special = np.float32([sign * size for size in sizes for sign in (1, -1)])
    pairs = [np.repeat(special, len(special)), np.tile(special, len(special))]
    ordinary = rng.normal(size=(2, 1116)) * np.exp(rng.uniform(-5, 5, (2, 1116)))
    any_bits = np.frombuffer(rng.bytes(2 * 256 * 4), "f4").reshape(2, -1)
    return np.hstack([pairs, ordinary.astype("f4"), any_bits])


def golden_and_ptx(expression, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    via = "tl.float32" if "float8" in expression else "tl.float64"
    path = write("one_line.py", SOURCE.format(block=BLOCK, expression=expression, via=via))
    spec = importlib.util.spec_from_file_location("one_line", path.absolute())
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    x, y = operands()
    arrays = [x, y, np.zeros(len(x))]
    signature = {"first": "*fp32", "second": "*fp32", "results": "*fp64"}
    compiled = triton.compile(
        triton.compiler.ASTSource(module.kernel, signature),
        target=triton.backends.compiler.GPUTarget("cuda", 90, 32),
        options={"num_warps": BLOCK // 32, "enable_fp_fusion": True},
    )
    golden = tw.golden.from_triton(module.kernel).golden[(len(x) // BLOCK,)](*arrays)
    return golden, lambda mode: run_kernel(compiled.asm["ptx"], arrays, BLOCK, mode)


@pytest.mark.parametrize("expression", EXACT)
def test_an_exact_operation_is_bit_equal(expression, monkeypatch, tmp_path):
    golden, run = golden_and_ptx(expression, monkeypatch, tmp_path)
    ours = golden.outputs["results"]
    theirs = run("rn")
    np.testing.assert_array_equal(ours, theirs)
    assert (np.signbit(ours) == np.signbit(theirs))[ours == 0].all()


@pytest.mark.parametrize(
    "expression",
    [*APPROXIMATE, *(pytest.param(each, marks=pytest.mark.integration) for each in OTHERS)],
)
def test_an_approximation_is_within_its_tolerance(expression, monkeypatch, tmp_path):
    golden, run = golden_and_ptx(expression, monkeypatch, tmp_path)
    for mode in ("rn", "rm", "rp"):
        comparison = tw.golden.compare(golden, run(mode))
        assert comparison, comparison
        assert comparison.total("undecided") < 0.2 * comparison.total("elements")
    assert not tw.golden.compare(golden, run("rn") * 1.002)
