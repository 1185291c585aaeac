"""What a kernel library covers, and the scenarios registered for extending it."""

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


class Scenario(NamedTuple):
    name: str
    source: str
    takes: tuple[str, ...]


class Library(NamedTuple):
    """On one architecture. `covers` and `lacks` give each feature's source."""

    name: str
    release: str
    covers: Mapping[str, str]
    lacks: Mapping[str, str]
    scenarios: tuple[Scenario, ...]


def load_library(path: Path, architecture: str) -> Library:
    """One of which the file knows nothing has no release."""
    root = parse_document(read_document(path), path)
    fields = root.fields(("version", "name", "architectures"), ("name", "architectures"))
    check_version(fields.get("version"), FORMAT_VERSION)
    name = fields["name"].text()
    known = {
        canonical_name(key): _read(name, node)
        for key, node in fields["architectures"].entries().items()
    }
    return known.get(canonical_name(architecture), Library(name, "", {}, {}, ()))


def _read(name: str, node: YamlNode) -> Library:
    fields = node.fields(("release", "covers", "lacks", "scenarios"), ("release", "covers"))
    covers, lacks = (
        {n: source.text() for n, source in fields[key].fields(FEATURES).items()}
        if key in fields
        else {}
        for key in ("covers", "lacks")
    )
    for feature in covers.keys() & lacks:
        raise fields["lacks"].error(f"{feature!r} is also in `covers`")
    entries = fields["scenarios"].entries() if "scenarios" in fields else {}
    scenarios = tuple(_scenario(key, entry) for key, entry in entries.items())
    return Library(name, fields["release"].text(), covers, lacks, scenarios)


def _scenario(name: str, node: YamlNode) -> Scenario:
    fields = node.fields(("source", "takes"), ("source", "takes"))
    kinds = (*KINDS, *FEATURES)
    takes = [
        item.read(lambda text: parse_option("kind", text, kinds))
        for item in fields["takes"].items()
    ]
    return Scenario(name, fields["source"].text(), tuple(takes))
