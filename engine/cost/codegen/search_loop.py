"""The source text of the loops that search a model's candidates.

A *segment* is a stretch of the candidates of one row. Nested loops, one for each axis, run through
it. Each stage, limit and floor of the model sits in the outermost loop that knows its arguments.
The CPU's and the GPU's texts differ only in the loop over segments.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

from tilewright.core.kinds import BOOLEAN, REAL, SHAPE
from tilewright.cost.codegen.source import (
    IMPORTS,
    cpu_program,
    functions_of,
    indented,
    label_check,
    result_field,
    type_check,
)
from tilewright.kernels import cells, ranking, steps
from tilewright.kernels.arithmetic import ABSENT, LARGEST, quotient
from tilewright.kernels.cells import SCREEN_LANES
from tilewright.models.declaration import Model, arguments_of
from tilewright.models.tilings import Limit
from tilewright.runtime.loop_source import CPU_DECORATOR, LoopSource
from tilewright.runtime.machine_code import Effort

ITERATION_BUDGET = 1 << 20
"""A call returns at the end of the segment in which it has gone round this many times."""
ROW, START, STOP, SLOT, PROBLEM = range(5)
"""The columns of the matrix of segments."""

_HELPERS: list[Callable[..., Any]] = [
    *(cells.cell, cells.as_real, cells.course, cells.given_value, cells.axis_value, quotient),
    *(ranking.TopKBuffer, ranking.real_key, ranking.put, steps.holds),
    *(
        ranking.keep_top,
        ranking.keep_front,
        ranking.is_beaten,
        ranking.front_limit,
        ranking.key_real,
        cells.fill_lanes,
    ),
]
_GPU_DECORATOR = [  # link-time optimisation would fuse multiplies and adds again
    "from numba import config, cuda",
    "@cuda.jit(cache=OPTIONS['cache'], **{} if config.ENABLE_CUDASIM else {'lto': False})",
]


class Visit(Enum):
    """What is done with each candidate."""

    TOP = "search"
    FRONT = "Pareto search"
    TALLY = "tally"
    """Count each status in `extra`, and keep the candidate that passes the most rules."""
    LEGAL = "list of legal tilings"
    """Count the legal candidates, and store those whose numbers `extra` lists."""
    EVERY = "list of tilings"


@dataclass(frozen=True)
class Nest:
    """All that the text of a search depends on."""

    model: Model
    axes: tuple[str, ...]
    tables: tuple[str, ...]
    """The parameters that are arrays."""
    visit: Visit = Visit.TOP
    skips: bool = True
    on_gpu: bool = False
    effort: Effort = Effort.FULL

    @cached_property
    def arguments(self) -> list[str]:
        """Those that are read once a segment."""
        return [name for name in self.model.arguments if name not in self.axes]

    @cached_property
    def shapes(self) -> list[str]:
        return [name for name in self.arguments if self.model.arguments[name].kind is SHAPE]

    @cached_property
    def cells(self) -> list[str]:
        """The columns in `words`, before each axis's `LoopRange`. A table's cell is its row."""
        return [name for name in self.arguments if name not in self.shapes]

    @cached_property
    def ranks_by(self) -> list[str]:
        """The first keys of an entry. Its row, its number and the `carried` axes follow."""
        model, tilings = self.model, self.model.tilings
        if self.visit is Visit.TALLY:
            return ["status", *model.tiling_fields]
        keys = [model.objective, *(tilings.ties if tilings else ()), *model.tiling_fields]
        is_front = self.visit is Visit.FRONT and tilings and tilings.footprint
        return [str(tilings and tilings.footprint), *keys] if is_front else keys

    @property
    def uses_bounds(self) -> bool:
        """Whether lower bounds on the objective can rule candidates out."""
        tilings = self.model.tilings
        has_footprint_floor = bool(tilings and tilings.footprint_floor)
        return self.skips and (
            self.visit is Visit.TOP or (self.visit is Visit.FRONT and has_footprint_floor)
        )

    @property
    def is_screened(self) -> bool:
        """A GPU has no screen, since its threads are its lanes."""
        tilings = self.model.tilings
        return self.uses_bounds and not self.on_gpu and bool(tilings and tilings.screen)

    @cached_property
    def carried(self) -> list[str]:
        return [name for name in self.axes if name not in self.ranks_by]

    @property
    def entry_columns(self) -> list[str]:
        if self.visit in (Visit.LEGAL, Visit.EVERY):
            return list(self.axes)
        return [*self.ranks_by, " row", " number", *self.carried]

    @property
    def array_names(self) -> list[str]:
        ragged = [f"{part}_{name}" for name in self.shapes for part in ("extents", "offsets")]
        return ["words", "places", *(f"table_{name}" for name in self.tables), *ragged]


class _LoopWriter:
    def __init__(self, nest: Nest) -> None:
        self.nest, self.model, self.tilings = nest, nest.model, nest.model.tilings
        self.functions = functions_of(nest.model) | {f.__name__: f for f in _HELPERS}
        self._known = set(nest.axes)

    def call(self, function: Callable[..., Any], given: Mapping[str, str] | None = None) -> str:
        """`given` has expressions that replace some of the usual arguments."""
        name = next((n for n, f in self.functions.items() if f is function), None)
        if name is None:
            self.functions[name := f"function_{len(self.functions)}"] = function
        arguments = ((given or {}).get(each, f"the_{each}") for each in arguments_of(function))
        return f"{name}({', '.join(arguments)})"

    def depth(self, names: Iterable[str]) -> int:
        """The number of loops around the first place where these are all known."""
        axes, stages = self.nest.axes, self.model.stages
        below = [*names, *self.model.needs(stages[name] for name in names if name in stages)]
        return max((axes.index(name) + 1 for name in below if name in axes), default=0)

    def define(self, functions: Iterable[Callable[..., Any]], depth: int) -> list[str]:
        """Read or derive what these functions still lack, as far as that is possible here."""
        lines = []
        for name in self.model.needs(functions):
            if name not in self._known and self.depth([name]) <= depth:
                self._known.add(name)
                stage = self.model.stages.get(name)
                lines.append(f"the_{name} = {self.call(stage) if stage else self._read(name)}")
        return lines

    def _read(self, name: str) -> str:
        if name in self.nest.shapes:
            return f"extents_{name}[offsets_{name}[row] : offsets_{name}[row + 1]]"
        word = f"cell(words, places, {self.nest.cells.index(name)}, row)"
        return f"table_{name}[{word}]" if name in self.nest.tables else self.typed(name, word)

    def typed(self, name: str, word: str) -> str:
        kind = self.model.arguments[name].kind
        return f"as_real({word})" if kind is REAL else f"{word} != 0" if kind is BOOLEAN else word

    def default_axis(self, name: str) -> Callable[..., Any] | None:
        return self.tilings.axes.get(name) if self.tilings else None


class _SearchWriter(_LoopWriter):
    def segment(self) -> list[str]:
        nest, count = self.nest, len(self.nest.axes)
        columns = {"row": ROW, "start": START, "stop": STOP, "slot": SLOT, "problem": PROBLEM}
        lines = [f"{name} = segments[s, {column}]" for name, column in columns.items()]
        lines += ["limit, at_0, seen, wanted = limits[problem], 0, 0, starts[slot]"]
        for i in range(1, count + 1):
            first = len(nest.cells) + len(cells.LoopRange._fields) * (i - 1)
            lines.append(f"course_{i} = course(words, places, {first}, row)")
        lines.append(f"stride_{count} = 1")
        lines += [f"stride_{i - 1} = stride_{i} * course_{i}.size" for i in range(count, 1, -1)]
        return [*lines, *self._level(0)]

    def _level(self, depth: int) -> list[str]:
        nest = self.nest
        lines = ["rounds += 1", *self._limit_tests(depth), *self._floor_tests(depth)]
        users = [*filter(None, map(self.default_axis, nest.axes)), *self._skipping_functions()]
        lines += self.define(users + [self.model.formula] * (nest.visit is not Visit.EVERY), depth)
        if depth == len(nest.axes):
            return lines + self._visit(f"at_{depth}")
        i, name = depth + 1, nest.axes[depth]
        value = f"given_value(words, course_{i}, position_{i})"
        if default := self.default_axis(name):
            lines.append(f"steps_{i} = {self.call(default)}")
            value = f"axis_value(words, course_{i}, steps_{i}, position_{i})"
        enter = [f"word_{name} = {value}", f"the_{name} = {self.typed(name, f'word_{name}')}"]
        body = [
            f"at_{i} = at_{depth} + position_{i} * stride_{i}",
            f"if at_{i} >= stop: break",
            *enter,
        ]
        lines.append(
            f"first_{i} = quotient(start - at_{depth}, stride_{i}) if start > at_{depth} else 0"
        )
        if i == len(nest.axes) and self._screen:
            return lines + self._screened_level(i, enter, body)
        loop = f"for position_{i} in range(first_{i}, course_{i}.size):"
        return [*lines, loop, *indented(body + self._level(i))]

    def _screened_level(self, i: int, enter: list[str], body: list[str]) -> list[str]:
        """The last axis in batches: a vector loop bounds the objective, and few tilings remain."""
        assert self._screen
        name, position = self.nest.axes[-1], f"position_{i}"
        known = set(self._known)
        start = [f"{position} = batch", *enter]
        for limit in self._limits:
            if name in limit.growing:
                start += self.define([limit.exceeded], i)
                start.append(f"if course_{i}.rises and {self.call(limit.exceeded)}: break")
        if self._footprint_floor:
            start += self.define([self._footprint_floor], i)
            least = f"front_limit(keeper, slot, {self.call(self._footprint_floor)})"
            start.append(f"limit = {least} if course_{i}.rises else {LARGEST}")
        self._known = known  # What was derived for the batch's first value is derived again.
        bound = self.call(self._screen, {name: "lanes[lane]"})
        survivor = [
            f"lane_bound = real_key(lanes[{position} - batch])",
            "if lane_bound > limit: continue",
        ]
        batch = [
            *start,
            "rounds += 1",
            f"fill_lanes(lanes, words, course_{i}, steps_{i}, batch)",
            "highest, beaten = key_real(limit), 0",
            f"for lane in range({SCREEN_LANES}):",
            *indented([f"lanes[lane] = {bound}", "beaten += lanes[lane] > highest"]),
            f"if beaten == {SCREEN_LANES}: continue",
            f"for {position} in range(batch, min(batch + {SCREEN_LANES}, end)):",
            *indented(survivor + body + self._level(i)),
        ]
        return [
            f"end = min(course_{i}.size, stop - at_{i - 1})",
            f"for batch in range(first_{i}, end, {SCREEN_LANES}):",
            *indented(batch),
        ]

    @cached_property
    def _limits(self) -> list[Limit]:
        sees_all = self.nest.visit in (Visit.TALLY, Visit.EVERY)
        return [] if sees_all or not self.tilings else list(self.tilings.limits)

    @cached_property
    def _footprint_floor(self) -> Callable[..., Any] | None:
        is_used = self.nest.visit is Visit.FRONT and self.nest.skips
        return self.tilings.footprint_floor if is_used and self.tilings else None

    @cached_property
    def _floors(self) -> list[Callable[..., Any]]:
        return list(self.tilings.floors) if self.nest.uses_bounds and self.tilings else []

    @cached_property
    def _screen(self) -> Callable[..., Any] | None:
        return self.tilings.screen if self.nest.is_screened and self.tilings else None

    def _skipping_functions(self) -> list[Callable[..., Any]]:
        optional = filter(None, (self._screen, self._footprint_floor))
        return [*(limit.exceeded for limit in self._limits), *self._floors, *optional]

    def _limit_tests(self, depth: int) -> list[str]:
        """Without skipping, a limit only marks the candidates under it. Each is still visited."""
        nest, lines, is_out = self.nest, [], f"is_out_{depth}"
        for limit in self._limits:
            if self.depth(arguments_of(limit.exceeded)) == depth:
                lines += self.define([limit.exceeded], depth)
                if not nest.skips:
                    lines.append(f"{is_out} = {is_out} or {self.call(limit.exceeded)}")
                    continue
                ends = depth and nest.axes[depth - 1] in limit.growing
                leave = [f"if course_{depth}.rises: break"] * bool(ends) + ["continue"]
                lines += [f"if {self.call(limit.exceeded)}:", *indented(leave)]
        if not nest.skips:
            lines.insert(0, f"{is_out} = {f'is_out_{depth - 1}' if depth else False}")
            lines += [f"if {is_out}: continue"] * (depth == len(nest.axes))
        return lines

    def _floor_tests(self, depth: int) -> list[str]:
        """A Pareto search carries the highest bound inwards, to where the footprint is known."""
        lines = []
        bound = f"bound_{depth}"
        if self._footprint_floor:
            lines.append(f"{bound} = {f'bound_{depth - 1}' if depth else ABSENT}")
        for floor in self._floors:
            if self.tilings and self.depth(arguments_of(floor)) == depth:
                lines += [*self.define([floor], depth), f"floor = {self.call(floor)}"]
                ties = self.tilings.ties
                first = self._key(self.model.objective, "floor[0]")
                second = self._key(ties[0], "floor[1]") if ties else ABSENT
                if self._footprint_floor:
                    lines.append(f"{bound} = max({bound}, {first})")
                else:
                    lines.append(f"if is_beaten(keeper, slot, limit, {first}, {second}): continue")
        if self._footprint_floor and depth == self._front_depth:
            if self._screen:
                lines.append(f"{bound} = max({bound}, lane_bound)")
            lines += self.define([self._footprint_floor], depth)
            least = self.call(self._footprint_floor)
            lines.append(f"if {bound} > front_limit(keeper, slot, {least}): continue")
        return lines

    @cached_property
    def _front_depth(self) -> int:
        """Where the footprint's floor and every bound on the objective are known."""
        if self._screen:
            return len(self.nest.axes)
        functions = filter(None, (self._footprint_floor, *self._floors))
        return max(self.depth(arguments_of(function)) for function in functions)

    def _key(self, name: str, value: str | None = None) -> str:
        if name == "status":
            return f"-int64({result_field(self.model, name)})"
        if name not in self.model.results:
            return f"int64(the_{name})"
        value = value or result_field(self.model, name)
        return f"real_key({value})" if self.model.results[name].kind is REAL else f"int64({value})"

    def _visit(self, number: str) -> list[str]:
        nest = self.nest
        status = result_field(self.model, "status")
        result = [f"result = {self.call(self.model.formula)}"]
        if not nest.on_gpu:
            result.append(type_check(self.model))
        result += label_check(self.model, "status")
        legal = [*result, f"if {status}: continue"]
        if nest.visit in (Visit.LEGAL, Visit.EVERY):
            values = "".join(f"int64(word_{name}), " for name in nest.axes)
            return [
                *(legal if nest.visit is Visit.LEGAL else []),
                "while wanted < starts[slot + 1] and extra[wanted] == seen:",
                *indented([f"put(entries, wanted, ({values}))", "wanted += 1"]),
                "seen += 1",
                "counts[slot] = seen",
            ]
        keys = [self._key(name) for name in nest.ranks_by]
        entry = f"({', '.join([*keys, 'row', number, *(f'word_{n}' for n in nest.carried)])})"
        if nest.visit is Visit.FRONT:
            return [*legal, f"keep_front(keeper, slot, {entry})"]
        lines = legal
        if nest.visit is Visit.TALLY:
            lines = [*result, f"extra[slot * {len(self.model.statuses) + 1} + {status}] += 1"]
        return [*lines, f"if {keys[0]} <= limit: limit = keep_top(keeper, slot, problem, {entry})"]


