"""Reads *settings*, which are command-line words of the form NAME=VALUE."""

import re
from collections.abc import Callable, Sequence

from tilewright.datasets.errors import InputError, quote
from tilewright.datasets.text import canonical_name

_SPACE_BEFORE_A_NAME = re.compile(r"\s+(?=[\w.-]+\s*=)")


def read_settings(
    words: Sequence[str], normalise_name: Callable[[str], str] = canonical_name
) -> dict[str, str]:
    """Return the text of each value, by its normalised name.

    A shell splits `src=[64, 1]` and `q = 5` at their spaces, so the words are joined again and then
    split only where a new name starts.
    """
    if not words:
        return {}
    settings = {}
    for setting in _SPACE_BEFORE_A_NAME.split(" ".join(words)):
        spelling, equals, value = setting.partition("=")
        if not equals or not value.strip():
            raise InputError(f"{quote(setting)} is not of the form NAME=VALUE")
        name = normalise_name(spelling)
        if name in settings:
            raise InputError(f"{quote(spelling)} is given twice")
        settings[name] = value.strip()
    return settings


def read_fixed(options: Sequence[str]) -> dict[str, str]:
    """Return the settings of every `--fix`, each of which may hold several with commas between."""
    return read_settings([word for option in options for word in option.split(",")])
