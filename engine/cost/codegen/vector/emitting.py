"""Emits a traced tree as LLVM IR: a loop that costs `LANES` rows in each iteration.

Every lane follows its own path. The loop enters a side of a fork only if some lane takes it, and
blends that side's outputs in under a mask. Neighbouring rows of a grid mostly agree, so an
iteration seldom visits more than one or two leaves. In outline, the loop is:

    for each segment of the rows:                     # See `column_io`.
        for each LANES rows of the segment:
            size = load(size_column)
            if any(size == 0):                        # This is a guard.
                return 1
            mask = size < 64                          # This is a fork.
            if any(mask):
                cycles = select(mask, 20 + 640 // size, cycles)
            if any(~mask):
                cycles = select(~mask, 5 * size, cycles)
            store(cycles_column, cycles)
    return 0

The function's words are the number of rows, which must be a multiple of `LANES`, then a
`ColumnCursor` for each variable, and then the address of each output. The IR is not specific to
any instruction set.
"""

import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from tilewright.cost.codegen.vector.column_io import (
    NONTEMPORAL_METADATA,
    InputEmitter,
    OutputEmitter,
)
from tilewright.cost.codegen.vector.graph import (
    LANES,
    Fork,
    Guard,
    LaneType,
    Leaf,
    Node,
    Tree,
    Variable,
    integer_lane_type,
)
from tilewright.cost.codegen.vector.instructions import emit_operation
from tilewright.cost.codegen.vector.llvm_builder import (
    INTRINSIC_DECLARATIONS,
    LlvmBuilder,
    VectorOperand,
    splat,
)
from tilewright.cost.codegen.vector.tracing import FormulaTrace
from tilewright.runtime.machine_code import ENTRY_SYMBOL

SUCCESS = 0
GUARD_FAILED = 1
"""The loop returns this as soon as any row fails a guard. Its outputs are then incomplete."""


def emit_loop(
    trace: FormulaTrace,
    variables: Mapping[str, Variable],
    output_dtypes: Mapping[str, str],
    bypasses_cache: bool,
) -> str:
    """Return the IR of a loop that reads these variables and stores these outputs.

    With `bypasses_cache`, 64-bit outputs go straight to memory, and must be aligned to 64 bytes.
    """
    code = LlvmBuilder()
    words = (code.load(code.element_address("%words", "i64", i), "i64") for i in itertools.count())
    rows = next(words)
    inputs = {name: InputEmitter(code, variable, words) for name, variable in variables.items()}
    outputs = {
        name: OutputEmitter(code, dtype, integer_lane_type(trace.outputs[name].bounds), next(words))
        for name, dtype in output_dtypes.items()
    }
    row_counter = code.stack_slot("row", "i64", 0)

    code.start_block("segment")
    segment_start = code.read(row_counter)
    segment_rows = code.scalar("sub", rows, segment_start)
    for column in inputs.values():
        segment_rows = code.scalar("smin", segment_rows, column.start_segment())
    segment_end = code.scalar("add", segment_start, segment_rows)

    code.start_block("iteration")
    loaded = {trace.variable_nodes[name]: column.load_lanes() for name, column in inputs.items()}
    tree = _hoist_shared_work(trace.tree, output_dtypes)
    _TreeEmitter(code, outputs).emit(tree, mask=None, computed=loaded, assigned=set())
    row = code.read(row_counter)
    for output in outputs.values():
        output.store_lanes(row, bypasses_cache)
    next_row = code.scalar("add", row, LANES)
    code.write(row_counter, next_row)
    code.jump_if(code.scalar("icmp slt", next_row, segment_end), "iteration")

    for column in inputs.values():
        column.end_segment(segment_rows)
    code.jump_if(code.scalar("icmp slt", segment_end, rows), "segment")
    _emit_return(code, SUCCESS)
    code.emit("guard_failed:")
    _emit_return(code, GUARD_FAILED)

    header = f"define i64 @{ENTRY_SYMBOL}(ptr %words) nounwind {{"
    return "\n".join([*INTRINSIC_DECLARATIONS, header, *code.lines, "}", NONTEMPORAL_METADATA])


def _emit_return(code: LlvmBuilder, result: int) -> None:
    code.emit("fence seq_cst")  # It makes stores that bypassed the cache visible to other threads.
    code.emit(f"ret i64 {result}")


