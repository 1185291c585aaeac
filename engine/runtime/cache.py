"""Compiling a model's loop once, and finding it again in later processes.

Each loop is a small module in the cache folder, named by a hash of its text, its formulas and its
argument types. So an entry is never stale, and never holds two signatures, which is the one case
in which processes that race to fill numba's cache can corrupt it.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.runtime import rtsys

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import notice
from tilewright.kernels.jit import OPTIONS
from tilewright.runtime.fingerprint import fingerprint
from tilewright.runtime.watcher import watching

Loop = Any
_OPTIONS = ", ".join(f"{name}={value!r}" for name, value in OPTIONS.items())
CPU_DECORATOR = f"@njit(nogil=True, cache=CACHE, {_OPTIONS})"

_loops: dict[object, Loop] = {}
_lock = threading.Lock()
if sys.platform != "win32":
    # A child must not inherit this lock, or numba's, from a thread that it does not have.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def cache_folder() -> Path:
    if chosen := os.environ.get("TILEWRIGHT_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilewright"


class Program(NamedTuple):
    """Generated text that defines `loop`, and the functions that it calls by name."""

    label: str
    source: str
    functions: Mapping[str, Callable[..., Any]]


def compiled(key: object, program: Callable[[], Program], arguments: Sequence[Any]) -> Loop:
    """The loop of a program, for arguments of these types. `key` stands for the program."""
    key = (key, tuple(map(_form, arguments)))
    if key not in _loops:
        with _lock:
            if key not in _loops:
                _loops[key] = _compile(program(), tuple(map(_type, arguments)))
    return _loops[key]


def read_only(array: Array) -> Array:
    """Arrow's buffers may or may not be writable, and to numba those are two types."""
    view = array.view()
    view.flags.writeable = False
    return view


def _form(argument: Any) -> object:
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.ndim, argument.flags.writeable
    return float if isinstance(argument, float) else int


def _type(argument: Any) -> Any:
    if not isinstance(argument, np.ndarray):
        return numba.float64 if isinstance(argument, float) else numba.int64
    readonly = not argument.flags.writeable
    return numba.types.Array(numba.from_dtype(argument.dtype), argument.ndim, "C", readonly)


def _compile(program: Program, signature: tuple[Any, ...]) -> Loop:
    identity = f"{program.source} {signature} {fingerprint(*program.functions.values())}"
    name = f"tilewright_loop_{hashlib.sha256(identity.encode()).hexdigest()[:32]}"
    try:
        path = _store(name, program.source)
        loop = _define(program, name, path)
    except (OSError, RuntimeError):  # RuntimeError: no home, or numba found nowhere to write
        notice("No writable cache folder, so each run compiles. Set TILEWRIGHT_CACHE_DIR to one.")
        path, loop = None, _define(program, name, None)
    if not hasattr(loop, "compile"):  # the CUDA simulator runs the text as it is
        return loop
    if _loaded_quickly(loop, signature):
        return loop

    with watching(loop, program.label):
        try:
            loop.compile(signature)
        except numba.core.errors.NumbaError:
            raise
        except Exception:  # a damaged entry can raise anything; a full disk raises OSError
            if path is None:
                raise
            _forget(name, Path(loop.stats.cache_path))
            loop = loop if loop.signatures else _define(program, name, None)
            loop.compile(signature)
    loop.disable_compile()
    return loop


def _loaded_quickly(loop: Loop, signature: tuple[Any, ...]) -> bool:
    """Take a loop from the cache without starting numba's compiler, which takes 0.4 s.

    This reaches into numba, so on any failure the caller goes the usual way.
    """
    if type(loop) is not numba.core.registry.CPUDispatcher:
        return False
    try:
        rtsys.initialize(loop.targetctx)
        loop.add_overload(loop._cache._load_overload(signature, loop.targetctx))
    except Exception:
        return False
    loop.disable_compile()
    return True


def _store(name: str, source: str) -> Path:
    """Write the module unless it is there."""
    path = cache_folder() / f"{name}.py"
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            temporary = Path(folder, path.name)
            temporary.write_text(source, encoding="utf-8")
            os.utime(temporary, (0, 0))  # numba checks the time, and racing processes must agree
            temporary.replace(path)
    return path


def _define(program: Program, name: str, path: Path | None) -> Any:
    """Run our own generated text. The file only tells numba where to keep the machine code."""
    module = ModuleType(name)
    vars(module).update(program.functions, CACHE=path is not None)
    sys.modules[name] = module  # numba imports it by name when it loads an entry
    exec(compile(program.source, str(path or f"<{name}>"), "exec"), vars(module))
    return module.loop


def _forget(name: str, folder: Path) -> None:
    with contextlib.suppress(OSError):
        for file in folder.glob(f"{name}.*.nb[ic]"):
            file.unlink()
