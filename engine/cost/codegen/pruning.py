"""Writes the tests by which a search skips candidates without costing them.

A model's `Tilings` can declare three kinds of test. Each is placed at the lowest depth at which
its arguments are known, so that it skips a whole subtree of the nested loops.

- A *limit* shows that every candidate below it is illegal.
- A *lower bound* on the objective shows that none of them can beat those already in `best`. The
  variable `threshold` holds the highest sort key that can still be kept.
- The *screen* is a tighter lower bound, computed for a batch of the last axis's values at once:

      for batch in range(first_2, end, 32):
          fill_lanes(lanes, words, axis_2, default_steps_2, batch)
          for lane in range(32):                       # LLVM vectorises this loop.
              lanes[lane] = screen(arg_tile_q, lanes[lane])
              beaten_lanes += lanes[lane] > max_objective
          if beaten_lanes == 32:
              continue
          for position_2 in range(batch, min(batch + 32, end)):
              screen_bound = real_key(lanes[position_2 - batch])
              if screen_bound > threshold:
                  continue
              ...

A Pareto search has no single threshold. It needs a lower bound on the footprint too, and compares
the bound on the objective with the best point on the front whose footprint is no larger.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tilewright.cost.codegen.nest_writer import NestWriter
from tilewright.kernels import cells, ranking
from tilewright.kernels.arithmetic import ABSENT, LARGEST
from tilewright.kernels.cells import SCREEN_LANES
from tilewright.models.tilings import Limit

_LOWEST_KEY = ABSENT
"""A sort key that is a lower bound on anything."""


class PruningRules(NamedTuple):
    """The tests of a model's `Tilings` that one search uses."""

    limits: Sequence[Limit] = ()
    lower_bounds: Sequence[Callable[..., Any]] = ()
    """Each returns lower bounds on the objective and on the first tie-breaker."""
    screen: Callable[..., Any] | None = None
    footprint_bound: Callable[..., Any] | None = None
    """The lower bound on the footprint. Only a Pareto search has one."""

    @property
    def functions(self) -> list[Callable[..., Any]]:
        optional = filter(None, (self.screen, self.footprint_bound))
        return [*(limit.exceeded for limit in self.limits), *self.lower_bounds, *optional]


