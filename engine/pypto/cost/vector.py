"""Vector functions, from the chip's table of instructions (CANN graph-autofusion 8d0b4fb)."""

import math
from collections.abc import Mapping

from tilewright.chips.chip import Chip
from tilewright.chips.microapi import Price, price_of
from tilewright.cost.explain.broadcast import Formula
from tilewright.cost.explain.query import Query
from tilewright.datasets.errors import InputError
from tilewright.ir.ops import Shape
from tilewright.kernels.broadcast.shape import VECTOR_BYTES
from tilewright.models.broadcast import BROADCAST, INSTRUCTIONS, instruction_price
from tilewright.numerics.formats import Format
from tilewright.pypto.alignment import BLOCK_BYTES

_COMBINING = {
    "add": ("Add", "Vcadd"),
    "maximum": ("Max", "ReduceMax"),
    "minimum": ("Min", "ReduceMin"),
}
_TWO_STEPS = [("int32", "float16"), ("int8", "float32"), ("float32", "int8")]


def lanes(element: Format) -> int:
    return VECTOR_BYTES * 8 // element.bits


def registers(count: int, element: Format) -> int:
    return -(-count // lanes(element))


class VectorPricer:
    """Prices one operation, and notes what the table leaves unpriced in it."""

    def __init__(self, chip: Chip) -> None:
        self._chip, self._head = chip, chip["vf_head_cycles"]
        self.unpriced: dict[str, None] = {}

    def note(self, text: str) -> None:
        self.unpriced[text] = None

    def price(self, api: str, kind: object) -> Price:
        if api.lower() not in self._chip["microapi_costs"]:
            raise InputError(f"{self._chip.path}: missing field 'microapi_costs.{api}'")
        price = price_of(self._chip["microapi_costs"], api, str(kind))
        if price.status != "table":
            self.note(f"{api} in {kind}")
        return price

    def function(self, counts: Mapping[tuple[str, object], int]) -> int:
        """The head, the longest latency, and every instruction's issue."""
        prices = [(self.price(*key), count) for key, count in counts.items() if count]
        issue = sum(price.throughput * count for price, count in prices)
        return self._head + max(price.latency for price, _ in prices) + issue if prices else 0

    def each_register(self, apis: str, element: Format, count: int, **once: int) -> int:
        counts = dict.fromkeys(apis.split(), registers(count, element)) | once
        return self.function({(api, element): times for api, times in counts.items()})

    def broadcast(self, element: Format, source: Shape | None, target: Shape) -> int:
        """Through the `broadcast` model. No source stands for a scalar."""
        padded = [1] * (len(target) - len(source or ())) + list(source or ())
        given = {
            "dtype": element.name,
            "src": padded,
            "dst": list(target),
            "scalar": source is None,
        }
        query = Query(BROADCAST, self._chip, given)
        row = Formula(query).results({})
        if row["status"] != "ok":
            self.note(f"a Broadcast that breaks the rule {row['status']}")
            return 0
        for counter, instruction in INSTRUCTIONS.items():
            if (
                row[counter]
                and instruction_price(self._chip, counter, query.dtype).status != "table"
            ):
                self.note(f"{instruction.api} in a Broadcast")
        return int(row["cycles"])

    def cast(self, source: Format, target: Format, count: int) -> int:
        wider = max(source, target, key=lambda element: element.bits)
        pair = "float_to_float" if source.is_float and target.is_float else "other"
        steps, times = 1 + ((source.name, target.name) in _TWO_STEPS), registers(count, wider)
        counts: dict[tuple[str, object], int] = {
            ("Load", source): times,
            ("StorePair", "other"): times,
        }
        if source.bits == target.bits and not (source.is_float or target.is_float):
            return self.function(counts | {("UpdateMask", source): 2})
        if steps == 1 and min(source.bits, target.bits) == 8:
            self.note(f"the cast from {source} to {target}, taken as one step")
        return self.function(counts | {("CastPair", pair): steps * times})

    def reduce(self, combine: str, element: Format, shape: Shape, axis: int) -> float:
        """Here each instruction pays a head of its own."""
        op, within = _COMBINING[combine]
        is_last, width = axis == len(shape) - 1, lanes(element)
        length = shape[-1] if is_last else math.prod(shape[axis + 1 :])
        u = 1 if length == 1 or length * element.bits // 8 % BLOCK_BYTES == 0 else 2
        extent, others = shape[axis], math.prod(shape[:axis])
        if combine == "add" and element.bits != 32:
            self.note(f"a sum in {element}, which the vendor's takes only at 32 bits")
        if is_last and length <= width:
            steps = (("Load", u * others), (within, others), ("Store", u * others))
            return sum(self.function({(api, element): count}) for api, count in steps)
        main = 1 << extent.bit_length() - 1
        main, left = (main // 2, main // 2) if main == extent and u == 1 else (main, extent - main)
        if is_last:
            return self._folded(op, element, max(1, main // width), -(-left // width), others, u)
        if u == 2 or length <= width or extent == 1:
            self.note("a narrow or unaligned reduction over rows, taken as a wide one")
        return others * self._folded(op, element, max(main, 1), left, registers(length, element), u)

    def _folded(self, op: str, element: Format, main: int, left: int, each: int, u: int) -> float:
        """`left` inputs are added in, and then `main` go down a tree, sixteen at a time."""

        def into_one(inputs: int) -> int:
            steps = (("Load", inputs * each), (op, (inputs - 1) * each), ("Store", each))
            return sum(self.function({(api, element): count}) for api, count in steps)

        levels, last = divmod(main.bit_length() - 1, 4)
        tree = sum(main // 16**i * into_one(16) for i in range(1, levels + 1)) + into_one(2**last)
        price, store = self.price(op, element), self.price("Store", element)
        rest = left * (price.latency + each * (price.throughput + u * store.throughput))
        return tree + (rest and self._chip["program_costs"]["remainder_head"] + rest)
