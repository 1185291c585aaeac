"""Static facts about how values flow through a kernel, across its loops, branches and calls."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from tilewright.ir.ops import Op, Region, Value, walk
from tilewright.kernels.numerics.memory import SWAP_IF_EQUAL
from tilewright.triton.atomics import SWAP_KINDS

ACCESSES = ("load", "store", "atomic", "poll")
"""The ops that access memory. The first operand of each is its pointers."""
_CONTROL_FLOW = ("call", "if", "for", "while")
_LOOP_BOUNDS = 3


class Dataflow:
    """The graph of a kernel's values."""

    def __init__(self, body: Region) -> None:
        self.parameters = body[0].arguments
        self.ops = list(walk([body]))
        self.users: dict[Value, list[Op]] = defaultdict(list)
        self._forwarded: dict[Value, list[Value]] = defaultdict(list)
        """For a block's argument or a result of control flow, the values that it may be."""
        for op in self.ops:
            for operand in op.operands:
                self.users[operand].append(op)
            for sources, targets in _forwardings(op):
                for source, target in zip(sources, targets, strict=True):
                    self._forwarded[target].append(source)

    def named(self, *names: str) -> list[Op]:
        return [op for op in self.ops if op.name in names]

    def sources(
        self, values: Iterable[Value], follow: Callable[[Op], Iterable[Value]]
    ) -> set[Value]:
        """Return some values and all that they come from. `follow` picks operands of an op."""
        found = set(values)
        pending = list(found)
        while pending:
            value = pending.pop()
            earlier = self._forwarded.get(value, [])
            if value.origin and value.origin.name not in _CONTROL_FLOW:
                earlier = list(follow(value.origin))
            pending += [source for source in earlier if source not in found]
            found.update(earlier)
        return found

    @cached_property
    def written_parameters(self) -> list[int] | None:
        """The positions of the parameters that a write may go through, or None if any may be."""
        return self._parameters_under(self.named("store", "atomic"))

    @cached_property
    def read_parameters(self) -> list[int] | None:
        """The positions of the parameters that a load may go through, or None if any may be."""
        return self._parameters_under(self.named("load"))

    @cached_property
    def has_foreign_pointers(self) -> bool:
        """Whether some access may use an address that is not derived from a pointer parameter."""
        return self._parameters_under(self.named(*ACCESSES)) is None

    @cached_property
    def acquiring(self) -> set[Op]:
        """The ops by which a program instance can learn how far the others have come."""
        acquiring = {op for op in self.ops if op.name == "poll" or op.attrs.get("is_volatile")}
        for op in self.named("atomic"):
            if self.users[op.result] or op.attrs["kind"] == SWAP_IF_EQUAL:
                acquiring.add(op)
        return acquiring

    @cached_property
    def observes_order(self) -> bool:
        """Whether a result can show the order in which program instances reached an access."""
        swaps = any(op.attrs["kind"] in SWAP_KINDS for op in self.named("atomic"))
        return swaps or bool(self.acquiring)

    def _parameters_under(self, accesses: Sequence[Op]) -> list[int] | None:
        pointers = self.sources([op.operands[0] for op in accesses], _address_operands)
        if any(_makes_pointer(value.origin) for value in pointers if value.origin):
            return None
        return [i for i, x in enumerate(self.parameters) if x.type.pointee and x in pointers]


def _address_operands(op: Op) -> Sequence[Value]:
    """Return the operands that an address may come from. A block pointer's passes as an int64."""
    if op.name in ACCESSES:
        return []
    return [x for x in op.operands if x.type.pointee] or [
        x for x in op.operands if x.type.element.bits == 64
    ]


def _makes_pointer(op: Op) -> bool:
    return op.spelling == "tt.int_to_ptr" or (op.name == "load" and bool(op.type.pointee))


def _returned(region: Region) -> Iterator[Sequence[Value]]:
    return (block.ops[-1].operands for block in region if block.ops[-1].name == "return")


def _forwardings(op: Op) -> Iterator[tuple[Sequence[Value], Sequence[Value]]]:
    """Yield each list of values that an op passes on unchanged, with the list that receives it."""
    if op.name == "branch":
        for target in op.attrs["targets"]:
            yield op.operands[target.operands], target.block.arguments
    elif op.name in ("call", "if"):
        if op.name == "call":
            yield op.operands, op.regions[0][0].arguments
        for region in op.regions:
            yield from ((values, op.results) for values in _returned(region))
    elif op.name == "for":
        (body,) = op.regions
        for values in (op.operands[_LOOP_BOUNDS:], *_returned(body)):
            yield values, body[0].arguments[1:]
            yield values, op.results
    elif op.name == "while":
        before, after = op.regions
        for values in (op.operands, *_returned(after)):
            yield values, before[0].arguments
        for _, *values in _returned(before):
            yield values, after[0].arguments
            yield values, op.results
