"""Support for the Triton tests: recorded cases, faults seeded into them, and small TTIR kernels."""

import json
import re
from pathlib import Path

import numpy as np

import tilewright as tw

ELEMENTS = {
    "bool": "i1",
    "bfloat16": "bf16",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
}
_FAULTS = {
    "mask bound": (r"(?<=arith\.cmpi s)lt", lambda match: "le"),
    "integer constant": (
        r"(?<=constant )\d+(?= : i32)|(?<=dense<)\d+(?=>.*i32>)",
        lambda match: int(match[0]) + 1,
    ),
    "float constant": (
        r"\d\.\d+e[+-]\d+|\d\.\d{6,}(?![\deE])",
        lambda match: f"{1.05 * float(match[0]):e}",
    ),
    "skipped iteration": (
        r"(scf\.for \S+ = )\S+( to \S+ step )(\S+)",
        lambda match: match.expand(r"\1\3\2\3"),
    ),
}
"""For each kind of fault, a pattern for its places in TTIR and a function for the faulty text."""


def case_folders(folder):
    return [path for path in sorted(folder.iterdir()) if path.is_dir()]


def read_case_json(case):
    return json.loads((case / "case.json").read_text())


def mismatches(case, outputs):
    """Return the names of the outputs that are further from the device's than the case allows."""
    device = np.load(case / "outputs.npz")
    names = []
    for argument in read_case_json(case)["args"]:
        if not argument.get("output"):
            continue
        actual = outputs[argument["name"]]
        expected = device[argument["name"]].view(actual.dtype)
        wide_actual = actual.astype(float)
        wide_expected = expected.astype(float)
        if argument["match"] == "bits":
            bits = f"u{actual.itemsize}"
            is_close = actual.view(bits) == expected.view(bits)
        else:
            is_close = np.isclose(wide_actual, wide_expected, argument["rtol"], argument["atol"])
        are_both_nan = np.isnan(wide_actual) & np.isnan(wide_expected)
        if not (is_close | are_both_nan).all():
            names.append(argument["name"])
    return names


def seeded_faults(case, rng, faults_per_kind=3):
    """Yield the kind of each fault that changes an output, and whether the golden rejects it."""
    text = (case / "kernel.ttir").read_text()
    golden = tw.golden.load(case).golden()
    Path("case.json").write_text((case / "case.json").read_text())
    for kind, (pattern, make_fault) in _FAULTS.items():
        places = list(re.finditer(pattern, text))
        for match in rng.sample(places, min(faults_per_kind, len(places))):
            faulty = f"{text[: match.start()]}{make_fault(match)}{text[match.end() :]}"
            Path("kernel.ttir").write_text(faulty)
            try:
                outputs = tw.golden.load("kernel.ttir").run(case / "inputs.npz", max_passes=5000)
            except tw.InputError:
                continue
            dump = {name: outputs[name] for name in golden.outputs}
            if any(dump[name].tobytes() != x.tobytes() for name, x in golden.outputs.items()):
                yield kind, not tw.golden.compare(golden, dump)


def load_kernel(parameters, body):
    """Write a kernel to k.ttir, with its body from line 3, and load it."""
    text = f"module {{\ntt.func public @k({parameters}) {{\n{body}\ntt.return\n}}\n}}\n"
    Path("k.ttir").write_text(text)
    return tw.golden.load("k.ttir")


def tensor_type(array, element=None):
    return f"tensor<{'x'.join(map(str, array.shape))}x{element or ELEMENTS[array.dtype.name]}>"


def _pointer_type(array):
    return f"!tt.ptr<{ELEMENTS[array.dtype.name]}>"


def _access(name, array, operation):
    """Return TTIR that makes the pointers %NAME4 from the parameter %NAME0, and accesses them."""
    flat = array.reshape(-1)
    pointer = _pointer_type(array)
    offsets = tensor_type(flat, "i32")
    flat_pointers = tensor_type(flat, pointer)
    pointers = tensor_type(array, pointer)
    return f"""
        %{name}1 = tt.make_range {{start = 0 : i32, end = {flat.size} : i32}} : {offsets}
        %{name}2 = tt.splat %{name}0 : {pointer} -> {flat_pointers}
        %{name}3 = tt.addptr %{name}2, %{name}1 : {flat_pointers}, {offsets}
        %{name}4 = tt.reshape %{name}3 : {flat_pointers} -> {pointers}
        {operation} : {pointers}"""


def kernel_over_arrays(body, out, **inputs):
    """Return a kernel that loads each input as %NAME and stores %r to `out`, and its arguments.

    In `body`, $NAME stands for the type of that input, and $out for the type of `out`.
    """
    arrays = {**inputs, "out": out}
    parameters = ", ".join(f"%{name}0: {_pointer_type(array)}" for name, array in arrays.items())
    loads = [_access(name, x, f"%{name} = tt.load %{name}4") for name, x in inputs.items()]
    body = re.sub(r"\$([a-z]+)", lambda match: tensor_type(arrays[match[1]]), body)
    store = _access("out", out, "tt.store %out4, %r")
    return load_kernel(parameters, "\n".join([*loads, body, store])), list(arrays.values())


def compute(body, out, **inputs):
    """Run one program instance of such a kernel, and return its %r."""
    program, arguments = kernel_over_arrays(body, out, **inputs)
    return program.run(arguments, grid=1)["out0"]
