"""The statuses of a model: the rules that a row can break, and the number of each."""

from collections.abc import Iterator, Mapping

OK = 0
"""The status of a row that breaks no rule."""


class StatusTable(Mapping[str, str]):
    """Maps each status's name to its description, and numbers the statuses from 1.

    Add them in the order that the formula checks them. When no tiling of a problem is legal, the
    search takes the candidate with the highest status as the nearest miss.
    """

    def __init__(self, first: Mapping[str, str] | None = None) -> None:
        self._descriptions = dict(first or {})

    def add(self, name: str, description: str) -> int:
        """Add a status, and return the number that a formula returns for it."""
        if name in self._descriptions:
            raise ValueError(f"the status {name!r} is in the table already")
        self._descriptions[name] = description
        return len(self._descriptions)

    def __getitem__(self, name: str) -> str:
        return self._descriptions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._descriptions)

    def __len__(self) -> int:
        return len(self._descriptions)
