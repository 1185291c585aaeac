"""The compiled loops behind casts, golden values and tolerances.

Every loop works on flat, contiguous arrays. A number format is passed in as data, so a loop
compiles once and then serves every format. Python can pass a loop only arrays and scalars, so a
record of parameters travels as an array that holds the record's fields in order.

The loops are written so that LLVM vectorises them. That is why conditions are often joined with
`&` and `|`, which unlike `and` and `or` add no branch, and why NaN is detected by `x != x`.
"""

from typing import Annotated, Any

from numpy.typing import NDArray

In = NDArray[Any]
"""An array that a loop only reads."""
Out = Annotated[NDArray[Any], "written"]
"""An array that a loop writes, and may also read."""
