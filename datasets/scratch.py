"""Hidden scratch folders, in which results are built before they are moved into place.

A run holds a lock on its scratch folder, and the system drops that lock if the run is killed. A
later run can therefore tell an abandoned folder from one that is in use.
"""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = ".tilewright-"
_SCRATCH_NAME = re.compile(rf"{re.escape(_PREFIX)}\w{{8}}")


def is_scratch(path: Path) -> bool:
    return bool(_SCRATCH_NAME.fullmatch(path.name))


@contextlib.contextmanager
def try_lock(folder: Path) -> Iterator[bool | None]:
    """Lock a folder for the block. Yield whether that worked, or None where there are no locks."""
    if sys.platform == "win32":
        yield None
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    is_locked: bool | None = True
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        is_locked = False
    except OSError:  # Some network file systems have no locks.
        is_locked = None
    try:
        yield is_locked
    finally:
        # Closing alone would not release the lock while a forked child shares the descriptor.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a new, locked folder in `parent`, and remove it afterwards."""
    parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    with try_lock(scratch):
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def abandoned_folders(parent: Path) -> Iterator[Path]:
    """Yield each scratch folder that a killed run left in `parent`, and then remove it."""
    for scratch in filter(is_scratch, parent.glob(f"{_PREFIX}*")):
        with contextlib.suppress(OSError), try_lock(scratch) as is_locked:
            # An empty folder may belong to a run that is about to lock it.
            if is_locked and any(scratch.iterdir()):
                yield scratch
                shutil.rmtree(scratch, ignore_errors=True)