class PruningWriter:
    """A writer of the tests of some `PruningRules` into a nest of loops."""

    def __init__(self, code: NestWriter, rules: PruningRules, skips: bool) -> None:
        """Without `skips`, the loops still reach every candidate, even under an exceeded limit."""
        self._code = code
        self._rules = rules
        self._skips = skips

    def emit_tests(self, depth: int) -> None:
        """Emit the limits and lower bounds whose arguments become known at this depth."""
        if self._skips:
            self._emit_limit_exits(depth)
        else:
            self._emit_limit_flags(depth)
        if self._rules.footprint_bound:
            self._emit_pareto_bounds(depth, self._rules.footprint_bound)
        else:
            self._emit_top_k_bounds(depth)

    def _limits_at(self, depth: int) -> list[Limit]:
        limits = self._rules.limits
        return [limit for limit in limits if self._code.depth_of(limit.exceeded) == depth]

    def _prepare_limit(self, limit: Limit, depth: int) -> str:
        """Define a limit's arguments, and return the expression for whether it is exceeded."""
        self._code.hoist([limit.exceeded], depth)
        number = self._rules.limits.index(limit)
        return self._code.call_model(f"limit_exceeded_{number}", limit.exceeded)

    def _emit_limit_exits(self, depth: int) -> None:
        code = self._code
        for limit in self._limits_at(depth):
            is_exceeded = self._prepare_limit(limit, depth)
            with code.block(f"if {is_exceeded}"):
                if depth > 0 and code.axes[depth - 1] in limit.growing:
                    # Every later value of a rising axis exceeds the limit too.
                    code.emit_if(f"axis_{depth}.is_ascending", "break")
                code.emit("continue")

    def _emit_limit_flags(self, depth: int) -> None:
        """Pass an exceeded limit inwards as a flag, which only the innermost loop acts on."""
        code = self._code
        is_illegal = f"is_illegal_{depth}"
        outer_flag = f"is_illegal_{depth - 1}" if depth > 0 else "False"
        code.emit(f"{is_illegal} = {outer_flag}")
        for limit in self._limits_at(depth):
            is_exceeded = self._prepare_limit(limit, depth)
            code.emit(f"{is_illegal} = {is_illegal} or {is_exceeded}")
        if depth == len(code.axes):
            code.emit_if(is_illegal, "continue")

    def _lower_bounds_at(self, depth: int) -> list[Callable[..., Any]]:
        return [bound for bound in self._rules.lower_bounds if self._code.depth_of(bound) == depth]

    def _prepare_lower_bound(self, function: Callable[..., Any], depth: int) -> str:
        """Call a function into the variable `bounds`, and return its bound on the objective."""
        code = self._code
        code.hoist([function], depth)
        number = self._rules.lower_bounds.index(function)
        code.emit(f"bounds = {code.call_model(f'lower_bounds_{number}', function)}")
        return code.sort_key(code.model.objective, "bounds[0]")

    def _emit_top_k_bounds(self, depth: int) -> None:
        code = self._code
        ties = code.model.tilings.ties if code.model.tilings else ()
        for function in self._lower_bounds_at(depth):
            objective_key = self._prepare_lower_bound(function, depth)
            tie_key = code.sort_key(ties[0], "bounds[1]") if ties else _LOWEST_KEY
            is_beaten = code.call_kernel(
                ranking.is_beaten, "best", "slot", "threshold", objective_key, tie_key
            )
            code.emit_if(is_beaten, "continue")

    def _emit_pareto_bounds(self, depth: int, footprint_bound: Callable[..., Any]) -> None:
        """Carry the highest bound on the objective inwards, to where all bounds are known."""
        code = self._code
        bound = f"objective_bound_{depth}"
        outer_bound = f"objective_bound_{depth - 1}" if depth > 0 else _LOWEST_KEY
        code.emit(f"{bound} = {outer_bound}")
        for function in self._lower_bounds_at(depth):
            objective_key = self._prepare_lower_bound(function, depth)
            code.emit(f"{bound} = max({bound}, {objective_key})")

        if self._rules.screen:
            test_depth = len(code.axes)
        else:
            test_depth = max(map(code.depth_of, (footprint_bound, *self._rules.lower_bounds)))
        if depth != test_depth:
            return
        if self._rules.screen:
            code.emit(f"{bound} = max({bound}, screen_bound)")
        threshold = self._prepare_front_threshold(footprint_bound, depth)
        code.emit_if(f"{bound} > {threshold}", "continue")

    def _prepare_front_threshold(self, footprint_bound: Callable[..., Any], depth: int) -> str:
        """Return the expression for the highest objective key that can still join the front."""
        code = self._code
        code.hoist([footprint_bound], depth)
        footprint = code.call_model("footprint_lower_bound", footprint_bound)
        return code.call_kernel(ranking.front_limit, "best", "slot", footprint)

    @contextmanager
    def axis_loop(self, depth: int) -> Iterator[None]:
        """Open the loop over `position_N`, the positions along the axis at this depth.

        If the axis is screened, the body runs only for the positions that survive the screen.
        """
        code = self._code
        position = f"position_{depth}"
        if self._rules.screen is None or depth < len(code.axes):
            with code.block(f"for {position} in range(first_{depth}, axis_{depth}.size)"):
                yield
            return

        code.emit(f"end = min(axis_{depth}.size, stop - candidate_{depth - 1})")
        with code.block(f"for batch in range(first_{depth}, end, {SCREEN_LANES})"):
            with code.temporary_definitions():
                self._emit_batch_tests(depth)
            self._emit_screen(depth, self._rules.screen)
            with code.block(f"for {position} in range(batch, min(batch + {SCREEN_LANES}, end))"):
                screen_key = code.call_kernel(ranking.real_key, f"lanes[{position} - batch]")
                code.emit(f"screen_bound = {screen_key}")
                code.emit_if("screen_bound > threshold", "continue")
                yield

    def _emit_batch_tests(self, depth: int) -> None:
        """Test the first value of a batch, which on a rising axis is also its smallest."""
        code = self._code
        code.emit(f"position_{depth} = batch")
        code.emit_axis_value(depth)
        for limit in self._rules.limits:
            if code.axes[-1] in limit.growing:
                is_exceeded = self._prepare_limit(limit, depth)
                code.emit_if(f"axis_{depth}.is_ascending and {is_exceeded}", "break")
        if self._rules.footprint_bound:
            threshold = self._prepare_front_threshold(self._rules.footprint_bound, depth)
            code.emit(f"threshold = {threshold} if axis_{depth}.is_ascending else {LARGEST}")

    def _emit_screen(self, depth: int, screen: Callable[..., Any]) -> None:
        """Fill `lanes` with a batch's lower bounds, and skip the batch if all are too high."""
        code = self._code
        axis = f"axis_{depth}"
        default_steps = f"default_steps_{depth}"
        lane_bound = code.call_model("screen", screen, inline={code.axes[-1]: "lanes[lane]"})

        code.emit("iterations += 1")
        code.emit(
            code.call_kernel(cells.fill_lanes, "lanes", "words", axis, default_steps, "batch")
        )
        code.emit(f"max_objective = {code.call_kernel(ranking.key_real, 'threshold')}")
        code.emit("beaten_lanes = 0")
        with code.block(f"for lane in range({SCREEN_LANES})"):
            code.emit(f"lanes[lane] = {lane_bound}")
            # Adding the comparison, where an `if` would branch, lets this loop vectorise.
            code.emit("beaten_lanes += lanes[lane] > max_objective")
        code.emit_if(f"beaten_lanes == {SCREEN_LANES}", "continue")
