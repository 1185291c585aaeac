"""Words of the form NAME=VALUE."""

import re
from collections.abc import Callable, Sequence

from tilewright.datasets.errors import InputError, quote
from tilewright.datasets.text import canonical_name


def read_settings(
    words: Sequence[str], proper: Callable[[str], str] = canonical_name
) -> dict[str, str]:
    """The shell splits `src=[64, 1]` and `q = 5` at their spaces, and this joins them again."""
    pairs = re.split(r"\s+(?=[\w-]+\s*=)", " ".join(words)) if words else []
    settings = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or not value.strip():
            raise InputError(f"{quote(pair)} is not of the form NAME=VALUE")
        if proper(name) in settings:
            raise InputError(f"{quote(name)} is given twice")
        settings[proper(name)] = value.strip()
    return settings
