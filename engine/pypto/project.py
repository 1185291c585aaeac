"""Finds and parses the files that a PyPTO program imports. None of them is executed."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright.core.yaml_tree import read_document
from tilewright.datasets.errors import InputError
from tilewright.pypto.bindings import Imported

if TYPE_CHECKING:
    from tilewright.pypto.source import SourceFile

MAX_FILES = 200
_MAX_PARENTS = 6
"""A module is looked for beside the importing file, and in this many folders above that."""
_NEVER_READ = ("pypto", "torch", "math", "os", "sys", "dataclasses")

Parser = Callable[[str, str, Path, "Project"], "SourceFile"]


class Project:
    """The files of one program, each of which is parsed once.

    Attributes:
        files: Each file that has been parsed or is being parsed, by its real path.
        modules: The files that have been imported, by the dotted names under which they were.
    """

    def __init__(self, parse: Parser) -> None:
        self.files: dict[Path, SourceFile] = {}
        self.modules: dict[str, list[SourceFile]] = {}
        self._parse = parse
        self._time = 0
        self._found: dict[Imported, SourceFile | None] = {}
        self._failures: dict[Imported, InputError] = {}

    def tick(self) -> int:
        """Return the time of the next statement."""
        self._time += 1
        return self._time

    def preload(self, imported: Imported, is_member: bool) -> "SourceFile | None":
        """Do what `find` does. An error waits until something from the module is needed."""
        if is_member:
            self.preload(imported._replace(path=imported.path.rpartition(".")[0]), False)
        with contextlib.suppress(InputError):
            return self.find(imported)
        return None

    def find(self, module: Imported) -> "SourceFile | None":
        """Return the file of a module, or None if it is not one of the program's own."""
        if module not in self._found and module not in self._failures:
            try:
                self._found[module] = self._read(module)
            except InputError as error:
                self._failures[module] = error
        if module in self._failures:
            raise self._failures[module]
        return self._found[module]

    def _read(self, module: Imported) -> "SourceFile | None":
        path = _locate(module)
        if path is None:
            return None
        source = self.files.get(path.resolve())
        if source and not source.end_time:
            raise InputError(f"{module.importer.file}: importing {module.path} makes a cycle")
        if source is None:
            if len(self.files) >= MAX_FILES:
                raise InputError(f"{path}: a program may have at most {MAX_FILES} files")
            source = self._parse(read_document(path), str(path), path, self)
        if source not in self.modules.setdefault(module.path, []):
            self.modules[module.path].append(source)
        return source


def _locate(module: Imported) -> Path | None:
    """Return the path of a module. A case folder has each module under its whole dotted name."""
    importer = module.importer.path
    parts = module.path.split(".")
    if importer is None or not module.path or (parts[0] in _NEVER_READ and not module.level):
        return None
    levels = [module.level - 1] if module.level else range(_MAX_PARENTS + 1)
    candidates = [importer.with_name(f"{module.path}.py")]
    for level in levels:
        base = Path(os.path.normpath(importer.parent.joinpath(*[".."] * level, *parts)))
        candidates += [base.with_suffix(".py"), base / "__init__.py"]
    return next(filter(os.path.isfile, candidates), None)
