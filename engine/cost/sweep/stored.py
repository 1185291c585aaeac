"""Opens a finished dataset together with the model that wrote it, for reports and exports."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import polars as pl
import pyarrow as pa

from tilewright.core.kinds import MEASUREMENT
from tilewright.core.literals import BadValue
from tilewright.datasets.errors import InputError, first_line, quote, unknown
from tilewright.datasets.manifest import DAMAGE_ERRORS, Manifest
from tilewright.datasets.survey import Survey, survey_complete
from tilewright.datasets.text import PathLike, canonical_name
from tilewright.models.declaration import RANK, VALIDATED, Model
from tilewright.models.registry import find_model


@contextmanager
def reading_rows(path: object) -> Iterator[None]:
    """Turn a failure to decode rows into `InputError`. A sound footer does not rule damage out."""
    try:
        yield
    except (*DAMAGE_ERRORS, pl.exceptions.ComputeError, pl.exceptions.PanicException) as error:
        raise InputError(
            f"{path}: the dataset cannot be read, and may be damaged: {first_line(error)}"
        ) from None


@dataclass(frozen=True)
class StoredDataset:
    """A complete dataset that has at least one row and holds its model's objective."""

    survey: Survey
    manifest: Manifest
    model: Model
    schema: pl.Schema

    @staticmethod
    def open(path: PathLike) -> "StoredDataset":
        survey = survey_complete(path)
        assert survey.manifest
        with reading_rows(path):
            model = find_model(survey.manifest.model)
            schema = survey.scan().collect_schema()
        if not survey.rows or "status" not in schema:
            raise InputError(f"{path}: the dataset has no rows of results")
        if model.objective not in schema:
            raise InputError(
                f"{path}: the sweep left out {model.objective}, which is needed here; "
                "sweep again with it among the columns"
            )
        return StoredDataset(survey=survey, manifest=survey.manifest, model=model, schema=schema)

    @cached_property
    def given(self) -> list[str]:
        """The columns that the user gave or derived, which are those before `status`."""
        names = self.schema.names()
        given = names[: names.index("status")]
        is_ranking = "best" in self.manifest.spec
        return [name for name in given if name != RANK] if is_ranking else given

    @cached_property
    def axes(self) -> list[str]:
        """The columns of the spec's axes and problems. A sweep of a table has none."""
        return [name for axis in self.manifest.spec.get("axes", ()) for name in axis["columns"]]

    @cached_property
    def validated(self) -> bool:
        """Whether measurements back the costs of every row."""
        if not self.survey.totals.validated or VALIDATED not in self.schema:
            return self.survey.totals.validated
        with reading_rows(self.survey.path):  # A footer need not record this, so the rows decide.
            return bool(self.survey.scan().select(pl.col(VALIDATED).all()).collect().item())

    @property
    def chip(self) -> str:
        """The name of the default chip."""
        return str(self.manifest.chips["default"]["name"])

    def column(self, spelling: str, flag: str) -> str:
        """Return the column that the user means. `flag` names the option in any error."""
        if spelling in self.schema:
            return spelling
        for name in self.schema:
            if canonical_name(name) == canonical_name(spelling):
                return name
        raise InputError(f"{flag}: {unknown('column', spelling, self.schema.names())}")

    def measured(self, spelling: str) -> str:
        """Return the column that `--time-column` names. It must hold the user's own numbers."""
        name = self.column(spelling, "--time-column")
        if name not in self.given:
            message = f"--time-column: {name} is a prediction"
            if f"{name}_input" in self.given:
                message += f"; your own column of that name is stored as {name}_input"
            raise InputError(message)
        return name

    def with_times(self, rows: pl.LazyFrame, name: str) -> pl.LazyFrame:
        """Return some of the dataset's rows with a measured column as numbers, if it is text."""
        if self.schema[name].is_numeric():
            return rows
        column = pl.col(name).cast(pl.String)
        with reading_rows(self.survey.path):
            texts = rows.select(column.unique()).collect()
        times = self.measured_times(name, texts.to_arrow()[name]).to_pylist()
        return rows.with_columns(column.replace_strict(texts[name], times, return_dtype=pl.Float64))

    def measured_times(self, name: str, column: pa.ChunkedArray) -> pa.Array:
        """Read values of a measured column, which may be text, with a null for each failed run."""
        try:
            return MEASUREMENT.read(column.combine_chunks())
        except BadValue as error:
            raise InputError(f"--time-column: the column {quote(name)}: {error}") from None
