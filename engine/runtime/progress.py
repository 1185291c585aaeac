"""Draws a progress bar on standard error, if that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]
"""A function that any thread may call with the number of steps that it has just finished."""


@contextmanager
def progress_bar(title: str, total: int, done: int, enabled: bool) -> Iterator[Advance]:
    """Yield the function that advances a bar of `total` steps, of which `done` are finished."""
    is_drawn = enabled and sys.stderr and sys.stderr.isatty()
    if not is_drawn:
        yield lambda steps: None
        return

    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total, completed=done)
        yield lambda steps: bar.advance(task, steps)
