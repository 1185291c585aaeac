"""In a region of several blocks, a value must be defined on every path to its use."""

from collections.abc import Iterator, Sequence

from tilewright.ir.ops import BasicBlock, Value
from tilewright.triton.emitter import require

MAX_BLOCKS = 1000


def _used(block: BasicBlock) -> Iterator[Value]:
    for op in block.ops:
        yield from op.operands
        for region in op.regions:
            for inner in region if op.name != "call" else ():
                yield from _used(inner)


def _reached(entry: BasicBlock, avoided: BasicBlock) -> set[BasicBlock]:
    found, waiting = set[BasicBlock](), [entry]
    while waiting:
        if (block := waiting.pop()) is not avoided and block not in found:
            found.add(block)
            waiting += [target for target, _ in block.ops[-1].attrs.get("targets", ())]
    return found


def check_paths(blocks: Sequence[BasicBlock]) -> None:
    problem = f"{len(blocks):,} blocks; a region's limit is {MAX_BLOCKS:,}"
    require(len(blocks) <= MAX_BLOCKS, "unsupported", problem)
    require(any(each.ops[-1].name == "return" for each in blocks), "syntax", "it never returns")
    uses = {block: set(_used(block)) for block in blocks} if blocks[1:] else {}
    for block in blocks[1:]:
        defined = {*block.arguments, *(value for op in block.ops for value in op.results)}
        for other in _reached(blocks[0], block):
            for value in defined & uses[other]:
                require(False, "syntax", f"{value.name or 'a value'} is not defined on every path")
