"""Explains one Broadcast: its shape, its code path, its ledger, and whether padding would pay."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tilewright.core.text_layout import cell, plural, table
from tilewright.cost.explain.broadcast_advice import advice_section
from tilewright.cost.explain.broadcast_ledger import ledger_section
from tilewright.cost.explain.broadcast_path import (
    BroadcastAxis,
    SelectorPath,
    follow,
    normalise_shape,
)
from tilewright.cost.explain.explanation import ExplanationSection
from tilewright.cost.explain.query import Query, Results
from tilewright.datasets.errors import InputError
from tilewright.kernels.arithmetic import ABSENT
from tilewright.kernels.broadcast.shape import is_fixed, outline
from tilewright.models.doc_table import INDENT

_EARLY_BRANCHES = ("scalar", "copy", "duplicate")
"""The code paths that are chosen before the shape is normalised, in the order of their tests."""
_NORMALISED_SHAPE_STATUSES = ("elements", "duplicate_loops", "extent", "stride")
"""The statuses whose limits apply to the normalised shape."""
_AXIS_NAMES = ("d0", "d1", "P", "L")


class Formula:
    """The broadcast formula for one query, run as plain Python so that it also takes symbols."""

    def __init__(self, query: Query) -> None:
        self._model = query.model
        self._arguments = {name: query.value(name) for name in query.model.formula_arguments}

    def __call__(self, overrides: Mapping[str, Any]) -> Sequence[Any]:
        """Return the status and each output as codes, with some of the query's values replaced."""
        arguments = [overrides.get(name, value) for name, value in self._arguments.items()]
        return self._model.result_values(self._model.formula(*arguments))

    def results(self, overrides: Mapping[str, Any]) -> Results:
        """Return the same values decoded, as the columns of a row."""
        return self._model.decode(self(overrides))


class _BroadcastCall(NamedTuple):
    """The arguments of the device routine, in the order that the selector takes them."""

    element_bytes: int
    src: list[int]
    dst: list[int]
    const_rank: int


class _PathStep(NamedTuple):
    """One condition on the way to a code path. The names of the fields are JSON keys."""

    condition: str
    values: str
    holds: bool


def _call_of(query: Query) -> _BroadcastCall:
    dst = query.value("dst")
    const_rank = query.value("const_rank")
    return _BroadcastCall(
        element_bytes=query.value("element_bytes"),
        src=query.value("src"),
        dst=dst,
        const_rank=len(dst) if const_rank == ABSENT else const_rank,
    )


def rule_error(query: Query, status: str) -> InputError:
    """Return the error for an illegal query, with the normalised shape if that is what fails."""
    if query.symbols or status not in _NORMALISED_SHAPE_STATUSES:
        return query.rule_error(status)
    extents = [axis.extent for axis in normalise_shape(*_call_of(query))]
    detail = f" (normalised: {cell(extents)}, {math.prod(extents):,} elements)"
    return query.rule_error(status, detail)


def sections(query: Query, results: Results) -> list[ExplanationSection]:
    """Return the sections that explain the `broadcast` model."""
    call = _call_of(query)
    axes = normalise_shape(*call)
    path = None if results["branch"] in _EARLY_BRANCHES else follow(*call)
    return [
        _shape_section(axes),
        _path_section(query, results["branch"], axes, path),
        ledger_section(query, results, path.formulas if path else {}),
        advice_section(query, results, Formula(query).results),
    ]


def _shape_section(axes: Sequence[BroadcastAxis]) -> ExplanationSection:
    extents = [axis.extent for axis in axes]
    kinds = ["kept" if axis.kept else "stretched" for axis in axes]
    text = (
        f"{INDENT}{cell(extents)}: {', '.join(kinds)}\n"
        f"{INDENT}A stretched axis repeats one source element. A kept axis is the same in src."
    )
    return ExplanationSection(
        key="shape",
        data=[
            {"extent": extent, "kind": kind} for extent, kind in zip(extents, kinds, strict=True)
        ],
        title="Shape, as the device normalises it",
        text=text,
    )


def _path_section(
    query: Query, branch: str, axes: Sequence[BroadcastAxis], path: SelectorPath | None
) -> ExplanationSection:
    """Return the conditions that lead to a branch. `path` is None for an early branch."""
    call = _call_of(query)
    steps = _early_steps(query, branch)
    if path is None:
        steps = steps[: _EARLY_BRANCHES.index(branch) + 1]
    else:
        steps.append(
            _PathStep("the last axis is stretched", f"at rank {len(axes)}", not axes[-1].kept)
        )
        is_dynamic = not is_fixed(call.const_rank)
        steps.append(_PathStep("the call is dynamic", f"const_rank={call.const_rank}", is_dynamic))
        for test in path.tests:
            steps.append(
                _PathStep(test.condition, f"{test.left} {test.op} {test.right}", test.holds)
            )

    rows = [("condition", "values", "holds")]
    rows += [(step.condition, step.values, "yes" if step.holds else "no") for step in steps]
    text = table(rows, indent=INDENT)
    if path:
        text += f"\n{_size_legend(path.sizes, rank=len(axes))}"
    return ExplanationSection(
        key="path",
        data=[step._asdict() for step in steps],
        title=f"Code path: {branch}",
        text=text,
        outputs=["branch"],
    )


def _early_steps(query: Query, branch: str) -> list[_PathStep]:
    """Return the test for each of `_EARLY_BRANCHES`."""
    element_bytes, src, dst, _ = _call_of(query)
    return [
        _PathStep(
            condition="the source is a scalar",
            values=f"scalar={cell(query.value('scalar'))}",
            holds=branch == "scalar",
        ),
        _PathStep(
            condition="src == dst",
            values=f"{cell(src)} == {cell(dst)}",
            holds=outline(src, dst).is_copy,
        ),
        _PathStep(
            condition="one source element, not 64-bit",
            values=f"{math.prod(src):,} of {element_bytes} bytes",
            holds=branch == "duplicate",
        ),
    ]


def _size_legend(sizes: Mapping[str, int], rank: int) -> str:
    """Define the names that the selector's conditions use."""
    extents = ", ".join(f"{name} = {sizes[name]}" for name in _AXIS_NAMES[-rank:])
    lines = [
        f"The last axes have the extents {extents}.",
        f"A register has V = {sizes['V']} lanes, half a register H = {sizes['H']}, "
        f"and a 32-byte block B = {sizes['B']}.",
        f"Gathering a register of data takes z = {plural(sizes['z'], 'register')} of indices.",
    ]
    return "\n".join(INDENT + line for line in lines)
