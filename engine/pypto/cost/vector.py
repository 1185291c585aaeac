"""Prices work on the vector unit, from the chip's table of instructions.

The formulas come from Huawei's CANN graph-autofusion, commit 8d0b4fb. The vector unit runs vector
functions, each a loop of instructions on whole registers. A function costs a fixed head, plus the
longest latency among its instructions, plus the cycles to issue every one of them.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from tilewright.chips.chip import Chip
from tilewright.chips.microapi import Price, price_of
from tilewright.cost.explain.broadcast import Formula
from tilewright.cost.explain.query import Query
from tilewright.datasets.errors import InputError
from tilewright.ir.ops import Shape
from tilewright.kernels.arithmetic import cdiv
from tilewright.kernels.broadcast.shape import VECTOR_BYTES
from tilewright.models.broadcast import BROADCAST, INSTRUCTIONS, instruction_price
from tilewright.numerics.formats import Format
from tilewright.pypto.alignment import BLOCK_BYTES

InstructionCounts = Mapping[tuple[str, Format | str], int]
"""How often each instruction is issued, by its name and its dtype or other variant in the table."""


class _ReductionInstructions(NamedTuple):
    """The instructions that combine two registers, and that combine the lanes of one."""

    across_registers: str
    within_register: str


_REDUCTIONS = {
    "add": _ReductionInstructions("Add", "Vcadd"),
    "maximum": _ReductionInstructions("Max", "ReduceMax"),
    "minimum": _ReductionInstructions("Min", "ReduceMin"),
}
_TREE_FAN_IN_BITS = 4
_TREE_FAN_IN = 1 << _TREE_FAN_IN_BITS
_TWO_STEP_CASTS = [("int32", "float16"), ("int8", "float32"), ("float32", "int8")]


def _lanes(element: Format) -> int:
    return VECTOR_BYTES * 8 // element.bits


def register_count(elements: int, element: Format) -> int:
    """Return how many vector registers hold this many elements of the dtype `element`."""
    return cdiv(elements, _lanes(element))


class VectorPricer:
    """A calculator of vector cycles on one chip, which notes the work that it cannot price."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._head_cycles: int = chip["vf_head_cycles"]
        self._unpriced: list[str] = []

    def note_unpriced(self, work: str) -> None:
        if work not in self._unpriced:
            self._unpriced.append(work)

    def take_unpriced(self) -> list[str]:
        """Return the unpriced work that has been noted since the last call."""
        unpriced = self._unpriced
        self._unpriced = []
        return unpriced

    def _price(self, instruction: str, variant: Format | str) -> Price:
        table = self._chip["microapi_costs"]
        if instruction.lower() not in table:
            raise InputError(
                f"the program uses the instruction {instruction!r}, but {self._chip.path} has no "
                f"field 'microapi_costs.{instruction}' to price it"
            )
        price = price_of(table, instruction, str(variant))
        if price.status != "table":
            self.note_unpriced(f"{instruction} in {variant}")
        return price

    def function(self, counts: InstructionCounts) -> int:
        """Return the cycles of one vector function, or 0 if it has no instructions."""
        priced = [(self._price(*key), count) for key, count in counts.items() if count]
        if not priced:
            return 0
        latency = max(price.latency for price, _ in priced)
        issue_cycles = sum(price.throughput * count for price, count in priced)
        return self._head_cycles + latency + issue_cycles

    def _separate_functions(self, element: Format, counts: Mapping[str, int]) -> int:
        """Return the cycles if each kind of instruction is in a function of its own."""
        return sum(self.function({(name, element): count}) for name, count in counts.items())

    def broadcast(self, element: Format, source: Shape | None, target: Shape) -> int:
        """Return the `broadcast` model's cycles. A `source` of None stands for a scalar."""
        source_shape = list(source or ())
        inputs = {
            "dtype": element.name,
            "src": [1] * (len(target) - len(source_shape)) + source_shape,
            "dst": list(target),
            "scalar": source is None,
        }
        query = Query(BROADCAST, self._chip, inputs)
        results = Formula(query).results({})
        if results["status"] != "ok":
            self.note_unpriced(f"a Broadcast that breaks the rule {results['status']}")
            return 0

        for column, instruction in INSTRUCTIONS.items():
            is_issued = results[column] > 0
            if is_issued and instruction_price(self._chip, column, query.dtype).status != "table":
                self.note_unpriced(f"{instruction.api} in a Broadcast")
        return int(results["cycles"])

    def cast(self, source: Format, target: Format, elements: int) -> int:
        """Return the cycles to convert this many elements from one dtype to another."""
        wider = source if source.bits >= target.bits else target
        registers = register_count(elements, wider)
        counts: dict[tuple[str, Format | str], int] = {
            ("Load", source): registers,
            ("StorePair", "other"): registers,
        }
        if source.bits == target.bits and not source.is_float and not target.is_float:
            # Only the signedness changes, so the bits are copied as they are.
            counts["UpdateMask", source] = 2
            return self.function(counts)

        steps = 2 if (source.name, target.name) in _TWO_STEP_CASTS else 1
        if steps == 1 and min(source.bits, target.bits) == 8:
            self.note_unpriced(f"the cast from {source} to {target}, taken as one step")
        variant = "float_to_float" if source.is_float and target.is_float else "other"
        counts["CastPair", variant] = steps * registers
        return self.function(counts)

    def reduce(self, combine: str, element: Format, shape: Shape, axis: int) -> float:
        """Return the cycles to reduce a tile along `axis`, with "add", "maximum" or "minimum"."""
        instructions = _REDUCTIONS[combine]
        lanes = _lanes(element)
        extent = shape[axis]
        outer_size = math.prod(shape[:axis])
        is_last_axis = axis == len(shape) - 1
        row_length = extent if is_last_axis else math.prod(shape[axis + 1 :])
        is_aligned = row_length == 1 or (row_length * element.bits // 8) % BLOCK_BYTES == 0
        accesses = 1 if is_aligned else 2  # An unaligned load or store takes two instructions.
        if combine == "add" and element.bits != 32:
            self.note_unpriced(f"a sum in {element}, as the vendor's tables cover only 32-bit sums")

        if is_last_axis and row_length <= lanes:
            counts = {
                "Load": accesses * outer_size,
                instructions.within_register: outer_size,
                "Store": accesses * outer_size,
            }
            return self._separate_functions(element, counts)

        # A tree reduces the largest power of two, after the remainder has been combined into it.
        tree_extent = 1 << (extent.bit_length() - 1)
        if tree_extent == extent and is_aligned:
            tree_extent //= 2
            remainder = tree_extent
        else:
            remainder = extent - tree_extent

        instruction = instructions.across_registers
        if is_last_axis:
            # Each input is one register from every row.
            cycles = self._tree(instruction, element, max(tree_extent // lanes, 1), outer_size)
            inputs = cdiv(remainder, lanes)
            return cycles + self._remainder(instruction, element, inputs, outer_size, accesses)

        # Each input is one whole row.
        if not is_aligned or row_length <= lanes or extent == 1:
            self.note_unpriced("a narrow or unaligned reduction over rows, taken as a wide one")
        registers = register_count(row_length, element)
        cycles = self._tree(instruction, element, max(tree_extent, 1), registers)
        remainder_cycles = self._remainder(instruction, element, remainder, registers, accesses)
        return outer_size * (cycles + remainder_cycles)

    def _tree(self, instruction: str, element: Format, inputs: int, registers: int) -> int:
        """Return the cycles to combine a power of two of inputs, each of `registers` registers."""

        def combine_cycles(fan_in: int) -> int:
            counts = {
                "Load": fan_in * registers,
                instruction: (fan_in - 1) * registers,
                "Store": registers,
            }
            return self._separate_functions(element, counts)

        full_levels, root_bits = divmod(inputs.bit_length() - 1, _TREE_FAN_IN_BITS)
        cycles = 0
        for level in range(1, full_levels + 1):
            nodes = inputs // _TREE_FAN_IN**level
            cycles += nodes * combine_cycles(_TREE_FAN_IN)
        return cycles + combine_cycles(1 << root_bits)

    def _remainder(
        self, instruction: str, element: Format, inputs: int, registers: int, accesses: int
    ) -> float:
        """Return the cycles to combine the inputs that are left over into those of the tree."""
        combine = self._price(instruction, element)
        store = self._price("Store", element)
        issue_cycles = registers * (combine.throughput + accesses * store.throughput)
        cycles = inputs * (combine.latency + issue_cycles)
        if cycles == 0:
            return 0
        head_cycles: float = self._chip["program_costs"]["remainder_head"]
        return head_cycles + cycles
