"""What every part says about itself and its sweep, as JSON in its Parquet metadata."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.datasets.errors import InputError
from tilewright.datasets.stores import Place, open_file

FORMAT_VERSION = 1
DAMAGE = (OSError, UnicodeDecodeError, pa.ArrowException)
PART_NAME = re.compile(r"part-(\d{5,})\.parquet")
_KEY = b"tilewright"
_STATUSES_KEY = b"tilewright.statuses"


@dataclass(frozen=True)
class Manifest:
    """A sweep. Parts belong together exactly when their manifests are equal."""

    model: str
    model_version: int
    spec: dict[str, Any]
    """The spec in canonical form, or the digest of a table of cases."""
    chips: dict[str, Any]
    """By the name used: each chip's constants, their digest, and whether it is validated."""
    units: dict[str, str]
    candidates: int
    """The indices to visit. `where` may leave fewer rows."""
    part_span: int

    @property
    def parts(self) -> int:
        return max(1, -(-self.candidates // self.part_span))

    @property
    def validated(self) -> bool:
        return all(chip["validated"] for chip in self.chips.values())

    def index_range(self, part: int) -> range:
        return range(part * self.part_span, min((part + 1) * self.part_span, self.candidates))

    def file_name(self, part: int) -> str:
        """Zero-padded, because readers put parts in the order of their names."""
        return f"part-{part:0{max(5, len(str(self.parts - 1)))}d}.parquet"

    def has_file(self, name: str) -> bool:
        match = PART_NAME.fullmatch(name)
        return (
            match is not None
            and int(match[1]) < self.parts
            and name == self.file_name(int(match[1]))
        )

    def metadata(self, part: int) -> dict[bytes, str]:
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
        return {_KEY: json.dumps(document, separators=(",", ":"))}

    def difference(self, other: "Manifest") -> str | None:
        """What makes `other` another sweep, in words."""
        if (self.model, self.model_version) != (other.model, other.model_version):
            was, now = (f"{m.model} version {m.model_version}" for m in (self, other))
            return f"the model has changed from {was} to {now}"
        for what, old, new in (("spec", self.spec, other.spec), ("chip", self.chips, other.chips)):
            if changed := [key for key in old | new if old.get(key) != new.get(key)]:
                return f"the {what} has changed ({', '.join(changed)})"
        return None if self == other else "the division into parts has changed"


@dataclass(frozen=True)
class Part:
    path: Place
    manifest: Manifest
    index: int
    rows: int
    statuses: Counter[str]


def status_metadata(statuses: Counter[str]) -> dict[bytes, str]:
    """A part's rows by status, kept in its footer so that a summary reads no rows."""
    return {_STATUSES_KEY: json.dumps(statuses)}


def _is_whole(manifest: Manifest) -> bool:
    """Whether it has the entries that readers count on."""
    axes, chips = manifest.spec.get("axes", ()), manifest.chips
    return (
        all({"columns", "values"} <= axis.keys() for axis in axes)
        and all({"name", "validated"} <= chip.keys() for chip in chips.values())
        and "default" in chips
    )


def read_part(path: Place) -> Part | None:
    """The part in a Parquet file, or None if tilewright did not write it.

    Raises one of `DAMAGE` if the file is not readable Parquet.
    """
    with open_file(path) as file:
        footer = pq.read_metadata(file)
    try:
        document = json.loads((footer.metadata or {})[_KEY])
        version = int(document["format_version"])
        if version <= FORMAT_VERSION:
            fields = {name: document[name] for name in Manifest.__dataclass_fields__}
            manifest = Manifest(**fields)
            statuses = Counter(json.loads(footer.metadata[_STATUSES_KEY]))
            if not (0 <= document["part"] < manifest.parts and _is_whole(manifest)):
                return None
            return Part(path, manifest, document["part"], footer.num_rows, statuses)
    except (KeyError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError):
        return None
    raise InputError(
        f"{path}: dataset format version {version} is newer than this release's "
        f"{FORMAT_VERSION}; upgrade tilewright"
    )
