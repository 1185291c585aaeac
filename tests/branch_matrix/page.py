"""Builds the manual's branch matrix from the paths that the model's own code takes."""

from collections import defaultdict
from math import prod
from pathlib import Path
from typing import NamedTuple

from branch_matrix.cases import DTYPES, cases_with_rows
from branch_matrix.coverage import family_of, nearest_offsets, traced_cases
from support import ROOT
from tilewright.core.text_layout import cell
from tilewright.kernels.broadcast.leaves import BRANCHES, FAMILIES

PAGE = ROOT / "docs/reference/branch-matrix.md"
TEMPLATE = Path(__file__).with_name("template.md")
LEAF_HEADER = ("Leaf", "Condition", "Counts", "Example", "Cases")
OFFSET_HEADER = ("Family", "Condition", "8-bit", "16-bit", "32-bit", "64-bit")
_NEGATED = {"==": "!=", "<": ">=", "<=": ">", ">": "<="}


class PathDecision(NamedTuple):
    """One test on a path through the model, with the text for each of its two outcomes."""

    if_true: str
    if_false: str
    holds: bool

    @property
    def outcome(self):
        return self.if_true if self.holds else self.if_false


class LeafRoute(NamedTuple):
    """The decisions by which one case reaches a leaf."""

    decisions: list[PathDecision]
    branch: str


def _decisions(tests):
    return [
        PathDecision(test.condition, test.condition.replace(test.op, _NEGATED[test.op]), test.holds)
        for test in tests
    ]


def _routes(family):
    routes = []
    for case, branch, path in traced_cases():
        if family_of(branch) == family:
            decisions = _decisions(path.tests[: path.selecting])
            decisions.append(PathDecision("fixed", "dynamic", holds=2 <= case.const_rank <= 4))
            routes.append(LeafRoute(decisions, branch))
    return routes


def _conditions(routes, branch):
    """Return conditions that all hold exactly on the routes to `branch`, or None if there is none.

    All of the routes start with the same test. The result is simplified where that test does not
    matter, or where both of its outcomes lead on to some of the same conditions.
    """
    if all(route.branch == branch for route in routes):
        return []
    if all(route.branch != branch for route in routes):
        return None

    test = routes[0].decisions[0]
    remainders = defaultdict(list)
    for route in routes:
        remainders[route.decisions[0].holds].append(LeafRoute(route.decisions[1:], route.branch))
    if len(remainders) == 1:
        return _conditions(*remainders.values(), branch)

    when_true = _conditions(remainders[True], branch)
    when_false = _conditions(remainders[False], branch)
    if when_true == when_false:
        return when_true
    if when_false is None:
        return [test.if_true, *when_true]
    if when_true is None:
        return [test.if_false, *when_false]

    shared = [condition for condition in when_true if condition in when_false]
    only_true = [condition for condition in when_true if condition not in shared]
    only_false = [condition for condition in when_false if condition not in shared]
    if only_true and only_false:
        alternatives = [[test.if_true, *only_true], [test.if_false, *only_false]]
    elif only_false:
        alternatives = [[test.if_true], only_false]
    else:
        alternatives = [[test.if_false], only_true]
    either = " or ".join(" and ".join(conditions) for conditions in alternatives)
    return [f"({either})", *shared]


def _formulas_text(formulas):
    """Return pairs of a counter and its formula as text, grouping counters with equal formulas."""
    counters_by_formula = defaultdict(list)
    for counter, formula in formulas:
        counters_by_formula[formula].append(counter)
    return "; ".join(
        f"{', '.join(counters)} = `{formula}`" for formula, counters in counters_by_formula.items()
    )


def _counts_text(branch):
    """Return a leaf's count formulas. Some of a gather's formulas depend on further tests."""
    formulas_by_outcome = {}
    for traced in traced_cases():
        if traced.branch == branch:
            later_decisions = _decisions(traced.path.tests[traced.path.selecting :])
            outcome = ", ".join(decision.outcome for decision in later_decisions)
            formulas_by_outcome[outcome] = list(traced.path.formulas.items())

    first, *others = formulas_by_outcome.values()
    shared = [formula for formula in first if all(formula in other for other in others)]
    lines = [_formulas_text(shared)]
    for outcome, formulas in sorted(formulas_by_outcome.items()):
        particular = [formula for formula in formulas if formula not in shared]
        if particular:
            lines.append(f"If `{outcome}`: {_formulas_text(particular)}")
    return "<br>".join(lines)


def _example_rank(case):
    """Prefer an example with no unit axis, in float16, with a known rank, and then a small one."""
    return 1 in case.dst, case.dtype != "float16", case.const_rank < 0, prod(case.dst)


def _leaf_row(branch, condition, counts):
    cases = [case for case, row in cases_with_rows() if row["branch"] == branch]
    example = min(cases, key=_example_rank)
    example_text = f"{example.dtype} {cell(example.src)} to {cell(example.dst)}"
    if example.const_rank < 0:
        example_text += ", `const_rank` -1"
    dtypes = [case.dtype for case in cases]
    case_counts = " / ".join(str(dtypes.count(dtype)) for dtype in DTYPES)
    return f"`{branch}`", condition, counts, example_text, case_counts


def _offset_rows(families):
    texts = defaultdict(dict)
    for (family, condition, dtype), offsets in sorted(nearest_offsets().items()):
        if family in families:
            words = ["none" if offset is None else str(offset) for offset in offsets]
            texts[family, condition][dtype] = ", ".join(words)
    for (family, condition), by_dtype in texts.items():
        yield f"`{family}`", f"`{condition}`", *(by_dtype.get(dtype, "") for dtype in DTYPES)


def _table(header, rows):
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines)


def _family_fields(prefix):
    """Return the template's fields for the families whose names start with `prefix`."""
    families = [family for family in FAMILIES if family.startswith(prefix)]
    rows = []
    for family in families:
        routes = _routes(family)
        for branch in BRANCHES:
            if family_of(branch) == family:
                condition = " and ".join(_conditions(routes, branch))
                rows.append(_leaf_row(branch, f"`{condition}`", _counts_text(branch)))

    reached = {traced.branch for traced in traced_cases() if family_of(traced.branch) in families}
    return {
        f"{prefix}_reached": len(reached),
        f"{prefix}_total": len(rows),
        f"{prefix}_leaves": _table(LEAF_HEADER, rows),
        f"{prefix}_offsets": _table(OFFSET_HEADER, _offset_rows(families)),
    }


def page():
    """Return the text of the page."""
    duplicate_counts = "load_brc = `1`; store_aligned, update_mask = `cdiv(elements, V)`"
    early_rows = [
        _leaf_row("copy", "`src == dst`", "data_copy = `1`"),
        _leaf_row("duplicate", "The source is one element, and not 64-bit", duplicate_counts),
    ]
    return TEMPLATE.read_text().format(
        early_leaves=_table(LEAF_HEADER, early_rows),
        **_family_fields("last"),
        **_family_fields("nlast"),
    )
