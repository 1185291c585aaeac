"""Translating pointer arithmetic, memory accesses, and the other operations on a launch's state.

Every access becomes one of four IR ops, which `effects` and `machine` run:

- `load` takes pointers, and optionally a mask and the values for the lanes that are masked off.
- `store` takes pointers and values, and optionally a mask.
- `atomic` takes pointers, values and a mask, and for a compare-and-swap the expected values.
- `poll` takes pointers and the values to wait for.
"""

from functools import partial

from tilewright.datasets.errors import quote
from tilewright.ir.ops import Type, Value
from tilewright.kernels.numerics.memory import SWAP_IF_EQUAL
from tilewright.numerics.formats import BOOL, INT32
from tilewright.triton.atomics import atomic_kind
from tilewright.triton.block_pointers import (
    emit_byte_offset,
    load_block,
    pointee_of,
    store_block,
)
from tilewright.triton.checks import refuse_unsupported, require, require_types, types_of
from tilewright.triton.emitter import Emitter
from tilewright.triton.ttir_ops import Translation, TtirOp, at_least, between
from tilewright.triton.ttir_types import is_block_pointer

_GRID_AXES = ("x", "y", "z")


def _accessed_type(pointers: Value) -> Type:
    """Return the type of the values that a tensor of plain pointers points to."""
    require(not is_block_pointer(pointers.type), "dtype", "cannot take a block pointer")
    return pointee_of(pointers.type)._replace(shape=pointers.type.shape)


def _require_values_and_mask(ttir: TtirOp) -> Type:
    """Check the operands of a write, whose mask is optional, and return the values' type."""
    pointers, *others = ttir.operands
    accessed = _accessed_type(pointers)
    expected = [accessed, Type(BOOL, accessed.shape)]
    require_types(types_of(others), expected[: len(others)], "the values and the mask")
    return accessed


def _add_pointer(emit: Emitter, ttir: TtirOp) -> Value:
    require_types(ttir.operand_types, ttir.types)
    pointers, offsets = ttir.operands
    accessed = _accessed_type(pointers)
    message = f"{pointers.type} and {offsets.type} differ in shape"
    require(offsets.type.shape == accessed.shape, "shape", message)
    byte_offsets = emit_byte_offset(emit, offsets, accessed.element)
    return emit.op("add", pointers, byte_offsets, result_type=pointers.type)


def _load(emit: Emitter, ttir: TtirOp) -> Value:
    pointers, *others = ttir.operands
    require_types([pointers.type], ttir.types[:1])
    if is_block_pointer(pointers.type):
        return load_block(emit, ttir)

    accessed = _accessed_type(pointers)
    expected = [Type(BOOL, accessed.shape), accessed]
    require_types(types_of(others), expected[: len(others)], "the mask and the other values")
    return emit.append("load", ttir.operands, [accessed], is_volatile=ttir.flag("isVolatile"))[0]


def _store(emit: Emitter, ttir: TtirOp) -> list[Value]:
    pointers = ttir.operands[0]
    require_types([pointers.type], ttir.types[:1])
    if is_block_pointer(pointers.type):
        return store_block(emit, ttir)

    _require_values_and_mask(ttir)
    return emit.append("store", ttir.operands)


def _atomic_rmw(emit: Emitter, ttir: TtirOp) -> list[Value]:
    return _emit_atomic(emit, ttir, ttir.keyword("the kind of atomic"))


def _emit_atomic(emit: Emitter, ttir: TtirOp, kind_name: str) -> list[Value]:
    """Emit a read-modify-write. On a GPU the 32-bit float ones flush subnormals."""
    accessed = _require_values_and_mask(ttir)
    kind = atomic_kind(kind_name, accessed.element)
    operands = list(ttir.operands)
    if len(operands) == 2:
        operands.append(emit.constant(True, Type(BOOL, accessed.shape)))
    flushes = accessed.element.bits == 32
    return emit.append("atomic", operands, [accessed], kind=kind, flushes=flushes)


