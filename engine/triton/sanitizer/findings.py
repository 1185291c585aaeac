"""The record of one fault that the sanitizer has found, and the codes of all its checks."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tilewright.core.text_layout import printable
from tilewright.datasets.errors import InputError, unknown

CODES = {
    "race": "Two program instances access one address in no fixed order, and one changes it.",
    "collision": "Two lanes of one store write different values to one address.",
    "barrier": "A warp loads what another warp of its program stored, with no barrier between.",
    "undefined": "An output depends on a value that Triton leaves undefined.",
    "overflow": "An int32 offset wraps, and the access does not reach the address that it meant.",
    "hint": "`tl.multiple_of`, `tl.max_contiguous`, `tl.max_constancy` or `tl.assume` is false.",
    "launch": "The launch breaks a limit or an alignment that CUDA or Triton enforces.",
    "config": "An autotuner's configs give different results, or one of them fails.",
}
OUT_OF_BOUNDS = "bounds"
"""Ignoring this makes a load that is out of bounds give an undefined value, and not an error."""
_ALL = "all"
_SOURCE = re.compile(r"(?P<file>.*?):(?P<line>\d{1,9})(:\d+)?", re.DOTALL)

ProgramId = tuple[int, ...]


class Finding(NamedTuple):
    """One fault that the sanitizer has found in a launch."""

    code: str
    """The short name of the check, such as "race"."""
    source: str
    """The `file:line:column` in the kernel's source."""
    message: str
    """What happened, in words that include the next two fields."""
    programs: tuple[ProgramId, ...] = ()
    """The ids of the program instances that took part."""
    address: str | None = None
    """The element of memory, as in "offset 20 of x", if the fault concerns one."""

    @property
    def file_and_line(self) -> tuple[str, int]:
        match = _SOURCE.fullmatch(self.source)
        return (match["file"], int(match["line"])) if match else (self.source, 0)

    def __str__(self) -> str:
        return printable(f"[{self.code}] {self.source}: {self.message}")


def parse_codes(codes: str | Iterable[str]) -> tuple[str, ...]:
    """Return the codes that a user lists, with commas or as a sequence. "all" is every code."""
    text = codes if isinstance(codes, str) else ",".join(map(str, codes))
    names = set(text.lower().replace(",", " ").split())
    valid = [*CODES, OUT_OF_BOUNDS]
    for name in sorted(names - {*valid, _ALL}):
        raise InputError(f"ignore: {unknown('code', name, [*valid, _ALL])}")
    return tuple(code for code in valid if code in names or (_ALL in names and code in CODES))
