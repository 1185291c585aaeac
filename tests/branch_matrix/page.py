"""Writes the manual's branch matrix from the paths that the kernel's own code takes."""

import sys
from collections import defaultdict
from math import prod
from pathlib import Path

from branch_matrix.cases import DTYPES, boundary_cases, expected_rows
from branch_matrix.coverage import approaches, family_of, paths
from tilewright.core.text_layout import cell
from tilewright.kernels.broadcast.leaves import BRANCHES, FAMILIES

TEMPLATE = Path(__file__).with_name("template.md")
_OPPOSITE = {"==": "!=", "<": ">=", "<=": ">", ">": "<="}


def _condition(routes, wanted):
    """When (steps, end) pairs end at `wanted`: False, or a list of conditions that must all hold.

    A step is the text for holding, the text for failing, and which it was.
    """
    ends = {end == wanted for _, end in routes}
    if len(ends) == 1:
        return [] if True in ends else False
    yes, no, _ = routes[0][0][0]
    sides = {
        text: _condition(rest, wanted)
        for text, outcome in ((yes, True), (no, False))
        if (rest := [(steps[1:], end) for steps, end in routes if steps[0][2] == outcome])
    }
    if len(sides) == 1 or sides[yes] == sides[no]:
        return next(iter(sides.values()))
    if False in (sides[yes], sides[no]):
        text = yes if sides[no] is False else no
        return [text, *sides[text]]
    shared = [part for part in sides[yes] if part in sides[no]]
    own = {text: [part for part in parts if part not in shared] for text, parts in sides.items()}
    if not (own[yes] and own[no]):
        alone, other = (yes, no) if own[no] else (no, yes)
        options = [alone, " and ".join(own[other])]
    else:
        options = [" and ".join([text, *parts]) for text, parts in own.items()]
    return [f"({' or '.join(options)})", *shared]


def _steps(tests):
    return [(t.condition, t.condition.replace(t.op, _OPPOSITE[t.op]), t.holds) for t in tests]


def _routes(family):
    return [
        (
            [
                *_steps(path.tests[: path.selecting]),
                ("fixed", "dynamic", 2 <= case.const_rank <= 4),
            ],
            branch,
        )
        for case, branch, path in paths()
        if family_of(branch) == family
    ]


def _formulas(counts):
    sharing = defaultdict(list)
    for name, formula in counts:
        sharing[formula].append(name)
    return "; ".join(f"{', '.join(names)} = `{formula}`" for formula, names in sharing.items())


def _counts(branch):
    """The leaf's formulas. A gather's depend on further tests."""
    variants = {}
    for _, found, path in paths():
        if found == branch:
            steps = _steps(path.tests[path.selecting :])
            variants[", ".join(yes if holds else no for yes, no, holds in steps)] = path.formulas
    first = next(iter(variants.values()))
    shared = [item for item in first.items() if all(item in v.items() for v in variants.values())]
    lines = [_formulas(shared)]
    for when, formulas in sorted(variants.items()):
        if own := [item for item in formulas.items() if item not in shared]:
            lines.append(f"If `{when}`: {_formulas(own)}")
    return "<br>".join(lines)


def _row(branch, condition, counts):
    cases = [
        c
        for c, row in zip(boundary_cases(), expected_rows(), strict=True)
        if row["branch"] == branch
    ]
    case = min(
        cases, key=lambda c: (1 in c.dst, c.dtype != "float16", c.const_rank < 0, prod(c.dst))
    )
    example = f"{case.dtype} {cell(case.src)} to {cell(case.dst)}"
    example += ", `const_rank` -1" * (case.const_rank < 0)
    tally = " / ".join(str(sum(case.dtype == dtype for case in cases)) for dtype in DTYPES)
    return f"| `{branch}` | {condition} | {counts} | {example} | {tally} |"


def _table(header, rows):
    return "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *rows]) + "\n"


def _side(title, prefix):
    families = [family for family in FAMILIES if family.startswith(prefix)]
    rows = []
    for family in families:
        routes = _routes(family)
        for branch in (name for name in BRANCHES if family_of(name) == family):
            condition = f"`{' and '.join(_condition(routes, branch))}`"
            rows.append(_row(branch, condition, _counts(branch)))
    near = defaultdict(dict)
    for (family, condition, dtype), offsets in sorted(approaches().items()):
        if family in families:
            near[family, condition][dtype] = ", ".join(
                "none" if x is None else str(x) for x in offsets
            )
    edges = [
        f"| `{family}` | `{condition}` | {' | '.join(found.get(dtype, '') for dtype in DTYPES)} |"
        for (family, condition), found in near.items()
    ]
    reached = len({branch for _, branch, _ in paths() if family_of(branch) in families})
    return "\n".join(
        [
            f"## {title}\n",
            f"{reached} of {len(rows)} leaves are reached. The digit is the rank, `n` above 4.\n",
            _table(("Leaf", "Condition", "Counts", "Example", "Cases"), rows),
            "How near the cases come to each threshold: the offsets below, on and above it.\n",
            _table(("Family", "Condition", "8-bit", "16-bit", "32-bit", "64-bit"), edges),
        ]
    )


def page():
    filled = "load_brc = `1`; store_aligned, update_mask = `cdiv(elements, V)`"
    rows = [
        _row("copy", "`src == dst`", "data_copy = `1`"),
        _row("duplicate", "One source element, not 64-bit", filled),
    ]
    early = _table(("Leaf", "Condition", "Counts", "Example", "Cases"), rows)
    sides = _side("Last axis stretched", "last"), _side("Last axis kept", "nlast")
    tables = "\n".join([f"## Before either side\n\n{early}", *sides])
    return TEMPLATE.read_text().format(tables=tables)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(page(), encoding="utf-8")
