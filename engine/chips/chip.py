"""Finding a chip file, and reading it into a `Chip`."""

import functools
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from tilewright.chips.coverage import Coverage, read_coverage
from tilewright.chips.fields import ChipField
from tilewright.chips.inheritance import changed_constants, inherit
from tilewright.core.literals import BadValue, parse_boolean
from tilewright.core.yaml_tree import YamlNode, check_version, parse_document, read_document
from tilewright.datasets.errors import InputError, quote, unknown
from tilewright.datasets.text import canonical_name, user_path

FORMAT_VERSION = 1
MAX_BASES = 8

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
    """The name of the chip that this one inherits from, or that its calibrations started from."""
    changed: frozenset[str] = frozenset()
    """The constants that this file, or one that it inherits from, changes in its base."""
    inherits_verdict: bool = False
    """Whether `validated` is the base's, and so holds only for a model that no change bears on."""
    missing_base: str = ""
    """The error of a `based_on` that names no chip. It does not matter if the file is complete."""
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


def is_bundled(path: Path) -> bool:
    return path.parent == _BUNDLED_FOLDER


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
    """Read a chip file and those that it is based on, and check every constant that they have.

    No constant is required here. Each model checks for those that it needs.
    """
    fields = tuple(known_fields.values())
    return _build_chip(_lineage(path, fields), fields)


def chip_nodes(path: Path, known_fields: Mapping[str, ChipField]) -> dict[str, YamlNode]:
    """Return the top-level fields of a chip file, including those that it inherits."""
    fields = tuple(known_fields.values())
    return _inherited_nodes(_lineage(path, fields), fields)


def parse_chip(text: str, path: Path, known_fields: tuple[ChipField, ...]) -> Chip:
    """Parse the text of a complete chip file."""
    return _build_chip((_ChipFile(text, path),), known_fields)


class _ChipFile(NamedTuple):
    text: str
    path: Path
    missing_base: str = ""


def _lineage(path: Path, known_fields: tuple[ChipField, ...]) -> tuple[_ChipFile, ...]:
    """Return a chip file, followed by the one that it is based on, and so on."""
    files: list[_ChipFile] = []
    while True:
        # A bundled file is known to be UTF-8, so a command need not wait for the detector to load.
        text = path.read_text(encoding="utf-8") if is_bundled(path) else read_document(path)
        files.append(_ChipFile(text, path))
        nodes = _own_nodes(text, path, known_fields)
        base = nodes.get("based_on")
        # `calibrate` writes a complete file, in which `based_on` only says where it started.
        if base is None or base.is_blank or "calibrations" in nodes:
            return tuple(files)
        try:
            path = find_chip(base.text(), path.parent)
        except BadValue as error:
            return (*files[:-1], files[-1]._replace(missing_base=str(base.error(str(error)))))
        if any(path.resolve() == file.path.resolve() for file in files):
            raise base.error(f"{quote(base.text())} leads back to this file")
        if len(files) > MAX_BASES:
            raise base.error(f"the chain of files is longer than the limit of {MAX_BASES}")


@functools.lru_cache(maxsize=64)
def _own_nodes(text: str, path: Path, known_fields: tuple[ChipField, ...]) -> dict[str, YamlNode]:
    root = parse_document(text, path)
    _refuse_misplaced_constants(root, known_fields)
    nodes = root.fields([*_METADATA_FIELDS, *(known.name for known in known_fields)])
    check_version(nodes.get("version"), FORMAT_VERSION)
    return nodes


def _refuse_misplaced_constants(root: YamlNode, known_fields: tuple[ChipField, ...]) -> None:
    top_level = {known.name for known in known_fields}
    for key, node in root.entries().items():
        name = canonical_name(key)
        sections = [
            each.name for each in known_fields if name in (part.name for part in each.parts)
        ]
        if sections and name not in top_level:
            raise node.error(f"this constant belongs in the section {' or '.join(sections)}")


def _inherited_nodes(
    lineage: tuple[_ChipFile, ...], known_fields: tuple[ChipField, ...]
) -> dict[str, YamlNode]:
    own = _own_nodes(lineage[0].text, lineage[0].path, known_fields)
    return inherit(_inherited_nodes(lineage[1:], known_fields), own) if lineage[1:] else own


@functools.lru_cache(maxsize=64)
def _build_chip(lineage: tuple[_ChipFile, ...], known_fields: tuple[ChipField, ...]) -> Chip:
    """Build a chip, with a cache: parsing prices takes longer than costing 100,000 rows."""
    file = lineage[0]
    own = _own_nodes(file.text, file.path, known_fields)
    if not lineage[1:]:
        if "validated" not in own:
            raise InputError(file.missing_base or f"{file.path}: missing field 'validated'")
        return replace(_read_chip(own, file.path, known_fields), missing_base=file.missing_base)

    base = _build_chip(lineage[1:], known_fields)
    chip = _read_chip(_inherited_nodes(lineage, known_fields), file.path, known_fields)
    changed = changed_constants(base.constants, chip.constants)
    sources = {
        name: base.sources[name] if name in base.sources and name not in own else source
        for name, source in chip.sources.items()
    }
    return replace(
        chip,
        based_on=base.name,
        changed=base.changed | changed,
        inherits_verdict="validated" not in own,
        sources=sources,
    )


def _read_chip(
    nodes: Mapping[str, YamlNode], path: Path, known_fields: Iterable[ChipField]
) -> Chip:
    readers = {known.name: known.read for known in known_fields}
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
