"""The last part of docs/triton.md, from the front end's own tables. `make support` rewrites it."""

import sys
from itertools import groupby
from pathlib import Path

from tilewright.ir.functions import FUNCTIONS
from tilewright.triton import libdevice, ptx, translator

HEADER = "| Kind | Supported |\n"
_APPROXIMATE = ("div", "sqrt", "rsqrt", "exp", "exp2", "log", "log2", "sin", "cos", "erf", "tanh")


def table():
    names = [name.split(".", 1) for name in translator.SUPPORTED]
    rows = {f"`{key}`": [n for _, n in group] for key, group in groupby(names, lambda n: n[0])}
    symbols = {name.removeprefix("__nv_") for name in libdevice.EXTERNS if name[:5] == "__nv_"}
    unsuffixed = {name for name in symbols if name[-1] != "f" or name[:-1] not in symbols}
    rows["libdevice, with their `f` forms; `_r*` is a rounding mode"] = sorted(
        {
            name[:-1] + "*" if name[-3:-1] == "_r" and f"{name[:-1]}z" in symbols else name
            for name in unsuffixed
        }
    )
    rows["Inline PTX, with no branch and no memory"] = ptx.instructions()
    lines = [f"| {kind} | `{'`, `'.join(names)}` |\n" for kind, names in rows.items()]
    errors = ", ".join(f"`{name}` {FUNCTIONS[name].ulps}" for name in _APPROXIMATE)
    lines.append(f"\nErrors allowed, in float32's last places: {errors}.\n")
    return f"{HEADER}|---|---|\n{''.join(lines)}"


if __name__ == "__main__":
    page = Path(sys.argv[1])
    page.write_text(page.read_text().partition(HEADER)[0] + table())
