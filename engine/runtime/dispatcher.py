"""Compiles a loop into a numba dispatcher, whose machine code numba keeps in the cache folder.

Each loop gets a module of its own for each signature, because processes that race to fill numba's
cache can corrupt it only if one module holds two signatures.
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
from tilewright.runtime.machine_code import host_identity


def load_dispatcher(loop: LoopSource, signature: Signature) -> Any:
    """Return the loop's dispatcher for this signature, compiling it unless it is in the cache."""
    toolchain = f"{host_identity()} numba {numba.__version__}"
    module_name = cache.entry_name(f"{loop.identity(signature)} {toolchain}")
    try:
        path = _write_source_file(module_name, loop.source)
        dispatcher = loop.define(module_name, path, cache=True, nogil=True)
    except (OSError, RuntimeError):
        # RuntimeError means that there is no home folder, or that numba found nowhere to write.
        cache.warn_unwritable()
        path = None
        dispatcher = _define_uncached(loop, module_name)

    if not hasattr(dispatcher, "compile"):  # The CUDA simulator runs the source as plain Python.
        return dispatcher
    if _load_without_compiler(dispatcher, signature):
        for index_file in Path(dispatcher.stats.cache_path).glob(f"{module_name}.*.nbi"):
            cache.mark_used(index_file)
        return dispatcher

    try:
        compile_loop(dispatcher, signature, loop)
    except (numba.core.errors.NumbaError, InputError):
        raise
    except Exception:  # A damaged cache entry can raise anything, and a full disk raises OSError.
        if path is None:
            raise
        _delete_cache_files(module_name, Path(dispatcher.stats.cache_path))
        if not dispatcher.signatures:
            dispatcher = _define_uncached(loop, module_name)
        compile_loop(dispatcher, signature, loop)
    dispatcher.disable_compile()
    return dispatcher


def _define_uncached(loop: LoopSource, module_name: str) -> Any:
    return loop.define(module_name, path=None, cache=False, nogil=True)


def _load_without_compiler(dispatcher: Any, signature: Signature) -> bool:
    """Load cached machine code into the dispatcher, and return whether that worked.

    This avoids starting numba's compiler, which takes 0.4 s. It relies on numba's internals, so
    after any failure the caller falls back on the public way to compile.
    """
    if type(dispatcher) is not numba.core.registry.CPUDispatcher:
        return False
    try:
        rtsys.initialize(dispatcher.targetctx)
        overload = dispatcher._cache._load_overload(numba_types(signature), dispatcher.targetctx)
        dispatcher.add_overload(overload)
    except Exception:
        return False
    dispatcher.disable_compile()
    return True


def _write_source_file(module_name: str, source: str) -> Path:
    """Store the source in the cache folder, and return its path.

    The file is never imported. Its location tells numba where to keep the machine code.
    """
    path = cache.cache_folder() / f"{module_name}.py"
    if not path.exists():
        cache.write_entry(path.name, source.encode())
    return path


def _delete_cache_files(module_name: str, folder: Path) -> None:
    """Delete numba's index (.nbi) and machine code (.nbc) for one module."""
    with contextlib.suppress(OSError):
        for file in folder.glob(f"{module_name}.*.nb[ic]"):
            file.unlink()
