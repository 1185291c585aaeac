"""A traced tree as LLVM IR: a loop that costs LANES rows in each iteration.

Every lane follows its own path. The loop enters a side of a fork only if some lane takes it, and
blends that side's outputs in under a mask. Neighbouring rows of a grid mostly agree, so an
iteration seldom visits more than one or two leaves. The IR names no instruction set.

The loop's words are the number of rows, a multiple of LANES; then a `Reader` for each variable;
then each output's address. It returns 1 as soon as a row fails a guard, and otherwise 0.
"""

import itertools
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from tilewright.cost.codegen.vector.graph import (
    LANES,
    Fork,
    Guard,
    Lane,
    Leaf,
    Node,
    Reader,
    Tree,
    Variable,
    integer_lane,
)
from tilewright.cost.codegen.vector.tracing import Trace
from tilewright.runtime.machine_code import ENTRY

_MAGIC = 1.5 * 2**52
"""Adding this float to a small integer leaves the integer in the low bits of the mantissa."""
_INTEGER = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor"}
_INTEGER |= {"<<": "shl", ">>": "ashr", "divide by constant": "udiv"}
_REAL = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_INTEGER_ORDER = {"<": "slt", "<=": "sle", "==": "eq", "!=": "ne", ">=": "sge", ">": "sgt"}
_REAL_ORDER = {"<": "olt", "<=": "ole", "==": "oeq", "!=": "une", ">=": "oge", ">": "ogt"}
_DECLARATIONS = [
    f"declare i1 @llvm.vector.reduce.or.v{LANES}i1(<{LANES} x i1>)",
    *(
        f"declare <{LANES} x double> @llvm.{name}.v{LANES}f64(<{LANES} x double>)"
        for name in ("floor", "ceil", "trunc", "sqrt")
    ),
]


class Vector(NamedTuple):
    """An operand: the type of its elements, and its name or literal."""

    element: str
    text: str

    @property
    def type(self) -> str:
        return _vector_type(self.element)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def _vector_type(element: str) -> str:
    return f"<{LANES} x {element}>"


def _splat(element: str, value: float) -> Vector:
    literal = f"0x{struct.pack('>d', value).hex()}" if element == "double" else int(value)
    return Vector(element, f"splat ({element} {literal})")


def _element(dtype: str) -> str:
    """LLVM's type for one stored value."""
    return "double" if dtype == "float64" else f"i{8 * np.dtype(dtype).itemsize}"


