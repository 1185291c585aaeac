"""Malformed TTIR is refused before it runs, with the line, the operation and the fault."""

from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from oracles.ttir import load_kernel
from support import refusal

PARAMETERS = (
    "%t: i1, %i: i32, %h: i16, %f: f32, %p: !tt.ptr<f32>, %v: tensor<4xi32>, "
    "%m: tensor<4x32xf16>, %n: tensor<32x4xf16>, %c: tensor<4x4xf32>, "
    "%d: !tt.tensordesc<4xi32>, %s: tensor<4x1xi64>"
)


def dot_scaled(scales):
    return f"tt.dot_scaled %m scale {scales}, %n, %c lhs = fp16 rhs = fp16 -> tensor<4x4xf32>"


def extern(symbol, operands, types):
    return f'tt.extern_elementwise {operands} {{symbol = "__nv_{symbol}"}} : {types}'


def ptx(instruction):
    attributes = '{constraints = "=r,r", packed_element = 1 : i32}'
    return f'tt.elementwise_inline_asm "{instruction};" {attributes} %i : i32 -> i32'


FAULTS = {
    "arith.addi %i : i32": "has 1 operand, but needs 2",
    "arith.addi %i, %i": "has 0 result types, but needs 1",
    "arith.addi %i, %i : i32 : i32": "has more than one list of types",
    "arith.cmpi %i, %i : i32": "the predicate is missing",
    "arith.cmpf xeq, %f, %f : f32": "the predicate 'xeq' is not supported",
    "arith.constant one : i32": "expected an integer, not 'one'",
    "arith.constant 1.5.2 : f32": "expected a number, not '1.5.2'",
    "arith.constant 0x10000 : f16": "has more than the 16 bits of float16",
    'arith.constant dense<"0x123"> : tensor<2xi8>': "expected 2 hex digits for each int8",
    "arith.constant 1 : ui64": "the unsigned type 'ui64' is not supported",
    "tt.load : !tt.ptr<f32>": "has 0 operands, but needs 1 to 3",
    "tt.load %i : i32": "takes a pointer, not int32",
    "tt.atomic_rmw %p, %f : (!tt.ptr<f32>, f32) -> f32": "the kind of atomic is missing",
    "tt.get_program_id : i32": "the axis is missing",
    "tt.assert %t : i1": "the message is missing",
    "tt.make_range {end = 4 : i32} : tensor<4xi32>": "the attribute start is missing",
    f"tt.make_range {{start = {2**70}, end = {2**70 + 4}}} : tensor<4xi32>": "does not fit int32",
    "tt.cat %i, %i : i32 -> tensor<2xi32>": "int32 has no axis 0",
    "tt.cat %v, %v : tensor<4xi32>": "the results are int32 [8]; expected int32 [4]",
    "tt.descriptor_load %d[%i, %i] : !tt.tensordesc<4xi32> -> tensor<4xi32>": "has 2 offsets",
    dot_scaled("%i"): "the scales int32 do not divide float16 [4, 32] into blocks",
    dot_scaled("%s"): "scales must be E8M0 bytes or floats of up to 32 bits, not int64",
    dot_scaled(""): "expected `%matrix` or `%matrix scale %scales` as the lhs",
    "tt.call (%i) : (i32) -> ()": "expected the name of a function",
    "cf.br": "has 0 targets, but needs 1",
    "scf.if %t": "has 0 regions, but needs 1 to 2",
    "scf.if %t { ^a(%x: i32): }": "the entry block's arguments are int32; expected none",
    "scf.if %t { ^a: cf.br ^a ^a: }": "'^a' labels two blocks",
    "scf.for %k = %i to %i : i32 { }": "expected `%index = %start to %stop step %step`",
    "scf.while : () -> () { scf.condition(%t) }": "has 1 region, but needs 2",
    extern("powf", "%f", "(f32) -> f32"): "__nv_powf takes 2 operands, not 1",
    extern("popc", "%f", "(f32) -> i32"): "takes integers, not float32",
    extern("umax", "%i, %h", "(i32, i16) -> i32"): "are int32, int16; expected int32, int32",
    extern("float_as_int", "%f", "(f32) -> i64"): "float32 and int64 differ in width",
    ptx("mov.b32 $0, $1, $1"): "'mov.b32' has 3 operands, but needs 2",
    ptx("lop3.f32 $0, $1, $1, $1, 1"): "'lop3.f32' is not supported",
    ptx("setp.s32 $0, $1, $1"): "'setp.s32' is not supported",
    ptx("mov.b32 {a, b, c}, $1"): "a PTX value of 10 bits is not supported",
    ptx("mov.b32 $0, 0f123"): "expected an integer, not '0f123'",
}


@pytest.mark.parametrize(("statement", "fragment"), FAULTS.items())
def test_a_faulty_operation_is_named_with_its_line(statement, fragment):
    (error,) = load_kernel(PARAMETERS, statement).check().errors
    assert error.line == 3
    assert error.message.startswith(f"{statement.split()[0]}: ")
    assert fragment in error.message


@pytest.mark.parametrize(
    ("parameters", "fragment"),
    [("%a: i32, %a: i32", "'%a' is declared twice"), ("i32", "expected `%name: type`")],
)
def test_faulty_parameters_are_named_with_their_line(parameters, fragment):
    (error,) = load_kernel(parameters, "").check().errors
    assert error.line == 2
    assert fragment in error.message


def test_a_kernel_cannot_take_a_tensor_of_pointers():
    program = load_kernel("%p: tensor<4x!tt.ptr<f32>>", "")
    message = refusal(program.run, [np.zeros(4, "float32")], grid=1)
    assert "only scalars, pointers and descriptors" in message


def test_a_very_long_chain_of_calls_is_refused():
    functions = ["tt.func private @f0() { tt.return }"]
    for i in range(1, 3000):
        functions.append(f"tt.func private @f{i}() {{ tt.call @f{i - 1}() : () -> () }}")
    Path("k.ttir").write_text("\n".join(functions))
    program = tw.golden.load("k.ttir", entry="f2999")
    assert "nested too deeply to run" in refusal(program.run, [], grid=1)
