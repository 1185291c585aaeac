"""Operations and behaviour that no recorded kernel shows, checked against plain Python."""

import itertools
import math
import re

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw
from oracles.ttir import compute, kernel_over_arrays, load_kernel
from support import invoked, refusal

RNG = np.random.default_rng(0)
WORDS = RNG.integers(-(2**31), 2**31, (3, 32)).astype("int32")
REALS = RNG.uniform(0.1, 0.9, (2, 32)).astype("float32")
MASK = 2**32 - 1


def ints(*values):
    return np.array(values, "int32")


def test_signed_division_truncates():
    a = ints(-7, 7, -7, 7)
    b = ints(2, -2, -2, 2)
    assert compute("%r = arith.divsi %a, %b : $a", a, a=a, b=b).tolist() == [-3, -3, 3, 3]
    assert compute("%r = arith.remsi %a, %b : $a", a, a=a, b=b).tolist() == [-1, 1, -1, 1]


@pytest.mark.parametrize(
    ("name", "b", "expected", "fragment"),
    [
        ("divsi", 0, -1, "divided by zero"),
        ("remui", 0, 5, "divided by zero"),
        ("shli", 32, 0, "width"),
    ],
)
def test_undefined_operands_get_a_warning(name, b, expected, fragment, caplog):
    result = compute(f"%r = arith.{name} %a, %b : $a", ints(0), a=ints(5), b=ints(b))
    assert result.tolist() == [expected]
    assert re.search(rf"k.ttir:\d+: warning \[undefined\] arith.{name}: .*{fragment}", caplog.text)


@pytest.mark.parametrize(
    ("kind", "rule"),
    [
        ("inc", lambda old, v: 0 if old >= v else old + 1),
        ("dec", lambda old, v: v if old == 0 or old > v else old - 1),
    ],
)
def test_descriptor_inc_and_dec(kind, rule):
    pairs = list(itertools.product([0, 1, 5, MASK], repeat=2))
    old, operand = np.array(pairs, "uint32").T.copy()
    body = f"""
        %n = arith.constant 16 : i32
        %one = arith.constant 1 : i64
        %zero = arith.constant 0 : i32
        %d = tt.make_tensor_descriptor %a0, [%n], [%one] : <i32>, <tensor<16xui32>>
        tt.descriptor_reduce {kind}, %d[%zero], %b : !tt.tensordesc<tensor<16xui32>>, $b
        %r = tt.descriptor_load %d[%zero] : !tt.tensordesc<tensor<16xui32>> -> $b"""
    assert compute(body, old, a=old, b=operand).tolist() == [rule(*pair) for pair in pairs]


@pytest.mark.parametrize("along_k", [True, False])
def test_scaled_fp4_is_packed_along_either_axis(along_k):
    codes = RNG.integers(0, 16, (2, 8, 64)).astype("uint8")
    scales = RNG.integers(125, 130, (2, 8, 2))
    factors = 2.0 ** np.repeat(scales - 127, 32, axis=2)
    values = codes.view(ml_dtypes.float4_e2m1fn).astype(float) * factors
    if along_k:
        a, b = codes[..., ::2] | codes[..., 1::2] << 4
    else:
        a, b = codes[:, ::2] | codes[:, 1::2] << 4
    pack = str(along_k).lower()
    body = f"""%c = arith.constant dense<0.0> : $out
        %r = tt.dot_scaled %a scale %s, %b scale %t, %c lhs = e2m1 rhs = e2m1
            {{lhs_k_pack = {pack}, rhs_k_pack = {pack}}} : $a, $s * $b, $t -> $out"""
    s, t = scales.astype("uint8")
    result = compute(body, np.zeros((8, 8), "float32"), a=a, b=b.T.copy(), s=s, t=t)
    assert np.array_equal(result, values[0] @ values[1].T)


@pytest.mark.parametrize("name", ["e2m3", "e3m2"])
def test_scaled_fp6_with_float16(name):
    a = RNG.integers(0, 64, (4, 32)).astype("uint8")
    b = RNG.integers(-4, 4, (32, 4))
    body = f"""%c = arith.constant dense<1.0> : $out
        %r = tt.dot_scaled %a scale %s, %b, %c lhs = {name} rhs = fp16 : $a, $s * $b -> $out"""
    arrays = {"a": a, "b": b.astype("float16"), "s": np.full((4, 1), 128, "uint8")}
    result = compute(body, np.zeros((4, 4), "float32"), **arrays)
    assert np.array_equal(result, 2 * a.view(f"float6_{name}fn").astype(float) @ b + 1)


def signed(word):
    return (word + 2**31 & MASK) - 2**31


PTX = {
    "mad.lo.s32 $0, $1, $2, $3;": lambda a, b, c: a * b + c,
    "mul.hi.s32 $0, $1, $2;": lambda a, b, c: signed(a) * signed(b) >> 32,
    "mul.hi.u32 $0, $1, $2;": lambda a, b, c: a * b >> 32,
    "min.u32 $0, $1, $2;": lambda a, b, c: min(a, b),
    "lop3.b32 $0, $1, $2, $3, 0xea;": lambda a, b, c: a & b | c,
    "bfe.u32 $0, $1, 4, 9;": lambda a, b, c: a >> 4 & 511,
    "shf.r.wrap.b32 $0, $1, $2, $3;": lambda a, b, c: (b << 32 | a) >> c % 32,
    "prmt.b32 $0, $1, $2, 0x5410;": lambda a, b, c: a & 0xFFFF | b << 16,
    "{.reg .pred p; setp.lt.s32 p, $1, 0; selp.b32 $0, $2, $3, p;}": lambda a, b, c: (
        b if a >> 31 else c
    ),
    "{.reg .b16 l, h; mov.b32 {l, h}, $1; mov.b32 $0, {h, l};}": lambda a, b, c: a << 16 | a >> 16,
}


