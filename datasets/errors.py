"""The errors that users can cause, and the words that they share."""

import difflib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[list[str] | None] = ContextVar("listener", default=None)


def warn(text: str) -> None:
    """Tell the user something that is not an error. By default it goes to standard error."""
    if (notices := _listener.get()) is None:
        logging.getLogger("tilewright").warning(text)
    else:
        notices.append(text)


@contextmanager
def capture_warnings() -> Iterator[list[str]]:
    """Keep this thread's notices from the user, in a list."""
    notices: list[str] = []
    token = _listener.set(notices)
    try:
        yield notices
    finally:
        _listener.reset(token)


class InputError(ValueError):
    """A file, value or request that cannot be used. The message says which, and why."""

    __module__ = "tilewright"
    exit_status = 2


class OutputError(InputError):
    """The result could not be stored: a full disk, say. The input itself is sound."""


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(f"{feature} needs the {extra} extra: pip install 'tilewright[{extra}]'")


def quote(value: object) -> str:
    """A user's value, quoted, on one line and short enough for a message."""
    text = repr(value)
    return text if len(text) <= 70 else f"{text[:60]}...{text[-1]}"


def nearest(name: str, options: Iterable[str], likeness: float = 0.0) -> str | None:
    lowered = {option.lower(): option for option in options}
    matches = difflib.get_close_matches(name[:100].lower(), lowered, n=1, cutoff=likeness)
    return lowered[matches[0]] if matches else None


def unknown(what: str, name: str, options: Iterable[str]) -> str:
    """The message for a misspelt name, with the nearest valid one."""
    options = list(options)
    message = f"unknown {what} {quote(name)}"
    if not options:
        return message
    choices = f" (valid: {', '.join(options)})" if 1 < len(options) <= 12 else ""
    return f"{message}; did you mean {nearest(name, options)!r}?{choices}"


def first_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Report a file that the system cannot read as the user's error."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot read: {first_line(error)}") from None


@contextmanager
def writing(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: cannot write: {first_line(error)}") from None
