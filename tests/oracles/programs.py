"""Checks on generated programs, which the tests run on hundreds and the benchmarks on 10,000."""

import re

import numpy as np

import tilewright as tw
from tilewright.cases.case_file import Case
from tilewright.pypto.program import Pypto
from tilewright.pypto.source import SourceFile

NEIGHBOURS = {"add": "sub", "sub": "add", "mul": "add", "div": "mul", "max": "min", "min": "max"}
NEIGHBOURS |= {"sum": "max", "sqrt": "rsqrt", "rsqrt": "sqrt", "exp": "neg", "log": "sqrt"}
NEIGHBOURS |= {"recip": "neg", "neg": "abs", "abs": "neg", "relu": "abs"}
_CALL = re.compile(rf"pl\.(?:tile\.|\w+_)?({'|'.join(NEIGHBOURS)})(?:imum)?s?\(")


def program(text):
    return Pypto(SourceFile(text, "program.py"), Case(), None, {})


def numpy_version(text):
    """The program's own `compute_expected`. Only tests run generated code."""
    imports = "import ml_dtypes\nimport numpy as np\n"
    names = {}
    exec(imports + text[re.search(r"^def (narrow|compute_expected)", text, re.M).start() :], names)
    return names["compute_expected"]


def meaning(value, inputs):
    """A value as a tree, with loads, stores and moves left out and a mask's spellings made one."""
    op = value.origin
    if op is None:
        return inputs.setdefault(value, len(inputs)), value.type
    if op.name in ("window", "insert", "move", "broadcast"):
        return meaning(op.operands[-1], inputs)
    operands = tuple(meaning(operand, inputs) for operand in op.operands)
    if op.name == "constant":
        return float(op.attrs["values"]), value.type.element
    if (
        op.name == "select"
        and [operand[0] for operand in operands[1:]] == [1.0, 0.0]
        and all(v.origin and v.origin.name == "constant" for v in op.operands[1:])
    ):
        return operands[0]
    attrs = [op.attrs.get(key) for key in ("combine", "axis", "test", "convention", "order")]
    return hash((op.name, value.type, operands, *attrs)), None


def verify(made):
    assert made.program.check().errors == [], made.source
    golden = made.golden()
    ((name, out),) = golden.outputs.items()
    assert np.isfinite(out.astype(float)).all() and np.isfinite(golden.tolerance[name]).all()
    assert not [text for text in golden.metadata["warnings"] if "exp" not in text], made.source
    (read,) = made.program.at_hand().outputs.values()
    assert meaning(read, {}) == meaning(made.ops[-1].result, {}), made.source
    tensors = made.inputs | {name: np.zeros_like(out)}
    numpy_version(made.source)(None, tensors)
    assert tw.golden.compare(golden, tensors[name]), made.source
    return golden


def swap_is_caught(made, golden, chance):
    """None if the swap is no valid program, or changes no output."""
    calls = list(_CALL.finditer(made.source))
    if not calls:
        return None
    call = chance.choice(calls)
    text = made.source[: call.start(1)] + NEIGHBOURS[call[1]] + made.source[call.end(1) :]
    try:
        outputs = program(text).run(made.inputs)
    except tw.InputError:
        return None
    if all(np.array_equal(outputs[name], out) for name, out in golden.outputs.items()):
        return None
    return not tw.golden.compare(golden, outputs)
