"""The manifest: the description of a sweep that each of its parts carries in its Parquet footer.

A dataset has no index file. Any one part says which sweep wrote it and how many parts there are.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.datasets.errors import InputError
from tilewright.datasets.stores import Location, open_file

FORMAT_VERSION = 1
DAMAGE_ERRORS = (OSError, UnicodeDecodeError, pa.ArrowException)
"""The exceptions that pyarrow raises on a damaged Parquet file."""
PART_NAME = re.compile(r"part-(\d{5,})\.parquet")

_MIN_PART_DIGITS = 5
_MANIFEST_KEY = b"tilewright"
_STATUSES_KEY = b"tilewright.statuses"
_VALIDATED_KEY = b"tilewright.rows_validated"
_MALFORMED_METADATA_ERRORS = (
    ArithmeticError,
    AttributeError,
    KeyError,
    RecursionError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True)
class Manifest:
    """The description of a sweep. Parts belong together exactly when their manifests are equal.

    The names and the order of the fields are part of the stored format.
    """

    model: str
    model_version: int
    spec: dict[str, Any]
    """The spec in canonical form, or the digest of a table of cases."""
    chips: dict[str, Any]
    """Each chip's constants, their digest and its `validated` flag, by the name the sweep uses."""
    units: dict[str, str]
    """The unit of each column that has one."""
    candidates: int
    """The number of indices that the sweep visits. A `where` clause may leave fewer rows."""
    part_span: int
    """The number of indices that go to one part."""

    @property
    def parts(self) -> int:
        """The number of parts. An empty sweep still has one, which holds the schema."""
        return max(1, (self.candidates + self.part_span - 1) // self.part_span)

    @property
    def validated(self) -> bool:
        """Whether every chip of the sweep has been checked against measurements."""
        return all(chip["validated"] for chip in self.chips.values())

    def index_range(self, part: int) -> range:
        """Return the indices that a part covers."""
        start = part * self.part_span
        return range(start, min(start + self.part_span, self.candidates))

    def file_name(self, part: int) -> str:
        """Return a part's file name, zero-padded because readers sort the parts by name."""
        digits = max(_MIN_PART_DIGITS, len(str(self.parts - 1)))
        return f"part-{part:0{digits}d}.parquet"

    def has_file(self, name: str) -> bool:
        """Return whether one of the sweep's parts has this file name."""
        match = PART_NAME.fullmatch(name)
        if match is None:
            return False
        part = int(match[1])
        return part < self.parts and name == self.file_name(part)

    def metadata(self, part: int) -> dict[bytes, str]:
        """Return the footer entry that holds this manifest and a part's place in the sweep."""
        indices = self.index_range(part)
        document = {
            "format_version": FORMAT_VERSION,
            "values": "predicted",
            "validated": self.validated,
            **vars(self),
            "part": part,
            "parts": self.parts,
            "index_range": [indices.start, indices.stop],
        }
        return {_MANIFEST_KEY: json.dumps(document, separators=(",", ":"))}

    def difference(self, other: "Manifest") -> str | None:
        """Describe how `other` differs from this sweep, or return None if it is the same sweep."""
        if self.model != other.model or self.model_version != other.model_version:
            return (
                f"the model has changed from {self.model} version {self.model_version} "
                f"to {other.model} version {other.model_version}"
            )
        if changed := _changed_keys(self.spec, other.spec):
            return f"the spec has changed ({', '.join(changed)})"
        if changed := _changed_keys(self.chips, other.chips):
            return f"the chip has changed ({', '.join(changed)})"
        return None if self == other else "the division into parts has changed"


def _changed_keys(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [key for key in old | new if old.get(key) != new.get(key)]


@dataclass
class RowTotals:
    """What a footer records about the rows of its file, so that a summary reads no rows."""

    statuses: Counter[str] = field(default_factory=Counter)
    """The number of rows that have each status."""
    validated: bool = True
    """False if a row is known not to be validated."""

    def add(self, other: "RowTotals") -> None:
        self.statuses.update(other.statuses)
        self.validated = self.validated and other.validated

    def metadata(self) -> dict[bytes, str]:
        return {
            _STATUSES_KEY: json.dumps(self.statuses),
            _VALIDATED_KEY: json.dumps(self.validated),
        }


@dataclass(frozen=True)
class Part:
    """One Parquet file of a dataset, as its footer describes it."""

    path: Location
    manifest: Manifest
    index: int
    rows: int
    totals: RowTotals


def read_part(path: Location) -> Part | None:
    """Read the footer of a part, or return None for a Parquet file that tilewright did not write.

    A file that is not readable Parquet raises one of `DAMAGE_ERRORS`. A part in a newer format
    raises `InputError`.
    """
    with open_file(path) as file:
        footer = pq.read_metadata(file)
    try:
        document = json.loads((footer.metadata or {})[_MANIFEST_KEY])
        version = int(document["format_version"])
        if version <= FORMAT_VERSION:
            return _parse_part(path, document, footer)
    except _MALFORMED_METADATA_ERRORS:
        return None
    raise InputError(
        f"{path}: dataset format version {version} is newer than this release's "
        f"{FORMAT_VERSION}; upgrade tilewright"
    )


def _parse_part(path: Location, document: dict[str, Any], footer: pq.FileMetaData) -> Part | None:
    manifest = Manifest(**{each.name: document[each.name] for each in fields(Manifest)})
    index = document["part"]
    if not (0 <= index < manifest.parts and _has_required_entries(manifest)):
        return None
    totals = RowTotals(
        statuses=Counter(json.loads(footer.metadata[_STATUSES_KEY])),
        validated=manifest.validated and footer.metadata.get(_VALIDATED_KEY) != b"false",
    )
    return Part(path=path, manifest=manifest, index=index, rows=footer.num_rows, totals=totals)


def _has_required_entries(manifest: Manifest) -> bool:
    """Return whether the spec and the chips have the entries that readers of a dataset rely on."""
    axes = manifest.spec.get("axes", ())
    return (
        all({"columns", "values"} <= axis.keys() for axis in axes)
        and all({"name", "validated"} <= chip.keys() for chip in manifest.chips.values())
        and "default" in manifest.chips
    )
