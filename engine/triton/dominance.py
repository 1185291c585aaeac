"""Checking the control-flow graph of a region.

A value's definition must *dominate* its uses: every path from the entry block to a use must pass
through the block that defines the value.
"""

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import BasicBlock, Region, Value, values_read
from tilewright.triton.checks import require

MAX_BLOCKS = 1000


def check_control_flow(region: Region) -> None:
    """Require that a region has a return, and that each definition dominates its uses."""
    require(
        len(region) <= MAX_BLOCKS,
        "unsupported",
        f"a region has {len(region):,} blocks, but the limit is {MAX_BLOCKS:,}",
    )
    has_return = any(block.ops[-1].name == "return" for block in region)
    require(has_return, "syntax", "a region has no return and no yield")

    entry, *others = region
    if not others:
        return
    uses = {block: _values_used(block) for block in region}
    for block in others:
        defined = {*block.arguments, *(value for op in block.ops for value in op.results)}
        for bypassing in _reachable(entry, avoiding=block):
            undefined = defined & uses[bypassing]
            if undefined:
                name = undefined.pop().name or "a value"
                raise RuleViolation("syntax", f"{name} is not defined on every path to its use")


def _values_used(block: BasicBlock) -> set[Value]:
    return {value for op in block.ops for value in values_read(op)}


def _reachable(entry: BasicBlock, avoiding: BasicBlock) -> set[BasicBlock]:
    """Return the blocks that some path from `entry` reaches without passing through `avoiding`."""
    reached: set[BasicBlock] = set()
    pending = [entry]
    while pending:
        block = pending.pop()
        if block is not avoiding and block not in reached:
            reached.add(block)
            pending += [target.block for target in block.ops[-1].attrs.get("targets", ())]
    return reached
