"""Generates a model's scalar loop, which costs one row at a time and makes every check.

The loop visits *runs*: consecutive rows that share a chip, a dtype and any overridden parameters.
A *slot* is the number of a pair of chip and dtype, and indexes the tables of the chips' constants.
Parameters, and the stages that depend only on them, are hoisted out of the loop over a run's rows:

    def loop(fault, run_bounds, run_slots, in_size, in_rate, out_status, out_time):
        for run in range(len(run_slots)):
            start = uint64(run_bounds[run])
            stop = uint64(run_bounds[run + 1])
            arg_rate = in_rate[uint64(run_slots[run])]
            arg_prepared = derive_prepared(arg_rate)
            for row in range(start, stop):
                result = formula(in_size[row], arg_prepared)
                out_status[row] = result[0]
                if result[0]:
                    out_time[row] = 0
                    continue
                out_time[row] = result[1]

Indices are unsigned so that numba adds no test for negative ones. The compiler drops the work for
outputs that are not stored, and folds in whatever the signature fixes, such as a shape's rank.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from tilewright.cost.codegen.source import LoopWriter
from tilewright.kernels import jit
from tilewright.models.declaration import Model
from tilewright.runtime.loop_source import LoopSource
from tilewright.runtime.machine_code import Effort

_HARDWARE_PREFETCH_STREAMS = 8
"""A processor prefetches about this many streams by itself. Each output column is one stream."""
_MIN_PREFETCH_ROWS = 16
_ROWS_PER_CACHE_LINE = 8


class PassingMode(Enum):
    """How one of the model's arguments reaches the loop."""

    BY_ROW = auto()
    """An array with a value for each row."""
    BY_RUN = auto()
    """An array with a value for each run."""
    BY_SLOT = auto()
    """An array with a value for each slot."""
    RAGGED = auto()
    """Shapes of any rank, as an array of all their extents and an array of each row's offset."""
    EXTENTS = auto()
    """Shapes of one rank. Each extent is an array with a value for each row, or a literal."""
    CONSTANT = auto()
    """A literal in the source."""


_READ_PER_RUN = (PassingMode.BY_RUN, PassingMode.BY_SLOT)
_CONSTANT_WITHIN_RUN = (*_READ_PER_RUN, PassingMode.CONSTANT)


@dataclass(frozen=True)
class LoopArgument:
    """One of the model's arguments, and the arrays or literals from which the loop reads it."""

    name: str
    passed: PassingMode
    parts: tuple[str, ...]
    """Each is an identifier that stands for an array, or else the text of a literal."""


@dataclass(frozen=True)
class LoopSignature:
    """Everything that the source of a scalar loop depends on, apart from the model."""

    arguments: tuple[LoopArgument, ...]
    arrays: int
    """The number of input arrays. They are passed in the order in which `arguments` names them."""
    outputs: tuple[str, ...]
    """The outputs to store, in addition to the status."""


def scalar_program(model: Model, signature: LoopSignature, effort: Effort) -> LoopSource:
    """Return the source of the model's scalar loop for this signature."""
    code = LoopWriter(model)
    arrays = _name_arrays(signature)
    inline = {}  # These arguments are read where they are used, and have no variable.

    with code.block("for run in range(len(run_slots))"):
        code.emit("start = uint64(run_bounds[run])")
        code.emit("stop = uint64(run_bounds[run + 1])")
        for argument in signature.arguments:
            value = _read_argument(code, argument, arrays)
            if argument.passed in _READ_PER_RUN:
                code.emit(f"arg_{argument.name} = {value}")
            else:
                inline[argument.name] = value

        run_stages, row_stages = _split_stages(model, signature)
        for name in run_stages:
            code.emit_stage(name, inline)

        with code.block("for row in range(start, stop)"):
            if effort is Effort.FULL:
                _emit_prefetches(code, signature.outputs)
            for name in row_stages:
                code.emit_stage(name, inline)
            code.emit_formula(inline)
            _emit_stores(code, signature.outputs)

    outputs = [f"out_{name}" for name in ("status", *signature.outputs)]
    parameters = ["fault", "run_bounds", "run_slots", *arrays.values(), *outputs]
    return code.cpu_source(f"{model.name} kernel", parameters, effort)