class _Builder:
    """Lines of IR, with a fresh name for each result and each block."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers = itertools.count()

    def name(self) -> str:
        return f"v{next(self._numbers)}"

    def let(self, instruction: str) -> str:
        name = f"%{self.name()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def vector(self, element: str, instruction: str) -> Vector:
        return Vector(element, self.let(instruction))

    def binary(self, instruction: str, left: Vector, right: Vector) -> Vector:
        element = "i1" if "cmp " in instruction else left.element
        return self.vector(element, f"{instruction} {left}, {right.text}")

    def cast(self, instruction: str, value: Vector, element: str) -> Vector:
        return self.vector(element, f"{instruction} {value} to {_vector_type(element)}")

    def resize(self, value: Vector, element: str, is_signed: bool = True) -> Vector:
        if value.element == element:
            return value
        if int(value.element[1:]) > int(element[1:]):
            return self.cast("trunc", value, element)
        return self.cast("sext" if is_signed and value.element != "i1" else "zext", value, element)

    def select(self, condition: Vector, then: Vector, otherwise: Vector) -> Vector:
        return self.vector(then.element, f"select {condition}, {then}, {otherwise}")

    def call(self, name: str, value: Vector) -> Vector:
        return self.vector("double", f"call {value.type} @llvm.{name}.v{LANES}f64({value})")

    def negate(self, flags: Vector) -> Vector:
        return self.binary("xor", flags, _splat("i1", 1))

    def broadcast(self, element: str, scalar: str) -> Vector:
        kind = _vector_type(element)
        first = self.let(f"insertelement {kind} poison, {element} {scalar}, i32 0")
        zeros = f"{_vector_type('i32')} zeroinitializer"
        return self.vector(element, f"shufflevector {kind} {first}, {kind} poison, {zeros}")

    def any(self, flags: Vector) -> str:
        return self.let(f"call i1 @llvm.vector.reduce.or.v{LANES}i1({flags})")

    def slot(self, kind: str, initial: str) -> str:
        """A mutable variable. Only the entry block may make one."""
        address = self.let(f"alloca {kind}")
        self.lines.append(f"store {kind} {initial}, ptr {address}")
        return address

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        then, after = self.name(), self.name()
        self.lines += [f"br i1 {condition}, label %{then}, label %{after}", f"{then}:"]
        yield
        self.lines += [f"br label %{after}", f"{after}:"]


def _operation(code: _Builder, node: Node, operands: list[Vector]) -> Vector:
    op, element = node.op, node.lane.value
    if op in _INTEGER_ORDER:
        return _comparison(code, op, operands)
    if op == "select":
        return code.select(operands[0], *(code.resize(side, element) for side in operands[1:]))
    if op == "not":
        return code.negate(operands[0])
    if op in ("floor", "ceil", "sqrt"):
        return code.call(op, operands[0])
    if op == "low half":
        return code.resize(code.resize(operands[0], "i32"), element, is_signed=False)
    if op.endswith(("to real", "to integer")):
        return _conversion(code, op, operands[0], element)
    operands = [code.resize(operand, element) for operand in operands]
    if op == "copy":
        return operands[0]
    if op in ("min", "max"):  # As in Python, the first operand wins a tie.
        is_second = _comparison(code, "<" if op == "min" else ">", operands[::-1])
        return code.select(is_second, operands[1], operands[0])
    result = code.binary((_REAL if node.lane is Lane.REAL else _INTEGER)[op], *operands)
    # A lane on another path may shift by too much. `freeze` turns its poison into some number.
    return code.vector(element, f"freeze {result}") if op in ("<<", ">>") else result


def _comparison(code: _Builder, op: str, operands: list[Vector]) -> Vector:
    elements = {operand.element for operand in operands}
    if "double" in elements:
        return code.binary(f"fcmp {_REAL_ORDER[op]}", *operands)
    element = "i64" if "i64" in elements else "i32"
    return code.binary(f"icmp {_INTEGER_ORDER[op]}", *(code.resize(x, element) for x in operands))


def _conversion(code: _Builder, op: str, value: Vector, element: str) -> Vector:
    """AVX2 has no instruction between int64 and float64, so small values go through `_MAGIC`."""
    magic = _splat("double", _MAGIC)
    magic_bits = _splat("i64", np.float64(_MAGIC).view(np.int64).item())
    if op == "exact to real" and value.element == "i64":
        shifted = code.cast("bitcast", code.binary("add", value, magic_bits), "double")
        return code.binary("fsub", shifted, magic)
    if op == "exact to integer":
        shifted = code.binary("fadd", code.call("trunc", value), magic)
        return code.binary("sub", code.cast("bitcast", shifted, "i64"), magic_bits)
    if op == "to integer":
        return code.vector(element, f"freeze {code.cast('fptosi', value, element)}")
    return code.cast("uitofp" if value.element == "i1" else "sitofp", value, element)


class _Step(NamedTuple):
    """A subtree, with the work that all of its leaves share moved to its top."""

    tree: Tree
    below: tuple["_Step", ...]
    outputs: Mapping[str, Node]
    """Those that are the same in every leaf."""
    nodes: dict[Node, None]
    """Those that every lane needs, each after its operands."""


def _factored(tree: Tree, outputs: Iterable[str]) -> _Step:
    if isinstance(tree, Leaf):
        stored = {name: tree.outputs[name] for name in outputs if name in tree.outputs}
        return _Step(tree, (), stored, _with_operands(stored.values()))
    sides = (tree.then, tree.otherwise) if isinstance(tree, Fork) else (tree.then,)
    below = tuple(_factored(side, outputs) for side in sides)
    first, last = below[0], below[-1]
    shared = {name: node for name, node in first.outputs.items() if last.outputs.get(name) is node}
    nodes = {node: None for node in first.nodes if node in last.nodes}
    return _Step(tree, below, shared, _with_operands([tree.condition]) | nodes)


def _with_operands(nodes: Iterable[Node]) -> dict[Node, None]:
    ordered: dict[Node, None] = {}
    pending = list(nodes)
    while pending:
        missing = [operand for operand in pending[-1].operands if operand not in ordered]
        if missing:
            pending += missing
        else:
            ordered[pending.pop()] = None
    return ordered


class _ReaderWriter:
    """The IR that gives one variable's next LANES values. See `Reader`."""

    def __init__(self, code: _Builder, dtype: str, words: Iterator[str]) -> None:
        self._code = code
        self._dtype = dtype
        self._element = _element(dtype)
        address, self._stride, self._period, remaining = (next(words) for _ in Reader._fields)
        self._values = code.let(f"inttoptr i64 {address} to ptr")
        self._cursor = code.slot("i64", "0")
        self._remaining = code.slot("i64", remaining)

    def read(self, lane: Lane) -> Vector:
        code = self._code
        cursor = code.let(f"load i64, ptr {self._cursor}")
        address = code.let(f"getelementptr {self._element}, ptr {self._values}, i64 {cursor}")
        is_consecutive = code.let(f"icmp eq i64 {self._stride}, 1")
        consecutive, runs, after = code.name(), code.name(), code.name()
        code.lines.append(f"br i1 {is_consecutive}, label %{consecutive}, label %{runs}")
        incoming = []
        for block, read in ((consecutive, self._consecutive), (runs, self._runs)):
            code.lines.append(f"{block}:")
            values = read(cursor, address)
            if lane is not Lane.REAL:
                values = code.resize(values, lane.value, np.dtype(self._dtype).kind == "i")
            incoming.append(f"[{values.text}, %{block}]")
            code.lines.append(f"br label %{after}")
        code.lines.append(f"{after}:")
        return code.vector(lane.value, f"phi {values.type} {', '.join(incoming)}")

    def _consecutive(self, cursor: str, address: str) -> Vector:
        self._advance(cursor, str(LANES))
        kind = _vector_type(self._element)
        return self._code.vector(self._element, f"load {kind}, ptr {address}, align 1")

    def _runs(self, cursor: str, address: str) -> Vector:
        """The lanes hold one value, and the next from where its run ends."""
        code, element = self._code, self._element
        following = code.let(f"getelementptr {element}, ptr {address}, i64 1")
        this, next_ = (
            code.broadcast(element, code.let(f"load {element}, ptr {each}"))
            for each in (address, following)
        )
        remaining = code.let(f"load i64, ptr {self._remaining}")
        left = code.let(f"sub i64 {remaining}, {LANES}")
        has_ended = code.let(f"icmp sle i64 {left}, 0")
        renewal = code.let(f"select i1 {has_ended}, i64 {self._stride}, i64 0")
        code.lines.append(
            f"store i64 {code.let(f'add i64 {left}, {renewal}')}, ptr {self._remaining}"
        )
        self._advance(cursor, code.let(f"zext i1 {has_ended} to i64"))
        count = code.let(f"select i1 {has_ended}, i64 {remaining}, i64 {LANES}")
        limit = code.broadcast("i8", code.let(f"trunc i64 {count} to i8"))
        numbers = Vector("i8", f"<{', '.join(f'i8 {lane}' for lane in range(LANES))}>")
        return code.select(code.binary("icmp slt", numbers, limit), this, next_)

    def _advance(self, cursor: str, step: str) -> None:
        code = self._code
        moved = code.let(f"add i64 {cursor}, {step}")
        is_past = code.let(f"icmp sge i64 {moved}, {self._period}")
        wrap = code.let(f"select i1 {is_past}, i64 {self._period}, i64 0")
        code.lines.append(f"store i64 {code.let(f'sub i64 {moved}, {wrap}')}, ptr {self._cursor}")


