"""`manifest.json`, the file that describes a saved golden and each of its tensors."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilewright.cases.tensors import StridedView, TensorSpec
from tilewright.datasets.errors import InputError, first_line, quote, reading, unknown
from tilewright.numerics.formats import find_format_or_bool
from tilewright.numerics.layouts import LAYOUTS, Layout

MANIFEST_FILE = "manifest.json"
FORMAT = "tilewright golden"
FORMAT_VERSION = 2
"""The newest version, which only a golden that has a streamed tensor needs."""
_MAX_BYTES = 1 << 26


def write_manifest(
    folder: Path, kind: str, metadata: Mapping[str, Any], tensors: Mapping[str, Any]
) -> dict[str, Any]:
    """Write the manifest and return it. It lists the folder's other files, so it must come last."""
    is_streamed = any("streamed" in entry for entry in tensors.values())
    manifest = {
        "format": FORMAT,
        "version": FORMAT_VERSION if is_streamed else 1,
        "kind": kind,
        "contract_status": "confirmed",
        "verification_status": "unverified",
        **metadata,
        "tensors": tensors,
        "files": sorted(path.name for path in folder.iterdir()),
    }
    (folder / MANIFEST_FILE).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
    return manifest


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return a folder's manifest, having checked only its format and its version."""
    path = folder / MANIFEST_FILE
    with reading(path):
        if not path.is_file():
            raise InputError(
                f"{folder}: there is no {MANIFEST_FILE}; "
                "give a folder that `tilewright golden` wrote"
            )
        size = path.stat().st_size
        if size > _MAX_BYTES:
            raise InputError(f"{path}: the file has {size:,} bytes; the limit is {_MAX_BYTES:,}")
        content = path.read_bytes()

    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {first_line(error)}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError(f"{path}: not the manifest of a golden, whose format is {FORMAT!r}")
    version = manifest.get("version")
    if version not in (1, FORMAT_VERSION):
        raise InputError(
            f"{path}: this release reads format version 1 or {FORMAT_VERSION}, not {quote(version)}"
        )
    return manifest


def entry_from_spec(spec: TensorSpec, role: str) -> dict[str, Any]:
    """Return the manifest's entry for a tensor whose role is input, output or intermediate."""
    layout = spec.layout
    view = {"view": spec.view._asdict()} if spec.view else {}
    streamed = {"streamed": True} if spec.is_streamed else {}
    return {
        "role": role,
        "dtype": spec.format.name,
        "shape": list(spec.shape),
        "stored_shape": list(layout.stored_shape(spec.shape, spec.format)),
        "layout": layout.name,
        "transposed": layout.transposed,
        "c0": layout.block_columns(spec.format) if layout.name == "nz" else None,
        **view,
        **streamed,
    }


def spec_from_entry(name: str, entry: Mapping[str, Any]) -> TensorSpec:
    """Return the tensor that an entry describes.

    A damaged entry raises KeyError, TypeError or ValueError.
    """
    shape = tuple(entry["shape"])
    if not all(type(extent) is int and extent >= 0 for extent in shape):
        raise ValueError(f"the shape of {name!r} must be whole numbers from 0, not {quote(shape)}")
    c0 = entry["c0"]
    if c0 is not None and not (type(c0) is int and c0 >= 1):
        raise ValueError(f"the c0 of {name!r} must be a whole number from 1, not {quote(c0)}")
    if entry["layout"] not in LAYOUTS:
        raise ValueError(f"{name!r} has an {unknown('layout', str(entry['layout']), LAYOUTS)}")
    layout = Layout(entry["layout"], bool(entry["transposed"]), c0)
    view = None
    if "view" in entry:
        view = StridedView(tuple(entry["view"]["shape"]), tuple(entry["view"]["strides"]))
        are_counts = all(type(each) is int and each >= 0 for each in (*view.shape, *view.strides))
        if not (are_counts and all(view.shape) and shape == (view.span,)):
            raise ValueError(f"the view of {name!r} does not span its shape {quote(shape)}")
    is_streamed = bool(entry.get("streamed"))
    if is_streamed and entry["role"] != "input":
        raise ValueError(f"{name!r} is streamed, but only an input can be")
    return TensorSpec(name, find_format_or_bool(entry["dtype"]), shape, layout, view, is_streamed)
