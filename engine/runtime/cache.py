"""Compiling something once, and finding it again in this process and in later ones.

An entry in the cache folder is named by a hash of all that it was built from, so it is never stale.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from tilewright.datasets.errors import warn

T = TypeVar("T")

_DIGEST_BYTES = hashlib.sha256().digest_size
_built: dict[Hashable, Any] = {}
_lock = threading.Lock()
if sys.platform != "win32":
    # A child must not inherit this lock, or numba's, from a thread that it does not have.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def once(key: Hashable, build: Callable[[], T]) -> T:
    """What `build` returned when this process first used the key. One thread builds at a time."""
    if key not in _built:
        with _lock:
            if key not in _built:
                _built[key] = build()
    return _built[key]  # type: ignore[no-any-return]


def cache_folder() -> Path:
    if chosen := os.environ.get("TILEWRIGHT_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilewright"


def entry_name(identity: str) -> str:
    return f"tilewright_loop_{hashlib.sha256(identity.encode()).hexdigest()[:32]}"


def write_entry(name: str, content: bytes) -> Path:
    """The file appears whole or not at all. Raises RuntimeError if the user has no home folder."""
    path = cache_folder() / name
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        temporary = Path(folder, name)
        temporary.write_bytes(content)
        os.utime(temporary, (0, 0))  # numba checks the time, and racing processes must agree
        temporary.replace(path)
    return path


def stored(identity: str, build: Callable[[], bytes]) -> bytes:
    """The bytes that `build` gave for this identity. A missing or damaged entry is built again."""
    name = f"{entry_name(identity)}.bin"
    with contextlib.suppress(OSError, RuntimeError):
        entry = (cache_folder() / name).read_bytes()
        digest, content = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
        if hashlib.sha256(content).digest() == digest:
            return content
    content = build()
    try:
        write_entry(name, hashlib.sha256(content).digest() + content)
    except (OSError, RuntimeError):
        warn_of_no_cache()
    return content


def warn_of_no_cache() -> None:
    warn("No writable cache folder, so each run compiles. Set TILEWRIGHT_CACHE_DIR to one.")


def announce_compiling(label: str) -> None:
    warn(f"Compiling the {label}; later runs reuse it.")
