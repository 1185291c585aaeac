"""The commands that plan a whole network's kernels: `network` and `dispatch`."""

import sys
from typing import Annotated

import typer

import tilewright as tw
from tilewright.cli.options import (
    Cases,
    Chip,
    Fix,
    FunctionName,
    ModelName,
    Overwrite,
    RowsFile,
    stated,
)

commands = typer.Typer()

_Config = Annotated[
    str,
    typer.Argument(
        metavar="config.json", help="A Hugging Face configuration, or the folder that holds one."
    ),
]
_NetworkChip = Annotated[
    str, typer.Option(metavar="NAME|FILE", help="Use this bundled chip or chip file.")
]
_Phase = Annotated[
    str, typer.Option(metavar="prefill|decode", help="Cost a step of this phase, or of both.")
]
_Batch = Annotated[str, typer.Option(metavar="N,...", help="Serve this many requests in a step.")]
_Context = Annotated[
    str,
    typer.Option(
        metavar="N,...", help="Give each request a prompt or a cache of this many tokens."
    ),
]
_Tp = Annotated[
    str,
    typer.Option(
        metavar="N,...",
        show_default=False,
        help="Split the network among this many devices by tensor parallelism (default: 1).",
    ),
]
_DType = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Hold the projections and the experts in bfloat16, float16, float8 or int8 (default: "
        "the configuration's own dtype).",
    ),
]
_Problems = Annotated[
    str | None,
    typer.Option(
        metavar="DIR",
        help="Write each model's problems to DIR/MODEL.csv, for `best` and `dispatch` (default: "
        "write none).",
    ),
]
_MaxKernels = Annotated[
    int | None, typer.Option(metavar="N", help="Choose at most this many tilings (default: 8).")
]
_Timings = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="Choose by the measured times in this table (default: choose by predictions).",
    ),
]
_TimeColumn = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Read the measured times from here (default: time_us)."),
]
_Emit = Annotated[
    str | None,
    typer.Option(
        metavar="c|python|triton|vllm",
        help="Print a decision tree in C or Python, a list of triton.Config, or vLLM's JSON. The "
        "summary then goes to standard error (default: print only the summary).",
    ),
]


@commands.command()
def network(
    config: _Config,
    chip: _NetworkChip,
    phase: _Phase,
    batch: _Batch,
    context: _Context,
    tp: _Tp = "1",
    dtype: _DType = None,
    out: RowsFile = None,
    problems: _Problems = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict the time of a language model's step, operation by operation.

    --phase, --batch, --context and --tp take lists with commas, and every combination is a step.

    \b
    Example:
      tilewright network examples/configs/llama3_8b.json --chip h200 --phase decode \\
        --batch 64 --context 4096
    """
    from tilewright.cli.network_text import plan_text
    from tilewright.cost.workloads.plan import read_plan
    from tilewright.cost.workloads.stored import write_plan

    plan = read_plan(config, chip, phase, batch, context, tp, dtype)
    text = plan_text(plan)
    paths = write_plan(plan, out, problems, overwrite)
    print("\n".join([text, *(f"Wrote {path}" for path in paths)]))


@commands.command()
def dispatch(
    model: ModelName,
    cases: Cases = None,
    max_kernels: _MaxKernels = None,
    timings: _Timings = None,
    time_column: _TimeColumn = None,
    fix: Fix = None,
    emit: _Emit = None,
    name: FunctionName = None,
    out: RowsFile = None,
    chip: Chip = None,
    overwrite: Overwrite = False,
) -> None:
    """Choose a few tilings that serve many problems, and write the code that picks one.

    A `count` column in the cases gives each problem its weight.

    \b
    Examples:
      tilewright dispatch gpu_matmul --cases examples/gpu_shapes.csv --max-kernels 4
      tilewright dispatch matmul --cases examples/llm_matmul.csv --emit c --name pick_tiling
    """
    from tilewright.cli.settings import read_fixed

    result = tw.dispatch(
        model,
        cases,
        timings=timings,
        fix=read_fixed(fix or []),
        chip=chip,
        emit=emit,
        out=out,
        overwrite=overwrite,
        **stated(max_kernels=max_kernels, time_column=time_column, name=name),
    )
    print(result, file=sys.stdout if result.source is None else sys.stderr)
    if result.source is not None:
        print(result.source, end="")
