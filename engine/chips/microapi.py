"""The prices of the vector instructions of an Ascend chip, which Huawei calls MicroAPIs."""

from typing import NamedTuple

from tilewright.chips.fields import ChipField
from tilewright.core.dtypes import parse_dtype
from tilewright.core.literals import parse_integer
from tilewright.core.yaml_tree import YamlNode
from tilewright.kernels.broadcast.limits import MAX_PRICE

PLACEHOLDER = "placeholder"
"""What a chip file has in place of prices for an instruction that the vendor's table lacks."""

InstructionPrices = str | dict[str, list[int]]
"""`PLACEHOLDER`, or a `[latency, throughput]` list for each dtype or pair of dtypes.

It is plain data because a dataset stores its chip's constants as JSON.
"""
PriceTable = dict[str, InstructionPrices]
"""The prices of each instruction, by its name in lower case."""


class Price(NamedTuple):
    """The cost of one instruction on one dtype."""

    latency: int
    """The cycles until the result is ready."""
    throughput: int
    """The cycles per instruction in a stream of them."""
    status: str
    """`table` for a listed price. Otherwise `placeholder` or `missing_dtype`, which cost 0."""


def price_of(table: PriceTable, instruction: str, dtype: str) -> Price:
    """Look up a price. A dtype that is not listed costs 0, and never borrows another's price."""
    prices = table[instruction.lower()]
    if isinstance(prices, str):
        return Price(latency=0, throughput=0, status=PLACEHOLDER)
    if dtype not in prices:
        return Price(latency=0, throughput=0, status="missing_dtype")
    latency, throughput = prices[dtype]
    return Price(latency=latency, throughput=throughput, status="table")


def _read_cycles(node: YamlNode) -> int:
    cycles = node.read(parse_integer)
    if not 0 <= cycles <= MAX_PRICE:
        raise node.error(f"must be from 0 to {MAX_PRICE:,} cycles, not {cycles}")
    return cycles


def _read_instruction_prices(node: YamlNode) -> InstructionPrices:
    if isinstance(node.value, str):
        if node.text().lower() != PLACEHOLDER:
            raise node.error(f"expected a list of prices, or {PLACEHOLDER!r}")
        return PLACEHOLDER

    prices: dict[str, list[int]] = {}
    for entry in node.items():
        fields = entry.fields(
            ("dtypes", "pair", "latency", "throughput"), required=("latency", "throughput")
        )
        if ("dtypes" in fields) == ("pair" in fields):
            raise entry.error("a price must have either 'dtypes' or 'pair', but not both")
        if "pair" in fields:
            names = [fields["pair"].text().lower()]
        else:
            names = [item.read(parse_dtype).name for item in fields["dtypes"].items()]

        for name in names:
            if name in prices:
                raise entry.error(f"{name} is priced twice")
            prices[name] = [_read_cycles(fields["latency"]), _read_cycles(fields["throughput"])]
    return prices


def _read_price_table(node: YamlNode) -> PriceTable:
    table: PriceTable = {}
    for instruction, prices in node.entries().items():
        if instruction.lower() in table:
            raise prices.error("the instruction is given twice")
        table[instruction.lower()] = _read_instruction_prices(prices)
    return table


VECTOR_CORE_FIELDS = (
    ChipField("vf_head_cycles", "cycles", _read_cycles),
    ChipField(
        "microapi_costs", "cycles: latency, and throughput per instruction", _read_price_table
    ),
)
