"""Finding the program that a path stands for."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilewright.cases.case_file import read_case
from tilewright.cases.program import Program, refuse_options
from tilewright.core.yaml_tree import from_python, read_document
from tilewright.datasets.errors import InputError, reading
from tilewright.datasets.text import require_file, user_path

PROGRAM_FILES = ("matmul.yaml", "program.py", "kernel.ttir")


def program_path(source: str | os.PathLike[str]) -> Path:
    path = user_path(source)
    with reading(path):
        if not path.is_dir():
            require_file(path)
            return path
        found = [path / name for name in PROGRAM_FILES if (path / name).exists()]
        found = found or sorted(path.glob("*.ttir"))
    if len(found) != 1:
        raise InputError(f"{path}: a case folder holds exactly one of {', '.join(PROGRAM_FILES)}")
    return found[0]


def beside(path: Path, name: str) -> Path | None:
    """A file of the case folder, if the program is in one."""
    is_case = path.name in PROGRAM_FILES or path.suffix == ".ttir"
    return path.with_name(name) if is_case and path.with_name(name).exists() else None


def load(source: str | os.PathLike[str] | Mapping[str, Any], **options: Any) -> Program:
    """A program to `run`, or to make a `golden` of. Nothing in its file is imported or executed.

    `source` is a case folder, a matmul contract (`.yaml`, or a dict), PyPTO source (`.py`) or
    Triton IR (`.ttir`). `entry` names the function to run, where a file has several. `sizes` is a
    dict that sets a contract's sizes, a PyPTO program's constants, free names and scalars, or the
    shape of a bare tensor, as in `{"x": "fp16[ROWS, 64]"}`.
    """
    if isinstance(source, Mapping):
        return _contract(source, options)
    path = program_path(source)
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml", ".json"):
        program = _contract(path, options)
    elif suffix == ".py":
        program = _pypto(path, **options)
    elif suffix in (".ttir", ".mlir"):
        program = _ttir(path, **options)
    else:
        raise InputError(f"{path}: a program is a .yaml contract, PyPTO's .py or Triton's .ttir")
    program.inputs_path = beside(path, "inputs.npz")
    return program


def _contract(source: Path | Mapping[str, Any], options: Mapping[str, Any]) -> Program:
    from tilewright.matmul.contract import SIZES
    from tilewright.matmul.program import Matmul
    from tilewright.matmul.reading import open_fields, read_contract

    refuse_options({name: None for name in options if name != "sizes"}, "a matmul contract")
    sizes = from_python(options.get("sizes", {}), "sizes").fields(SIZES)
    return Matmul(read_contract(open_fields(source) | sizes))


def _pypto(
    path: Path, entry: str | None = None, sizes: Mapping[str, Any] | None = None, **others: Any
) -> Program:
    from tilewright.pypto.program import Pypto
    from tilewright.pypto.source import SourceFile

    refuse_options(others, "a PyPTO program")
    case = read_case(beside(path, "case.json"))
    return Pypto(SourceFile(read_document(path), str(path)), case, entry, sizes or {})


def _ttir(
    path: Path, entry: str | None = None, sizes: Mapping[str, Any] | None = None, **others: Any
) -> Program:
    from tilewright.triton.program import Ttir
    from tilewright.triton.syntax import MAX_BYTES

    refuse_options(others, "loading TTIR")
    case = read_case(beside(path, "case.json"))
    return Ttir(read_document(path, MAX_BYTES), str(path), case, entry, sizes or {})