def assembly(text):
    attributes = '{constraints = "=r,r,r,r", packed_element = 1 : i32, pure = true}'
    return f'%r = tt.elementwise_inline_asm "{text}" {attributes} %a, %b, %c : $a, $b, $c -> $a'


@pytest.mark.parametrize(("text", "rule"), PTX.items())
def test_ptx_integer_instructions(text, rule):
    result = compute(assembly(text), WORDS[0], **dict(zip("abc", WORDS, strict=True)))
    assert result.tolist() == [signed(rule(*row)) for row in WORDS.view("uint32").T.tolist()]


def test_predicated_ptx():
    text = "setp.gt.s32 p, $1, $2; @p mov.b32 $0, $3; @!p xor.b32 $0, $1, $2; @!p not.b32 $0, $0;"
    a, b, c = WORDS
    result = compute(assembly(text), a, a=a, b=b, c=c)
    assert result.tolist() == np.where(a > b, c, ~(a ^ b)).tolist()


def test_inline_assembly_without_operands():
    attributes = '{constraints = "=r", packed_element = 1 : i32, pure = true}'
    body = f'%r = tt.elementwise_inline_asm "mov.b32 $0, 7;" {attributes} -> $out'
    assert compute(body, ints(0, 0)).tolist() == [7, 7]


def extern(symbol, names):
    operands = ", ".join(f"%{name}" for name in names)
    types = ", ".join(f"${name}" for name in names)
    return f'%r = tt.extern_elementwise {operands} {{symbol = "{symbol}"}} : ({types}) -> $out'


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_libdevice_against_the_c_library(dtype):
    unary = "acos asin asinh atan atanh cbrt cosh erfc expm1 lgamma log10 log1p sinh tan tanh trunc"
    binary = "atan2 copysign fmod hypot pow remainder"
    suffix = "f" if dtype == "float32" else ""
    a, b = REALS.astype(dtype)
    for name in f"{unary} {binary}".split():
        arrays = {"a": a, "b": b} if name in binary.split() else {"a": a}
        result = compute(extern(f"__nv_{name}{suffix}", arrays), a, **arrays)
        columns = [array.tolist() for array in arrays.values()]
        expected = list(map(getattr(math, name), *columns))
        np.testing.assert_allclose(result, expected, 16 * np.finfo(dtype).eps, 1e-15, err_msg=name)


def test_a_users_own_external_function():
    body = extern("my_cube", "a")
    a = REALS[0]
    assert re.search(r"k.ttir:\d+: .*'my_cube'", refusal(compute, body, a, a=a))
    tw.golden.register_extern("my_cube", lambda x: x**3)
    assert np.array_equal(compute(body, a, a=a), (a.astype(float) ** 3).astype("float32"))
    message = refusal(compute, extern("my_cube", "ab"), a, a=a, b=a)
    assert "'my_cube' cannot be called with 2 operands" in message


def test_what_is_unknown_or_ill_typed_is_named_before_the_run():
    arrays = dict(zip("abc", WORDS, strict=True))
    assert "'bar.sync'" in refusal(compute, assembly("bar.sync 0;"), WORDS[0], **arrays)
    load_kernel(
        "%a: i32, %b: f32", '%c = arith.addi %a, %b : i32 loc("my.py":7:3)\ntt.frobnicate %a : i32'
    )
    status, text = invoked("check", "k.ttir")
    assert status == 1
    assert "k.ttir:3: error [dtype] arith.addi: the operands are int32, float32" in text
    assert "my.py:7:3" in text
    assert "k.ttir:4: error [unsupported] tt.frobnicate" in text


def test_a_comparison_that_hinges_on_a_rounding_leaves_its_dependants_undecided():
    a = np.array([0.5, 1.5], "float32")
    body = "%e = math.exp %a : $a\n%t = arith.cmpf olt, %e, %b : $a\n"
    body += "%r = arith.extui %t : tensor<2xi1> to $out"
    b = np.array([math.exp(0.5), 9], "float32")
    program, arguments = kernel_over_arrays(body, ints(7, 7), a=a, b=b)
    golden = program.golden(arguments, grid=1)
    assert tw.golden.compare(golden, ints(0, 1))
    assert tw.golden.compare(golden, ints(1, 1))
    assert not tw.golden.compare(golden, ints(0, 0))
    assert tw.golden.compare(golden, ints(0, 1)).total("undecided") == 1


def test_fused_and_unfused_both_pass():
    a, b = REALS
    body = "%p = arith.mulf %a, %b : $a\n%r = arith.subf %p, %c : $a"
    program, arguments = kernel_over_arrays(body, a, a=a, b=b, c=a * b)
    golden = program.golden(arguments, grid=1)
    fused = (a.astype(float) * b - a * b).astype("float32")
    assert fused.any()
    assert tw.golden.compare(golden, fused)
    assert tw.golden.compare(golden, np.zeros_like(a))
    assert not tw.golden.compare(golden, np.full_like(a, 1e-6))


def test_a_loop_that_never_ends_stops_at_the_limit():
    body = """scf.while : () -> () {
        %true = arith.constant true
        scf.condition(%true)
        } do {
        scf.yield
        }"""
    text = refusal(load_kernel("", body).run, [], grid=4, max_passes=1000)
    assert "k.ttir:3: one program instance has run more than the limit of 1,000 loop" in text
    assert "250,000 loop iterations" in refusal(load_kernel("", body).run, [], grid=1)
