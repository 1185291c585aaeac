"""Builds the code that `--emit` asks for, and finds which kernel that code gives each problem."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilewright.core.kinds import SHAPE
from tilewright.core.text_layout import cell, plural
from tilewright.cost.dispatch import sources
from tilewright.cost.dispatch.choice import Choice
from tilewright.cost.dispatch.problems import MAX_PROBLEMS
from tilewright.cost.dispatch.selection import UNUSABLE, penalties
from tilewright.cost.dispatch.tree import fit_tree, kernel_of, leaf_count
from tilewright.cost.symbolic.c_source import check_function_name
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, unknown, warn
from tilewright.models.declaration import Model

FORMS = ("c", "python", "triton", "vllm")
_NEVER = UNUSABLE * MAX_PROBLEMS * 2
"""A penalty above that of a kernel which lacks a measured time on every problem."""


class Emitted(NamedTuple):
    """Generated code."""

    source: str
    description: str = ""
    picks: Array | None = None
    """The kernel that the code gives each problem, if the code is what picks one."""


def check_form(model: Model, form: str | None, name: str | None) -> None:
    """Refuse an `--emit` or a `--name` that cannot be served."""
    if form is not None and form not in FORMS:
        raise InputError(f"--emit: {unknown('form', form, FORMS)}")
    models = {"triton": list(sources.TRITON_NAMES), "vllm": ["gpu_matmul"]}.get(form or "")
    if models and model.name not in models:
        raise InputError(f"--emit {form} needs {' or '.join(models)}, not {model.name}")
    if form and any(column.kind is SHAPE for column in model.inputs):
        raise InputError(f"--emit tests sizes, but the problems of {model.name} are shapes")
    if name is not None:
        if form in (None, "vllm"):
            raise InputError("--name goes with --emit c, python or triton")
        check_function_name(name)


def emit_source(form: str, name: str | None, choice: Choice) -> Emitted:
    problems = choice.problems
    kernels = choice.kernels
    model = problems.model
    comment = [
        f"{plural(len(kernels), 'tiling')} of {model.name} on {problems.chip_names}, "
        f"which tilewright chose for {plural(len(problems), 'problem')}.",
        f"The times behind the choice are {choice.basis}.",
    ]
    if form == "triton":
        return Emitted(sources.triton_source(name or "CONFIGS", comment, model.name, kernels))
    if form == "vllm":
        return _by_m(choice)
    return _by_tree(form, name or "pick_tiling", comment, choice)


def _by_m(choice: Choice) -> Emitted:
    problems = choice.problems
    costs = penalties(choice.losses, problems.weights)
    if len(problems.variants) > 1:
        first, other = (problems.locate(rows[0]) for rows in problems.variants[:2])
        raise InputError(
            f"vLLM's file is for one dtype on one chip, but {other} differs from {first}; "
            "give it only the rows of one kind"
        )
    ms = np.array(problems.values("m"))
    others = [
        name for name in problems.inputs if name != "m" and len(set(problems.values(name))) > 1
    ]
    if others:
        warn(
            f"{problems.label}: the problems differ in {', '.join(others)}, but vLLM's file is "
            "keyed by M alone, so each M gets the tiling that is best over all of its problems."
        )
    by_m = {m: int(costs[ms == m].sum(axis=0).argmin()) for m in np.unique(ms).tolist()}
    source = sources.vllm_source({m: choice.kernels[kernel] for m, kernel in by_m.items()})
    return Emitted(source, "The table by M", np.array([by_m[m] for m in ms.tolist()]))


def _by_tree(form: str, name: str, comment: Sequence[str], choice: Choice) -> Emitted:
    problems = choice.problems
    kernels = choice.kernels
    costs = penalties(choice.losses, problems.weights)
    others = {
        each: problems.values(each) for each in problems.inputs if each not in problems.size_names
    }
    varying = [each for each, values in others.items() if values.count(values[0]) < len(values)]
    if constant := [f"{each}={cell(others[each][0])}" for each in others if each not in varying]:
        comment = [*comment, f"The tilings are for problems with {' '.join(constant)}."]

    # A tree gives sizes that it has not seen any of its kernels, so all of those must be legal.
    legal_costs = np.where(problems.legal_at_any_size(kernels), costs, _NEVER)
    variants = []
    picks = np.empty(len(problems), np.int64)
    for rows in problems.variants:
        tree = fit_tree(problems.sizes[rows], legal_costs[rows])
        picks[rows] = [kernel_of(tree, sizes) for sizes in problems.sizes[rows]]
        variants.append(sources.Variant({each: others[each][rows[0]] for each in varying}, tree))

    selector = sources.Selector(
        name=name,
        comment=comment,
        kinds=problems.hardware.kinds,
        size_names=problems.size_names,
        variants=variants,
        kernels=kernels,
    )
    source = sources.c_source(selector) if form == "c" else sources.python_source(selector)
    leaves = sum(leaf_count(variant.tree) for variant in variants)
    return Emitted(source, f"The tree of {leaves} {'leaf' if leaves == 1 else 'leaves'}", picks)
