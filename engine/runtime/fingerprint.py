"""A digest of all that numba compiles into a formula.

numba's own cache only notices an edit to the file that holds the outermost function. This follows
the formula's calls and constants through every file. It reads the loaded code rather than the
files, so an edit made after import cannot store old code under a new name.
"""

import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np

from tilewright.kernels import jit

_LIBRARIES = {"numba", "numpy", *sys.stdlib_module_names}


def source_digest(*files: Path) -> str:
    """For code that a digest of the formulas cannot follow, such as a code generator."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


_LOWERING = source_digest(Path(jit.__file__).with_name("lowering.py"))


def fingerprint(*roots: object) -> str:
    digest = hashlib.sha256(f"{sys.version} {np.__version__} {_LOWERING} {jit.OPTIONS}".encode())
    seen: set[object] = set()
    for root in roots:
        for fact in _facts(root, (), seen):
            digest.update(fact.encode() + b"\0")
    return digest.hexdigest()


def _facts(value: object, names: tuple[str, ...], seen: set[object]) -> Iterator[str]:
    """`names` are those that the code in hand uses, which may be attributes of `value`."""
    value = getattr(value, "py_func", value)
    if isinstance(value, FunctionType | ModuleType | type):
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        yield value.__name__
        key = value if isinstance(value, FunctionType) else (value, names)
        if str(module).partition(".")[0] in _LIBRARIES or key in seen:
            return
        seen.add(key)
        if isinstance(value, FunctionType):
            yield from _function_facts(value, seen)
            return
        for name in ("_fields", "_field_defaults", *names):
            if name in vars(value):
                yield from _facts(getattr(value, name), names, seen)
    elif isinstance(value, CodeType):
        yield repr((value.co_code, value.co_names, value.co_varnames))
        yield from _facts(value.co_consts, names, seen)
    elif isinstance(value, np.ndarray):
        yield repr((value.dtype, value.shape, value.tobytes()))
    elif isinstance(value, tuple | list):
        yield repr((len(value), getattr(value, "_fields", None)))
        for item in value:
            yield from _facts(item, names, seen)
    elif isinstance(value, frozenset):
        yield repr(sorted(map(repr, value)))
    else:  # an address differs in every process, so it must stay out
        yield repr(value).partition(" at 0x")[0]


def _function_facts(function: FunctionType, seen: set[object]) -> Iterator[str]:
    names = tuple(_names(function.__code__))
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    defaults = [function.__defaults__, sorted((function.__kwdefaults__ or {}).items())]
    yield from _facts([function.__code__, defaults, cells, used], names, seen)
    yield from _facts(jit.DEFINITIONS.get(function), names, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
