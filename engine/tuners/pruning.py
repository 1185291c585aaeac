"""Implements `tw.tuners.triton_pruner`, which keeps the configs that a model predicts are best."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.cost.search.results import rows_of
from tilewright.cost.sweep.evaluator import ScalarEvaluator
from tilewright.cost.sweep.opening import open_rows
from tilewright.cost.sweep.sources import TableSource, block_of
from tilewright.datasets.arrays import to_arrow
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import InputError, capture_warnings, quote, unknown, warn
from tilewright.datasets.text import PathLike, canonical_name
from tilewright.kernels.gpu.hardware import MAX_PARAMETER
from tilewright.models.declaration import LaterInput
from tilewright.models.gpu import GPU_ATTENTION, GPU_MATMUL
from tilewright.models.hardware import Hardware, chip_for
from tilewright.models.registry import find_model
from tilewright.models.validation import Validator
from tilewright.tuners import legality
from tilewright.tuners.arguments import InputGetter, is_b_k_major, model_inputs, whole_numbers

_SHARED_LIMIT = "shared_bytes_per_program"
Row = dict[str, Any]


def triton_pruner(
    model: str = "gpu_matmul",
    top: int = 5,
    *,
    chip: PathLike | None = None,
    names: Mapping[str, InputGetter] | None = None,
    **fixed: Any,
) -> Callable[..., list[Any]]:
    """Return a function for `prune_configs_by={"early_config_prune": ...}` in `triton.autotune`.

    Args:
        model: The name of a model.
        top: How many tilings to leave for the autotuner to time. Configs that differ only in what
            the model does not read, or in SPLIT_K, count as one. A legal config without a cost is
            always kept.
        chip: The name of a bundled chip or the path of a chip file. Each model has a default.
        names: For an input of the model, the name of the kernel's argument that gives it, or a
            function of the dict of arguments. Usual names such as M and BLOCK_SIZE_M need no
            entry, and the dtype is that of the first tensor.
        fixed: Values for the inputs that the kernel's arguments do not give.
    """
    cost_model = find_model(model)
    getters = dict(names or {})
    hardware = Hardware(cost_model, chip_for(cost_model, chip), Path())
    check_top(top)
    for name in (*getters, *fixed):
        if name not in cost_model.settable:
            raise InputError(f"triton_pruner: {unknown('input', name, cost_model.settable)}")

    given_notices: set[str] = set()

    def prune(configs: Sequence[Any], named_args: Mapping[str, Any], **keywords: Any) -> list[Any]:
        launches = [{**named_args, **keywords, **config.all_kwargs()} for config in configs]
        if not launches:
            return []
        with capture_warnings() as notices:
            rows = _costed_rows(hardware, getters, fixed, launches)
            kept = _choose(hardware, rows, configs, top, is_b_k_major(launches[0]))
        for notice in notices:  # An autotuner prunes again for every new shape.
            if notice not in given_notices:
                given_notices.add(notice)
                warn(notice)
        return kept

    return prune


def check_top(top: int) -> None:
    if not (hasattr(top, "__index__") and top >= 1):
        raise InputError(f"top must be a whole number of at least 1, not {quote(top)}")


def _costed_rows(
    hardware: Hardware,
    getters: Mapping[str, InputGetter],
    fixed: Mapping[str, Any],
    launches: Sequence[Mapping[str, Any]],
) -> list[Row]:
    """Return the inputs, parameters and outputs of each launch, and warn of what is ignored."""
    model = hardware.model
    cases = []
    for arguments in launches:
        unread = {
            name: value
            for name, value in whole_numbers(arguments).items()
            if canonical_name(name) not in hardware.kinds and name not in getters.values()
        }
        cases.append({**unread, **model_inputs(model, getters, arguments), **fixed})
    for name in model.required:
        if any(case[name] is None for case in cases):
            raise InputError(
                f"triton_pruner: no argument gives {name}; "
                f"pass names={{{name!r}: ...}} or {name}=..."
            )

    source = TableSource(open_rows(cases, model, hardware.kinds), hardware)
    (input_rows,) = source.probe(len(cases))
    block = block_of(input_rows)
    evaluator = ScalarEvaluator(hardware, model.results, len(cases))
    Validator(evaluator.binding, source.unread).validated(block)
    rows = rows_of(evaluator, block)
    if model not in (GPU_MATMUL, GPU_ATTENTION):
        return rows

    # `legality` decides what fits in shared memory, so the model is asked to cost every size.
    unlimited = {_SHARED_LIMIT: to_arrow(np.full(block.rows, MAX_PARAMETER))}
    costs = rows_of(evaluator, Block({**block.columns, **unlimited}, block.rows))
    return [
        cost | {_SHARED_LIMIT: row[_SHARED_LIMIT]} for row, cost in zip(rows, costs, strict=True)
    ]


def _choose(
    hardware: Hardware, rows: Sequence[Row], configs: Sequence[Any], top: int, is_k_major: bool
) -> list[Any]:
    """Return the configs of the `top` fastest tilings, and then the legal ones without a cost."""
    model = hardware.model
    is_triton_model = model in (GPU_MATMUL, GPU_ATTENTION)
    # No timing backs the cost of a later tiling field, so all of its values are left to be timed.
    untimed = [
        name for name in model.tiling_fields if isinstance(model.arguments[name], LaterInput)
    ]
    configs_by_tiling = defaultdict(list)
    ranks: dict[str, tuple[bool, float, str]] = {}
    uncosted = []
    for row, config in sorted(zip(rows, configs, strict=True), key=lambda pair: str(pair[1])):
        if is_triton_model and not legality.is_legal(row, is_k_major):
            continue
        if row[model.objective] is not None:
            breaks_a_rule = row["status"] != "ok" and not is_triton_model
            tiling = str([row.get(name) for name in model.settable if name not in untimed])
            rank = (breaks_a_rule, row[model.objective], tiling)
            ranks[tiling] = min(ranks.get(tiling, rank), rank)
            configs_by_tiling[tiling].append(config)
        elif is_triton_model:
            uncosted.append(config)

    kept_tilings = sorted(ranks, key=ranks.__getitem__)[:top]
    fastest = [config for tiling in kept_tilings for config in configs_by_tiling[tiling]]
    if not fastest and not uncosted:
        warn(f"{model.name} finds none of these configs legal, so all are kept.")
        return list(configs)
    if uncosted:
        warn(f"{model.name} cannot cost some of the configs, so they are kept: {uncosted[0]}.")
    return fastest + uncosted
