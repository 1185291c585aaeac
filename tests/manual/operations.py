"""Lists the operations that the IR and its two front ends support."""

from collections import defaultdict

from manual.markdown import code_list, table
from tilewright.ir.functions import FUNCTIONS
from tilewright.ir.table import OPERATIONS
from tilewright.pypto import calls, control_calls, python_values, statements
from tilewright.triton import libdevice, ptx, translator
from tilewright.triton.sanitizer.findings import CODES


def _allowed_error(ulps):
    if ulps is None:
        return "Exact"
    return f"{ulps:g}" if ulps else "Correctly rounded"


def ir_functions():
    rows = [
        (
            f"`{name}`",
            _allowed_error(function.ulps),
            function.domain.value if function.domain else "",
            OPERATIONS[name].cost,
        )
        for name, function in sorted(FUNCTIONS.items())
    ]
    return table(("Function", "Allowed error", "Domain", "Ascend instructions"), rows)


def ir_operations():
    return code_list(sorted(OPERATIONS.keys() - FUNCTIONS.keys()))


def pypto_operations():
    names_by_kind = defaultdict(list)
    for name, definition in sorted(calls.DEFINITIONS.items()):
        kind = definition.required_kind
        names_by_kind[f"Only {kind}s" if kind else "Tiles and tensors"].append(name)
    rows = [(kind, code_list(names)) for kind, names in names_by_kind.items()]
    return table(("Applies to", "Operations"), rows)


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


def triton_operations():
    groups = defaultdict(list)
    for operation in translator.SUPPORTED_OPERATIONS:
        dialect, name = operation.split(".", 1)
        groups[f"`{dialect}`"].append(name)
    libdevice_title = "libdevice functions and their `f` forms (`_r*` stands for any rounding mode)"
    groups[libdevice_title] = _libdevice_names()
    groups["Inline PTX that neither branches nor accesses memory"] = ptx.instruction_names()
    rows = [(title, code_list(names)) for title, names in groups.items()]
    return table(("Dialect or group", "Supported"), rows)


def sanitizer_codes():
    return table(("Code", "Fault"), [(f"`{code}`", fault) for code, fault in CODES.items()])


def pypto_constructs():
    rows = [
        ("`for ... in pl.NAME(...)`", code_list(sorted(statements.LOOP_FUNCTIONS))),
        ("`with pl.NAME(...)`", code_list(sorted(statements.WITH_FUNCTIONS))),
        (
            "Calls for tasks, blocks, lanes and hints",
            code_list(sorted(control_calls.CONTROL_CALLS)),
        ),
    ]
    return table(("Form", "Supported"), rows)


def pypto_functions():
    return code_list(sorted(python_values.FUNCTIONS))
