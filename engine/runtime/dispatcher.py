"""Compiling a loop into a numba dispatcher, whose machine code numba keeps in the cache folder.

Each loop has a module of its own there, for one signature. Two signatures in one module is the one
case in which processes that race to fill numba's cache can corrupt it.
"""

import contextlib
from pathlib import Path
from typing import Any

import numba
from numba.core.runtime import rtsys

from tilewright.datasets.errors import InputError
from tilewright.runtime import cache
from tilewright.runtime.compiling import compile_loop, numba_types
from tilewright.runtime.loop_source import LoopSource, Signature


def dispatcher(program: LoopSource, signature: Signature) -> Any:
    name = cache.entry_name(f"{program.identity(signature)} {numba.__version__}")
    try:
        path = _store(name, program.source)
        loop = program.define(name, path, cache=True, nogil=True)
    except (OSError, RuntimeError):  # RuntimeError: no home, or numba found nowhere to write
        cache.warn_of_no_cache()
        path, loop = None, program.define(name, None, cache=False, nogil=True)
    if not hasattr(loop, "compile"):  # the CUDA simulator runs the text as it is
        return loop
    if _loaded_quickly(loop, numba_types(signature)):
        return loop

    try:
        compile_loop(loop, signature, program.label)
    except (numba.core.errors.NumbaError, InputError):
        raise
    except Exception:  # a damaged entry can raise anything; a full disk raises OSError
        if path is None:
            raise
        _forget(name, Path(loop.stats.cache_path))
        loop = loop if loop.signatures else program.define(name, None, cache=False, nogil=True)
        compile_loop(loop, signature, program.label)
    loop.disable_compile()
    return loop


def _loaded_quickly(loop: Any, types: tuple[Any, ...]) -> bool:
    """Take a loop from the cache without starting numba's compiler, which takes 0.4 s.

    This reaches into numba, so on any failure the caller goes the usual way.
    """
    if type(loop) is not numba.core.registry.CPUDispatcher:
        return False
    try:
        rtsys.initialize(loop.targetctx)
        loop.add_overload(loop._cache._load_overload(types, loop.targetctx))
    except Exception:
        return False
    loop.disable_compile()
    return True


def _store(name: str, source: str) -> Path:
    """The file only tells numba where to keep the machine code. It is never imported."""
    path = cache.cache_folder() / f"{name}.py"
    return path if path.exists() else cache.write_entry(path.name, source.encode())


def _forget(name: str, folder: Path) -> None:
    with contextlib.suppress(OSError):
        for file in folder.glob(f"{name}.*.nb[ic]"):
            file.unlink()
