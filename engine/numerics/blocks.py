"""The steps that NVFP4 and block FP8 quantisation share. Both compute in float32."""

import numpy as np

from tilewright.datasets.arrays import Array, contiguous
from tilewright.kernels.numerics.blocks import measure_blocks
from tilewright.numerics import codec
from tilewright.numerics.chunks import for_each_chunk
from tilewright.numerics.formats import Format
from tilewright.numerics.padding import pad_to_multiples
from tilewright.numerics.scaling import BlockScaling
from tilewright.runtime.native import Native

_measure_blocks = Native(measure_blocks)


class Float32Blocks:
    """An array as float32, cut into runs of a block's length along its last axis."""

    def __init__(self, array: Array, scaling: BlockScaling, threads: int | None) -> None:
        scaling.check_axes(array, "x")
        with np.errstate(over="ignore"):
            values = codec.as_floats(contiguous(array)).astype(np.float32, copy=False)
        self._padded = pad_to_multiples(values, scaling.length)
        self._runs = self._padded.reshape(-1, scaling.length)
        self._row_length = array.shape[-1]
        self._run_length = scaling.length
        self._threads = threads

    def _runs_in(self, chunk: slice) -> slice:
        return slice(chunk.start // self._run_length, chunk.stop // self._run_length)

    def largest_magnitudes(self) -> Array:
        """Return the largest magnitude of each run, or NaN if the run holds a NaN or an Inf."""
        magnitudes = np.empty(len(self._runs), np.float32)
        bits = self._runs.reshape(-1).view(np.int32)

        def measure(chunk: slice) -> None:
            _measure_blocks(bits[chunk], magnitudes[self._runs_in(chunk)], self._run_length)

        for_each_chunk(measure, bits.size, self._threads)
        magnitudes[np.isinf(magnitudes)] = np.nan
        *outer, padded_length = self._padded.shape
        return magnitudes.reshape(*outer, padded_length // self._run_length)

    def encoded(self, operation: np.ufunc, operands: Array, element: Format) -> Array:
        """Return the codes of `operation(value, operand)`, given one operand for each run.

        A run whose operand is NaN gets zeros.
        """
        column = operands.reshape(-1, 1)
        codes = np.empty(self._runs.size, element.code_dtype)

        def encode(chunk: slice) -> None:
            runs = self._runs_in(chunk)
            with np.errstate(all="ignore"):
                scaled = operation(self._runs[runs], column[runs])
            scaled[np.isnan(column[runs, 0])] = 0
            codec.encode_into(scaled.reshape(-1), codes[chunk], element, codec.SATURATING)

        for_each_chunk(encode, codes.size, self._threads)
        return np.ascontiguousarray(codes.reshape(self._padded.shape)[..., : self._row_length])
