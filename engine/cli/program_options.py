"""The arguments and options that the commands on tile programs share."""

from typing import Annotated

import typer

ProgramPath = Annotated[
    str,
    typer.Argument(
        metavar="CASE|PROGRAM",
        help="The program to read: a matmul contract (.yaml), PyPTO source (.py), Triton IR "
        "(.ttir), or a case folder that holds one of them.",
    ),
]
Sizes = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="NAME=VALUE",
        help="Set one of the program's sizes or scalars, as in m=128, or a tensor's dtype and "
        "shape, as in x=fp16[32,64].",
    ),
]
OutFolder = Annotated[
    str, typer.Option("--out", "-o", metavar="DIR", help="Write the results into this folder.")
]
Entry = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Use this function of a PyPTO or Triton file (default: the one that case.json names, "
        "or else the file's only entry function).",
    ),
]
Grid = Annotated[
    str | None,
    typer.Option(
        metavar="X,Y,Z",
        help="Launch a Triton kernel with this many program instances along each of up to three "
        "axes (default: the grid in case.json).",
    ),
]
Dot = Annotated[
    str | None,
    typer.Option(
        metavar="fast|hopper",
        help="Compute a Triton kernel's matrix products in this way (default: fast). fast sums in "
        "float64 and rounds once; hopper matches an NVIDIA H100 bit for bit.",
    ),
]
MaxPasses = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="Stop a Triton program after this many loop iterations (default: 250,000).",
    ),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CODE",
        help="Drop the sanitizer's findings of this code in a Triton kernel, such as race. The "
        "option may be repeated, and all turns the sanitizer off.",
    ),
]


def read_grid(text: str | None) -> list[int] | None:
    """Parse the value of --grid, which may have brackets around it."""
    from tilewright.core.literals import parse_shape

    if text is None:
        return None
    has_brackets = text.lstrip()[:1] in "(["
    return parse_shape(text if has_brackets else f"[{text}]")


def read_sizes(words: list[str] | None) -> dict[str, str]:
    """Split NAME=VALUE arguments into a dict. The program reads the values later."""
    from tilewright.cli.settings import read_settings

    return read_settings(words or [], str.strip)
