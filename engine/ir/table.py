"""The table of every operation that an op can name.

To add an elementwise function of floats, add an entry to `_DEFINITIONS` in `functions.py`. To add
any other operation, add an `Operation` to the list at the end of the module where it belongs:

- `elementwise.py`: the functions, fused multiply-add, comparison and selection
- `conversions.py`: changes of element format
- `bitwise.py`: integer and logical operations on bits
- `movement.py`: constants, and rearrangements that are fixed in the program
- `indexing.py`: rearrangements that depend on data
- `sorting.py`: sorting, and the positions that it gives
- `reductions.py`: reductions and running sums along an axis
- `dot.py`: the matrix product

Then have a front end emit the operation by its name. An `Operation` that computes new values in
PyPTO programs also needs a rule in `ranges.py`. Entries of `FUNCTIONS` get theirs automatically.
"""

from tilewright.ir.bitwise import BITWISE_OPERATIONS
from tilewright.ir.conversions import CONVERSION_OPERATIONS
from tilewright.ir.dot import DOT_OPERATIONS
from tilewright.ir.elementwise import ELEMENTWISE_OPERATIONS
from tilewright.ir.indexing import INDEXING_OPERATIONS
from tilewright.ir.movement import MOVEMENT_OPERATIONS
from tilewright.ir.reductions import REDUCTION_OPERATIONS
from tilewright.ir.sorting import SORTING_OPERATIONS

OPERATIONS = {
    operation.name: operation
    for operation in (
        *ELEMENTWISE_OPERATIONS,
        *CONVERSION_OPERATIONS,
        *BITWISE_OPERATIONS,
        *MOVEMENT_OPERATIONS,
        *INDEXING_OPERATIONS,
        *SORTING_OPERATIONS,
        *REDUCTION_OPERATIONS,
        *DOT_OPERATIONS,
    )
}
