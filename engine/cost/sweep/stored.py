"""A finished dataset, with the model that wrote it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from tilewright.datasets.errors import InputError, first_line, unknown
from tilewright.datasets.manifest import DAMAGE, Manifest
from tilewright.datasets.survey import Survey, complete
from tilewright.datasets.text import PathLike, canonical_name
from tilewright.models.declaration import RANK, Model
from tilewright.models.registry import find_model


@contextmanager
def reading_rows(path: object) -> Iterator[None]:
    """A part whose footer is sound may still be damaged."""
    try:
        yield
    except (*DAMAGE, pl.exceptions.ComputeError, pl.exceptions.PanicException) as error:
        raise InputError(
            f"{path}: cannot be read, and may be damaged: {first_line(error)}"
        ) from None


@dataclass(frozen=True)
class StoredDataset:
    survey: Survey
    manifest: Manifest
    model: Model
    schema: pl.Schema

    @staticmethod
    def open(path: PathLike) -> "StoredDataset":
        found = complete(path)
        assert found.manifest
        with reading_rows(path):
            model, schema = find_model(found.manifest.model), found.scan().collect_schema()
        if not found.rows or "status" not in schema:
            raise InputError(f"{path}: the dataset has no rows of results")
        if model.objective not in schema:
            raise InputError(f"{path}: the sweep left out {model.objective}, which this needs")
        return StoredDataset(found, found.manifest, model, schema)

    @cached_property
    def given(self) -> list[str]:
        """The columns before the results."""
        names = self.schema.names()
        is_ranking = "best" in self.manifest.spec
        return [n for n in names[: names.index("status")] if not (is_ranking and n == RANK)]

    @cached_property
    def axes(self) -> list[str]:
        """The columns of a spec's axes and problems."""
        return [name for axis in self.manifest.spec.get("axes", ()) for name in axis["columns"]]

    @property
    def chip(self) -> str:
        return str(self.manifest.chips["default"]["name"])

    def column(self, typed: str, flag: str) -> str:
        for name in (typed, *self.schema):
            if name in self.schema and canonical_name(name) == canonical_name(typed):
                return name
        raise InputError(f"{flag}: {unknown('column', typed, self.schema.names())}")

    def measured(self, typed: str) -> str:
        """A column of the user's own numbers."""
        name = self.column(typed, "--time-column")
        if name not in self.given:
            own = f"{name}_input"
            hint = f"; your own column of that name is stored as {own}" * (own in self.given)
            raise InputError(f"--time-column: {name} is a prediction{hint}")
        if not self.schema[name].is_numeric():
            raise InputError(f"--time-column: {name} holds {self.schema[name]}, not numbers")
        return name
