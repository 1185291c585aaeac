"""Writes the table of supported operations that ends docs/triton.md. `make support` runs this."""

import sys
from collections import defaultdict
from pathlib import Path

from tilewright.ir.functions import FUNCTIONS
from tilewright.triton import libdevice, ptx, translator

HEADER = "| Kind | Supported |\n"
_APPROXIMATE = ("div", "sqrt", "rsqrt", "exp", "exp2", "log", "log2", "sin", "cos", "erf", "tanh")


def _libdevice_names():
    """Return the names without `__nv_`, with one entry for `f` forms and for rounding modes."""
    symbols = {name.removeprefix("__nv_") for name in libdevice.EXTERNS if name.startswith("__nv_")}
    names = set()
    for symbol in symbols:
        stem = symbol[:-1]
        if symbol.endswith("f") and stem in symbols:
            continue
        has_every_mode = stem.endswith("_r") and f"{stem}z" in symbols
        names.add(f"{stem}*" if has_every_mode else symbol)
    return sorted(names)


def table():
    """Return the table in Markdown, followed by the errors allowed to approximate functions."""
    rows = defaultdict(list)
    for operation in translator.SUPPORTED_OPERATIONS:
        dialect, name = operation.split(".", 1)
        rows[f"`{dialect}`"].append(name)
    rows["libdevice, with their `f` forms; `_r*` is a rounding mode"] = _libdevice_names()
    rows["Inline PTX, with no branch and no memory"] = ptx.instruction_names()

    lines = [f"| {kind} | `{'`, `'.join(names)}` |\n" for kind, names in rows.items()]
    errors = ", ".join(f"`{name}` {FUNCTIONS[name].ulps}" for name in _APPROXIMATE)
    lines.append(f"\nErrors allowed, in float32's last places: {errors}.\n")
    return f"{HEADER}|---|---|\n{''.join(lines)}"


if __name__ == "__main__":
    page = Path(sys.argv[1])
    page.write_text(page.read_text().partition(HEADER)[0] + table())