class _HoistedTree(NamedTuple):
    """A subtree, with the work that all of its leaves share hoisted to its root."""

    tree: Tree
    children: tuple["_HoistedTree", ...]
    outputs: Mapping[str, Node]
    """The outputs that are the same in every leaf."""
    nodes: dict[Node, None]
    """An ordered set of the nodes that every lane needs. Each comes after its operands."""


def _hoist_shared_work(tree: Tree, output_names: Collection[str]) -> _HoistedTree:
    if isinstance(tree, Leaf):
        outputs = {name: tree.outputs[name] for name in output_names if name in tree.outputs}
        nodes = _sort_topologically(outputs.values())
        return _HoistedTree(tree=tree, children=(), outputs=outputs, nodes=nodes)

    sides = (tree.then, tree.otherwise) if isinstance(tree, Fork) else (tree.then,)
    children = tuple(_hoist_shared_work(side, output_names) for side in sides)
    first = children[0]
    last = children[-1]  # For a guard this is `first` again, so everything is shared.
    outputs = {name: node for name, node in first.outputs.items() if last.outputs.get(name) is node}
    shared_nodes = {node: None for node in first.nodes if node in last.nodes}
    nodes = _sort_topologically([tree.condition]) | shared_nodes
    return _HoistedTree(tree=tree, children=children, outputs=outputs, nodes=nodes)


def _sort_topologically(roots: Iterable[Node]) -> dict[Node, None]:
    """Return an ordered set of these nodes and all that they depend on, with operands first."""
    ordered: dict[Node, None] = {}
    stack = list(roots)
    while stack:
        missing = [operand for operand in stack[-1].operands if operand not in ordered]
        if missing:
            stack += missing
        else:
            ordered[stack.pop()] = None
    return ordered


class _TreeEmitter:
    """An emitter of the IR for one iteration, which leaves each output in its accumulator."""

    def __init__(self, code: LlvmBuilder, outputs: Mapping[str, OutputEmitter]) -> None:
        self._code = code
        self._outputs = outputs

    def emit(
        self,
        subtree: _HoistedTree,
        mask: VectorOperand | None,
        computed: Mapping[Node, VectorOperand],
        assigned: set[str],
    ) -> None:
        """Emit a subtree for the lanes in `mask`, or for all lanes if there is no mask.

        `computed` has the nodes that are available here, and `assigned` names the outputs that
        these lanes have been given already.
        """
        code = self._code
        computed = self._emit_nodes(subtree.nodes, computed)
        for name, node in subtree.outputs.items():
            if name not in assigned and not _is_integer_zero(node):  # Accumulators start at zero.
                self._outputs[name].blend(computed[node], mask)
        if isinstance(subtree.tree, Leaf):
            return

        assigned = assigned | subtree.outputs.keys()
        condition = computed[subtree.tree.condition]
        true_lanes = self._intersect(mask, condition)
        false_lanes = self._intersect(mask, code.invert(condition))
        if isinstance(subtree.tree, Guard):
            code.jump_if(code.any_lane(false_lanes), "guard_failed")
            self.emit(subtree.children[0], mask, computed, assigned)
            return
        for child, lanes in zip(subtree.children, (true_lanes, false_lanes), strict=True):
            with code.if_then(code.any_lane(lanes)):
                self.emit(child, lanes, computed, assigned)

    def _emit_nodes(
        self, nodes: Iterable[Node], computed: Mapping[Node, VectorOperand]
    ) -> dict[Node, VectorOperand]:
        """Compute any of these nodes that `computed` lacks, and return a copy that has them."""
        available = dict(computed)
        for node in nodes:
            if node.op == "constant":
                available[node] = splat(node.lane_type.value, node.arguments[0])
            elif node not in available:
                operands = [available[operand] for operand in node.operands]
                available[node] = emit_operation(self._code, node, operands)
        return available

    def _intersect(self, mask: VectorOperand | None, lanes: VectorOperand) -> VectorOperand:
        return lanes if mask is None else self._code.binary("and", mask, lanes)


def _is_integer_zero(node: Node) -> bool:
    """Return whether a node is 0 or false. A float zero is left out, since it might be -0.0."""
    if node.op != "constant" or node.lane_type is LaneType.FLOAT64:
        return False
    return not node.arguments[0]
