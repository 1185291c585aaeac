"""Generates the loops that search a model's tilings.

The *candidates* of a row are all combinations of the axes' values, numbered with the last axis
varying fastest. A *segment* is a range of those numbers for one row, and the unit of a search's
work. Its results go to a *slot* of the buffer `best`, which `kernels/ranking.py` describes. For two
axes, the search for the best candidates looks like this:

    for segment in range(first_segment, len(segments)):
        row, start, stop, slot, problem = segments[segment]
        arg_q_len = cell(words, places, 1, row)
        for position_1 in range(first_1, axis_1.size):
            candidate_1 = candidate_0 + position_1 * stride_1
            if candidate_1 >= stop:
                break
            arg_tile_q = axis_value(words, axis_1, default_steps_1, position_1)
            if limit_exceeded_0(arg_tile_q):                     # See `pruning`.
                continue
            arg_queries = derive_queries(arg_q_len, arg_tile_q)  # See `nest_writer`.
            for position_2 in range(first_2, axis_2.size):
                ...
                result = formula(arg_queries, arg_tile_k)
                if result[0]:
                    continue
                if real_key(result[1]) <= threshold:
                    threshold = keep_top(best, slot, problem, (real_key(result[1]), ...))

The source for a GPU gives each thread its own segments, and has no screen.
"""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from tilewright.cost.codegen.nest_writer import NestLayout, NestWriter
from tilewright.cost.codegen.pruning import PruningRules, PruningWriter
from tilewright.kernels import ranking, steps
from tilewright.kernels.arithmetic import quotient
from tilewright.runtime.loop_source import LoopSource
from tilewright.runtime.machine_code import Effort

ITERATION_BUDGET = 1 << 20
"""A CPU loop returns between two segments once it has run this many iterations, so that its caller
can report progress and handle Ctrl-C."""

# These are the columns of the matrix `segments`.
ROW = 0
START = 1
STOP = 2
SLOT = 3
PROBLEM = 4


class Visit(Enum):
    """What a search does with each candidate. The value names the loop in messages."""

    TOP = "search"
    """Keep the best legal candidates of each problem."""
    FRONT = "Pareto search"
    """Keep the legal candidates on the Pareto front of footprint and objective."""
    TALLY = "count of rejections"
    """Count the candidates with each status, and keep the one that passes the most checks."""
    LEGAL = "list of legal tilings"
    """Count the legal candidates, and store the axes' values for those that the caller requests."""
    EVERY = "list of tilings"
    """Do the same for all candidates, legal or not."""


@dataclass(frozen=True)
class Nest(NestLayout):
    """Everything that the source of a search depends on."""

    visit: Visit = Visit.TOP
    skips: bool = True
    """Whether to skip the candidates that a limit or a lower bound rules out."""
    on_gpu: bool = False
    effort: Effort = Effort.FULL

    @cached_property
    def ranking_columns(self) -> list[str]:
        """The inputs and results that rank a candidate, with the most significant first."""
        model = self.model
        if self.visit is Visit.TALLY:
            return ["status", *model.tiling_fields]
        if model.tilings is None:
            return [model.objective]
        columns = [model.objective, *model.tilings.ties, *model.tiling_fields]
        if self.visit is Visit.FRONT and model.tilings.footprint:
            return [model.tilings.footprint, *columns]
        return columns

    @cached_property
    def unranked_axes(self) -> list[str]:
        """The axes that do not rank a candidate, whose values an entry must hold as well."""
        return [name for name in self.axes if name not in self.ranking_columns]

    @property
    def entry_columns(self) -> list[str]:
        """The columns of an entry, which is what the loop stores for one candidate.

        The names for the row and the candidate's number start with a space, so that they cannot
        clash with a column of the model.
        """
        if self.visit in (Visit.LEGAL, Visit.EVERY):
            return list(self.axes)
        return [*self.ranking_columns, " row", " number", *self.unranked_axes]

    @property
    def pruning_rules(self) -> PruningRules:
        """The model's limits and lower bounds, as far as this kind of search may use them."""
        tilings = self.model.tilings
        if tilings is None or self.visit in (Visit.TALLY, Visit.EVERY):
            return PruningRules()
        footprint_bound = tilings.footprint_floor if self.visit is Visit.FRONT else None
        can_use_bounds = self.visit is Visit.TOP or footprint_bound is not None
        if not (self.skips and can_use_bounds):
            return PruningRules(limits=tilings.limits)
        return PruningRules(
            limits=tilings.limits,
            lower_bounds=tilings.floors,
            screen=None if self.on_gpu else tilings.screen,  # A GPU's threads are its lanes.
            footprint_bound=footprint_bound,
        )

    @property
    def is_screened(self) -> bool:
        return self.pruning_rules.screen is not None


