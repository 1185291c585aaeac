"""A traced tree as LLVM IR: a loop that costs LANES rows in each iteration.

Every lane follows its own path. The loop enters a side of a fork only if some lane takes it, and
blends that side's outputs in under a mask. Neighbouring rows of a grid mostly agree, so an
iteration seldom visits more than one or two leaves. The IR names no instruction set.

The loop's words are the number of rows, a multiple of LANES; then a `ColumnCursor` for each
variable; then each output's address. It returns 1 as soon as a row fails a guard, and otherwise 0.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tilewright.cost.codegen.vector.builder import (
    DECLARATIONS,
    LlvmBuilder,
    VectorOperand,
    splat,
    stored_element,
    vector_type,
)
from tilewright.cost.codegen.vector.graph import (
    LANES,
    ColumnCursor,
    Fork,
    Guard,
    Lane,
    Leaf,
    Node,
    Tree,
    Variable,
    integer_lane,
)
from tilewright.cost.codegen.vector.instructions import emit_operation
from tilewright.cost.codegen.vector.tracing import FormulaTrace
from tilewright.runtime.machine_code import ENTRY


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


class _TreeWriter:
    """The IR of one iteration. It leaves each output in its slot."""

    def __init__(self, code: LlvmBuilder, slots: Mapping[str, VectorOperand]) -> None:
        self._code = code
        self._slots = slots

    def write(
        self,
        step: _Step,
        mask: VectorOperand | None,
        known: dict[Node, VectorOperand],
        done: set[str],
    ) -> None:
        """`mask` has the lanes that get here. `done` names the outputs that they have already."""
        code, known = self._code, dict(known)
        for node in step.nodes:
            if node.op == "constant":
                known[node] = splat(node.lane.value, node.arguments[0])
            elif node not in known:
                known[node] = emit_operation(code, node, [known[each] for each in node.operands])
        for name, node in step.outputs.items():
            if name not in done and not _is_zero(node):
                self._blend(self._slots[name], known[node], mask)
        if isinstance(step.tree, Leaf):
            return
        done = done | step.outputs.keys()
        holds = known[step.tree.condition]
        sides = [self._among(mask, holds), self._among(mask, code.negate(holds))]
        if isinstance(step.tree, Guard):
            code.branch(code.any(sides[1]), "give_up")
            self.write(step.below[0], mask, known, done)
            return
        for side, lanes in zip(step.below, sides, strict=True):
            with code.when(code.any(lanes)):
                self.write(side, lanes, known, done)

    def _among(self, mask: VectorOperand | None, flags: VectorOperand) -> VectorOperand:
        return flags if mask is None else self._code.binary("and", mask, flags)

    def _blend(self, slot: VectorOperand, value: VectorOperand, mask: VectorOperand | None) -> None:
        code = self._code
        value = code.resize(value, slot.element)
        if mask is not None:
            value = code.select(
                mask, value, VectorOperand(slot.element, code.load(slot.text, slot.type))
            )
        code.store(slot.text, value.text, slot.type)


def _is_zero(node: Node) -> bool:
    """Every slot starts an iteration at zero."""
    return node.op == "constant" and node.lane is not Lane.REAL and not node.arguments[0]


class _ReaderWriter:
    """The IR that reads one variable. See `ColumnCursor`.

    The rows are cut into segments, within which no variable changes its run or starts its period
    again. An iteration then needs one plain load: from the values, or from a copy of the run's.
    """

    def __init__(self, code: LlvmBuilder, variable: Variable, words: Iterator[str]) -> None:
        self._code = code
        self._variable = variable
        self._element = stored_element(variable.dtype)
        address, self._stride, self._period, remaining = (next(words) for _ in ColumnCursor._fields)
        self._values = code.let(f"inttoptr i64 {address} to ptr")
        self._has_runs = code.scalar("icmp ne", self._stride, 1)
        self._step = code.choose(self._has_runs, 0, LANES)
        self._cursor = code.slot("i64", 0)
        self._remaining = code.slot("i64", remaining)
        self._run = code.slot(vector_type(self._element), "zeroinitializer")
        self._next = code.slot("ptr", "null")

    def start_segment(self) -> str:
        """Returns the most rows that the segment may have, for this variable's sake."""
        code, element = self._code, self._element
        cursor, remaining = code.load(self._cursor), code.load(self._remaining)
        address = code.offset(self._values, element, cursor)
        code.store(self._next, address, "ptr")
        with code.when(self._has_runs):  # If the run ends among these lanes, the next one follows.
            this, following = (
                code.broadcast(element, code.load(code.offset(address, element, i), element))
                for i in (0, 1)
            )
            count = code.let(f"trunc i64 {code.scalar('smin', remaining, LANES)} to i8")
            numbers = VectorOperand("i8", f"<{', '.join(f'i8 {lane}' for lane in range(LANES))}>")
            lanes = code.select(
                code.binary("icmp slt", numbers, code.broadcast("i8", count)), this, following
            )
            code.store(self._run, lanes.text, lanes.type)
            code.store(self._next, self._run, "ptr")
        to_period = code.scalar("add", code.scalar("sub", self._period, cursor), LANES - 1)
        rows = code.choose(self._has_runs, code.scalar("smax", remaining, LANES), to_period)
        return code.scalar("and", rows, -LANES)

    def read(self) -> VectorOperand:
        code, lane = self._code, self._variable.lane
        address = code.load(self._next, "ptr")
        code.store(self._next, code.offset(address, self._element, self._step), "ptr")
        values = VectorOperand(self._element, code.load(address, vector_type(self._element)))
        if lane is Lane.REAL:
            return values
        return code.resize(values, lane.value, is_signed=np.dtype(self._variable.dtype).kind == "i")

    def end_segment(self, rows: str) -> None:
        code = self._code
        left = code.scalar("sub", code.load(self._remaining), rows)
        has_ended = code.scalar("icmp sle", left, 0)
        code.store(
            self._remaining, code.scalar("add", left, code.choose(has_ended, self._stride, 0))
        )
        step = code.choose(self._has_runs, code.choose(has_ended, 1, 0), rows)
        moved = code.scalar("add", code.load(self._cursor), step)
        is_past = code.scalar("icmp sge", moved, self._period)
        code.store(self._cursor, code.scalar("sub", moved, code.choose(is_past, self._period, 0)))


