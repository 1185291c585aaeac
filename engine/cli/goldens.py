"""The checks that `golden` and `compare` make on their arguments, and the text that they print."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tilewright.cases.golden import Golden
from tilewright.cases.index import INDEX_FILE, IndexRow, owned_files
from tilewright.core.text_layout import plural, table
from tilewright.datasets.errors import InputError, warn
from tilewright.datasets.staging import check_folder
from tilewright.datasets.stores import parse_location
from tilewright.datasets.text import user_path

if TYPE_CHECKING:
    import polars as pl

_MAX_LISTED_CASES = 20
_EXIT_STATUSES = {"pass": 0, "mismatch": 1, "undecided": 1, "error": 2}
_VERDICT_PHRASES = {
    "pass": "passed",
    "mismatch": "did not match",
    "undecided": "could not be judged",
    "error": "could not be read",
}


def with_seed(options: dict[str, Any], has_inputs: bool) -> dict[str, Any]:
    """Return the arguments of `Program.golden`, adding the seed 0 if there are no other inputs."""
    if "seed" in options:
        return options
    if not has_inputs:
        warn("No --seed was given, so the inputs are generated from the seed 0.")
        return options | {"seed": 0}
    if "profile" in options:
        raise InputError("--profile applies only to generated inputs; give --seed too")
    return options


def check_golden_folder(out: str, overwrite: bool) -> None:
    """Refuse a folder that `Golden.save` would refuse, before time is spent on the golden."""
    check_folder(user_path(out), overwrite, owned_files)


def is_folder_of_cases(folder: str) -> bool:
    return (user_path(folder) / INDEX_FILE).is_file()


def print_golden(golden: Golden, out: str) -> None:
    """Print what a saved golden holds, and warn if it is a weak test."""
    for caution in golden.cautions():
        warn(caution)

    rows = [("role", "tensor", "device layout")]
    for role, tensors in (("input", golden.input_tensors), ("output", golden.output_tensors)):
        rows += [(role, str(tensor.spec), str(tensor.spec.layout)) for tensor in tensors.values()]
    rule = golden.metadata["tolerance"]["rule"]
    print(f"Wrote the golden to {user_path(out)}")
    print(table(rows, indent="  "))
    print(f"Each output element has its own tolerance, with sums bounded by the {rule} rule.")
    print("Nothing has been run on a device. Check a device's output with `tilewright compare`.")


def cases_text(count: int, out: str) -> str:
    """Return the line that reports a folder of cases as written."""
    folder = parse_location(out)
    return f"Wrote {plural(count, 'case')} to {folder}, listed in {folder / INDEX_FILE}"


def exit_status(verdicts: Iterable[str]) -> int:
    """Return the exit status of `compare`, which is that of the worst verdict."""
    return max((_EXIT_STATUSES[verdict] for verdict in verdicts), default=1)


def verdicts_json(verdicts: "pl.DataFrame") -> str:
    return json.dumps(verdicts.to_dicts(), indent=2, default=str)


def verdicts_text(verdicts: "pl.DataFrame") -> str:
    """Return a count of each verdict, and a table of the first cases that did not pass."""
    counts = Counter(verdicts["verdict"])
    outcomes = [
        f"{counts[verdict]:,} {phrase}"
        for verdict, phrase in _VERDICT_PHRASES.items()
        if verdict in counts
    ]
    lines = [f"Compared {plural(len(verdicts), 'case')}: {', '.join(outcomes)}."]

    failures = verdicts.filter(~verdicts["passed"])
    if len(failures):
        listed = failures.head(_MAX_LISTED_CASES).to_dicts()
        rows = [(row["case"], row["verdict"], _failure_reason(row)) for row in listed]
        lines.append(table([("case", "verdict", "likely cause"), *rows], indent="  "))
    if len(failures) > _MAX_LISTED_CASES:
        lines.append(f"  and {len(failures) - _MAX_LISTED_CASES:,} more; -o stores every verdict")
    return "\n".join(lines)


def _failure_reason(row: IndexRow) -> str:
    """Return the most specific explanation that a row of verdicts has."""
    for column in ("error", "causes"):
        if row[column]:
            return str(row[column])
    return f"unknown (failing elements: {row['pattern']})" if row["pattern"] else ""
