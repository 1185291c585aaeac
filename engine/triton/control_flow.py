"""Translating calls, branches, loops, and the operations that have a scalar region.

A *scalar region* is the body of `tt.reduce`, `tt.scan` or `tt.map_elementwise`. It takes and
returns single elements of the operation's tensors.
"""

from collections.abc import Sequence
from functools import partial

from tilewright.core.text_layout import plural
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Region, Type, Value
from tilewright.numerics.formats import BOOL
from tilewright.triton.checks import (
    require,
    require_axis,
    require_integer,
    require_same_shape,
    require_types,
    types_of,
)
from tilewright.triton.emitter import BranchTarget, Emitter
from tilewright.triton.syntax import text_at, unquote
from tilewright.triton.ttir_ops import Translation, TtirOp, at_least, between, value_names
from tilewright.triton.ttir_types import NamedType

_MAX_PACK = 64
_BUILT_IN_COMBINERS = ("add", "maximum", "minimum", "maxnum", "minnum")
"""The functions that the IR's own `reduce` op can combine elements with."""


def _return(emit: Emitter, ttir: TtirOp) -> list[Value]:
    require_types(ttir.operand_types, ttir.scope.return_types, "the values")
    return emit.append("return", ttir.operands)


def _call(emit: Emitter, ttir: TtirOp) -> list[Value]:
    symbol = text_at(ttir.head, 0)
    require(symbol.startswith("@"), "syntax", "expected the name of a function, as in `@name`")
    callee = ttir.scope.lookup_function(unquote(symbol[1:]))
    require_types(ttir.operand_types, [parameter.type for parameter in callee.parameters])
    return emit.append("call", ttir.operands, callee.result_types, [callee.body])


def _branch(target_count: int, emit: Emitter, ttir: TtirOp) -> list[Value]:
    """Emit a `branch`, whose operands are any condition and then each target's arguments."""
    tokens = ttir.head
    operands = ttir.values_in([token for token in tokens if token.text[0] == "%"])
    require_types(types_of(operands), [Type(BOOL)] * (target_count - 1), "the conditions")

    targets = []
    for i, token in enumerate(tokens):
        if token.text[0] != "^":
            continue
        block = ttir.scope.lookup_block(token.text)
        arguments = ttir.values_in([tokens[i + 1]]) if text_at(tokens, i + 1) == "(" else []
        require_types(types_of(arguments), types_of(block.arguments), "the arguments")
        targets.append(BranchTarget(block, slice(len(operands), len(operands) + len(arguments))))
        operands += arguments

    message = f"has {plural(len(targets), 'target')}, but needs {target_count}"
    require(len(targets) == target_count, "syntax", message)
    return emit.append("branch", operands, targets=targets)


def _if(emit: Emitter, ttir: TtirOp) -> list[Value]:
    require_types(ttir.operand_types, [Type(BOOL)])
    bodies = ttir.statement.regions
    if len(bodies) == 1:
        bodies = [bodies[0], []]
    regions = [ttir.scope.translate_region(body, [], ttir.result_types) for body in bodies]
    return emit.append("if", ttir.operands, ttir.result_types, regions)


def _loop_carried(ttir: TtirOp) -> tuple[list[NamedType], list[Value]]:
    """Read a loop's `(%a = %b, ...)`, and return the block arguments and their initial values."""
    parentheses = [token for token in ttir.head if token.text == "("][:1]
    names = list(value_names(parentheses))
    require(len(names) % 2 == 0, "syntax", "expected loop-carried values as `(%name = %initial)`")
    initial = [ttir.scope.lookup_value(name) for name in names[1::2]]
    arguments = [NamedType(name, x.type) for name, x in zip(names[::2], initial, strict=True)]
    return arguments, initial


def _for(emit: Emitter, ttir: TtirOp) -> list[Value]:
    """Emit a `for`, whose operands are the start, the stop, the step and the initial values."""
    names = [token.text for token in ttir.head if token.text[0] == "%"]
    require(len(names) == 4, "syntax", "expected `%index = %start to %stop step %step`")
    index_name, *bound_names = names
    bounds = [ttir.scope.lookup_value(name) for name in bound_names]
    require_integer(bounds[0].type)
    index_type = Type(bounds[0].type.element)
    require_types(types_of(bounds), [index_type] * 3, "the bounds")

    carried, initial = _loop_carried(ttir)
    arguments = [NamedType(index_name, index_type), *carried]
    result_types = types_of(initial)
    body = ttir.scope.translate_region(ttir.statement.regions[0], arguments, result_types)
    is_unsigned = "unsigned" in ttir.keywords
    return emit.append("for", [*bounds, *initial], result_types, [body], unsigned=is_unsigned)


def _while(emit: Emitter, ttir: TtirOp) -> list[Value]:
    """Emit a `while`, whose first region returns the condition and the body's arguments."""
    carried, initial = _loop_carried(ttir)
    result_types = ttir.result_types
    before, after = ttir.statement.regions
    condition = ttir.scope.translate_region(before, carried, [Type(BOOL), *result_types])
    body = ttir.scope.translate_region(after, None, types_of(initial))
    require_types(types_of(body[0].arguments), result_types, "the body's arguments")
    return emit.append("while", initial, result_types, [condition, body])


