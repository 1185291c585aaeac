"""The arguments and options that the commands on tile programs share."""

from typing import Annotated

import typer

OutFolder = Annotated[str, typer.Option("--out", "-o", metavar="DIR", help="The folder to write.")]
ProgramPath = Annotated[
    str,
    typer.Argument(metavar="CASE|PROGRAM", help="A case folder, or a .yaml, .py or .ttir file."),
]
Sizes = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAME=VALUE]...", help="Sizes, scalars, or shapes as in x=fp16[32,64]."
    ),
]
Entry = Annotated[str | None, typer.Option(metavar="NAME", help="The function to run.")]
Grid = Annotated[str | None, typer.Option(metavar="X,Y,Z", help="A Triton kernel's programs.")]
MaxPasses = Annotated[int | None, typer.Option(help="Of a Triton program's loops; 250,000.")]


def read_grid(text: str | None) -> list[int] | None:
    from tilewright.core.literals import parse_shape

    return None if text is None else parse_shape(text if text.lstrip()[:1] in "([" else f"[{text}]")


def read_sizes(words: list[str] | None) -> dict[str, str]:
    from tilewright.cli.settings import read_settings

    return read_settings(words or [], str.strip)
