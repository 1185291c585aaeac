"""What all generated Python loops share: calling a formula, and checking its result."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tilewright.core.kinds import REAL, Choice
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.kernels import jit
from tilewright.models.declaration import Model
from tilewright.runtime.loop_source import LoopSource
from tilewright.runtime.machine_code import Effort

IMPORTS = ["from math import inf", "from numba import njit", "from numpy import int64, uint64"]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def functions_of(model: Model) -> dict[str, Callable[..., Any]]:
    stages = {f"derive_{name}": stage for name, stage in model.stages.items()}
    return {
        "formula": model.formula,
        "expect_result": jit.expect_result,
        "window": jit.window,
        "prefetch": jit.prefetch,
        **stages,
    }


def cpu_program(
    label: str, lines: list[str], functions: Mapping[str, Callable[..., Any]], effort: Effort
) -> LoopSource:
    is_standalone = all(map(jit.is_bundled, functions.values()))
    return LoopSource(label, "\n".join([*IMPORTS, *lines, ""]), functions, is_standalone, effort)


def result_field(model: Model, name: str) -> str:
    """The expression for the status or an output, where the formula's value is called `result`."""
    return "result" + "".join(f"[{index}]" for index in model.result_paths[name])


def type_check(model: Model) -> str:
    """A statement that compiles only if `result` has the declared length and types."""
    declaration = [
        {"name": name, "path": path, "is_real": model.results[name].kind is REAL}
        for name, path in model.result_paths.items()
    ]
    return f"expect_result(result, {json.dumps(declaration)!r})"


def label_check(model: Model, name: str) -> list[str]:
    """Statements that skip a row whose status or label is not declared, and note it in `fault`.

    A bundled formula takes its codes from the tables that declare them, and is not checked.
    """
    kind = model.results[name].kind
    if not isinstance(kind, Choice) or model.is_bundled:
        return []
    code = f"int64({result_field(model, name)})"
    position = list(model.results).index(name)
    return [
        f"if not 0 <= {code} < {len(kind.labels)}:",
        *indented([f"fault[0] = {position + 1}", f"fault[1] = {code}", "continue"]),
    ]


def new_fault() -> Array:
    """Where a loop notes an undeclared code: the result's position from 1, and then the code."""
    return np.zeros(2, np.int64)


def refuse_fault(model: Model, fault: Array) -> None:
    position, code = fault.tolist()
    if position:
        result = list(model.results.values())[position - 1]
        assert isinstance(result.kind, Choice)
        raise InputError(
            f"model {model.name}: the formula returns {code} for {result.name}, "
            f"but its declaration allows only 0 to {len(result.kind.labels) - 1}"
        )
