"""The statuses of a model. A row's *status* is the number of the first rule that it breaks."""

from collections.abc import Iterator, Mapping

OK = 0
"""The status of a row that breaks no rule."""


class StatusTable(Mapping[str, str]):
    """A mapping from each status's name to its description, which numbers the statuses from 1.

    Add the statuses in the order in which the formula checks them. When no tiling of a problem is
    legal, the search reports the candidate with the highest status as the nearest miss.

    Args:
        first: Statuses to start the table with, such as those that several models share.
    """

    def __init__(self, first: Mapping[str, str] | None = None) -> None:
        self._descriptions = dict(first or {})

    def add(self, name: str, description: str) -> int:
        """Add a status to the end of the table.

        Args:
            name: The label in the `status` column. A rule on a single input is usually named after
                that input.
            description: The text that follows the name in listings and errors, such as "must be at
                least 1". A search's `rejections` column leaves out anything after a semicolon.

        Returns:
            The number that the formula returns for this status.

        Raises:
            ValueError: The table already has a status of this name.
        """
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
