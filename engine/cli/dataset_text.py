"""Formats what the `info` command prints."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.core.text_layout import plural, printable, status_text, table
from tilewright.core.validation_gate import caveat
from tilewright.cost.sweep.summary import size_text
from tilewright.datasets.arrays import SHAPE_TYPE
from tilewright.datasets.stores import open_file, parse_location
from tilewright.datasets.survey import CheckLevel, survey
from tilewright.models.doc_table import INDENT

_MAX_STRAY_FILES = 5
_MAX_VALUE_LENGTH = 120
_ELLIPSIS = "..."


def dataset_details(location: str) -> str:
    """Return whether a dataset is complete, what it was made from, and its columns."""
    path = parse_location(location)
    dataset = survey(path, CheckLevel.ROWS)
    shortfall = dataset.shortfall()
    state = f"incomplete: {shortfall}. {dataset.remedy}" if shortfall else "complete"
    title = f"{printable(str(path))}: {state}"
    manifest = dataset.manifest
    if manifest is None:
        return title

    chip_names = dict.fromkeys(chip["name"] for chip in manifest.chips.values())
    facts = [
        ("model", f"{manifest.model}, version {manifest.model_version}"),
        ("chip", ", ".join(chip_names)),
        ("rows", f"{dataset.rows:,} so far" if shortfall else f"{dataset.rows:,}"),
        ("status", status_text(dataset.statuses)),
        ("files", f"{size_text(dataset.size_bytes)} in {plural(len(dataset.parts), 'part')}"),
        ("costs", caveat(dataset.totals.validated)),
    ]
    for stray in dataset.foreign[:_MAX_STRAY_FILES]:
        facts.append(("stray", f"{stray.name} is not part of the dataset"))

    with open_file(dataset.parts[0].path) as file:
        schema = pq.read_schema(file)
    columns = [
        (field.name, _type_name(field.type), manifest.units.get(field.name, "")) for field in schema
    ]

    return "\n".join(
        [
            title,
            table(facts, indent=INDENT),
            "Source",
            table(_source_rows(manifest.spec), indent=INDENT),
            "Columns",
            table(columns, indent=INDENT),
        ]
    )


def _source_rows(spec: dict[str, Any]) -> list[tuple[str, str]]:
    """Return a row for each axis, input and filter of the spec that a dataset records."""
    entries = [(", ".join(axis["columns"]), axis["values"]) for axis in spec.get("axes", [])]
    entries += spec.get("inputs", {}).items()
    entries += [("where", condition) for condition in spec.get("where", [])]
    entries += [(key, spec[key]) for key in ("objective", "sample", "cases") if spec.get(key)]
    return [(label, _short_text(value)) for label, value in entries]


def _short_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    if len(text) <= _MAX_VALUE_LENGTH:
        return text
    return text[: _MAX_VALUE_LENGTH - len(_ELLIPSIS)] + _ELLIPSIS


def _type_name(arrow_type: pa.DataType) -> str:
    if pa.types.is_dictionary(arrow_type):
        return "label"
    if arrow_type == SHAPE_TYPE:
        return "list of int64"
    return str(arrow_type).replace("double", "float64")
