"""The `pl.` calls that need more than their arguments' values: tasks, blocks, lanes and hints."""

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.pypto.annotations import read_annotation
from tilewright.pypto.frames import CallFrame
from tilewright.pypto.python_values import Closure
from tilewright.pypto.source import SCHEDULING_KEYWORDS
from tilewright.pypto.values import HANDLE, UNKNOWN, DynamicSize, describe

if TYPE_CHECKING:
    from tilewright.pypto.statements import Tracer

ControlCall = Callable[["Tracer", ast.Call, CallFrame], Any]


def _arguments(tracer: "Tracer", node: ast.Call, frame: CallFrame) -> list[Any]:
    positional, keywords = tracer.evaluate_arguments(node, frame)
    return [*positional, *keywords.values()]


def _yield(tracer: "Tracer", node: ast.Call, frame: CallFrame) -> Any:
    values = _arguments(tracer, node, frame)
    return values[0] if len(values) == 1 else tuple(values)


def _dynamic(tracer: "Tracer", node: ast.Call, frame: CallFrame) -> Any:
    (name,) = _arguments(tracer, node, frame)
    return UNKNOWN if name is UNKNOWN else DynamicSize(str(name))


def _submit(tracer: "Tracer", node: ast.Call, frame: CallFrame) -> Any:
    """Carry out `submit` and `spmd_submit`, which return the kernel's result and a task id."""
    (closure, *positional), keywords = tracer.evaluate_arguments(node, frame, SCHEDULING_KEYWORDS)
    if closure is UNKNOWN:
        return UNKNOWN
    if not isinstance(closure, Closure) or closure.kernel is None:
        raise RuleViolation("kind", f"expected a kernel, but got {describe(closure)}")
    count = keywords.pop("core_num", None)
    if not keywords.pop("predicate", True) or count == 0:
        return _untouched_outputs(tracer, closure, positional, keywords), HANDLE
    if count is None:
        return tracer.call_closure(closure, positional, keywords, frame), HANDLE

    def run_block(index: Any, inner: CallFrame) -> Any:
        return tracer.call_closure(closure, positional, keywords, inner)

    return tracer.launches.launch(count, frame, run_block), HANDLE


def _untouched_outputs(
    tracer: "Tracer", closure: Closure, positional: list[Any], keywords: dict[str, Any]
) -> Any:
    """Return the result of a kernel that does not run, which is its output arguments."""
    assert closure.kernel
    frame = CallFrame(closure.scope, closure.kernel, closure.outer)
    parameters = closure.kernel.parameters
    arguments = dict(zip([each.arg for each in parameters], positional, strict=False)) | keywords
    outputs = [
        arguments[parameter.arg]
        for parameter in parameters
        if read_annotation(tracer, parameter.annotation, frame).direction != "In"
    ]
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _hint(tracer: "Tracer", node: ast.Call, frame: CallFrame) -> Any:
    return HANDLE


_IN_ANY_NAMESPACE: dict[str, ControlCall] = {
    "get_block_idx": lambda tracer, node, frame: tracer.launches.block_index(),
    "get_block_num": lambda tracer, node, frame: tracer.launches.block_count(),
    "get_subblock_idx": lambda tracer, node, frame: tracer.launches.lane(),
    "aiv_shard": lambda tracer, *call: tracer.launches.shard(*_arguments(tracer, *call)),
    "aic_gather": lambda tracer, *call: tracer.launches.gather(*_arguments(tracer, *call)),
}
_HINTS = (
    "dump_tag",
    "func_attr",
    "static_print",
    "system.fence",
    "system.cacheinvalid",
    "prefetch.make_context",
    "prefetch.async_prefetch",
    "prefetch.session",
    "prefetch.wait",
    "MemRef",
    "TileView",
)
CONTROL_CALLS: dict[str, ControlCall] = {
    **_IN_ANY_NAMESPACE,
    "yield_": _yield,
    "dynamic": _dynamic,
    "submit": _submit,
    "spmd_submit": _submit,
    "system.syncall": lambda tracer, node, frame: tracer.launches.pass_barrier(),
    **dict.fromkeys(_HINTS, _hint),
}
"""The handler of each call, by its dotted name after `pl.`."""


def find_control_call(spelling: str) -> ControlCall | None:
    namespace, _, name = spelling.partition(".")
    if namespace in ("tile", "tensor"):
        return _IN_ANY_NAMESPACE.get(name)
    return _hint if namespace == "prefetch" else CONTROL_CALLS.get(spelling)
