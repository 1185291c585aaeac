"""`tw.golden.load`, which picks the front end for a file, a case folder or a dict.

Each front end is imported only when a program needs it, to keep start-up fast.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilewright.cases.case_file import read_case_file
from tilewright.cases.program import Program, refuse_options
from tilewright.core.yaml_tree import from_python, read_document
from tilewright.datasets.errors import InputError, reading
from tilewright.datasets.text import require_file, user_path

_PROGRAM_FILES = ("matmul.yaml", "program.py", "kernel.ttir")
"""The names that the program of a case folder may have. Any other .ttir file is accepted too."""


def load(source: str | os.PathLike[str] | Mapping[str, Any], **options: Any) -> Program:
    """Read a program. Its file is read as data: nothing in it is imported or executed.

    Args:
        source: A case folder, a matmul contract (a .yaml file or a dict), PyPTO source (.py) or
            Triton IR (.ttir).
        **options: `entry` names the function to run, if the file has several. `sizes` is a dict
            that sets a contract's sizes, or a program's constants, free names and scalars. It can
            also give the shape of a tensor that has none, as in `{"x": "fp16[ROWS, 64]"}`.

    Returns:
        A `Program`, whose `run` and `golden` methods compute its outputs.

    Raises:
        InputError: The source cannot be read, or an option does not apply to this kind of program.
    """
    if isinstance(source, Mapping):
        return _load_contract(source, **options)

    path = _find_program(user_path(source))
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml", ".json"):
        program = _load_contract(path, **options)
    elif suffix == ".py":
        program = _load_pypto(path, **options)
    elif suffix in (".ttir", ".mlir"):
        program = _load_ttir(path, **options)
    else:
        raise InputError(
            f"{path}: a program must be a matmul contract (.yaml), PyPTO source (.py) "
            "or Triton IR (.ttir)"
        )
    program.inputs_path = _case_file(path, "inputs.npz")
    return program


def _find_program(path: Path) -> Path:
    """Return the program of a case folder, or the path itself if it is a file."""
    with reading(path):
        if not path.is_dir():
            require_file(path)
            return path
        programs = [path / name for name in _PROGRAM_FILES if (path / name).exists()]
        if not programs:
            programs = sorted(path.glob("*.ttir"))
    if len(programs) != 1:
        raise InputError(
            f"{path}: the folder holds {len(programs)} programs, but a case folder must hold "
            f"exactly one of {', '.join(_PROGRAM_FILES)}"
        )
    return programs[0]


def _case_file(program: Path, name: str) -> Path | None:
    """Return the file of this name in the program's case folder, if both exist."""
    is_in_case_folder = program.name in _PROGRAM_FILES or program.suffix == ".ttir"
    path = program.with_name(name)
    return path if is_in_case_folder and path.exists() else None


def _load_contract(
    source: Path | Mapping[str, Any], /, sizes: Mapping[str, Any] | None = None, **others: Any
) -> Program:
    from tilewright.matmul.contract import SIZES
    from tilewright.matmul.program import MatmulProgram
    from tilewright.matmul.reading import open_fields, read_contract

    refuse_options(others, "a matmul contract")
    size_fields = from_python(sizes or {}, "sizes").fields(SIZES)
    return MatmulProgram(read_contract(open_fields(source) | size_fields))


def _load_pypto(
    path: Path, /, entry: str | None = None, sizes: Mapping[str, Any] | None = None, **others: Any
) -> Program:
    from tilewright.pypto.program import PyptoProgram
    from tilewright.pypto.source import SourceFile

    refuse_options(others, "a PyPTO program")
    case = read_case_file(_case_file(path, "case.json"))
    return PyptoProgram(SourceFile(read_document(path), str(path), path), case, entry, sizes or {})


def _load_ttir(
    path: Path, /, entry: str | None = None, sizes: Mapping[str, Any] | None = None, **others: Any
) -> Program:
    from tilewright.triton.program import TritonProgram
    from tilewright.triton.syntax import MAX_BYTES

    refuse_options(others, "loading TTIR")
    case = read_case_file(_case_file(path, "case.json"))
    return TritonProgram(read_document(path, MAX_BYTES), str(path), case, entry, sizes or {})