def search_program(nest: Nest) -> LoopSource:
    """Return the source of a search that starts at the segment `first_segment`.

    On the CPU, the loop returns the number of the segment at which the next call should start.
    """
    code = NestWriter(nest)
    writer = _SegmentWriter(code, nest)
    label = f"{nest.model.name} {nest.visit.value}"
    buffer_arrays = ["entries", "slot_starts", "slot_counts", "thresholds"]
    parameters = ["first_segment", "top", "segments", *nest.array_names, *buffer_arrays]
    parameters += ["status_counts" if nest.visit is Visit.TALLY else "requests", "fault"]

    code.emit(f"best = {code.call_kernel(ranking.TopKBuffer, *buffer_arrays, 'top')}")
    code.emit("iterations = 0")
    if nest.on_gpu:
        own_segments = "range(first_segment + cuda.grid(1), len(segments), cuda.gridsize(1))"
        with code.block(f"for segment in {own_segments}"):
            writer.emit_segment()
        return code.gpu_source(f"{label} for the GPU", parameters)

    with code.block("for segment in range(first_segment, len(segments))"):
        code.emit_if(f"iterations > {ITERATION_BUDGET}", "return segment")
        writer.emit_segment()
    code.emit("return len(segments)")
    return code.cpu_source(label, [*parameters, "lanes"], nest.effort)


