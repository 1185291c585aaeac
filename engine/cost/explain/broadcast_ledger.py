"""Builds the *ledger* of a Broadcast, which lists each instruction with its count and its price."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tilewright.core.text_layout import table
from tilewright.cost.explain.explanation import ExplanationSection
from tilewright.cost.explain.query import Query, Results
from tilewright.models.broadcast import INSTRUCTIONS, instruction_price, register_dtype
from tilewright.models.doc_table import INDENT, paragraph

_PRICE_MARKS = {
    "table": "",
    "placeholder": "placeholder",
    "missing_dtype": "no price for this dtype",
}
_TEXT_COLUMNS = ("counter", "MicroAPI", "mode", "dtype")
_NUMBER_COLUMNS = ("count", "latency", "throughput", "cycles", "share")


class _LedgerLine(NamedTuple):
    """The instructions of one counter. The names of the fields are JSON keys."""

    counter: str
    api: str
    mode: str
    dtype: str
    formula: str
    """The count for one call of the leaf, in terms of named sizes."""
    count: int  # type: ignore[assignment]  # This hides tuple.count, which is not needed.
    latency: int
    throughput: int
    status: str
    """Where the price comes from, as a key of `_PRICE_MARKS`."""
    cycles: int
    share: float


def ledger_section(
    query: Query, results: Results, formulas: Mapping[str, str]
) -> ExplanationSection:
    """Return the ledger. `formulas` gives each counter's formula, where the leaf has them."""
    lines = [
        _ledger_line(query, results, counter, formulas.get(counter, ""))
        for counter in INSTRUCTIONS
        if results[counter]
    ]
    notes = paragraph(" ".join(_notes(results, lines)))
    return ExplanationSection(
        key="ledger",
        data=[line._asdict() for line in lines],
        title="Predicted cycles of each vector instruction (MicroAPI)",
        text=f"{_ledger_table(query, results, lines)}\n{notes}",
        outputs=[*INSTRUCTIONS, "helper_calls"],
    )


def _ledger_line(query: Query, results: Results, counter: str, formula: str) -> _LedgerLine:
    instruction = INSTRUCTIONS[counter]
    price = instruction_price(query.chip, counter, query.dtype)
    cycles = results[counter] * price.throughput
    return _LedgerLine(
        counter=counter,
        api=instruction.api,
        mode=instruction.mode,
        dtype=register_dtype(instruction.register, query.dtype),
        formula=formula,
        count=results[counter],
        latency=price.latency,
        throughput=price.throughput,
        status=price.status,
        cycles=cycles,
        share=cycles / results["cycles"] if results["cycles"] else 0.0,
    )


def _ledger_table(query: Query, results: Results, lines: Sequence[_LedgerLine]) -> str:
    total = results["cycles"]

    def cycles_and_share(cycles: int) -> list[str]:
        return [f"{cycles:,}", f"{cycles / total:.1%}" if total else "-"]

    header = [*_TEXT_COLUMNS, *_NUMBER_COLUMNS, ""]
    rows = [header]
    for line in lines:
        texts = [line.counter, line.api, line.mode, line.dtype]
        numbers = [f"{number:,}" for number in (line.count, line.latency, line.throughput)]
        rows.append([*texts, *numbers, *cycles_and_share(line.cycles), _PRICE_MARKS[line.status]])

    footer = {
        "largest latency": max(line.latency for line in lines),
        "vf_head_cycles": query.value("vf_head_cycles"),
        "total": total,
    }
    blanks = [""] * (header.index("cycles") - 1)
    for label, cycles in footer.items():
        rows.append([label, *blanks, *cycles_and_share(cycles), ""])
    return table(rows, right=[header.index(name) for name in _NUMBER_COLUMNS], indent=INDENT)


def _notes(results: Results, lines: Sequence[_LedgerLine]) -> list[str]:
    notes = [
        "An instruction takes count x throughput cycles. The largest latency and the cost of "
        "starting the vector function (vf_head_cycles) are each paid once."
    ]
    if results["helper_calls"] > 1:
        notes.append(f"The counts cover all {results['helper_calls']:,} calls of the code path.")
    if any(_PRICE_MARKS[line.status] for line in lines):
        notes.append("The marked instructions have no price, so the total is too low.")
    if results["branch"] == "copy":
        notes.append("A copy is one Load, which the vendor prices at 0 whatever its size.")
    return notes
