"""What the generators of Python loops share: writing lines, and calling and checking a formula.

In generated source, `arg_NAME` is the variable that holds a model's argument or the result of one
of its stages, and `derive_NAME` is the function of that stage.

A status or a label is stored as an integer *code*. A compiled loop cannot raise a useful error, so
if a user's formula returns a code that the model does not declare, the loop notes it in the array
`fault` and skips the row. The caller then raises the error.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tilewright.core.kinds import REAL, Choice
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.kernels import jit
from tilewright.models.declaration import Model, arguments_of
from tilewright.runtime.loop_source import CPU_DECORATOR, LoopSource
from tilewright.runtime.machine_code import Effort

_INDENT = "    "
_IMPORTS = ["from math import inf", "from numba import njit", "from numpy import int64, uint64"]
_GPU_PREAMBLE = [
    "from numba import config, cuda",
    # Link-time optimisation would fuse multiplies and adds, and so change the results.
    "@cuda.jit(cache=OPTIONS['cache'], **{} if config.ENABLE_CUDASIM else {'lto': False})",
]


class LoopWriter:
    """The body of a generated function `loop`, and the functions that it calls.

    Methods whose names start with `emit` append statements. Those that return a string give an
    expression for the caller to use.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._lines: list[str] = []
        self._indentation = _INDENT
        self._functions: dict[str, Callable[..., Any]] = {"formula": model.formula}
        self._functions |= {f"derive_{name}": stage for name, stage in model.stages.items()}

    def emit(self, statement: str) -> None:
        self._lines.append(self._indentation + statement)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        """Open a compound statement, such as a `for`, around what is emitted inside the context."""
        self.emit(f"{header}:")
        self._indentation += _INDENT
        yield
        self._indentation = self._indentation.removesuffix(_INDENT)

    def emit_if(self, condition: str, statement: str) -> None:
        with self.block(f"if {condition}"):
            self.emit(statement)

    def call_kernel(self, function: Callable[..., Any], *arguments: object) -> str:
        """Return a call to a helper from `kernels`, under the helper's own name."""
        return self._call(function.__name__, function, arguments)

    def call_model(
        self, name: str, function: Callable[..., Any], inline: Mapping[str, str] | None = None
    ) -> str:
        """Return a call to one of the model's functions, which the source knows as `name`.

        Each argument is the variable `arg_NAME`, unless `inline` has an expression for it.
        """
        inline = inline or {}
        arguments = [inline.get(argument, f"arg_{argument}") for argument in arguments_of(function)]
        return self._call(name, function, arguments)

    def _call(self, name: str, function: Callable[..., Any], arguments: Sequence[object]) -> str:
        self._functions[name] = function
        return f"{name}({', '.join(map(str, arguments))})"

    def emit_stage(self, name: str, inline: Mapping[str, str] | None = None) -> None:
        """Compute one of the model's stages into the variable `arg_NAME`."""
        call = self.call_model(f"derive_{name}", self.model.stages[name], inline)
        self.emit(f"arg_{name} = {call}")

    def emit_formula(
        self, inline: Mapping[str, str] | None = None, checks_types: bool = True
    ) -> None:
        """Call the formula into the variable `result`, and check its types and its status."""
        self.emit(f"result = {self.call_model('formula', self.model.formula, inline)}")
        if checks_types:
            self._emit_type_check()
        self.emit_code_check("status")

    def result_field(self, name: str) -> str:
        """Return the expression that reads the status or an output from `result`."""
        return "result" + "".join(f"[{index}]" for index in self.model.result_paths[name])

    def _emit_type_check(self) -> None:
        """Emit a statement that compiles only if `result` has the declared length and types."""
        declaration = [
            {"name": name, "path": path, "is_real": self.model.results[name].kind is REAL}
            for name, path in self.model.result_paths.items()
        ]
        self.emit(self.call_kernel(jit.expect_result, "result", repr(json.dumps(declaration))))

    def needs_code_check(self, name: str) -> bool:
        """Return whether a result may hold an undeclared code.

        A bundled formula takes its codes from the tables that declare them, so it is not checked.
        """
        return isinstance(self.model.results[name].kind, Choice) and not self.model.is_bundled

    def emit_code_check(self, name: str) -> None:
        """Note a fault and skip the row if the status or an output holds an undeclared code."""
        if not self.needs_code_check(name):
            return
        code = f"int64({self.result_field(name)})"
        position = list(self.model.results).index(name) + 1
        with self.block(f"if not 0 <= {code} < {_label_count(self.model, name)}"):
            self.emit(f"fault[0] = {position}")
            self.emit(f"fault[1] = {code}")
            self.emit("continue")

    def cpu_source(self, label: str, parameters: Sequence[str], effort: Effort) -> LoopSource:
        """Return the finished function, to be compiled for the CPU."""
        return LoopSource(
            label=label,
            source=self._module_text([CPU_DECORATOR], parameters),
            functions=self._functions,
            is_standalone=all(map(jit.is_bundled, self._functions.values())),
            effort=effort,
        )

    def gpu_source(self, label: str, parameters: Sequence[str]) -> LoopSource:
        """Return the finished function, to be compiled as a CUDA kernel."""
        source = self._module_text(_GPU_PREAMBLE, parameters)
        return LoopSource(label=label, source=source, functions=self._functions)

    def _module_text(self, preamble: Sequence[str], parameters: Sequence[str]) -> str:
        header = f"def loop({', '.join(parameters)}):"
        return "\n".join([*_IMPORTS, *preamble, header, *self._lines, ""])


def new_fault() -> Array:
    """Return a cleared array for a loop's `fault` argument.

    The loop stores the position of the faulty result in it, counted from 1, and then the code.
    """
    return np.zeros(2, np.int64)


def refuse_fault(model: Model, fault: Array) -> None:
    """Raise an `InputError` if a loop has noted an undeclared code in `fault`."""
    position, code = fault.tolist()
    if position == 0:
        return
    name = list(model.results)[position - 1]
    raise InputError(
        f"model {model.name}: the formula returns {code} for {name}, "
        f"but its declaration allows only 0 to {_label_count(model, name) - 1}"
    )


def _label_count(model: Model, name: str) -> int:
    kind = model.results[name].kind
    assert isinstance(kind, Choice)
    return len(kind.labels)
