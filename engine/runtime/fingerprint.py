"""Computes a formula's *fingerprint*: a hash of everything that numba would compile into it.

numba's own cache only notices an edit to the file that holds the outermost function. A fingerprint
follows the formula's calls and constants through every file. It reads the loaded code rather than
the files, so a file that is edited after its import cannot get old code stored under a new name.
"""

import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np

from tilewright.kernels import jit

_LIBRARIES = {"numba", "numpy", *sys.stdlib_module_names}
"""The packages whose functions and classes are hashed by name alone."""


def source_digest(*files: Path) -> str:
    """Return a hash of source files that a fingerprint cannot reach, such as a code generator."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


_LOWERING_DIGEST = source_digest(Path(jit.__file__).with_name("lowering.py"))


def fingerprint(*roots: object) -> str:
    """Return a hash of these functions, and of all the code and constants that they reach."""
    return _digest(f"{sys.version} {np.__version__} {_LOWERING_DIGEST} {jit.OPTIONS}", roots)


def code_digest(*roots: object) -> str:
    """Return a short fingerprint that leaves out the compiler, and so suits another machine."""
    return _digest("", roots)[:12]


def _digest(toolchain: str, roots: tuple[object, ...]) -> str:
    digest = hashlib.sha256(toolchain.encode())
    visited: set[object] = set()
    for root in roots:
        for description in _describe(root, (), visited):
            digest.update(description.encode() + b"\0")
    return digest.hexdigest()


def _describe(value: object, used_names: tuple[str, ...], visited: set[object]) -> Iterator[str]:
    """Yield texts that together identify a value, and that are the same in every process.

    `used_names` are the names in the function that refers to the value. If the value is a module
    or a class, only its attributes with those names can matter.
    """
    value = getattr(value, "py_func", value)  # A numba dispatcher stands for its function.
    if isinstance(value, FunctionType):
        yield from _describe_function(value, visited)
    elif isinstance(value, ModuleType | type):
        yield from _describe_namespace(value, used_names, visited)
    elif isinstance(value, CodeType):
        yield repr((value.co_code, value.co_names, value.co_varnames))
        yield from _describe(value.co_consts, used_names, visited)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape, value.tobytes()))
    elif isinstance(value, tuple | list):
        yield repr((len(value), getattr(value, "_fields", None)))
        for item in value:
            yield from _describe(item, used_names, visited)
    elif isinstance(value, frozenset):
        yield repr(sorted(map(repr, value)))
    else:
        yield repr(value).partition(" at 0x")[0]  # An address would differ in every process.


def _describe_function(function: FunctionType, visited: set[object]) -> Iterator[str]:
    yield function.__name__
    if _is_library(function.__module__) or function in visited:
        return
    visited.add(function)

    names = tuple(_names_in(function.__code__))
    defaults = [function.__defaults__, sorted((function.__kwdefaults__ or {}).items())]
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    used_globals = [function.__globals__[name] for name in names if name in function.__globals__]
    yield from _describe([function.__code__, defaults, closure, used_globals], names, visited)
    # Compiled code may run another body than the one that Python callers get.
    yield from _describe(jit.DEFINITIONS.get(function), names, visited)


def _describe_namespace(
    namespace: ModuleType | type, used_names: tuple[str, ...], visited: set[object]
) -> Iterator[str]:
    yield namespace.__name__
    module = namespace.__name__ if isinstance(namespace, ModuleType) else namespace.__module__
    if _is_library(module) or (namespace, used_names) in visited:
        return
    visited.add((namespace, used_names))

    for name in ("_fields", "_field_defaults", *used_names):
        if name in vars(namespace):
            yield from _describe(getattr(namespace, name), used_names, visited)


def _is_library(module_name: str | None) -> bool:
    return str(module_name).partition(".")[0] in _LIBRARIES


def _names_in(code: CodeType) -> Iterator[str]:
    """Yield the names of globals and attributes in a code object and in those nested in it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
