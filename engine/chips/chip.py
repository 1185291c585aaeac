"""Finding and reading a chip file."""

import functools
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tilewright.chips.coverage import Coverage, read_coverage
from tilewright.chips.fields import ChipField
from tilewright.core.literals import BadValue, parse_boolean
from tilewright.core.yaml_tree import check_version, parse_document, read_document
from tilewright.datasets.errors import InputError, quote, unknown
from tilewright.datasets.text import user_path

FORMAT_VERSION = 1
FOLDER = Path(__file__).parent
TEMPLATE = FOLDER / "template.yaml"
_ABOUT = (
    *("version", "name", "description", "architecture"),
    *("source", "sources", "validated", "measurements", "based_on", "calibrations"),
)


@dataclass(frozen=True, eq=False)
class Chip:
    name: str
    path: Path
    description: str
    architecture: str
    validated: bool
    constants: dict[str, Any]
    sources: dict[str, str]
    based_on: str = ""
    """The name of the chip that its first calibration started from."""
    calibrations: Mapping[str, Coverage] = field(default_factory=dict)
    """By model."""

    def __getitem__(self, name: str) -> Any:
        return self.constants[name]

    def require(self, fields: Iterable[ChipField], model: str) -> None:
        for each in fields:
            if each.name not in self.constants:
                raise InputError(
                    f"{self.path}: missing field {each.name!r} ({each.unit}), "
                    f"which the {model} model needs"
                )

    def digest(self) -> str:
        """Of the constants alone, so that comments and layout do not count."""
        return hashlib.sha256(json.dumps(self.constants, sort_keys=True).encode()).hexdigest()


@functools.lru_cache(maxsize=256)
def as_seen_by(chip: Chip, model: str) -> Chip:
    """A calibration validates a chip only for its own model."""
    own = chip.calibrations.get(model)
    is_covered = own.validated if own else not chip.calibrations
    return chip if is_covered else replace(chip, validated=False)


def bundled_chips() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.yaml")) if path != TEMPLATE}


def find_chip(reference: str, folder: Path) -> Path:
    """A bundled chip by name, or a file: a relative path is tried in `folder`, then as it is."""
    bundled = bundled_chips()
    if reference.lower() in bundled:
        return bundled[reference.lower()]
    for spelling in (reference, reference.replace("\\", "/")):
        path = user_path(spelling)
        for candidate in (folder / path, path):
            if os.path.exists(candidate):  # noqa: PTH110 - Path's raises on a very long name
                return candidate
    if set(reference) & set("./\\"):
        raise BadValue(f"no chip file {quote(str(folder / reference))}")
    raise BadValue(unknown("chip", reference, bundled))


def load_chip(path: Path, known: Mapping[str, ChipField]) -> Chip:
    """Read and check every field that is there. Each model then requires those that it needs."""
    return _parse_chip(read_document(path), path, tuple(known.values()))


@functools.lru_cache(maxsize=64)
def _parse_chip(text: str, path: Path, fields: tuple[ChipField, ...]) -> Chip:
    """Kept by text, because parsing a price table takes longer than costing 100,000 rows."""
    known = {field.name: field for field in fields}
    nodes = parse_document(text, path).fields([*_ABOUT, *known], required=["validated"])
    check_version(nodes.get("version"), FORMAT_VERSION)
    given = {name: node for name, node in nodes.items() if not node.is_blank}
    validated = nodes["validated"].read(parse_boolean)
    if validated and "measurements" not in given:
        raise nodes["validated"].error("a validated chip must name its `measurements`")
    constants = {name: known[name].read(node) for name, node in nodes.items() if name in known}
    sources = dict.fromkeys(constants, given["source"].text() if "source" in given else "")
    if "sources" in given:
        sources |= {name: node.text() for name, node in given["sources"].fields(constants).items()}
    records = given["calibrations"].entries() if "calibrations" in given else {}
    return Chip(
        name=given["name"].text() if "name" in given else path.stem,
        path=path,
        description=given["description"].text() if "description" in given else "",
        architecture=given["architecture"].text() if "architecture" in given else "",
        validated=validated,
        constants=constants,
        sources=sources,
        based_on=given["based_on"].text() if "based_on" in given else "",
        calibrations={model: read_coverage(record) for model, record in records.items()},
    )
