"""From a request to its entry in the cache: a line of JSON, and then the loop's object file."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from tilewright.cost.codegen.vector.emitting import loop_ir
from tilewright.cost.codegen.vector.graph import Lane, Untraceable, Variable
from tilewright.cost.codegen.vector.shortcuts import with_shortcuts
from tilewright.cost.codegen.vector.tracing import RowFunction, TracedOutput, trace
from tilewright.datasets.columns import narrowest
from tilewright.runtime import cache
from tilewright.runtime.machine_code import Effort, Processor, object_file


class VectorLoopRequest(NamedTuple):
    """All that a vector loop is derived from."""

    label: str
    function: RowFunction
    identity: str
    """Differs whenever the function does."""
    variables: Mapping[str, Variable]
    wide_outputs: frozenset[str]
    """Integer outputs to store as int64. Any other takes the narrowest type that holds it."""
    operations: int
    """The most that the trace may run."""


def cache_entry(request: VectorLoopRequest, processor: Processor | None = None) -> bytes:
    try:
        traced = trace(request.function, request.variables, request.operations)
    except Untraceable as error:
        return json.dumps({"reason": str(error)}).encode()
    traced = traced._replace(tree=with_shortcuts(traced.tree, request.variables))
    constants: dict[str, Any] = {}
    outputs: dict[str, str] = {}
    for name, output in traced.outputs.items():
        node, *others = output.nodes
        if node.op == "constant" and not others:
            constants[name] = node.arguments[0]
        else:
            outputs[name] = "int64" if name in request.wide_outputs else _dtype(output)
    variables = {name: each for name, each in request.variables.items() if not each.is_constant}
    cache.announce_compiling(request.label)
    module = llvm.parse_assembly(loop_ir(traced, variables, outputs, bool(request.wide_outputs)))
    layout = {
        "variables": {name: variable.dtype for name, variable in variables.items()},
        "constants": constants,
        "outputs": outputs,
        "has_guards": traced.has_guards,
    }
    return json.dumps(layout).encode() + b"\n" + object_file(module, Effort.QUICK, processor)


def _dtype(output: TracedOutput) -> str:
    if output.lane is Lane.REAL:
        return "float64"
    return "bool" if output.lane is Lane.FLAG else narrowest(*output.bounds).name
