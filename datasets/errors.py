"""The errors that a user can cause, notices, and helpers that word their messages."""

import difflib
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_MAX_QUOTED_CHARACTERS = 70
_TRUNCATED_CHARACTERS = 60
_MAX_COMPARED_CHARACTERS = 100
_MAX_LISTED_OPTIONS = 12
_ACCESS_DENIED = re.compile(r"ACCESS_DENIED|PERMISSION_DENIED|(status|Code:) 403\b")
"""How pyarrow reports that S3, Google Cloud Storage or Azure has answered 403."""
_MAX_REASON_CHARACTERS = 200

_captured_notices: ContextVar[list[str] | None] = ContextVar("captured_notices", default=None)


class InputError(ValueError):
    """A file, value or request that tilewright cannot use.

    The message is one line that names the input and says what is wrong with it.
    """

    __module__ = "tilewright"  # Tracebacks then show the public name.
    exit_status = 2


class OutputError(InputError):
    """A failure to store the result of valid input, as on a full disk."""


def warn(text: str) -> None:
    """Give the user a notice. It goes to the `tilewright` logger unless it is being captured."""
    notices = _captured_notices.get()
    if notices is None:
        logging.getLogger("tilewright").warning(text)
    else:
        notices.append(text)


@contextmanager
def capture_warnings() -> Iterator[list[str]]:
    """Collect this thread's notices in a list instead of showing them."""
    notices: list[str] = []
    token = _captured_notices.set(notices)
    try:
        yield notices
    finally:
        _captured_notices.reset(token)


@contextmanager
def distinct_warnings() -> Iterator[None]:
    """Give each of the block's notices only once, when the block ends."""
    notices: list[str] = []
    try:
        with capture_warnings() as notices:
            yield
    finally:
        for text in dict.fromkeys(notices):
            warn(text)


def missing_extra(feature: str, extra: str) -> InputError:
    """Return the error for a feature whose optional dependencies are not installed."""
    return InputError(f"{feature} needs the {extra} extra: pip install 'tilewright[{extra}]'")


def quote(value: object) -> str:
    """Return a user's value in quotes, on one line and short enough for a message."""
    text = repr(value)
    if len(text) <= _MAX_QUOTED_CHARACTERS:
        return text
    return f"{text[:_TRUNCATED_CHARACTERS]}...{text[-1]}"


def nearest(name: str, options: Iterable[str], likeness: float = 0.0) -> str | None:
    """Return the option most like `name`, ignoring case, or None if none is similar enough.

    `likeness` is the minimum similarity, from 0 for nothing in common to 1 for equal names.
    """
    by_lower_case = {option.lower(): option for option in options}
    target = name[:_MAX_COMPARED_CHARACTERS].lower()
    matches = difflib.get_close_matches(target, by_lower_case, n=1, cutoff=likeness)
    return by_lower_case[matches[0]] if matches else None


def unknown(noun: str, name: str, options: Iterable[str]) -> str:
    """Return the message for a name that is not among `options`, suggesting the nearest one."""
    options = list(options)
    message = f"unknown {noun} {quote(name)}"
    if options:
        message += f"; did you mean {nearest(name, options)!r}?"
    if 1 < len(options) <= _MAX_LISTED_OPTIONS:
        message += f" (valid: {', '.join(options)})"
    return message


def first_line(error: BaseException) -> str:
    """Return the reason that an exception gives, as one short line."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, OSError) and _ACCESS_DENIED.search(str(error)):
        return "access denied; check the credentials and the permissions of the store"
    lines = str(error).strip().splitlines()
    return lines[0][:_MAX_REASON_CHARACTERS] if lines else type(error).__name__


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turn an `OSError` in the block into an `InputError` that names the file being read."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot read: {first_line(error)}") from None


@contextmanager
def writing(path: object) -> Iterator[None]:
    """Turn an `OSError` in the block into an `OutputError` that names the file being written."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: cannot write: {first_line(error)}") from None
