"""Formats a problem's rows as a Kernel Tuner cache, as T4 results or as an Optuna study."""

import itertools
import json
import math
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tilewright.core.validation_gate import MICROSECONDS, is_time
from tilewright.datasets.errors import InputError, missing_extra, warn
from tilewright.tuners.rows import ROW_ID, ExportProblem, ExportRows, sorted_values

METADATA_KEY = "tilewright.export"
"""The key under which an export records its own metadata."""
FORMAT_VERSION = 1
_NO_OVERHEADS = {"compile_time": 0, "verification_time": 0, "benchmark_time": 0}
_INVALID = {"time": "InvalidConfig", "__error__": "InvalidConfig"}
_MAX_CACHE_ENTRIES = 200_000
"""A cache is completed with an entry for every combination of values only up to this size."""


def export_metadata(rows: ExportRows) -> dict[str, Any]:
    return {"version": FORMAT_VERSION, **rows.metadata, "validated": rows.stored.validated}


def _milliseconds(rows: ExportRows, value: float) -> float:
    if not is_time(rows.unit):
        raise InputError(f"this format holds times, and {rows.value_column} has no unit of time")
    return value * MICROSECONDS[rows.unit] / 1e3


def _values_by_field(rows: ExportRows, problem: ExportProblem) -> dict[str, list[Any]]:
    """Return the sorted values that each tiling field takes in the problem's rows."""
    return {name: sorted_values({row[name] for row in problem.rows}) for name in rows.tiling_fields}


def _cache_entries(
    rows: ExportRows, problem: ExportProblem, values: dict[str, list[Any]]
) -> dict[str, Any]:
    """Return an entry for each row, and an invalid one for each other combination of the values.

    Kernel Tuner's simulation mode stops at the first combination that a cache lacks.
    """
    entries = {}
    for row in problem.rows:
        if row["value"] is None:
            result = _INVALID | {"status": row["status"]}
        else:
            result = {"time": _milliseconds(rows, row["value"])}
        entries[tuple(row[name] for name in values)] = {ROW_ID: row[ROW_ID], **result}

    combinations = math.prod(map(len, values.values()))
    if combinations <= _MAX_CACHE_ENTRIES:
        for tiling in itertools.product(*values.values()):
            entries.setdefault(tiling, _INVALID | {"status": "not_exported"})
    elif combinations > len(entries):
        warn(
            f"Problem {problem.id} has {combinations:,} combinations of values, over the limit of "
            f"{_MAX_CACHE_ENTRIES:,} for a complete cache. Replay it with tune_cache."
        )
    return {
        ",".join(map(str, tiling)): dict(zip(values, tiling, strict=True)) | _NO_OVERHEADS | entry
        for tiling, entry in entries.items()
    }


def kernel_tuner_json(rows: ExportRows, problem: ExportProblem) -> str:
    """Return the text of a cache file that Kernel Tuner can replay, or append to."""
    values = _values_by_field(rows, problem)
    model = rows.stored.model
    device = problem.metadata.get("chip") or rows.stored.chip
    sizes = [
        problem.metadata.get(name) for name in model.required if name not in model.tiling_fields
    ]
    document = {
        METADATA_KEY: export_metadata(rows) | {"unit": "ms", "problem": problem.metadata},
        "device_name": device if rows.measured_column else f"{device} (predicted by tilewright)",
        "kernel_name": model.name,
        "problem_size": [size for size in sizes if isinstance(size, int)][:3],
        "tune_params_keys": rows.tiling_fields,
        "tune_params": values,
        "objective": "time",
        "cache": _cache_entries(rows, problem, values),
    }
    # To append, Kernel Tuner cuts three characters off the file, and expects to be inside `cache`.
    return json.dumps(document).removesuffix("}") + "\n}"


def t4_json(rows: ExportRows, problem: ExportProblem) -> str:
    """Return T4 results, in which a prediction is named `predicted_time` and has no `runtimes`."""
    name = "time" if rows.measured_column else "predicted_time"
    results = []
    for row in problem.rows:
        times = [] if row["value"] is None else [_milliseconds(rows, row["value"])]
        results.append(
            {
                "configuration": {field: row[field] for field in rows.tiling_fields},
                "times": {"runtimes": times} if rows.measured_column else {},
                "invalidity": "correct" if times else "constraints",
                "correctness": 1 if times else 0,
                "objectives": [name],
                "measurements": [{"name": name, "value": time, "unit": "ms"} for time in times],
                ROW_ID: row[ROW_ID],
                "status": row["status"],
            }
        )
    metadata = export_metadata(rows) | {"unit": "ms", "problem": problem.metadata}
    return json.dumps({METADATA_KEY: metadata, "schema_version": "1.0.0", "results": results})


def write_studies(rows: ExportRows, problems: Iterable[ExportProblem], path: Path) -> None:
    """Write a study for each problem to one SQLite file. An illegal row is a failed trial."""
    # Optuna takes a URL, in which characters such as `?` and `%` of the user's path have a meaning.
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder) / "studies.db"
        _fill_database(rows, problems, database)
        shutil.copyfile(database, path)


def _fill_database(rows: ExportRows, problems: Iterable[ExportProblem], path: Path) -> None:
    try:
        import optuna
        from sqlalchemy import event
    except ImportError:
        raise missing_extra("--to optuna", "optuna") from None
    storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
    # The file is staged, so no commit needs to wait for the disk. Disposing of the open connections
    # makes the listener apply to all that follow.
    event.listen(storage.engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = OFF"))
    storage.engine.dispose()
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        for problem in problems:
            name = f"{rows.stored.model.name}-{problem.id}"
            study = optuna.create_study(storage=storage, study_name=name, direction="minimize")
            metadata = {"problem": problem.metadata, "choices": rows.choices}
            study.set_user_attr(METADATA_KEY, export_metadata(rows) | metadata)
            distributions: Any = {
                field: optuna.distributions.CategoricalDistribution(values)
                for field, values in rows.choices.items()
            }
            states = optuna.trial.TrialState
            study.add_trials(
                optuna.trial.create_trial(
                    state=states.FAIL if row["value"] is None else states.COMPLETE,
                    params={field: row[field] for field in rows.tiling_fields},
                    distributions=distributions,
                    value=row["value"],
                    user_attrs={ROW_ID: row[ROW_ID], "status": row["status"]},
                )
                for row in problem.rows
            )
    finally:
        optuna.logging.set_verbosity(verbosity)
        storage.remove_session()
        storage.engine.dispose()
