"""Loops over flat arrays for the golden side. A format is data to them, so each compiles once."""

from typing import Annotated, Any

from numpy.typing import NDArray

In = NDArray[Any]
Out = Annotated[NDArray[Any], "written"]
