"""Describes the models, the chips and the number formats, from their declarations."""

from manual.markdown import code_block, code_list, escaped, paragraphs, table
from support import printed
from tilewright.chips.chip import bundled_chips
from tilewright.cli.model_text import column_meaning
from tilewright.core.dtypes import DTYPES_BY_NAME
from tilewright.models.registry import all_models, find_model
from tilewright.numerics.formats import FORMATS


def model_list():
    rows = [
        (f"`{model.name}`", f"`{model.chip}`", model.summary)
        for model in all_models()
        if model.is_bundled
    ]
    return table(("Model", "Default chip", "What it predicts"), rows)


def _columns(title, columns):
    rows = [
        (f"`{column.name}`", column.kind.name, column.unit, column_meaning(column))
        for column in columns
    ]
    return table((title, "Type", "Unit", "Meaning"), rows)


def model_columns(name):
    model = find_model(name)
    problem_inputs = [column for column in model.inputs if column.name not in model.tiling_fields]
    tiling_inputs = [column for column in model.inputs if column.name in model.tiling_fields]
    overridable = [parameter for parameter in model.parameters if parameter.overridable]
    fitted = [parameter.name for parameter in model.parameters if parameter.fit]
    statuses = [(f"`{status}`", rule) for status, rule in model.statuses.items()]

    blocks = [
        f"This is version {model.version} of the model. `best` minimises `{model.objective}`.",
        _columns("Input", problem_inputs),
    ]
    if tiling_inputs:
        blocks.append("`best` chooses the tiling inputs.")
        blocks.append(_columns("Tiling input", tiling_inputs))
    blocks.append(_columns("Output", model.outputs))
    blocks.append("A hardware parameter comes from the chip, unless a column or an axis sets it.")
    blocks.append(_columns("Parameter", overridable))
    if fitted:
        blocks.append(f"`calibrate` fits {code_list(fitted)}.")
    blocks.append("A row's `status` is `ok`, or else names the first rule that the row breaks.")
    blocks.append(table(("Status", "Rule"), statuses))
    return paragraphs(*blocks)


def chip_constants():
    sections = [
        paragraphs(f"### `{name}`", code_block(printed("chips", name))) for name in bundled_chips()
    ]
    return paragraphs(*sections)


def number_formats():
    floats = [element for element in FORMATS.values() if element.is_float]
    integers = [element.name for element in FORMATS.values() if not element.is_float]
    rows = [
        (
            f"`{element.name}`",
            element.exponent_bits,
            element.fraction_bits,
            f"{element.largest:,g}",
            element.encoding.value,
        )
        for element in floats
    ]
    return paragraphs(
        table(("Format", "Exponent bits", "Fraction bits", "Largest value", "Encoding"), rows),
        escaped(f"The integer formats are {code_list(integers)}."),
    )


def dtype_spellings():
    rows = []
    for dtype in DTYPES_BY_NAME.values():
        others = dict.fromkeys(name for name in dtype.spellings if name != dtype.name)
        rows.append(
            (f"`{dtype.name}`", dtype.bits, code_list(others), "Yes" if dtype.has_cost else "No")
        )
    return table(("Dtype", "Bits in memory", "Other spellings", "In cost models"), rows)
