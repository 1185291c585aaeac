"""Text as editors and spreadsheets save it, and names as people type them."""

import codecs
import os
import re
from pathlib import Path

from tilewright.datasets.errors import InputError, reading, warn

PathLike = str | os.PathLike[str]
_MARKS = (  # UTF-32 first: its little-endian mark begins with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_READ_BYTES = 1 << 20


def canonical_name(name: str) -> str:
    """`Const Rank` and `const-rank` are both `const_rank`."""
    return re.sub(r"[\s\-]+", "_", name.strip()).lower()


def user_path(given: str | os.PathLike[str]) -> Path:
    """A path as typed, with `~` expanded."""
    if scheme := re.match(r"\w{2,}://", os.fspath(given)):
        raise InputError(f"{scheme[0]}...: this takes a local path, not a URI")
    return Path(os.path.expanduser(given))  # noqa: PTH111 - Path's version raises on `~name`


def require_file(path: Path) -> None:
    with reading(path):
        if path.is_file():
            return
        problem = "not a regular file" if path.exists() else "no such file"
    raise InputError(f"{path}: {problem}")


def detect_encoding(path: Path) -> str:
    """The encoding that decodes the whole file: Unicode if it can be, else Windows-1252."""
    with reading(path), path.open("rb") as file:
        head = file.read(4096)
    marked = [encoding for mark, encoding in _MARKS if head.startswith(mark)]
    if not marked and b"\0" in head:
        even, odd = head[0::2].count(0), head[1::2].count(0)
        if max(even, odd) < len(head) // 4 or min(even, odd) > len(head) // 16:
            raise InputError(f"{path}: not a text file")
        marked = ["utf-16-le" if odd > even else "utf-16-be"]
    for encoding in marked[:1] or ["utf-8-sig", "cp1252"]:
        if _decodes(path, encoding):
            if encoding == "cp1252":
                warn(f"{path} is not UTF-8, so it is read as Windows-1252.")
            return encoding
    raise InputError(f"{path}: the text is damaged or in an unknown encoding; save it as UTF-8")


def _decodes(path: Path, encoding: str) -> bool:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        with reading(path), path.open("rb") as file:
            while data := file.read(_READ_BYTES):
                decoder.decode(data)
        decoder.decode(b"", final=True)
    except UnicodeError:
        return False
    return True
