"""Presents a model's formula as a function that can be traced."""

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
    """A model's stages and formula, with the chip's constants folded in.

    A *slot* is the number of a pair of chip and dtype. Each slot gets a subtree of its own. A
    result that disagrees with the model's declaration is left to the scalar loop, which reports it.
    """

    def __init__(
        self, binding: ModelBinding, outputs: Sequence[Output], slots: Sequence[int]
    ) -> None:
        """`outputs` are those to compute, and `slots` are all that a row can have."""
        self._model = binding.model
        self._tables = binding.tables
        self._outputs = outputs
        self._rebind = Rebinder()

        output_names = [output.name for output in outputs]
        constants = {name: table[slots].tolist() for name, table in self._tables.items()}
        self.identity = f"{_model_identity(self._model)} {output_names} {slots} {constants}"
        """A text that changes whenever the trace would."""

    def __call__(
        self, path: TracePath, columns: Mapping[str, Any], slot: int
    ) -> dict[str, TracedValue]:
        """Return the status of a row with these columns, and each output that is valid under it."""
        model = self._model

        def argument(name: str) -> Any:
            return columns[name] if name in columns else self._constant_argument(path, name, slot)

        def call(function: Any, *arguments: Any) -> Any:
            return self._rebind(function)(*arguments)

        results = _results_by_name(model, model.run(argument, call))
        # The path forks on the status, since that decides which outputs are valid.
        status = _convert_result(model.status, lift(path, results["status"])).__index__()
        status_label = model.status.kind.from_code(status)
        outputs = {"status": lift(path, status)}
        for output in self._outputs:
            if status_label in ("ok", *output.despite):
                outputs[output.name] = _convert_result(output, lift(path, results[output.name]))
        return outputs

    def _constant_argument(self, path: TracePath, name: str, slot: int) -> Any:
        """Return an input's default, or a parameter's value for the slot."""
        column = self._model.arguments[name]
        if isinstance(column, Input):
            return lift(path, default_code(column))
        constant = self._tables[name][slot]
        if isinstance(constant, np.ndarray):
            return ConstantArray(constant, convert=functools.partial(lift, path))
        return lift(path, constant)


def _results_by_name(model: Model, result: Any) -> dict[str, Any]:
    """Name the values that a formula returned, after checking their number and their types."""
    if _count_values(result) != len(model.results):
        raise Untraceable("the formula's result does not have the declared length")
    results = dict(zip(model.results, model.result_values(result), strict=True))
    for name, value in results.items():
        is_float = value.is_float if isinstance(value, TracedValue) else isinstance(value, float)
        if is_float and model.results[name].kind is not REAL:
            raise Untraceable(f"the formula returns a float for {name}")
    return results


def _count_values(result: Any) -> int:
    """Return the number of values in a tuple, including those in any tuples inside it."""
    return sum(map(_count_values, result)) if isinstance(result, tuple) else 1


def _convert_result(output: Output, value: TracedValue) -> TracedValue:
    """Convert a result to its declared type. A status or a label is guarded to be a known code."""
    if output.kind is REAL:
        return values.as_float(value)
    if output.kind is BOOLEAN:
        return values.as_bool(value)
    value = values.as_integer(value)
    if isinstance(output.kind, Choice):
        values.require((value >= 0) & (value < len(output.kind.labels)))
    return value


@functools.lru_cache(maxsize=64)
def _model_identity(model: Model) -> str:
    """Return a text that covers the model's code, and all that tracing reads of its declaration."""
    results = []
    for name, output in model.results.items():
        labels = getattr(output.kind, "labels", ())
        results.append((name, model.result_paths[name], output.kind.name, labels, output.despite))
    defaults = {
        column.name: default_code(column) for column in model.inputs if column.default is not None
    }
    code = fingerprint(model.formula, *model.stages.values())
    return f"{code} {list(model.stages)} {results} {defaults}"
