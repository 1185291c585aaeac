"""Recorded Triton cases by their own rule, small kernels in TTIR, and faults seeded into one."""

import json
import re
from pathlib import Path

import numpy as np

import tilewright as tw

ELEMENTS = {"float16": "f16", "bfloat16": "bf16", "bool": "i1"}
ELEMENTS |= {f"float{bits}": f"f{bits}" for bits in (32, 64)}
ELEMENTS |= {f"{u}int{bits}": f"i{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}
_FAULTS = {
    "mask bound": (r"(?<=arith\.cmpi s)lt", lambda _: "le"),
    "integer constant": (
        r"(?<=constant )\d+(?= : i32)|(?<=dense<)\d+(?=>.*i32>)",
        lambda m: int(m[0]) + 1,
    ),
    "float constant": (
        r"\d\.\d+e[+-]\d+|\d\.\d{6,}(?![\deE])",
        lambda m: f"{1.05 * float(m[0]):e}",
    ),
    "skipped pass": (
        r"(scf\.for \S+ = )\S+( to \S+ step )(\S+)",
        lambda m: m[1] + m[3] + m[2] + m[3],
    ),
}


def cases(folder):
    return [path for path in sorted(folder.iterdir()) if path.is_dir()]


def described(case):
    return json.loads((case / "case.json").read_text())


def mismatches(case, outputs):
    """The outputs that break the case's own rule."""
    device, names = np.load(case / "outputs.npz"), []
    for argument in (each for each in described(case)["args"] if each.get("output")):
        found = outputs[argument["name"]]
        wanted, bits = device[argument["name"]].view(found.dtype), f"u{found.itemsize}"
        a, b = found.astype(float), wanted.astype(float)
        if argument["match"] == "bits":
            is_close = found.view(bits) == wanted.view(bits)
        else:
            is_close = np.isclose(a, b, argument["rtol"], argument["atol"])
        if not (is_close | (np.isnan(a) & np.isnan(b))).all():
            names.append(argument["name"])
    return names


def seeded_faults(case, chance, each=3):
    """For each fault that runs and changes an output: its kind, and whether it is rejected."""
    text, golden = (case / "kernel.ttir").read_text(), tw.golden.load(case).golden()
    Path("case.json").write_text((case / "case.json").read_text())
    for kind, (pattern, fault) in _FAULTS.items():
        places = list(re.finditer(pattern, text))
        for match in chance.sample(places, min(each, len(places))):
            faulty = f"{text[: match.start()]}{fault(match)}{text[match.end() :]}"
            Path("kernel.ttir").write_text(faulty)
            try:
                found = tw.golden.load("kernel.ttir").run(case / "inputs.npz", max_passes=5000)
            except tw.InputError:
                continue
            dump = {name: found[name] for name in golden.outputs}
            if any(dump[name].tobytes() != x.tobytes() for name, x in golden.outputs.items()):
                yield kind, not tw.golden.compare(golden, dump)


def module(parameters, body):
    text = f"module {{\ntt.func public @k({parameters}) {{\n{body}\ntt.return\n}}\n}}\n"
    Path("k.ttir").write_text(text)
    return tw.golden.load("k.ttir")


def tensor_type(array, element=None):
    return f"tensor<{'x'.join(map(str, array.shape))}x{element or ELEMENTS[array.dtype.name]}>"


def over_arrays(body, out, **arrays):
    """A kernel in which each array is loaded as %NAME, and %r is stored. $NAME is its type."""
    lines, everything = {}, {**arrays, "out": out}
    for name, array in everything.items():
        element, flat = ELEMENTS[array.dtype.name], array.reshape(-1)
        pointer, steps = f"!tt.ptr<{element}>", tensor_type(flat, "i32")
        row, whole = tensor_type(flat, pointer), tensor_type(array, pointer)
        lines[name] = f"""
            %{name}1 = tt.make_range {{start = 0 : i32, end = {flat.size} : i32}} : {steps}
            %{name}2 = tt.splat %{name}0 : {pointer} -> {row}
            %{name}3 = tt.addptr %{name}2, %{name}1 : {row}, {steps}
            %{name}4 = tt.reshape %{name}3 : {row} -> {whole}
            {f"%{name} = tt.load %{name}4" if name in arrays else "tt.store %out4, %r"} : {whole}"""
    body = re.sub(r"\$([a-z]+)", lambda match: tensor_type(everything[match[1]]), body)
    head = ", ".join(f"%{n}0: !tt.ptr<{ELEMENTS[x.dtype.name]}>" for n, x in everything.items())
    *loads, store = lines.values()
    return module(head, "\n".join([*loads, body, store])), list(everything.values())


def computed(body, out, **arrays):
    program, given = over_arrays(body, out, **arrays)
    return program.run(given, grid=1)["out0"]
