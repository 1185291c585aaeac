"""Finding a chip file, and reading it into a `Chip`."""

import functools
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tilewright.chips.coverage import Coverage, read_coverage
from tilewright.chips.fields import ChipField
from tilewright.core.literals import BadValue, parse_boolean
from tilewright.core.yaml_tree import check_version, parse_document, read_document
from tilewright.datasets.errors import quote, unknown
from tilewright.datasets.text import user_path

FORMAT_VERSION = 1

_BUNDLED_FOLDER = Path(__file__).parent
TEMPLATE = _BUNDLED_FOLDER / "template.yaml"
"""A chip file with every value left blank, for users to fill in."""

_METADATA_FIELDS = (
    "version",
    "name",
    "description",
    "architecture",
    "source",
    "sources",
    "validated",
    "measurements",
    "based_on",
    "calibrations",
)


@dataclass(frozen=True, eq=False)
class Chip:
    """The contents of a chip file. Indexing it by a field's name gives that constant."""

    name: str
    path: Path
    description: str
    architecture: str
    """The key by which design reports look up what the vendor's library supports."""
    validated: bool
    """Whether predictions for this chip have been checked against measurements."""
    constants: dict[str, Any]
    sources: dict[str, str]
    """Where each constant comes from, or an empty string if the file does not say."""
    based_on: str = ""
    """For a calibrated chip, the name of the chip that its first calibration started from."""
    calibrations: Mapping[str, Coverage] = field(default_factory=dict)
    """What each calibration covers, by the name of its model."""

    def __getitem__(self, name: str) -> Any:
        return self.constants[name]

    def first_missing(self, fields: Iterable[ChipField]) -> ChipField | None:
        """Return the first of these fields that the chip lacks, if there is one."""
        return next((each for each in fields if each.name not in self.constants), None)

    def digest(self, fields: Iterable[ChipField] | None = None) -> str:
        """Return a SHA-256 of some or all constants, which comments and layout do not affect."""
        constants = self.constants
        if fields is not None:
            constants = {each.name: constants[each.name] for each in fields}
        return hashlib.sha256(json.dumps(constants, sort_keys=True).encode()).hexdigest()


def bundled_chips() -> dict[str, Path]:
    """Return the file of each chip that comes with tilewright, by the chip's name."""
    return {path.stem: path for path in sorted(_BUNDLED_FOLDER.glob("*.yaml")) if path != TEMPLATE}


def find_chip(name_or_path: str, folder: Path) -> Path:
    """Return the file of a bundled chip or of a user's chip, or raise `BadValue`.

    A relative path is tried in `folder` first, and then in the working directory.
    """
    bundled = bundled_chips()
    if name_or_path.lower() in bundled:
        return bundled[name_or_path.lower()]

    # The path may come from a spec or a table that was written on Windows.
    for spelling in (name_or_path, name_or_path.replace("\\", "/")):
        path = user_path(spelling)
        for candidate in (folder / path, path):
            if os.path.exists(candidate):  # noqa: PTH110 - Path's version raises on a long name.
                return candidate

    looks_like_path = any(character in name_or_path for character in "./\\")
    if looks_like_path:
        raise BadValue(f"there is no chip file {quote(str(folder / name_or_path))}")
    raise BadValue(unknown("chip", name_or_path, bundled))


def load_chip(path: Path, known_fields: Mapping[str, ChipField]) -> Chip:
    """Read a chip file, and check every constant that it has.

    No constant is required here. Each model checks for those that it needs.
    """
    if path.parent == _BUNDLED_FOLDER:
        # These are known to be UTF-8, so a command need not wait for the detector to load.
        text = path.read_text(encoding="utf-8")
    else:
        text = read_document(path)
    return parse_chip(text, path, tuple(known_fields.values()))


@functools.lru_cache(maxsize=64)
def parse_chip(text: str, path: Path, known_fields: tuple[ChipField, ...]) -> Chip:
    """Parse a chip file, with a cache: parsing prices takes longer than costing 100,000 rows."""
    readers = {known.name: known.read for known in known_fields}
    nodes = parse_document(text, path).fields([*_METADATA_FIELDS, *readers], required=["validated"])
    check_version(nodes.get("version"), FORMAT_VERSION)
    filled = {name: node for name, node in nodes.items() if not node.is_blank}

    def optional_text(name: str, default: str = "") -> str:
        return filled[name].text() if name in filled else default

    validated = nodes["validated"].read(parse_boolean)
    if validated and "measurements" not in filled:
        raise nodes["validated"].error("a validated chip must name its `measurements`")

    constants = {name: readers[name](node) for name, node in nodes.items() if name in readers}
    sources = dict.fromkeys(constants, optional_text("source"))
    if "sources" in filled:
        for name, node in filled["sources"].fields(constants).items():
            sources[name] = node.text()

    calibrations = {}
    if "calibrations" in filled:
        for model, record in filled["calibrations"].entries().items():
            calibrations[model] = read_coverage(record)

    return Chip(
        name=optional_text("name", default=path.stem),
        path=path,
        description=optional_text("description"),
        architecture=optional_text("architecture"),
        validated=validated,
        constants=constants,
        sources=sources,
        based_on=optional_text("based_on"),
        calibrations=calibrations,
    )
