"""Names and paths as people type them, and text files as editors and spreadsheets save them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from tilewright.datasets.errors import InputError, reading, warn

PathLike = str | os.PathLike[str]

DOS_END_OF_FILE = "\x1a"
"""The Ctrl-Z character with which some Windows tools end a text file."""

_LEGACY_ENCODINGS = {"cp1252": "Windows-1252", "gb18030": "GB18030"}
"""The encodings that can only be guessed from statistics, with the names that users know."""
_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "utf-32-le",
    "utf-32-be",
    *_LEGACY_ENCODINGS,
)
"""chardet counts ASCII, and each form with or without a byte order mark, as separate encodings."""
_SAMPLE_BYTES = 8 << 20
"""How much of a file decides its encoding. The limit keeps a large table out of memory."""
_CONTROL_BYTES = bytes([*range(0x01, 0x09), *range(0x0B, 0x20), 0x7F])
_CONTROLS_TO_TABS = bytes.maketrans(_CONTROL_BYTES, b"\t" * len(_CONTROL_BYTES))
"""chardet takes a short file for binary if it has one control byte, such as a colour code's escape.

A tab is valid wherever such a byte is, in all of the encodings, so the sample has tabs instead.
"""


def canonical_name(name: str) -> str:
    """Return a name in snake case: `Const Rank` and `const-rank` both become `const_rank`."""
    return re.sub(r"[\s\-]+", "_", name.strip()).lower()


def user_path(path: PathLike) -> Path:
    """Return a local path that a user typed, with `~` expanded. A URI is refused."""
    if scheme := re.match(r"\w{2,}://", os.fspath(path)):
        raise InputError(f"{scheme[0]}...: expected a local path, not a URI")
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's version raises on `~name`.


def require_file(path: Path) -> None:
    """Raise `InputError` unless the path is a regular file."""
    with reading(path):
        if path.is_file():
            return
        problem = "not a regular file" if path.exists() else "no such file"
    raise InputError(f"{path}: {problem}")


def detect_encoding(path: Path) -> str:
    """Return the encoding of a text file, with a notice if it is not a Unicode encoding."""
    import chardet

    with reading(path), path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES + 1)  # The extra byte tells chardet that there is more.
    encoding = chardet.detect(
        sample.translate(_CONTROLS_TO_TABS),
        include_encodings=_ENCODINGS,
        max_bytes=_SAMPLE_BYTES,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]

    if encoding is None:
        raise InputError(f"{path}: not a text file, or in an unknown encoding; save it as UTF-8")
    if encoding in _LEGACY_ENCODINGS:
        warn(
            f"{path} does not look like UTF-8, so it is read as {_LEGACY_ENCODINGS[encoding]}. "
            "If any of its text comes out wrong, save it as UTF-8."
        )
    # UTF-8 includes ASCII, and a file may have other characters after the sample.
    return "utf-8" if encoding == "ascii" else encoding


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open a text file for reading. Bytes that the encoding does not allow raise `InputError`."""
    try:
        with reading(path), path.open(encoding=encoding) as file:
            yield file
    except UnicodeError:
        raise InputError(
            f"{path}: the file starts as {encoding.upper()} text, but the rest is damaged or in "
            "another encoding; save it as UTF-8"
        ) from None