def _atomic_cas(emit: Emitter, ttir: TtirOp) -> list[Value]:
    pointers, expected, values = ttir.operands
    accessed = _accessed_type(pointers)
    require_types([expected.type, values.type], [accessed] * 2, "the values")
    mask = emit.constant(True, Type(BOOL, accessed.shape))
    return emit.append("atomic", [pointers, values, mask, expected], [accessed], kind=SWAP_IF_EQUAL)


def _atomic_load(emit: Emitter, ttir: TtirOp) -> list[Value]:
    pointers, *mask = ttir.operands
    accessed = _accessed_type(pointers)
    require_types(types_of(mask), [Type(BOOL, accessed.shape)][: len(mask)], "the mask")
    return emit.append("load", ttir.operands, [accessed], is_volatile=True)


def _atomic_store(emit: Emitter, ttir: TtirOp) -> list[Value]:
    _emit_atomic(emit, ttir, "exch")
    return []


def _atomic_poll(emit: Emitter, ttir: TtirOp) -> Value:
    """Emit a `poll`, which gives the values that it last loaded. A third operand is a timeout."""
    pointers, expected, *timeout = ttir.operands
    accessed = _accessed_type(pointers)
    require_types([expected.type], [accessed], "the expected values")
    (loaded,) = emit.append("poll", [pointers, expected], [accessed], has_timeout=bool(timeout))
    return emit.compare("eq", loaded, expected)


def _query_grid(name: str, emit: Emitter, ttir: TtirOp) -> list[Value]:
    axis = ttir.keyword("the axis")
    if axis not in _GRID_AXES:
        refuse_unsupported(f"the axis {quote(axis)}", "use x, y or z")
    return emit.append(name, [], [Type(INT32)], axis=_GRID_AXES.index(axis))


def _assert(emit: Emitter, ttir: TtirOp) -> list[Value]:
    require_types(ttir.operand_types, [Type(BOOL, ttir.types[0].shape)])
    return emit.append("assert", ttir.operands, message=ttir.string("the message"))


def _print(emit: Emitter, ttir: TtirOp) -> list[Value]:
    """Emit a `print`. An operand is signed unless the attribute `isSigned` says otherwise."""
    flags = ttir.integers("isSigned")
    is_signed = [i >= len(flags) or flags[i] != 0 for i in range(len(ttir.operands))]
    prefix = ttir.string("the prefix")
    is_hex = ttir.flag("hex")
    return emit.append("print", ttir.operands, prefix=prefix, is_hex=is_hex, is_signed=is_signed)


def _barrier(emit: Emitter, ttir: TtirOp) -> list[Value]:
    return emit.append("barrier", [])


def _assume(emit: Emitter, ttir: TtirOp) -> list[Value]:
    require_types(ttir.operand_types[:1], [Type(BOOL)])
    return emit.append("assume", ttir.operands[:1])


def _ignore(emit: Emitter, ttir: TtirOp) -> list[Value]:
    """Emit nothing, for an operation that only lets consecutive launches overlap."""
    return []


TRANSLATIONS = {
    "tt.addptr": Translation(_add_pointer, operands=2, types=2),
    "tt.load": Translation(_load, operands=between(1, 3), types=at_least(1)),
    "tt.store": Translation(_store, operands=between(2, 3), types=at_least(1)),
    "tt.atomic_rmw": Translation(_atomic_rmw, operands=between(2, 3)),
    "tt.atomic_cas": Translation(_atomic_cas, operands=3),
    "tt.get_program_id": Translation(partial(_query_grid, "program_id"), operands=0),
    "tt.get_num_programs": Translation(partial(_query_grid, "num_programs"), operands=0),
    "tt.assert": Translation(_assert, operands=1, types=1),
    "tt.print": Translation(_print),
    "tt.atomic_load": Translation(_atomic_load, operands=between(1, 2)),
    "tt.atomic_store": Translation(_atomic_store, operands=between(2, 3)),
    "tt.atomic_poll": Translation(_atomic_poll, operands=between(2, 3)),
    "gpu.barrier": Translation(_barrier),
    "ttg.barrier": Translation(_barrier),
    "llvm.intr.assume": Translation(_assume),
    "tt.grid_dependency_wait": Translation(_ignore),
    "tt.grid_dependency_launch_dependents": Translation(_ignore),
}