class _TreeWriter:
    """The IR of one iteration. It leaves each output in its slot."""

    def __init__(self, code: _Builder, slots: Mapping[str, Vector]) -> None:
        self._code = code
        self._slots = slots

    def write(
        self, step: _Step, mask: Vector | None, known: dict[Node, Vector], done: set[str]
    ) -> None:
        """`mask` has the lanes that get here. `done` names the outputs that they have already."""
        code, known = self._code, dict(known)
        for node in step.nodes:
            if node.op == "constant":
                known[node] = _splat(node.lane.value, node.arguments[0])
            elif node not in known:
                known[node] = _operation(code, node, [known[each] for each in node.operands])
        for name, node in step.outputs.items():
            if name not in done and not _is_zero(node):
                self._blend(self._slots[name], known[node], mask)
        if isinstance(step.tree, Leaf):
            return
        done = done | step.outputs.keys()
        holds = known[step.tree.condition]
        sides = [self._among(mask, holds), self._among(mask, code.negate(holds))]
        if isinstance(step.tree, Guard):
            passed = code.name()
            code.lines.append(f"br i1 {code.any(sides[1])}, label %give_up, label %{passed}")
            code.lines.append(f"{passed}:")
            self.write(step.below[0], mask, known, done)
            return
        for side, lanes in zip(step.below, sides, strict=True):
            with code.when(code.any(lanes)):
                self.write(side, lanes, known, done)

    def _among(self, mask: Vector | None, flags: Vector) -> Vector:
        return flags if mask is None else self._code.binary("and", mask, flags)

    def _blend(self, slot: Vector, value: Vector, mask: Vector | None) -> None:
        code = self._code
        value = code.resize(value, slot.element)
        if mask is not None:
            value = code.select(
                mask, value, code.vector(slot.element, f"load {slot.type}, ptr {slot.text}")
            )
        code.lines.append(f"store {value}, ptr {slot.text}")


