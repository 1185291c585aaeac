"""`Emulation`, the record of what ran under `emulate_cuda`, and the warning for one finding."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tilewright.core.text_layout import plural
from tilewright.triton.sanitizer.findings import Finding


class SanitizerWarning(RuntimeWarning):
    """A finding of the sanitizer. Its text starts with the finding's code in brackets."""

    __module__ = "tilewright"


@dataclass(repr=False)
class Emulation:
    """What has run under `emulate_cuda` so far. Print it for a summary."""

    kernels: Counter[str] = field(default_factory=Counter)
    """The number of launches of each kernel, by its module and name."""
    findings: list[Finding] = field(default_factory=list)
    """The first finding of each code at each source line.

    Each has the fields `code`, `source`, `message`, `programs` and `address`.
    """
    configs_not_run: int = 0
    """The autotune configs that never ran, because another was chosen."""
    saved: int = 0
    """The launches that were saved as case folders."""
    notices: list[str] = field(default_factory=list)
    """Sentences on anything else that the user should know, without repeats."""

    @property
    def launches(self) -> int:
        """The number of launches."""
        return self.kernels.total()

    def __str__(self) -> str:
        ran = f"{plural(self.launches, 'launch', 'es')} of {plural(len(self.kernels), 'kernel')}"
        lines = [f"{ran} ran on the CPU, with {plural(len(self.findings), 'finding')}."]
        lines += map(str, self.findings)
        if self.configs_not_run:
            lines.append(
                f"Autotuners have {plural(self.configs_not_run, 'more config')} that did not run. "
                "To run and compare them, set the option config to all."
            )
        if self.saved:
            lines.append(f"Saved {plural(self.saved, 'distinct launch', 'es')}.")
        return "\n".join([*lines, *self.notices])

    __repr__ = __str__


def add_finding(emulation: Emulation, finding: Finding) -> Finding:
    """Record a finding unless one like it is known, and return the recorded one."""
    for known in emulation.findings:
        if (known.code, known.source) == (finding.code, finding.source):
            return known
    emulation.findings.append(finding)
    return finding


def add_notice(emulation: Emulation, notice: str) -> None:
    if notice not in emulation.notices:
        emulation.notices.append(notice)


def to_plain_data(emulation: Emulation) -> dict[str, Any]:
    """Return the record in a form that a pytest-xdist worker can send."""
    findings = list(map(tuple, emulation.findings))
    return vars(emulation) | {"kernels": dict(emulation.kernels), "findings": findings}


def merge_plain_data(emulation: Emulation, data: dict[str, Any]) -> None:
    """Add the record of another process, as `to_plain_data` returned it."""
    emulation.kernels.update(data["kernels"])
    emulation.configs_not_run += data["configs_not_run"]
    emulation.saved += data["saved"]
    for fields in data["findings"]:
        add_finding(emulation, Finding(*fields))
    for notice in data["notices"]:
        add_notice(emulation, notice)
