"""The errors and warnings about a program: those of a static check, and those of a run."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilewright.core.text_layout import plural, printable
from tilewright.datasets.errors import InputError, warn
from tilewright.ir.ops import Location, Op

_JSON_VERSION = 1
_MAX_PRINTED_WARNINGS = 20


class RuleViolation(Exception):
    """An op breaks a rule of the language.

    The front end that catches this knows the source line, and turns it into a `Diagnostic`.
    """

    def __init__(self, rule: str, message: str, fix: str = "") -> None:
        super().__init__(message)
        self.rule = rule
        self.message = message
        self.fix = fix


class ProgramFailure(InputError):
    """A program failed one of its own assertions, or accessed memory outside its buffers.

    A command that meets this exits with status 1.
    """

    __module__ = "tilewright.golden"
    exit_status = 1


class Diagnostic(NamedTuple):
    """One error or warning from checking a program."""

    file: str
    line: int
    column: int
    level: str
    """Either "error" or "warning"."""
    rule: str
    """The short name of the rule that is broken, such as "shape"."""
    message: str
    fix: str = ""
    """Advice on how to correct the program, if there is any."""

    @property
    def headline(self) -> str:
        """The diagnostic on one line, without the fix."""
        return printable(f"{self.file}:{self.line}: {self.level} [{self.rule}] {self.message}")

    def __str__(self) -> str:
        if not self.fix:
            return self.headline
        return f"{self.headline}\n  fix: {printable(self.fix)}"


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """The result of checking a program. It is true if there are no errors.

    Print it for a report, or read its `errors` and `warnings`.
    """

    diagnostics: Sequence[Diagnostic]

    @staticmethod
    def of(diagnostics: Iterable[Diagnostic]) -> "Diagnostics":
        """Sort diagnostics by location, keeping only the first for each rule at each location.

        A line in a loop would otherwise be reported once for every iteration.
        """
        first: dict[Diagnostic, Diagnostic] = {}
        for diagnostic in diagnostics:
            first.setdefault(diagnostic._replace(message="", fix=""), diagnostic)
        return Diagnostics(sorted(first.values()))

    @property
    def errors(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.level == "error"]

    @property
    def warnings(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.level == "warning"]

    def __bool__(self) -> bool:
        return not self.errors

    def to_json(self) -> str:
        """Return the numbers of errors and warnings, and every diagnostic, as a JSON object."""
        report = {
            "version": _JSON_VERSION,
            "errors": len(self.errors),
            "warnings": len(self.warnings),
            "diagnostics": [diagnostic._asdict() for diagnostic in self.diagnostics],
        }
        return json.dumps(report, indent=2)

    def __str__(self) -> str:
        counts = f"{plural(len(self.errors), 'error')}, {plural(len(self.warnings), 'warning')}"
        return "\n".join([*map(str, self.diagnostics), counts])

    __repr__ = __str__


class WarningLog:
    """The warnings of one run. Those of one kind at one location are merged into one."""

    def __init__(self, file: str) -> None:
        self.file = file
        self._texts: dict[tuple[Location, str], str] = {}
        self._element_counts: Counter[tuple[Location, str]] = Counter()

    def location_text(self, op: Op) -> str:
        """Return the file and line of an op, as a message starts with them."""
        return f"{self.file}:{op.location}"

    def row_name(self, index: list[int]) -> str:
        """Name a row for a message, from its index into all but the last axis of a value."""
        coordinates = index[1:] or [0]  # The leading axis is not part of the value's type.
        return f"row {', '.join(map(str, coordinates))}"

    def add(self, op: Op, kind: str, text: str, count: int) -> None:
        """Record a warning about `count` elements (0 if uncounted). A repeat adds to the count."""
        key = (op.location, kind)
        self._texts.setdefault(
            key, f"{self.location_text(op)}: warning [{kind}] {op.spelling}: {text}"
        )
        self._element_counts[key] += count

    def discard(self, op: Op, kind: str) -> None:
        """Forget the warning of one kind about an op, if there is one."""
        self._texts.pop((op.location, kind), None)
        del self._element_counts[op.location, kind]

    def flush(self) -> list[str]:
        """Show the user the first few warnings, empty the log, and return all of them."""
        if not self._texts:
            return []
        warnings = [
            f"{text} ({plural(count, 'element')})" if (count := self._element_counts[key]) else text
            for key, text in self._texts.items()
        ]
        self._texts.clear()
        self._element_counts.clear()

        for text in warnings[:_MAX_PRINTED_WARNINGS]:
            warn(printable(text))
        hidden = len(warnings) - _MAX_PRINTED_WARNINGS
        if hidden > 0:
            warn(f"The run gave {plural(hidden, 'more warning')} besides those above.")
        return warnings
