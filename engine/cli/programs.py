"""What `cost`, `generate` and `reduce` do and print."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tilewright.cases import batches, folder
from tilewright.cli.goldens import with_seed
from tilewright.core.text_layout import cell, plural, table
from tilewright.core.validation_gate import caveat
from tilewright.datasets.errors import InputError, warn
from tilewright.datasets.result_file import ResultFile
from tilewright.datasets.staging import check_folder
from tilewright.datasets.stores import place
from tilewright.datasets.text import user_path
from tilewright.golden.loading import load

_RANGE = re.compile(r"(\d+)\s*\.\.\s*(\d+)(?:\s*([:*])\s*(\d+))?")
_PRINTED_ROWS = 1000


def _axis(text: str) -> Any:
    """`8,16,32`, `16..256:16` or `16..256*2`; None for one value."""
    if match := _RANGE.fullmatch(text):
        more = {"step" if match[3] == ":" else "times": match[4]} if match[3] else {}
        return {"from": match[1], "to": match[2], **more}
    return text.split(",") if "," in text and "[" not in text else None


def cost(
    source: str, sizes: Mapping[str, str], loading: Mapping[str, Any], options: Mapping[str, Any]
) -> str:
    axes = {name: axis for name, text in sizes.items() if (axis := _axis(text))}
    fixed = {name: text for name, text in sizes.items() if name not in axes}
    hardware = options["chip"], options["cores"]
    if not (axes or options["cases"] or options["out"]):
        found = load(source, **loading, **{"sizes": fixed} if fixed else {}).cost(
            *hardware, **options["launch"]
        )
        return found.to_json() if options["as_json"] else str(found)
    if not (axes or options["cases"]):
        raise InputError("-o is for a sweep: give a size several values, as in N=16,32, or --cases")
    file = options["out"] and ResultFile(options["out"], "program costs", options["overwrite"])
    rows = load(source, **loading, sizes=fixed).sweep(axes, options["cases"], *hardware)
    closing = f"Costs are {caveat(bool(rows['validated'].all()))}."
    if file:
        file.write(rows.to_arrow(), values="predicted")
        return f"Wrote {plural(len(rows), 'row')} to {file.path}. {closing}"
    if options["as_json"]:
        return rows.write_json()  # type: ignore[no-any-return]
    if len(rows) > _PRINTED_ROWS:
        warn(f"Only the first {_PRINTED_ROWS:,} rows are shown. Pass -o to store them all.")
    shown = rows.drop("unpriced", "problem", "validated").head(_PRINTED_ROWS)
    cells = [
        [f"{x:,.1f}" if isinstance(x, float) else cell(x) for x in row] for row in shown.rows()
    ]
    return f"{table([shown.columns, *cells], range(shown.width))}\n{closing}"


def generate(
    out: str,
    count: int,
    seed: int,
    wanted: Mapping[str, Any],
    overwrite: bool,
    threads: int | None,
    scheduler: str | None,
) -> str:
    from tilewright.pypto.generate.batches import coverage_text, generate_cases
    from tilewright.pypto.generate.generators import wishes_of

    is_any = str(wanted["pattern"]).lower() == "any"
    named: dict[str, Any] = {**wanted, "pattern": None if is_any else wanted["pattern"]}
    wishes, target = (
        wishes_of(**named),
        batches.CaseDestination(place(out), overwrite, threads, scheduler),
    )
    rows = generate_cases(count, seed, wishes, is_any, target)
    return f"{target.summary(count)}\n\n{coverage_text(rows, wishes.is_classic)}"


def reduce(
    source: str,
    out: str,
    command: Sequence[str],
    timeout: float,
    loading: Mapping[str, Any],
    overwrite: bool,
) -> str:
    from tilewright.pypto.generate import reducing
    from tilewright.pypto.program import Pypto

    program, path = load(source, **loading), user_path(out)
    if not isinstance(program, Pypto):
        raise InputError(f"{source}: reduce takes a PyPTO program")
    if not timeout > 0:
        raise InputError(f"--timeout must be above 0, not {timeout:g}")
    check_folder(path, overwrite, folder.owned_files)
    golden = program.golden(**with_seed({}, bool(program.inputs_path)))
    found = reducing.reduce(program, golden, reducing.Command(command, min(timeout, 1e6)))
    found.golden.save(path, overwrite)
    change = f"from {found.before} to {plural(found.after, 'operation')}"
    if found.golden is golden:
        change = "unchanged, since the command fails in the same way on nothing smaller"
    return f"Wrote {path}: {change}, after {plural(found.runs, 'run')} of the command."
