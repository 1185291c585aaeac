"""The table of vector instruction (MicroAPI) prices in an Ascend chip file."""

from typing import Any, NamedTuple

from tilewright.chips.fields import ChipField
from tilewright.core.dtypes import parse_dtype
from tilewright.core.literals import parse_integer
from tilewright.core.yaml_tree import YamlNode
from tilewright.kernels.broadcast.limits import MAX_PRICE

PLACEHOLDER = "placeholder"

PriceTable = dict[str, str | dict[str, list[int]]]
"""By lower-case instruction: `PLACEHOLDER`, or each dtype's latency and throughput."""


class Price(NamedTuple):
    latency: int
    throughput: int
    status: str
    """`table`; or, at zero cost, `placeholder` or `missing_dtype`."""


def price_of(table: PriceTable, api: str, dtype: str) -> Price:
    """A type that the table lacks costs nothing. It never borrows another type's price."""
    prices = table[api.lower()]
    if isinstance(prices, str):
        return Price(0, 0, PLACEHOLDER)
    if dtype not in prices:
        return Price(0, 0, "missing_dtype")
    latency, throughput = prices[dtype]
    return Price(latency, throughput, "table")


def _cycles(node: YamlNode) -> int:
    value = node.read(parse_integer)
    if not 0 <= value <= MAX_PRICE:
        raise node.error(f"must be from 0 to {MAX_PRICE:,} cycles, not {value}")
    return value


def _read_prices(node: YamlNode) -> str | dict[str, list[int]]:
    if isinstance(node.value, str):
        if node.text().lower() != PLACEHOLDER:
            raise node.error(f"expected a list of prices, or {PLACEHOLDER!r}")
        return PLACEHOLDER
    prices: dict[str, list[int]] = {}
    for entry in node.items():
        fields = entry.fields(
            ("dtypes", "pair", "latency", "throughput"), ("latency", "throughput")
        )
        if ("dtypes" in fields) == ("pair" in fields):
            raise entry.error("give either 'dtypes' or 'pair'")
        if "pair" in fields:
            names = [fields["pair"].text().lower()]
        else:
            names = [item.read(parse_dtype).name for item in fields["dtypes"].items()]
        for name in names:
            if name in prices:
                raise entry.error(f"{name} is priced twice")
            prices[name] = [_cycles(fields["latency"]), _cycles(fields["throughput"])]
    return prices


def _read_table(node: YamlNode) -> dict[str, Any]:
    table: PriceTable = {}
    for api, prices in node.entries().items():
        if api.lower() in table:
            raise prices.error("the instruction is given twice")
        table[api.lower()] = _read_prices(prices)
    return table


VECTOR_CORE_FIELDS = (
    ChipField("vf_head_cycles", "cycles", _cycles),
    ChipField("microapi_costs", "cycles: latency, and throughput per instruction", _read_table),
)
