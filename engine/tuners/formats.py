"""One problem as Kernel Tuner's cache, as T4 results, and as an Optuna study."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tilewright.core.validation_gate import MICROSECONDS, is_time
from tilewright.datasets.errors import InputError, missing_extra
from tilewright.tuners.rows import ROW_ID, ExportProblem, ExportRows

MARK, FORMAT_VERSION = "tilewright.export", 1
_NO_OVERHEADS = {"compile_time": 0, "verification_time": 0, "benchmark_time": 0}


def record(rows: ExportRows) -> dict[str, Any]:
    return {"version": FORMAT_VERSION, **rows.about, "validated": rows.stored.manifest.validated}


def _milliseconds(rows: ExportRows, value: float) -> float:
    if not is_time(rows.unit):
        raise InputError(f"this format holds times, and {rows.value} has no unit of time")
    return value * MICROSECONDS[rows.unit] / 1e3


def _fields(rows: ExportRows, problem: ExportProblem) -> dict[str, list[Any]]:
    """The values that each tiling field takes."""
    values = {name: {row[name] for row in problem.rows} for name in rows.tiling}
    return {name: sorted(found, key=lambda v: (v is None, v)) for name, found in values.items()}


def kernel_tuner(rows: ExportRows, problem: ExportProblem) -> str:
    """Kernel Tuner repairs a file that does not end in three braces, so `cache` comes last."""
    cache = {}
    for row in problem.rows:
        entry = {name: row[name] for name in rows.tiling} | {ROW_ID: row[ROW_ID]} | _NO_OVERHEADS
        if row["value"] is None:
            entry |= {
                "time": "InvalidConfig",
                "__error__": "InvalidConfig",
                "status": row["status"],
            }
        else:
            entry["time"] = _milliseconds(rows, row["value"])
        cache[",".join(str(row[name]) for name in rows.tiling)] = entry
    model, device = rows.stored.model, problem.about.get("chip") or rows.stored.chip
    sizes = [problem.about.get(name) for name in model.required if name not in model.tiling_fields]
    document = {
        MARK: record(rows) | {"unit": "ms", "problem": problem.about},
        "device_name": device if rows.measured else f"{device} (predicted by tilewright)",
        "kernel_name": model.name,
        "problem_size": [size for size in sizes if isinstance(size, int)][:3],
        "tune_params_keys": rows.tiling,
        "tune_params": _fields(rows, problem),
        "objective": "time",
        "cache": cache,
    }
    return json.dumps(document)


def t4(rows: ExportRows, problem: ExportProblem) -> str:
    """A prediction is named `predicted_time`, and has no `runtimes`."""
    name, results = "time" if rows.measured else "predicted_time", []
    for row in problem.rows:
        times = [] if row["value"] is None else [_milliseconds(rows, row["value"])]
        results.append(
            {
                "configuration": {field: row[field] for field in rows.tiling},
                "times": {"runtimes": times} if rows.measured else {},
                "invalidity": "correct" if times else "constraints",
                "correctness": len(times),
                "objectives": [name],
                "measurements": [{"name": name, "value": time, "unit": "ms"} for time in times],
                ROW_ID: row[ROW_ID],
                "status": row["status"],
            }
        )
    about = record(rows) | {"unit": "ms", "problem": problem.about}
    return json.dumps({MARK: about, "schema_version": "1.0.0", "results": results})


def write_studies(rows: ExportRows, problems: Iterable[ExportProblem], path: Path) -> None:
    """A study for each problem, in one SQLite file. An illegal row is a failed trial."""
    try:
        import optuna
        from sqlalchemy import event
    except ImportError:
        raise missing_extra("--to optuna", "optuna") from None
    storage = optuna.storages.RDBStorage(f"sqlite:///{path}")
    event.listen(storage.engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = OFF"))
    storage.engine.dispose()  # the file is staged, so no commit needs to wait for the disk
    states, verbosity = optuna.trial.TrialState, optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        for problem in problems:
            name = f"{rows.stored.model.name}-{problem.id}"
            study = optuna.create_study(storage=storage, study_name=name, direction="minimize")
            study.set_user_attr(MARK, record(rows) | {"problem": problem.about})
            choices = _fields(rows, problem).items()
            spaces: Any = {n: optuna.distributions.CategoricalDistribution(v) for n, v in choices}
            study.add_trials(
                optuna.trial.create_trial(
                    state=states.FAIL if row["value"] is None else states.COMPLETE,
                    params={field: row[field] for field in rows.tiling},
                    distributions=spaces,
                    value=row["value"],
                    user_attrs={ROW_ID: row[ROW_ID], "status": row["status"]},
                )
                for row in problem.rows
            )
    finally:
        optuna.logging.set_verbosity(verbosity)
        storage.remove_session()
        storage.engine.dispose()
