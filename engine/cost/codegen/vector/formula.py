"""A model's formula as a function of one traced row."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.core.kinds import BOOLEAN, REAL, Choice
from tilewright.cost.codegen.vector import values
from tilewright.cost.codegen.vector.graph import Untraceable
from tilewright.cost.codegen.vector.path import TracePath
from tilewright.cost.codegen.vector.rebinding import ConstantArray, Rebinder
from tilewright.cost.codegen.vector.values import TracedValue, lift
from tilewright.models.binding import ModelBinding, default_code
from tilewright.models.declaration import Input, Model, Output
from tilewright.runtime.fingerprint import fingerprint


class TracedFormula:
    """The chip's constants are folded in, so each pair of chip and dtype has its own subtree."""

    def __init__(
        self, binding: ModelBinding, outputs: Sequence[Output], slots: Sequence[int]
    ) -> None:
        """`slots` are those that any row can have."""
        self._model = model = binding.model
        self._tables = binding.tables
        self._outputs = outputs
        self._rebind = Rebinder()
        constants = {name: table[slots].tolist() for name, table in self._tables.items()}
        self.identity = (
            f"{_identity(model)} {[output.name for output in outputs]} {slots} {constants}"
        )

    def __call__(
        self, path: TracePath, given: Mapping[str, Any], slot: int
    ) -> dict[str, TracedValue]:
        """The status, and each output that the status leaves valid."""
        model = self._model
        result = model.run(
            argument=lambda name: given[name] if name in given else self._fixed(path, name, slot),
            call=lambda function, *arguments: self._rebind(function)(*arguments),
        )
        if _count(result) != len(model.results):
            raise Untraceable("the formula's result does not have the declared length")
        found = dict(zip(model.results, model.result_values(result), strict=True))
        status = _as_declared(model.status, lift(path, found["status"])).__index__()
        label = model.status.kind.from_code(status)
        valid = [output for output in self._outputs if label in ("ok", *output.despite)]
        outputs = {
            output.name: _as_declared(output, lift(path, found[output.name])) for output in valid
        }
        return {"status": lift(path, status), **outputs}

    def _fixed(self, path: TracePath, name: str, slot: int) -> Any:
        """An input's default, or the chip's value of a parameter."""
        column = self._model.arguments[name]
        if isinstance(column, Input):
            return lift(path, default_code(column))
        constant = self._tables[name][slot]
        if isinstance(constant, np.ndarray):
            return ConstantArray(constant, functools.partial(lift, path))
        return lift(path, constant)


def _count(result: Any) -> int:
    return sum(map(_count, result)) if isinstance(result, tuple) else 1


def _as_declared(output: Output, value: TracedValue) -> TracedValue:
    if output.kind is REAL:
        return values.as_real(value)
    if value.is_real:
        raise Untraceable(f"the formula returns a float for {output.name}")
    if output.kind is BOOLEAN:
        return values.as_flag(value)
    value = values.as_integer(value)
    if isinstance(output.kind, Choice):  # The scalar loop reports a code that has no label.
        values.require((value >= 0) & (value < len(output.kind.labels)))
    return value


@functools.lru_cache(maxsize=64)
def _identity(model: Model) -> str:
    results = [
        (
            name,
            model.result_paths[name],
            each.kind.name,
            getattr(each.kind, "labels", ()),
            each.despite,
        )
        for name, each in model.results.items()
    ]
    defaults = {each.name: default_code(each) for each in model.inputs if each.default is not None}
    functions = fingerprint(model.formula, *model.stages.values())
    return f"{functions} {list(model.stages)} {results} {defaults}"