def search_program(nest: Nest) -> LoopSource:
    """`loop` starts at segment `first`. On the CPU it returns the segment to go on from."""
    writer = _SearchWriter(nest)
    names = ["first", "top", "segments", *nest.array_names]
    names += ["entries", "starts", "counts", "limits", "extra", "fault"]
    head = f"def loop({', '.join(names if nest.on_gpu else [*names, 'lanes'])}):"
    body = ["keeper, rounds = TopKBuffer(entries, starts, counts, limits, top), 0"]
    label = f"{nest.model.name} {nest.visit.value}"
    if nest.on_gpu:
        body += ["for s in range(first + cuda.grid(1), len(segments), cuda.gridsize(1)):"]
        body += indented(writer.segment())
        source = "\n".join([*IMPORTS, *_GPU_DECORATOR, head, *indented(body), ""])
        return LoopSource(f"{label} for the GPU", source, writer.functions)
    body += ["for s in range(first, len(segments)):"]
    body += indented([f"if rounds > {ITERATION_BUDGET}: return s", *writer.segment()])
    body += ["return len(segments)"]
    return cpu_program(label, [CPU_DECORATOR, head, *indented(body)], writer.functions, nest.effort)


def survey_program(nest: Nest) -> LoopSource:
    """For each row: its refusal, then for each axis its size, the baseline's value and whether
    that is one of the axis's values."""
    writer, tilings = _LoopWriter(nest), nest.model.tilings
    assert tilings is not None
    body = []
    for name, function in (("refusal", tilings.refusal), ("baseline", tilings.baseline)):
        if function:
            body += [*writer.define([function], 0), f"{name} = {writer.call(function)}"]
    body.append(f"out[row, 0] = {'refusal' if tilings.refusal else 0}")
    for i, (name, axis) in enumerate(tilings.axes.items()):
        body += [*writer.define([axis], i), f"steps = {writer.call(axis)}"]
        body.append(f"word = {f'int64(baseline[{i}])' if tilings.baseline else 'steps.first'}")
        body.append(f"the_{name} = {writer.typed(name, 'word')}")
        facts = ("steps.size", "word", "holds(steps, word)")
        body += [f"out[row, {3 * i + j + 1}] = {fact}" for j, fact in enumerate(facts)]
    head = f"def loop({', '.join(nest.array_names)}, out):"
    lines = [head, *indented(["for row in range(len(out)):", *indented(body)])]
    label = f"{nest.model.name} baseline"
    return cpu_program(label, [CPU_DECORATOR, *lines], writer.functions, Effort.LEAST)