def _is_zero(node: Node) -> bool:
    """Every slot starts an iteration at zero."""
    return node.op == "constant" and node.lane is not Lane.REAL and not node.arguments[0]


def loop_ir(trace: Trace, variables: Mapping[str, Variable], outputs: Mapping[str, str]) -> str:
    """`variables` are those that the loop reads, and `outputs` the dtypes of those it stores."""
    code = _Builder()

    def word(position: int) -> str:
        return code.let(
            f"load i64, ptr {code.let(f'getelementptr i64, ptr %words, i64 {position}')}, align 1"
        )

    words = map(word, itertools.count())
    rows = next(words)
    readers = {name: _ReaderWriter(code, each.dtype, words) for name, each in variables.items()}
    addresses = {name: code.let(f"inttoptr i64 {next(words)} to ptr") for name in outputs}
    slots = {}
    for name, dtype in outputs.items():
        is_narrow = dtype == "int64" and integer_lane(trace.outputs[name].bounds) is Lane.NARROW
        element = "i32" if is_narrow else _element(dtype)
        slots[name] = Vector(element, code.let(f"alloca {_vector_type(element)}"))
    counter = code.slot("i64", "0")

    code.lines += ["br label %iteration", "iteration:"]
    known = {
        node: readers[node.arguments[0]].read(node.lane)
        for node in trace.variables
        if node.arguments[0] in readers
    }
    code.lines += [f"store {slot.type} zeroinitializer, ptr {slot.text}" for slot in slots.values()]
    _TreeWriter(code, slots).write(_factored(trace.tree, outputs), None, known, set())
    row = code.let(f"load i64, ptr {counter}")
    for name, slot in slots.items():
        element = _element(outputs[name])
        value = code.resize(
            code.vector(slot.element, f"load {slot.type}, ptr {slot.text}"), element
        )
        address = code.let(f"getelementptr {element}, ptr {addresses[name]}, i64 {row}")
        code.lines.append(f"store {value}, ptr {address}, align 1")
    following = code.let(f"add i64 {row}, {LANES}")
    code.lines.append(f"store i64 {following}, ptr {counter}")
    code.lines.append(
        f"br i1 {code.let(f'icmp slt i64 {following}, {rows}')}, label %iteration, label %done"
    )
    code.lines += ["done:", "ret i64 0", "give_up:", "ret i64 1"]
    head = f"define i64 @{ENTRY}(ptr %words) nounwind {{"
    return "\n".join([*_DECLARATIONS, head, *code.lines, "}"])
