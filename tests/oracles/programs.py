"""Checks on generated programs, which the tests run on hundreds and the benchmarks on 10,000."""

import re

import numpy as np

import tilewright as tw
from tilewright.pypto.program import PyptoProgram

SWAPS = {
    "add": "sub",
    "sub": "add",
    "mul": "add",
    "div": "mul",
    "max": "min",
    "min": "max",
    "sum": "max",
    "sqrt": "rsqrt",
    "rsqrt": "sqrt",
    "exp": "neg",
    "log": "sqrt",
    "recip": "neg",
    "neg": "abs",
    "abs": "neg",
    "relu": "abs",
}
"""For each operation, a similar one that a faulty compiler might emit in its place."""
_SWAPPABLE_CALL = re.compile(rf"pl\.(?:tile\.|\w+_)?({'|'.join(SWAPS)})(?:imum)?s?\(")


def program(text):
    return PyptoProgram.from_text(text)


def numpy_version(text):
    """Return the program's own `compute_expected`. Only tests execute generated code."""
    start = re.search(r"^def (narrow|compute_expected)", text, re.M).start()
    namespace = {}
    exec("import ml_dtypes\nimport numpy as np\n" + text[start:], namespace)
    return namespace["compute_expected"]


def fingerprint(value, input_numbers):
    """Return a summary of the computation behind `value`, to compare two spellings of a program.

    It ignores loads, stores and moves, and treats a mask as equal to its selection of 1s and 0s.
    `input_numbers` starts empty, and numbers the inputs in the order in which they are met.
    """
    op = value.origin
    if op is None:
        return input_numbers.setdefault(value, len(input_numbers)), value.type
    if op.name in ("window", "insert", "move", "broadcast"):
        return fingerprint(op.operands[-1], input_numbers)
    if op.name == "constant":
        return float(op.attrs["values"]), value.type.element

    operands = tuple(fingerprint(operand, input_numbers) for operand in op.operands)
    if op.name == "select" and list(map(_constant_of, op.operands[1:])) == [1.0, 0.0]:
        return operands[0]
    attrs = [op.attrs.get(key) for key in ("combine", "axis", "test", "convention", "order")]
    return hash((op.name, value.type, operands, *attrs)), None


def _constant_of(value):
    is_constant = value.origin and value.origin.name == "constant"
    return float(value.origin.attrs["values"]) if is_constant else None


def verify(generated):
    """Assert all that the generator promises of a program, and return its golden."""
    source = generated.source
    assert generated.program.check().errors == [], source
    golden = generated.golden()
    ((name, output),) = golden.outputs.items()
    assert np.isfinite(output.astype(float)).all()
    assert np.isfinite(golden.tolerance[name]).all()
    assert not [text for text in golden.metadata["warnings"] if "exp" not in text], source

    # Reading the source back gives the computation that it was printed from.
    (traced_output,) = generated.program.trace().outputs.values()
    assert fingerprint(traced_output, {}) == fingerprint(generated.ops[-1].result, {}), source

    # The NumPy reference in the source agrees with the golden.
    tensors = generated.inputs | {name: np.zeros_like(output)}
    numpy_version(source)(None, tensors)
    assert tw.golden.compare(golden, tensors[name]), source
    return golden


def swap_is_caught(generated, golden, rng):
    """Swap one random operation for a similar one, and return whether the golden rejects that.

    Return None if there is nothing to swap, or the swap is invalid or changes no output.
    """
    source = generated.source
    calls = list(_SWAPPABLE_CALL.finditer(source))
    if not calls:
        return None
    call = rng.choice(calls)
    swapped = source[: call.start(1)] + SWAPS[call[1]] + source[call.end(1) :]
    try:
        outputs = program(swapped).run(generated.inputs)
    except tw.InputError:
        return None
    if all(np.array_equal(outputs[name], output) for name, output in golden.outputs.items()):
        return None
    return not tw.golden.compare(golden, outputs)
