"""Traces and compiles a vector loop into an entry for the cache.

An entry is a line of JSON that holds a `VectorLoopLayout`, followed by the loop's object file. If
the function cannot be traced, the entry is only a line of JSON that gives the reason.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from tilewright.cost.codegen.vector.emitting import emit_loop
from tilewright.cost.codegen.vector.fast_path import add_fast_paths
from tilewright.cost.codegen.vector.graph import LaneType, Untraceable, Variable
from tilewright.cost.codegen.vector.tracing import RowFunction, TracedOutput, trace
from tilewright.datasets.columns import narrowest
from tilewright.runtime import cache
from tilewright.runtime.machine_code import Effort, Processor, emit_object_file


class VectorLoopRequest(NamedTuple):
    """Everything from which a vector loop is derived."""

    label: str
    """The loop's name in messages."""
    function: RowFunction
    identity: str
    """A text that changes whenever the function's behaviour does. It keys the cache."""
    variables: Mapping[str, Variable]
    wide_outputs: frozenset[str]
    """The integer outputs to store as int64. Any other gets the narrowest dtype that holds it."""
    operations: int
    """The number of operations after which tracing gives up."""


class VectorLoopLayout(NamedTuple):
    """What a caller must know about a compiled loop. The dicts are in the order of its words."""

    variable_dtypes: dict[str, str]
    output_dtypes: dict[str, str]
    constant_outputs: dict[str, Any]
    """The value of each output that is the same in every row. The loop does not store these."""
    has_guards: bool


def build_cache_entry(request: VectorLoopRequest, processor: Processor | None = None) -> bytes:
    """Trace and compile a loop, by default for this machine, and return its cache entry."""
    try:
        traced = trace(request.function, request.variables, request.operations)
    except Untraceable as error:
        return json.dumps({"reason": str(error)}).encode()
    traced = traced._replace(tree=add_fast_paths(traced.tree, request.variables))

    variables = {
        name: variable for name, variable in request.variables.items() if not variable.is_constant
    }
    layout = VectorLoopLayout(
        variable_dtypes={name: variable.dtype for name, variable in variables.items()},
        output_dtypes={},
        constant_outputs={},
        has_guards=traced.has_guards,
    )
    for name, output in traced.outputs.items():
        node, *other_nodes = output.nodes
        if node.op == "constant" and not other_nodes:
            layout.constant_outputs[name] = node.arguments[0]
        elif name in request.wide_outputs:
            layout.output_dtypes[name] = "int64"
        else:
            layout.output_dtypes[name] = _narrowest_dtype(output)

    cache.announce_compiling(request.label)
    ir = emit_loop(
        traced, variables, layout.output_dtypes, bypasses_cache=bool(request.wide_outputs)
    )
    object_file = emit_object_file(llvm.parse_assembly(ir), Effort.QUICK, processor)
    return json.dumps(layout._asdict()).encode() + b"\n" + object_file


def parse_cache_entry(entry: bytes) -> tuple[VectorLoopLayout, bytes]:
    """Return an entry's layout and object file. Raises `Untraceable` if it holds no loop."""
    header, _, object_file = entry.partition(b"\n")
    fields = json.loads(header)
    if "reason" in fields:
        raise Untraceable(fields["reason"])
    return VectorLoopLayout(**fields), object_file


def _narrowest_dtype(output: TracedOutput) -> str:
    if output.lane_type is LaneType.FLOAT64:
        return "float64"
    if output.lane_type is LaneType.BOOL:
        return "bool"
    return narrowest(*output.bounds).name
