"""`data/surface.txt` pins the public names, arguments, commands, flags and columns.

A line there may gain an optional argument, a flag or a column. It never loses one.
"""

import inspect
import re
from functools import reduce
from types import ModuleType

import typer

import tilewright as tw
from support import DATA
from tilewright.cli.app import app
from tilewright.models.registry import find_model

PINNED = dict(line.split(" =", 1) for line in (DATA / "surface.txt").read_text().splitlines())
COMMANDS = typer.main.get_command(app).commands


def arguments(function):
    """Return a function's signature without `self` and annotations."""
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    text = str(inspect.Signature([each for each in bare if each.name != "self"]))
    return re.sub(r"<function \S+ at \w+>", "<function>", text)


def current_description(name):
    """Return what the pinned file would say today after a name such as `command sweep`."""
    kind, _, name = name.partition(" ")
    if kind == "command":
        flags = [flag for each in COMMANDS[name].params for flag in each.opts + each.secondary_opts]
        return " ".join(flag for flag in flags if flag[0] == "-")
    if kind == "model":
        model = find_model(name)
        return f"{' '.join(model.settable)} -> {' '.join(each.name for each in model.outputs)}"
    *path, last = name.split(".")[1:]
    owner = reduce(getattr, path, tw)
    if kind == "value":
        assert hasattr(owner, last) or last in inspect.get_annotations(owner)
        return ""
    return arguments(getattr(owner, last))


def exported(module, prefix):
    for name in module.__all__:
        yield f"{prefix}.{name}"
        if isinstance(value := getattr(module, name), ModuleType):
            yield from exported(value, f"{prefix}.{name}")


def test_what_is_pinned_has_not_changed():
    assert {name: current_description(name) for name in PINNED} == {
        n: v.strip() for n, v in PINNED.items()
    }


def test_all_that_is_public_is_pinned():
    assert {*exported(tw, "tw"), *COMMANDS} <= {name.partition(" ")[2] for name in PINNED}