class _SegmentWriter:
    """A writer of the nested loops that run through one segment.

    `candidate_N` is the number of the first candidate under the current positions of the first N
    axes, and `stride_N` is the number of candidates under each position of the Nth axis.
    """

    def __init__(self, code: NestWriter, nest: Nest) -> None:
        self._code = code
        self._nest = nest
        rules = nest.pruning_rules
        self._pruning = PruningWriter(code, rules, nest.skips)

        default_axes = [code.default_axes[name] for name in nest.axes if name in code.default_axes]
        self._model_functions = [*default_axes, *rules.functions]
        if nest.visit is not Visit.EVERY:
            self._model_functions.append(nest.model.formula)

    def emit_segment(self) -> None:
        code = self._code
        columns = {"row": ROW, "start": START, "stop": STOP, "slot": SLOT, "problem": PROBLEM}
        for name, column in columns.items():
            code.emit(f"{name} = segments[segment, {column}]")
        code.emit("threshold = thresholds[problem]")
        code.emit("candidate_0 = 0")
        code.emit("listed = 0")
        code.emit("next_request = slot_starts[slot]")

        code.emit_axis_ranges()
        innermost = len(self._nest.axes)
        code.emit(f"stride_{innermost} = 1")
        for depth in range(innermost, 1, -1):
            code.emit(f"stride_{depth - 1} = stride_{depth} * axis_{depth}.size")
        self._emit_body(depth=0)

    def _emit_body(self, depth: int) -> None:
        """Emit the statements at this depth, which end with the next loop or with the visit."""
        self._code.emit("iterations += 1")
        self._pruning.emit_tests(depth)
        self._code.hoist(self._model_functions, depth)
        if depth < len(self._nest.axes):
            self._emit_loop(depth + 1)
        elif self._nest.visit in (Visit.LEGAL, Visit.EVERY):
            self._emit_listing()
        else:
            self._emit_ranking(f"candidate_{depth}")

    def _emit_loop(self, depth: int) -> None:
        """Emit the loop whose body is at this depth, clipped to the segment's range."""
        code = self._code
        name = self._nest.axes[depth - 1]
        if name in code.default_axes:
            code.emit(f"default_steps_{depth} = {code.call_default_axis(name)}")

        outer = f"candidate_{depth - 1}"
        first_position = code.call_kernel(quotient, f"start - {outer}", f"stride_{depth}")
        code.emit(f"first_{depth} = {first_position} if start > {outer} else 0")
        with self._pruning.axis_loop(depth):
            code.emit(f"candidate_{depth} = {outer} + position_{depth} * stride_{depth}")
            code.emit_if(f"candidate_{depth} >= stop", "break")
            code.emit_axis_value(depth)
            self._emit_body(depth)

    def _emit_formula(self) -> None:
        # The type check is a builtin that only numba's CPU target is given.
        self._code.emit_formula(checks_types=not self._nest.on_gpu)

    def _emit_listing(self) -> None:
        """Count the candidate, and store it for each of the slot's `requests` that asks for it.

        The requests are rising numbers that count the listed candidates of the segment from 0.
        """
        code = self._code
        if self._nest.visit is Visit.LEGAL:
            self._emit_formula()
            code.emit_if(code.result_field("status"), "continue")

        entry = _tuple_of([f"int64(word_{name})" for name in self._nest.axes])
        is_requested = "next_request < slot_starts[slot + 1] and requests[next_request] == listed"
        with code.block(f"while {is_requested}"):
            if self._nest.axes:
                code.emit(code.call_kernel(ranking.put, "entries", "next_request", entry))
            code.emit("next_request += 1")
        code.emit("listed += 1")
        code.emit("slot_counts[slot] = listed")

    def _emit_ranking(self, candidate: str) -> None:
        """Cost the candidate, and offer its entry to the buffer `best`."""
        code = self._code
        nest = self._nest
        status = code.result_field("status")
        self._emit_formula()
        if nest.visit is Visit.TALLY:
            statuses_with_ok = len(nest.model.statuses) + 1
            code.emit(f"status_counts[slot * {statuses_with_ok} + {status}] += 1")
        else:
            code.emit_if(status, "continue")

        keys = [code.sort_key(name) for name in nest.ranking_columns]
        unranked_words = [f"word_{name}" for name in nest.unranked_axes]
        entry = _tuple_of([*keys, "row", candidate, *unranked_words])
        if nest.visit is Visit.FRONT:
            code.emit(code.call_kernel(ranking.keep_front, "best", "slot", entry))
        else:
            offer = code.call_kernel(ranking.keep_top, "best", "slot", "problem", entry)
            code.emit_if(f"{keys[0]} <= threshold", f"threshold = {offer}")


def _tuple_of(expressions: list[str]) -> str:
    return "(" + "".join(f"{expression}, " for expression in expressions) + ")"


def survey_program(layout: NestLayout) -> LoopSource:
    """Return the source of a loop that describes each row's default space, without searching it.

    The loop fills a row of the matrix `out` for each row of its input. The first column holds the
    status that rules out every tiling, or 0. Each axis then has three columns: its number of
    values, the baseline's value for it, and whether that is one of the axis's values.
    """
    code = NestWriter(layout)
    tilings = layout.model.tilings
    assert tilings is not None

    with code.block("for row in range(len(out))"):
        if tilings.refusal:
            code.hoist([tilings.refusal], depth=0)
            code.emit(f"refusal = {code.call_model('problem_refusal', tilings.refusal)}")
        if tilings.baseline:
            code.hoist([tilings.baseline], depth=0)
            code.emit(f"baseline = {code.call_model('baseline_tiling', tilings.baseline)}")
        code.emit(f"out[row, 0] = {'refusal' if tilings.refusal else 0}")

        column = 1
        for depth, (name, default_axis) in enumerate(tilings.axes.items()):
            code.hoist([default_axis], depth)
            code.emit(f"default_steps = {code.call_default_axis(name)}")
            word = f"int64(baseline[{depth}])" if tilings.baseline else "default_steps.first"
            code.emit(f"word = {word}")
            # The values of the next axis may depend on this one's.
            code.emit(f"arg_{name} = {code.decode_word(name, 'word')}")
            is_on_axis = code.call_kernel(steps.holds, "default_steps", "word")
            for value in ("default_steps.size", "word", is_on_axis):
                code.emit(f"out[row, {column}] = {value}")
                column += 1

    label = f"{layout.model.name} baseline"
    return code.cpu_source(label, [*layout.array_names, "out"], Effort.LEAST)