def _name_arrays(signature: LoopSignature) -> dict[str, str]:
    """Return each input array's name in the source, after the first argument that reads it."""
    names: dict[str, str] = {}
    for argument in signature.arguments:
        if argument.passed is PassingMode.CONSTANT:
            continue
        if argument.passed is PassingMode.EXTENTS:
            prefixes = [f"extent{axis}" for axis in range(len(argument.parts))]
        elif argument.passed is PassingMode.RAGGED:
            prefixes = ["extents", "offsets"]
        else:
            prefixes = ["in"]
        for prefix, part in zip(prefixes, argument.parts, strict=True):
            if part.isidentifier():
                names.setdefault(part, f"{prefix}_{argument.name}")
    assert len(names) == signature.arrays
    return names


def _read_argument(code: LoopWriter, argument: LoopArgument, arrays: Mapping[str, str]) -> str:
    """Return the expression for an argument's value in the current run and row."""
    parts = argument.parts
    match argument.passed:
        case PassingMode.BY_ROW:
            return f"{arrays[parts[0]]}[row]"
        case PassingMode.BY_RUN:
            return f"{arrays[parts[0]]}[run]"
        case PassingMode.BY_SLOT:
            return f"{arrays[parts[0]]}[uint64(run_slots[run])]"
        case PassingMode.RAGGED:
            values, offsets = (arrays[part] for part in parts)
            bounds = (f"{offsets}[row]", f"{offsets}[row + uint64(1)]")
            return code.call_kernel(jit.window, values, *bounds)
        case PassingMode.EXTENTS:
            extents = [
                f"{arrays[part]}[row]" if part in arrays else f"int64({part})" for part in parts
            ]
            return f"({', '.join(extents)},)"
        case PassingMode.CONSTANT:
            return parts[0]


def _split_stages(model: Model, signature: LoopSignature) -> tuple[list[str], list[str]]:
    """Return the stages that can be computed once for each run, and those needed for each row."""
    row_arguments = {
        argument.name
        for argument in signature.arguments
        if argument.passed not in _CONSTANT_WITHIN_RUN
    }
    run_stages = []
    row_stages = []
    for name in model.formula_needs:
        if name not in model.stages:
            continue
        if row_arguments.isdisjoint(model.needs([model.stages[name]])):
            run_stages.append(name)
        else:
            row_stages.append(name)
    return run_stages, row_stages


def _emit_prefetches(code: LoopWriter, outputs: tuple[str, ...]) -> None:
    """Prefetch the output columns, if there are too many for the processor to do it by itself."""
    if len(outputs) <= _HARDWARE_PREFETCH_STREAMS:
        return
    for position, name in enumerate(outputs):
        # The distances differ, so that the columns do not all reach a new cache line in one row.
        distance = _MIN_PREFETCH_ROWS + position % _ROWS_PER_CACHE_LINE
        code.emit(code.call_kernel(jit.prefetch, f"out_{name}", f"int64(row) + {distance}"))


def _emit_stores(code: LoopWriter, outputs: tuple[str, ...]) -> None:
    status = code.result_field("status")
    code.emit(f"out_status[row] = {status}")

    # A refused row has its own stores, so that the usual path does not carry its zeros along.
    with code.block(f"if {status}"):
        for name in outputs:
            _emit_refused_store(code, name)
        code.emit("continue")

    for name in outputs:
        code.emit_code_check(name)
        code.emit(f"out_{name}[row] = {code.result_field(name)}")


def _emit_refused_store(code: LoopWriter, name: str) -> None:
    """Store an output of a refused row. It is zero unless some refusals leave the output valid."""
    despite = code.model.results[name].despite
    if not despite:
        code.emit(f"out_{name}[row] = 0")
        return
    statuses = enumerate(code.model.statuses, start=1)
    valid_statuses = tuple(number for number, status in statuses if status in despite)
    if valid_statuses and code.needs_code_check(name):
        with code.block(f"if {code.result_field('status')} in {valid_statuses}"):
            code.emit_code_check(name)
    code.emit(f"out_{name}[row] = {code.result_field(name)}")
