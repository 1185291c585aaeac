"""What `golden` and `compare` do and print."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from tilewright.cases import batches, index
from tilewright.cases.golden import Golden
from tilewright.cases.program import Program
from tilewright.core.text_layout import plural, printable, status_text, table
from tilewright.datasets.errors import InputError, warn
from tilewright.datasets.result_file import ResultFile
from tilewright.datasets.single_file import TextFile
from tilewright.datasets.staging import check_folder, new_folder
from tilewright.datasets.stores import place
from tilewright.datasets.text import user_path
from tilewright.golden.comparison import api, plot
from tilewright.golden.comparison.rules import Rule

_SHOWN_CASES = 20


def golden_cases(
    program: Program, cases: str, options: dict[str, Any], out: str, overwrite: bool, scheduler: Any
) -> str:
    target = batches.CaseDestination(place(out), overwrite, options.get("threads"), scheduler)
    if "args" in options:
        raise InputError("--inputs are of one size, so they do not go with --cases")
    rows = batches.golden_cases(program, user_path(cases), with_seed(options, False), target)
    return target.summary(len(rows))


def golden(program: Program, out: str, options: dict[str, Any], overwrite: bool) -> str:
    check_folder(path := user_path(out), overwrite, index.owned_files)
    with_seed(options, "args" in options or bool(program.inputs_path))
    found = program.golden(**options).warn()
    with new_folder(path, overwrite, index.owned_files) as staged:
        found.write_into(staged)
    return f"Wrote {path}\n{_golden_text(found)}"


def with_seed(options: dict[str, Any], has_inputs: bool) -> dict[str, Any]:
    if "seed" not in options and not has_inputs:
        warn("No --seed is given, so it is taken as 0.")
        options["seed"] = 0
    if "profile" in options and "seed" not in options:
        raise InputError("--profile is for seeded inputs; give --seed too")
    return options


def _golden_text(found: Golden) -> str:
    rows = [("input", str(given.spec), str(given.spec.layout)) for given in found.given.values()]
    rows += [("output", str(each.spec), str(each.spec.layout)) for each in found.expected.values()]
    rule = found.metadata["tolerance"]["rule"]
    return f"{table(rows, indent='  ')}\nThe tolerance is {rule}. Nothing has been run on a device."


def compare(
    source: str, dump: str, rule: Rule, as_json: bool, picture: str | None, overwrite: bool
) -> tuple[str, int]:
    """The text, and the exit status."""
    file = None
    if picture is not None:
        if not picture.lower().endswith(".png"):
            raise InputError(f"--plot writes a .png file, not {picture}")
        plot.require_matplotlib()
        file = TextFile(picture, plot.MARK, overwrite)
    pair = api.read_pair(source, dump)
    comparison = api.judged(pair, rule)
    if file:
        file.write(plot.picture(api.excesses(pair, rule)))
    return comparison.to_json() if as_json else str(comparison), int(not comparison.passed)


def compare_cases(
    source: str, dumps: str, rule: Rule, as_json: bool, options: Mapping[str, Any]
) -> tuple[str, int]:
    from tilewright.golden.comparison.batches import compare_cases

    file = options["out"] and ResultFile(options["out"], "verdicts", options["overwrite"])
    found = compare_cases(user_path(source), user_path(dumps), rule, options["threads"])
    if file:
        file.write(found)
    rows = found.to_pylist()
    verdicts = Counter(row["verdict"] for row in rows)
    status = 2 if "error" in verdicts else int(verdicts.keys() != {"pass"})
    if as_json:
        return json.dumps(rows, indent=2, default=str), status
    failed = [row for row in rows if not row["passed"]]
    lines = [
        (row["case"], row["verdict"], row["error"] or row["causes"] or row["pattern"] or "")
        for row in failed[:_SHOWN_CASES]
    ]
    more = f"  and {len(failed) - len(lines):,} more" * (len(failed) > len(lines))
    head = printable(f"{plural(len(rows), 'case')}: {status_text(verdicts)}")
    return "\n".join(filter(None, [head, table(lines, indent="  "), more])), status
