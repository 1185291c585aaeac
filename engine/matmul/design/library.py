"""Reads the file that says what a kernel library covers, and how it can be extended."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tilewright.core.yaml_tree import YamlNode, check_version, parse_document, read_document
from tilewright.datasets.text import canonical_name
from tilewright.matmul.epilogue import KINDS
from tilewright.numerics.conventions import parse_option

BLAZE = Path(__file__).with_name("blaze.yaml")
FORMAT_VERSION = 1
FEATURES = {
    "plain": "plain products",
    "8_bit": "8-bit products",
    "mx": "MX products",
    "batch": "batched products",
    "groups": "grouped products",
    "bias": "a bias",
    "full_load": "full loads",
    "split_k": "split K",
    "epilogue": "steps after the sum",
}
"""The features that a library may cover or lack, each with its description in a report."""


class Scenario(NamedTuple):
    """A documented way to extend the library with custom code."""

    name: str
    source: str
    takes: tuple[str, ...]
    """The features and the kinds of epilogue step that the scenario can supply."""


class Library(NamedTuple):
    """What is known of a kernel library on one architecture."""

    name: str
    release: str
    """The release that was examined. It is empty if nothing is known of this architecture."""
    covers: Mapping[str, str]
    """The features that the library has, each with the source of that fact."""
    lacks: Mapping[str, str]
    """The features that the library is known not to have, each with the source of that fact."""
    scenarios: tuple[Scenario, ...]

    def knows(self, feature: str) -> bool:
        """Return whether there is evidence either way about a feature."""
        return feature in self.covers or feature in self.lacks


def load_library(path: Path, architecture: str) -> Library:
    """Check the whole of a library file, and return what it says of one architecture."""
    root = parse_document(read_document(path), path)
    fields = root.fields(("version", "name", "architectures"), ("name", "architectures"))
    check_version(fields.get("version"), FORMAT_VERSION)
    name = fields["name"].text()
    by_architecture = {
        canonical_name(key): _read_architecture(name, node)
        for key, node in fields["architectures"].entries().items()
    }
    nothing_known = Library(name=name, release="", covers={}, lacks={}, scenarios=())
    return by_architecture.get(canonical_name(architecture), nothing_known)


def _read_architecture(library_name: str, node: YamlNode) -> Library:
    fields = node.fields(("release", "covers", "lacks", "scenarios"), ("release", "covers"))
    covers = _read_features(fields["covers"])
    lacks = _read_features(fields["lacks"]) if "lacks" in fields else {}
    for feature in lacks:
        if feature in covers:
            message = f"{feature!r} is also in `covers`. Keep it in only one of the two"
            raise fields["lacks"].error(message)

    entries = fields["scenarios"].entries() if "scenarios" in fields else {}
    return Library(
        name=library_name,
        release=fields["release"].text(),
        covers=covers,
        lacks=lacks,
        scenarios=tuple(_read_scenario(name, entry) for name, entry in entries.items()),
    )


def _read_features(node: YamlNode) -> dict[str, str]:
    return {feature: source.text() for feature, source in node.fields(FEATURES).items()}


def _read_scenario(name: str, node: YamlNode) -> Scenario:
    fields = node.fields(("source", "takes"), ("source", "takes"))
    kinds = (*KINDS, *FEATURES)
    takes = [
        item.read(lambda text: parse_option("kind", text, kinds))
        for item in fields["takes"].items()
    ]
    return Scenario(name=name, source=fields["source"].text(), takes=tuple(takes))
