"""Describes the commands from their help, and the Python API from its docstrings."""

import inspect
import textwrap
from types import ModuleType

import typer

import tilewright as tw
from manual.markdown import code_block, code_list, escaped, paragraphs, table
from tilewright.cli.app import app
from tilewright.cli.command_groups import COMMAND_GROUPS

_PAGE_WIDTH = 100


def _help_paragraph(text):
    """Return a paragraph of help. One that starts with a backspace is an example to keep as is."""
    if not text.startswith("\b"):
        return textwrap.fill(escaped(text), _PAGE_WIDTH, break_on_hyphens=False)
    return code_block(text.removeprefix("\b").lstrip("\n"))


def _parameter_row(parameter):
    if parameter.param_type_name == "argument":
        spelling = parameter.metavar or parameter.name.upper()
    else:
        spelling = ", ".join([*parameter.opts, *parameter.secondary_opts])
        if not parameter.is_flag:
            spelling += f" {parameter.metavar}"
    meaning = f"{parameter.help} Required." if parameter.required else parameter.help
    return f"`{spelling}`", meaning


def commands():
    by_name = typer.main.get_command(app).commands
    blocks = []
    for title, names in COMMAND_GROUPS.items():
        blocks.append(f"## {title}")
        for name in names:
            command = by_name[name]
            blocks.append(f"### `{name}`")
            blocks += map(_help_paragraph, inspect.cleandoc(command.help).split("\n\n"))
            shown = [each for each in command.params if not each.hidden]
            blocks.append(table(("Argument", "Meaning"), map(_parameter_row, shown)))
    return paragraphs(*blocks)


def _call(name, function):
    """Return a function's name and arguments, without their annotations and defaults."""
    signature = inspect.signature(function)
    bare = [
        parameter.replace(annotation=parameter.empty, default=parameter.empty)
        for parameter in signature.parameters.values()
    ]
    return f"{name}{inspect.Signature(bare)}"


def _module_section(title, module):
    rows = []
    constants = []
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isfunction(value) or inspect.isclass(value):
            spelling = _call(name, value) if inspect.isfunction(value) else name
            rows.append((f"`{spelling}`", inspect.getdoc(value).partition("\n\n")[0]))
        elif not isinstance(value, ModuleType):
            constants.append(name)

    blocks = [f"### `{title}`", table(("Name", "Description"), rows)]
    if constants:
        blocks.append(f"Constants: {code_list(constants)}.")
    return paragraphs(*blocks)


def python_api():
    modules = {"tw": tw}
    for name in tw.__all__:
        if isinstance(getattr(tw, name), ModuleType):
            modules[f"tw.{name}"] = getattr(tw, name)
    return paragraphs(*(_module_section(title, module) for title, module in modules.items()))
