"""Groups the commands by job in `tilewright --help`, and gives all of them `--plugin`."""

import re
from copy import copy
from typing import Any

from typer.core import TyperGroup

COMMAND_GROUPS = {
    "Predict costs": ("best", "explain", "sweep", "cliffs", "design", "cost"),
    "Plan a network's kernels": ("network", "dispatch"),
    "Check programs and their outputs": ("golden", "compare", "run", "check", "generate", "reduce"),
    "Fit models and export results": ("calibrate", "score", "export", "report"),
    "Look things up": ("models", "chips", "info"),
}
"""The title of each group, and the names of its commands. A new command must be added here."""


class GroupedCommands(TyperGroup):
    """The top-level command, whose help lists the other commands in groups."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        plugin_option: Any = copy(next(each for each in self.params if each.name == "plugin"))
        plugin_option.hidden = True
        plugin_option.expose_value = False
        for command in self.commands.values():
            command.params.append(plugin_option)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List each command with the whole first sentence of its help, which is never cut short."""
        name_width = max(map(len, self.commands))
        for title, names in COMMAND_GROUPS.items():
            rows = [
                (name.ljust(name_width), _first_sentence(self.commands[name].help or ""))
                for name in names
            ]
            with formatter.section(title):
                formatter.write_dl(rows)


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) ", " ".join(text.split()), maxsplit=1)[0]
