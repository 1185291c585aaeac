"""What `info` prints."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.core.text_layout import plural, printable, status_text, table
from tilewright.core.validation_gate import caveat
from tilewright.cost.sweep.summary import size_text
from tilewright.datasets.arrays import SHAPE_TYPE
from tilewright.datasets.stores import open_file, place
from tilewright.datasets.survey import Check, survey


def dataset_text(given: str) -> str:
    found = survey(path := place(given), Check.ROWS)
    shortfall, manifest = found.shortfall(), found.manifest
    state = f"incomplete: {shortfall}. {found.remedy}" if shortfall else "complete"
    title = f"{printable(str(path))}: {state}"
    if manifest is None:
        return title
    chips = dict.fromkeys(chip["name"] for chip in manifest.chips.values())
    facts = [
        ("model", f"{manifest.model}, version {manifest.model_version}"),
        ("chip", ", ".join(chips)),
        ("rows", f"{found.rows:,}" + (" so far" if shortfall else "")),
        ("status", status_text(found.statuses)),
        ("files", f"{size_text(found.size_bytes)} in {plural(len(found.parts), 'part')}"),
        ("costs", caveat(manifest.validated)),
        *(("stray", f"{file.name} is not part of the dataset") for file in found.foreign[:5]),
    ]
    with open_file(found.parts[0].path) as file:
        schema = pq.read_schema(file)
    columns = [(f.name, _type_name(f.type), manifest.units.get(f.name, "")) for f in schema]
    sections = [
        title,
        table(facts, indent="  "),
        "Source",
        table(_source(manifest.spec), indent="  "),
    ]
    return "\n".join([*sections, "Columns", table(columns, indent="  ")])


def _source(spec: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [(", ".join(axis["columns"]), axis["values"]) for axis in spec.get("axes", [])]
    rows += [*spec.get("inputs", {}).items(), *(("where", text) for text in spec.get("where", []))]
    rows += [(key, spec[key]) for key in ("sample", "cases") if spec.get(key)]
    texts = [(key, value if isinstance(value, str) else json.dumps(value)) for key, value in rows]
    return [(key, text if len(text) <= 120 else f"{text[:117]}...") for key, text in texts]


def _type_name(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        return "label"
    return "list of int64" if kind == SHAPE_TYPE else str(kind).replace("double", "float64")
