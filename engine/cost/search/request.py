"""Turns the arguments of `best` into the spec that it searches."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from tilewright.core.literals import BadValue
from tilewright.cost.space.axes import ListedDimension, list_problems
from tilewright.cost.space.space import Space
from tilewright.cost.space.spec import Spec, placeholder, rename_tiling_columns
from tilewright.cost.sweep.opening import open_cases, open_spec
from tilewright.datasets.errors import InputError, unknown
from tilewright.datasets.text import PathLike, canonical_name
from tilewright.models.cases import check_columns
from tilewright.models.declaration import Model
from tilewright.models.hardware import Hardware


def read_request(
    model: PathLike | Mapping[str, Any], cases: Any, chip: PathLike | None, fix: Mapping[str, Any]
) -> Spec:
    """Return the spec that `model` is, or one whose problems are `cases`, with `fix` applied."""
    if cases is None:
        spec = open_spec(model, chip, searching=True)
    else:
        spec = _spec_from_cases(model, cases, chip)
    if spec.sample:
        raise spec.sample.origin.error("best searches the whole space; leave `sample` out")
    return with_fixed(spec, fix) if fix else spec


def _spec_from_cases(model_name: Any, cases: Any, chip: PathLike | None) -> Spec:
    table, hardware = open_cases(model_name, cases, chip, searching=True)
    model = hardware.model
    if not model.tilings:
        raise InputError(
            f"the {model.name} model has no default tilings; give best a spec whose axes are the "
            "candidates, with the cases as its `problems`"
        )
    required = [name for name in model.required if name not in model.tiling_fields]
    check_columns(table, model, hardware.problem_kinds, required)
    problems = rename_tiling_columns(list_problems(table, hardware.problem_kinds, required), model)
    description = {"cases": {"sha256": problems.description["sha256"], "rows": table.rows}}
    return replace(spec_of_problems(table.label, hardware, problems), description=description)


def spec_of_problems(label: str, hardware: Hardware, problems: ListedDimension) -> Spec:
    """Return the spec that searches the model's default tilings of each of these problems."""
    model = hardware.model
    assert model.tilings
    searched = list(model.tilings.axes)
    dimensions = [problems, *(placeholder(model, name) for name in searched)]
    return Spec(
        label=label,
        hardware=hardware,
        space=Space(dimensions, {}, [], hardware.kinds),
        sample=None,
        columns=None,
        description={},
        has_problems=True,
        searched=searched,
        unread=tuple(hardware.unread(problems.names)),
    )


def read_fixed_values(
    model: Model, fix: Mapping[str, Any], taken: Collection[str] = ()
) -> dict[str, ListedDimension]:
    """Parse the values of `--fix`. `taken` names the fields that already have values."""
    if not model.tilings:
        raise InputError(f"--fix: the {model.name} model has no tiling fields")
    fixed: dict[str, ListedDimension] = {}
    for key, text in fix.items():
        name = canonical_name(str(key))
        if name not in model.tiling_fields:
            raise InputError(f"--fix: {unknown('tiling field', str(key), model.tiling_fields)}")
        if name in fixed or name in taken:
            raise InputError(f"--fix: {name!r} is given twice, or already has values in the spec")
        kind = model.arguments[name].kind
        try:
            value = kind.parse(str(text))
        except BadValue as error:
            raise InputError(f"--fix {name}: {error}") from None
        fixed[name] = ListedDimension({name: kind.from_values([value])}, 1, [value])
    return fixed


def with_fixed(spec: Spec, fix: Mapping[str, Any]) -> Spec:
    """Return the spec with these tiling fields as constant inputs, so that none is searched."""
    taken = [name for name in spec.space.names if name not in spec.searched]
    fixed = read_fixed_values(spec.hardware.model, fix, taken)
    fixed_kinds = {name: spec.hardware.model.arguments[name].kind for name in fixed}
    space = Space(
        dimensions=[each for each in spec.space.dimensions if fixed.keys().isdisjoint(each.names)],
        inputs={**spec.space.inputs, **fixed},
        where=spec.space.where,
        kinds={**spec.space.kinds, **fixed_kinds},
    )
    described = {name: value.description[0] for name, value in fixed.items()}
    searched = [name for name in spec.searched if name not in fixed]
    return replace(
        spec, space=space, searched=searched, description=spec.description | {"fix": described}
    )
