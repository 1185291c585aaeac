"""What `check` reports, and what a run has to say."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilewright.core.text_layout import plural, printable
from tilewright.datasets.errors import InputError, warn
from tilewright.ir.ops import Op

JSON_VERSION = 1
_MOST_NOTICES = 20


class RuleViolation(Exception):
    """A rule that an operation breaks. Whoever catches it knows the line."""

    def __init__(self, rule: str, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.rule, self.message, self.fix = rule, message, fix


class ProgramFailure(InputError):
    """The program's own assertion failed, or it left its buffers. Commands exit with 1."""

    __module__ = "tilewright.golden"
    exit_status = 1


class Diagnostic(NamedTuple):
    file: str
    line: int
    column: int
    level: str
    rule: str
    message: str
    fix: str = ""

    @property
    def headline(self) -> str:
        return printable(f"{self.file}:{self.line}: {self.level} [{self.rule}] {self.message}")

    def __str__(self) -> str:
        return self.headline + f"\n  fix: {printable(self.fix)}" * bool(self.fix)


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """True if there is no error. Print it, or read `errors` and `warnings`."""

    diagnostics: Sequence[Diagnostic]

    @staticmethod
    def of(found: Iterable[Diagnostic]) -> "Diagnostics":
        """Each fault once, however often its line runs, in the order of the file."""
        first: dict[tuple[Any, ...], Diagnostic] = {}
        for each in found:
            first.setdefault(each[:5], each)
        return Diagnostics(sorted(first.values()))

    @property
    def errors(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.level == "error"]

    @property
    def warnings(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.level == "warning"]

    def __bool__(self) -> bool:
        return not self.errors

    def to_json(self) -> str:
        counts = {"errors": len(self.errors), "warnings": len(self.warnings)}
        listed = [each._asdict() for each in self.diagnostics]
        return json.dumps({"version": JSON_VERSION, **counts, "diagnostics": listed}, indent=2)

    def __str__(self) -> str:
        counts = f"{plural(len(self.errors), 'error')}, {plural(len(self.warnings), 'warning')}"
        return "\n".join([*map(str, self.diagnostics), counts])

    __repr__ = __str__


class Log:
    """Notices of one run. Those of one kind at one operation are counted, and given once."""

    def __init__(self, file: str) -> None:
        self.file = file
        self._texts: dict[tuple[Any, ...], str] = {}
        self._counts: Counter[tuple[Any, ...]] = Counter()

    def place(self, op: Op) -> str:
        return f"{self.file}:{op.location}"

    def row_name(self, place: list[int]) -> str:
        """From an index into a running value, less its last axis."""
        return f"row {', '.join(map(str, place[1:] or [0]))}"

    def add(self, op: Op, kind: str, text: str, count: int) -> None:
        key = op.location, kind
        self._texts.setdefault(key, f"{self.place(op)}: warning [{kind}] {op.spelling}: {text}")
        self._counts[key] += count

    def flush(self) -> list[str]:
        if not self._texts:
            return []
        texts = [
            f"{text} ({plural(self._counts[key], 'element')})" for key, text in self._texts.items()
        ]
        self._texts, self._counts = {}, Counter()
        for text in texts[:_MOST_NOTICES]:
            warn(printable(text))
        if len(texts) > _MOST_NOTICES:
            warn(f"There are {len(texts) - _MOST_NOTICES:,} more such warnings.")
        return texts
