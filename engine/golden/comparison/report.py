"""The report on one tensor of a dump: its fields, which `--json` prints, and its text."""

from typing import TypedDict

from tilewright.core.text_layout import plural, table

JsonNumber = int | float | str
"""A number in a report. JSON has no NaN or Inf, so those are the texts "nan", "inf" and "-inf"."""

_CANN_MAX_TO_MEAN = 10
"""CANN's limit on the largest relative error is this many times its limit on the mean."""
_ERROR_LABELS = {"absolute": "absolute", "relative": "relative", "ulp": "in ULPs"}
_INDENT = "  "


class BadElement(TypedDict):
    """One element that failed, with the lowest and the highest value that would have passed."""

    index: list[int]
    dump: JsonNumber
    golden: JsonNumber
    low: JsonNumber
    high: JsonNumber


class BadRegion(TypedDict):
    """A rectangle that is bad in each of some matrices, given by its first and last indices."""

    matrices: list[int]
    rows: list[int]
    columns: list[int]


class BadPlaces(TypedDict):
    """Where the bad elements lie. A run is a first and a last index, with none clean between.

    The last two axes are the rows and the columns, and any earlier axes number the matrices.
    """

    matrices: list[list[int]]
    rows: list[list[int]]
    columns: list[list[int]]
    experts: list[int]
    """In a grouped product, the experts that have a bad row."""
    tiles: list[BadRegion]


class CannMeasure(TypedDict):
    """The relative error as Ascend's CANN defines it. It does not affect the verdict."""

    mean: JsonNumber
    largest: JsonNumber
    limit: float | None
    """CANN's limit on the mean, if it has one for this dtype."""


class ErrorStatistics(TypedDict):
    """The size of the errors, over the elements that are finite in both the dump and the golden."""

    percentiles: dict[str, dict[str, JsonNumber]]
    """The errors by their kind ("absolute", "relative" or "ulp") and then by percentile."""
    mean_signed_error: JsonNumber | None
    cann: CannMeasure | None


class TensorReport(ErrorStatistics):
    """The result of comparing one tensor. Each integer field is a count of elements."""

    dtype: str
    shape: list[int]
    elements: int
    bad: int
    undecided: int
    undefined: int
    """The elements that the program never writes, which are left out."""
    nan: int
    golden_nan: int
    inf: int
    golden_inf: int
    proven: int | None
    """The bad elements that are also outside the rigorous bound, under a derived tolerance."""
    pattern: str | None
    """Where the bad elements lie, in words."""
    places: BadPlaces | None
    causes: list[str]
    worst: list[BadElement]


class DepartureReport(TensorReport):
    """The report on the first intermediate value that is outside its tolerance."""

    name: str
    operation: str
    """The operation that computed the value, with its source line."""


def format_report(name: str, report: TensorReport) -> str:
    """Return the report as a headline, followed by indented tables."""
    elements = plural(report["elements"], "element")
    outcome = f"{report['bad']:,} of {elements} failed"
    sections = [f"{name} ({report['dtype']} {report['shape']}): {outcome}"]

    facts = [*_diagnosis_facts(report), *_statistics_facts(report)]
    if facts:
        sections.append(table(facts, indent=_INDENT))
    if report["worst"]:
        sections.append("\n" + _worst_table(report["worst"]))
    if report["percentiles"]:
        sections.append("\n" + _percentile_table(report["percentiles"]))
    return "\n".join(sections)


def _diagnosis_facts(report: TensorReport) -> list[tuple[str, str]]:
    facts = []
    if report["pattern"] is not None:
        facts.append(("where", report["pattern"]))
    for cause in report["causes"]:
        facts.append(("likely cause", cause))
    if report["proven"] is not None:
        bound = "the rigorous bound, which allows for any order of summation"
        facts.append(("proven", f"{report['proven']:,} are also outside {bound}"))
    if report["undefined"]:
        elements = plural(report["undefined"], "element")
        facts.append(("left out", f"the program never writes {elements}"))
    if report["undecided"]:
        elements = plural(report["undecided"], "element")
        facts.append(("undecided", f"{elements} could not be judged: the tolerance is too wide"))
    return facts


def _statistics_facts(report: TensorReport) -> list[tuple[str, str]]:
    facts = []
    if report["nan"] or report["golden_nan"]:
        facts.append(
            ("NaN", f"{report['nan']:,} in the dump, {report['golden_nan']:,} in the golden")
        )
    if report["inf"] or report["golden_inf"]:
        facts.append(
            ("Inf", f"{report['inf']:,} in the dump, {report['golden_inf']:,} in the golden")
        )
    if report["cann"] is not None:
        facts.append(("mean signed error", _format_number(report["mean_signed_error"])))
        facts.append(("CANN relative error", _format_cann(report["cann"])))
    return facts


def _format_cann(cann: CannMeasure) -> str:
    text = f"mean {_format_number(cann['mean'])}, largest {_format_number(cann['largest'])}"
    limit = cann["limit"]
    if limit is None:
        return text
    limits = f"{limit:.3g} and {_CANN_MAX_TO_MEAN * limit:.3g}"
    return f"{text} (for information; CANN's limits are {limits})"


def _worst_table(worst: list[BadElement]) -> str:
    rows = [["worst elements", "dump", "golden", "lowest allowed", "highest allowed"]]
    for element in worst:
        values = element["dump"], element["golden"], element["low"], element["high"]
        rows.append([str(element["index"]), *(_format_number(value, digits=9) for value in values)])
    return _numeric_table(rows)


def _percentile_table(percentiles: dict[str, dict[str, JsonNumber]]) -> str:
    rows = [["error percentiles", "median", "90%", "99%", "largest"]]
    for kind, errors in percentiles.items():
        rows.append([_ERROR_LABELS[kind], *map(_format_number, errors.values())])
    return _numeric_table(rows)


def _numeric_table(rows: list[list[str]]) -> str:
    """Return a table in which every column but the first is aligned to the right."""
    return table(rows, range(1, len(rows[0])), _INDENT)


def _format_number(value: JsonNumber | None, digits: int = 3) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)
