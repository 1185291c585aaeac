"""The caches of compiled code: one in this process's memory, and one in a folder on disk.

An entry on disk is named by a hash of its *identity*, a text that covers everything the entry was
built from. An entry is therefore never stale, and nothing has to be invalidated. Once the folder
outgrows MAX_CACHE_BYTES, the entries that have gone unused the longest are removed.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from tilewright.datasets.errors import warn

T = TypeVar("T")

MAX_CACHE_BYTES = 256 << 20
_ENTRY_PREFIX = "tilewright_loop_"
_CHECKSUM_BYTES = hashlib.sha256().digest_size

_memory_cache: dict[Hashable, Any] = {}
_build_lock = threading.Lock()
if sys.platform != "win32":
    # A fork waits for a build to end. Otherwise the child could inherit this lock, or numba's,
    # while a thread that does not exist in the child holds it.
    os.register_at_fork(
        before=_build_lock.acquire,
        after_in_parent=_build_lock.release,
        after_in_child=_build_lock.release,
    )


def build_once(key: Hashable, build: Callable[[], T]) -> T:
    """Return the result of `build`, calling it only the first time that this process sees `key`.

    Only one thread builds at a time.
    """
    if key not in _memory_cache:
        with _build_lock:
            if key not in _memory_cache:
                _memory_cache[key] = build()
    return _memory_cache[key]  # type: ignore[no-any-return]


def load_or_build(identity: str, build: Callable[[], bytes]) -> bytes:
    """Return the bytes on disk for `identity`. A missing or damaged entry is built and stored."""
    name = f"{entry_name(identity)}.bin"
    with contextlib.suppress(OSError, RuntimeError):
        entry = (cache_folder() / name).read_bytes()
        content = entry[_CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() == entry[:_CHECKSUM_BYTES]:
            mark_used(cache_folder() / name)
            return content

    content = build()
    try:
        mark_used(write_entry(name, hashlib.sha256(content).digest() + content))
    except (OSError, RuntimeError):
        warn_unwritable()
    return content


def cache_folder() -> Path:
    """Return the cache's folder. Raises RuntimeError if it needs a home folder and finds none."""
    if folder := os.environ.get("TILEWRIGHT_CACHE_DIR"):
        return Path(folder).expanduser().absolute()
    if user_cache := os.environ.get("XDG_CACHE_HOME"):
        return Path(user_cache) / "tilewright"
    return Path.home() / ".cache" / "tilewright"


def entry_name(identity: str) -> str:
    """Return the name of an entry, which can serve as a file's stem and as a module's name."""
    return f"{_ENTRY_PREFIX}{hashlib.sha256(identity.encode()).hexdigest()[:32]}"


def write_entry(name: str, content: bytes) -> Path:
    """Write a file into the cache folder atomically, and return its path."""
    path = cache_folder() / name
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _evict(path.parent)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        temporary = Path(folder, name)
        temporary.write_bytes(content)
        # numba checks a source file's modification time, so racing processes must agree on it.
        os.utime(temporary, (0, 0))
        temporary.replace(path)
    return path


def mark_used(file: Path) -> None:
    """Record that an entry is in use, unless the folder is read-only."""
    with contextlib.suppress(OSError):
        os.utime(file)


def _evict(folder: Path) -> None:
    """Remove the least recently used entries, each with all of its files, until the rest fit."""
    files_by_entry: dict[str, dict[Path, os.stat_result]] = defaultdict(dict)
    for file in (*folder.glob(f"{_ENTRY_PREFIX}*"), *folder.glob(f"*/{_ENTRY_PREFIX}*")):
        with contextlib.suppress(OSError):  # Another process may be evicting too.
            files_by_entry[file.name.partition(".")[0]][file] = file.stat()

    def last_use(files: dict[Path, os.stat_result]) -> float:
        return max((max(each.st_mtime, each.st_ctime) for each in files.values()), default=0)

    total_bytes = 0
    for files in sorted(files_by_entry.values(), key=last_use, reverse=True):
        total_bytes += sum(each.st_size for each in files.values())
        for file in files if total_bytes > MAX_CACHE_BYTES else ():
            with contextlib.suppress(OSError):
                file.unlink()


def warn_unwritable() -> None:
    warn(
        "No writable cache folder was found, so every run has to compile. "
        "Set TILEWRIGHT_CACHE_DIR to a folder that can be written."
    )


def announce_compiling(label: str) -> None:
    warn(f"Compiling the {label}; later runs reuse it.")
