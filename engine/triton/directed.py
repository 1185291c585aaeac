"""float32 arithmetic that rounds toward zero or toward an infinity.

Each operation is computed in float64, and then rounded in the requested direction. That is exact
for a product, and close enough for a quotient or a root. A sum needs more: it is rounded to odd,
which keeps the trace of an addend that is too small for float64.
"""

from functools import partial

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.functions import monotone
from tilewright.ir.ops import Value
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import FLOAT32, FLOAT64
from tilewright.triton.emitter import Emitter


def _sum_to_odd(rounds_down: bool, a: Array, b: Array) -> Array:
    """Add, and make an inexact sum odd. A zero sum is negative when rounding down, as in IEEE."""
    total = -(-a - b) if rounds_down else a + b
    lost = np.where(np.abs(a) > np.abs(b), b - (total - a), a - (total - b))
    needs_step = (np.abs(lost) > 0) & (total.view(np.int64) & 1 == 0)
    return np.where(needs_step, np.nextafter(total, np.copysign(np.inf, lost)), total)


def emit_directed(emit: Emitter, op: str, rounding: str, *operands: Value) -> Value:
    """Emit an op of the IR's table on float32 operands, in the rounding mode `rounding`."""
    wide = [emit.cast(x, FLOAT64) for x in operands]
    if op == "sub":
        wide[1] = emit.op("neg", wide[1])
    elif op == "fma":
        wide[:2] = [emit.op("mul", *wide[:2])]

    if op in ("add", "sub", "fma"):
        add = monotone("add", partial(_sum_to_odd, rounding == "floor"), ulps=None, arity=2)
        result = emit.function(add, *wide)
    else:
        result = emit.op(op, *wide)
    return emit.cast(result, FLOAT32, Convention(rounding, "nonfinite"))
