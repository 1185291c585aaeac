"""Keeps pandas from being imported by the commands, none of which uses it.

pyarrow imports pandas, if it can, when it first builds an array. That would add a third to the time
of a small sweep.
"""

import sys


class _PandasBlocker:
    """An import hook that makes pandas look as if it were not installed."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line does not use pandas", name=name)


def block_pandas() -> None:
    sys.meta_path.insert(0, _PandasBlocker())


def allow_pandas() -> None:
    """Undo `block_pandas`, for a command that runs a user's code."""
    sys.meta_path[:] = [hook for hook in sys.meta_path if not isinstance(hook, _PandasBlocker)]