def _scalar_region(ttir: TtirOp, inputs: Sequence[Type], outputs: Sequence[Type]) -> Region:
    """Translate a region that takes an element of each input and returns one of each output."""
    require_types(ttir.operand_types, ttir.types)
    require_same_shape(ttir.types, "the operands")
    argument_types = [tensor._replace(shape=()) for tensor in inputs]
    return_types = [tensor._replace(shape=()) for tensor in outputs]
    region = ttir.scope.translate_region(ttir.statement.regions[0], None, return_types)
    require_types(types_of(region[0].arguments), argument_types, "the region's arguments")
    return region


def _combining_region(ttir: TtirOp) -> tuple[Region, int]:
    """Return the region and the axis of a reduction or a scan.

    The region takes the left element of every operand, and then the right element of every one.
    """
    region = _scalar_region(ttir, ttir.types * 2, ttir.types)
    axis = ttir.integer("axis")
    require_axis(ttir.types[0], axis)
    return region, axis


def _built_in_combiners(region: Region) -> list[str] | None:
    """Return each operand's combining function, if the region does nothing but apply those.

    Triton's library often wraps such a region in a call, which is looked through.
    """
    *ops, terminator = region[0].ops
    arguments = region[0].arguments
    results = list(terminator.operands)
    if terminator.name != "return":
        return None
    if len(ops) == 1 and ops[0].name == "call":
        call = ops[0]
        only_forwards = list(call.operands) == arguments and list(call.results) == results
        return _built_in_combiners(call.regions[0]) if only_forwards else None
    if len(ops) != len(results):
        return None

    combiners = []
    for i, result in enumerate(results):
        op = result.origin
        left_and_right = {arguments[i], arguments[len(results) + i]}
        if op is None or op.name not in _BUILT_IN_COMBINERS or set(op.operands) != left_and_right:
            return None
        combiners.append(op.name)
    return combiners


def _reduce(emit: Emitter, ttir: TtirOp) -> list[Value]:
    region, axis = _combining_region(ttir)
    shape = ttir.types[0].shape
    reduced_shape = shape[:axis] + shape[axis + 1 :]
    result_types = [operand._replace(shape=reduced_shape) for operand in ttir.types]
    require_types(result_types, ttir.result_types, "the results")

    combiners = _built_in_combiners(region)
    if combiners is None:
        return emit.append("fold", ttir.operands, result_types, [region], axis=axis)
    return [
        emit.op("reduce", x, combine=combiner, axis=axis, keepdims=False)
        for x, combiner in zip(ttir.operands, combiners, strict=True)
    ]


def _scan(emit: Emitter, ttir: TtirOp) -> list[Value]:
    region, axis = _combining_region(ttir)
    require_types(ttir.types, ttir.result_types, "the results")
    reverse = ttir.flag("reverse")

    combiners = _built_in_combiners(region)
    if combiners is None or set(combiners) != {"add"}:
        return emit.append("scan", ttir.operands, ttir.types, [region], axis=axis, reverse=reverse)
    return [emit.op("running_sum", x, axis=axis, reverse=reverse) for x in ttir.operands]


def _map_elementwise(emit: Emitter, ttir: TtirOp) -> list[Value]:
    """Emit a `map`, whose region takes `pack` neighbouring elements of each operand at a time."""
    pack = ttir.integer("pack", 1)
    tensor = ttir.types[0]
    if not 1 <= pack <= _MAX_PACK or tensor.size % pack:
        message = f"pack is {pack}, but must be from 1 to {_MAX_PACK} and divide {tensor} evenly"
        raise RuleViolation("shape", message)
    require_same_shape([tensor, *ttir.result_types], "the operands and results")

    inputs = [operand for operand in ttir.types for _ in range(pack)]
    outputs = [result for result in ttir.result_types for _ in range(pack)]
    region = _scalar_region(ttir, inputs, outputs)
    return emit.append("map", ttir.operands, ttir.result_types, [region], pack=pack)


_with_scalar_region = partial(Translation, types=at_least(1), result_types=at_least(1), regions=1)
TRANSLATIONS = {
    "tt.call": Translation(_call),
    "tt.return": Translation(_return),
    "cf.br": Translation(partial(_branch, 1)),
    "cf.cond_br": Translation(partial(_branch, 2)),
    "scf.if": Translation(_if, operands=1, regions=between(1, 2)),
    "scf.for": Translation(_for, regions=1),
    "scf.while": Translation(_while, regions=2),
    "scf.condition": Translation(_return),
    "scf.yield": Translation(_return),
    "tt.reduce": _with_scalar_region(_reduce),
    "tt.reduce.return": Translation(_return),
    "tt.scan": _with_scalar_region(_scan),
    "tt.scan.return": Translation(_return),
    "tt.map_elementwise": _with_scalar_region(_map_elementwise),
    "tt.map_elementwise.return": Translation(_return),
}
