"""Stages that carry a generated program's output through the wider language, and change no value.

A stage starts with the values in the tensor `held` and zeros in `out`, and must fill `out` again.
So the program's NumPy reference stays as it is, and a compiler that gets a construct wrong fails.
"""

import random
import textwrap
from typing import NamedTuple

from tilewright.ir.ops import Type
from tilewright.kernels.arithmetic import cdiv
from tilewright.pypto.alignment import DTYPE_NAMES

_PRELUDE = """
    held{n} = pl.create_tensor([{rows}, {columns}], dtype=pl.{dtype})
    with pl.at(level=pl.Level.CORE_GROUP):
        held{n}[:, :] = out[:, :]
        out[:, :] = pl.full([{rows}, {columns}], dtype=pl.{dtype}, value=0)
"""
_STAGES = {
    "spmd": """
        for block{n} in pl.spmd({bands}):
            band{n} = pl.slice(held{n}, [{band}, {columns}], [block{n} * {band}, 0], clamp=True)
            out = pl.assemble(out, band{n}, [block{n} * {band}, 0])
    """,
    "atomic": """
        for part{n} in pl.spmd(2):
            count{n} = {band} + part{n} * ({rows} - 2 * {band})
            rows{n} = pl.slice(
                held{n}, [{rows}, {columns}], [part{n} * {band}, 0], [count{n}, {columns}]
            )
            out = pl.assemble(out, rows{n}, [part{n} * {band}, 0], atomic=pl.AtomicType.Add)
    """,
    "scalars": """
        limits{n} = pl.create_tensor([8], dtype=pl.INT32)
        pl.write(limits{n}, [3], pl.cast({rows}, pl.INT32))
        for row{n} in pl.range(pl.read(limits{n}, [3])):
            with pl.at(level=pl.Level.CORE_GROUP):
                out[row{n} : row{n} + 1, :] = held{n}[row{n} : row{n} + 1, :]
    """,
    "gather": """
        with pl.at(level=pl.Level.CORE_GROUP):
            order{n} = pl.arange({columns} - 1, [1, {columns}], dtype=pl.INT32, descending=True)
            for row{n} in pl.range({rows}):
                mirrored{n} = pl.gather(held{n}[row{n} : row{n} + 1, :], dim=-1, index=order{n})
                out[row{n} : row{n} + 1, :] = pl.gather(mirrored{n}, dim=-1, index=order{n})
    """,
    "sort": """
        with pl.at(level=pl.Level.CORE_GROUP):
            keys{n} = pl.cast(pl.arange(0, [1, {columns}], dtype=pl.INT32), pl.FP32)
            pairs{n} = pl.sort32(keys{n}, pl.arange(0, [1, {columns}], dtype=pl.UINT32))
            order{n} = pl.gather(
                pairs{n}, mask_pattern=pl.tile.MaskPattern.P1010, output_dtype=pl.INT32
            )
            for row{n} in pl.range({rows}):
                moved{n} = pl.gather(held{n}[row{n} : row{n} + 1, :], dim=-1, index=order{n})
                back{n} = pl.scatter(moved{n}, dim=-1, index=order{n}, src=moved{n})
                out[row{n} : row{n} + 1, :] = back{n}
    """,
}
_COLUMN_MULTIPLES = {"gather": 8, "sort": 32}
_MAX_STAGES = 3


class Stages(NamedTuple):
    """The names of some stages, and the lines that run them in an orchestration function."""

    names: list[str]
    lines: list[str]


def draw_stages(rng: random.Random, output: Type) -> Stages:
    """Return one to three stages that suit an output of two axes."""
    rows, columns = output.shape
    suitable = [name for name in _STAGES if columns % _COLUMN_MULTIPLES.get(name, 1) == 0]
    names = rng.sample(suitable, rng.randint(1, _MAX_STAGES))
    lines = []
    for number, name in enumerate(names):
        band = rng.randint(1, rows)
        fields = {"n": number, "rows": rows, "columns": columns, "band": band}
        for template in (_PRELUDE, _STAGES[name]):
            text = textwrap.dedent(template).strip()
            dtype = DTYPE_NAMES[output.element]
            lines += text.format(**fields, bands=cdiv(rows, band), dtype=dtype).splitlines()
    return Stages(names, lines)