class _OutputWriter:
    """The IR that gathers one output's lanes in a slot, and then stores them."""

    def __init__(self, code: LlvmBuilder, dtype: str, lane: Lane, address: str) -> None:
        self._code = code
        self._element = stored_element(dtype)
        self._values = code.let(f"inttoptr i64 {address} to ptr")
        element = lane.value if dtype == "int64" else self._element
        self.slot = VectorOperand(element, code.slot(vector_type(element), "zeroinitializer"))

    def flush(self, row: str, bypasses_cache: bool) -> None:
        """Store the lanes from this row on, and clear the slot for the next iteration."""
        code, slot = self._code, self.slot
        lanes = code.resize(
            VectorOperand(slot.element, code.load(slot.text, slot.type)), self._element
        )
        address = code.offset(self._values, self._element, row)
        is_streamed = bypasses_cache and self._element in ("i64", "double")
        hint = "align 64, !nontemporal !0" if is_streamed else "align 1"
        code.lines.append(f"store {lanes}, ptr {address}, {hint}")
        code.store(slot.text, "zeroinitializer", slot.type)


def loop_ir(
    trace: FormulaTrace,
    variables: Mapping[str, Variable],
    outputs: Mapping[str, str],
    bypasses_cache: bool,
) -> str:
    """`variables` are those that the loop reads, and `outputs` has the dtypes of those it stores.

    With `bypasses_cache`, 64-bit outputs go straight to memory, and must be aligned to 64 bytes.
    """
    code = LlvmBuilder()
    words = (code.load(code.offset("%words", "i64", i)) for i in itertools.count())
    rows = next(words)
    readers = {name: _ReaderWriter(code, variable, words) for name, variable in variables.items()}
    writers = {
        name: _OutputWriter(code, dtype, integer_lane(trace.outputs[name].bounds), next(words))
        for name, dtype in outputs.items()
    }
    counter = code.slot("i64", 0)

    code.label("segment")
    start = code.load(counter)
    length = code.scalar("sub", rows, start)
    for reader in readers.values():
        length = code.scalar("smin", length, reader.start_segment())
    end = code.scalar("add", start, length)

    code.label("iteration")
    known = {trace.variables[name]: reader.read() for name, reader in readers.items()}
    slots = {name: writer.slot for name, writer in writers.items()}
    _TreeWriter(code, slots).write(_factored(trace.tree, outputs), None, known, set())
    row = code.load(counter)
    for writer in writers.values():
        writer.flush(row, bypasses_cache)
    code.store(counter, following := code.scalar("add", row, LANES))
    code.branch(code.scalar("icmp slt", following, end), "iteration")

    for reader in readers.values():
        reader.end_segment(length)
    code.branch(code.scalar("icmp slt", end, rows), "segment")
    # A fence makes stores that bypassed the cache visible to other threads.
    code.lines += ["fence seq_cst", "ret i64 0", "give_up:", "fence seq_cst", "ret i64 1"]
    head = f"define i64 @{ENTRY}(ptr %words) nounwind {{"
    return "\n".join([*DECLARATIONS, head, *code.lines, "}", "!0 = !{i32 1}"])
