"""`cast`, and arrays as codes."""

from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array, allocate
from tilewright.datasets.errors import InputError
from tilewright.numerics import codec
from tilewright.numerics.chunks import in_chunks
from tilewright.numerics.conventions import Convention, convention
from tilewright.numerics.formats import HIFLOAT8, Format, find_format


def numbers(x: Any, name: str = "x") -> Array:
    """An array of real numbers, in this machine's byte order."""
    try:
        array = np.asarray(x)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None
    is_narrow = array.dtype.type.__module__ == "ml_dtypes" and "complex" not in array.dtype.name
    if not is_narrow and (array.dtype.kind not in "fiub" or array.dtype.itemsize > 8):
        raise InputError(f"{name} must hold real numbers of at most 64 bits, not {array.dtype}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def cast(
    x: Any,
    dtype: Any,
    rounding: str | None = None,
    overflow: str | None = None,
    *,
    preset: str | None = None,
    nan_to_zero: bool = False,
    threads: int | None = None,
) -> Array:
    """Round each value once to a format, and then apply the overflow rule.

    Args:
        x: Numbers of any NumPy or ml_dtypes type.
        dtype: The format. tf32 and HiFloat8 have no array type, and come back as float32.
        rounding: "rint" (ties to even; the default), "round" (ties away from zero), "floor",
            "ceil", "trunc" or "odd". In HiFloat8 and E8M0, ties always go away from zero.
        overflow: "saturate", or "nonfinite" for Inf, or NaN where there is no Inf. Floats of 16
            bits or more default to "nonfinite". Integers, FP6 and FP4 always saturate. FP8 has no
            default, so a value that overflows it is an error unless this or a preset says which.
        preset: "numpy", "torch", "triton", "ascend" or "pypto": that stack's conventions.
        nan_to_zero: NaN becomes 0, as it always does in a format that has no NaN.
        threads: By default, one for each core.

    Subnormals and the sign of zero are kept wherever the format has them.
    """
    target = find_format(dtype)
    chosen = convention(target, rounding, overflow, preset, nan_to_zero)
    found = cast_to_codes(numbers(x), target, chosen, threads)
    return codec.decoded(found, target) if target is HIFLOAT8 else found.view(target.dtype)


def cast_to_codes(array: Array, target: Format, chosen: Convention, threads: int | None) -> Array:
    flat, flat_out = array.ravel(), allocate(array.size, target.code_dtype)

    def work(part: slice) -> None:
        if flat.dtype.kind in "iu" and target.bits == 64:
            flat_out[part] = _to_64_bits(flat[part], target, chosen).view(np.uint64)
            return
        values = codec.as_floats(flat[part])
        if chosen.overflow is None:
            _refuse_overflow(values, target, chosen)
        codec.encode_into(values, flat_out[part], target, chosen)

    in_chunks(work, flat.size, threads)
    return flat_out.reshape(array.shape)


def _to_64_bits(whole: Array, target: Format, chosen: Convention) -> Array:
    """float64 cannot carry these, so they are settled as integers."""
    if not target.is_float:
        limits = np.iinfo(whole.dtype)
        ends = max(target.lowest, limits.min), min(target.largest, limits.max)
        return np.clip(whole, *ends).astype(target.dtype)
    sign = np.where(whole < 0, -1.0, 1.0)
    size = np.where(whole < 0, -whole.astype(np.uint64), whole.astype(np.uint64))
    dropped = np.frexp((size >> 53).astype(float))[1].astype(np.uint64)
    top = size >> dropped + 1 << dropped + 1  # what is left is under two steps, with their parity
    rest = np.ldexp(sign * (size - top), -dropped.astype(int))
    steps = codec.rounded(rest, find_format("int8"), chosen)
    return sign * top + np.ldexp(steps.astype(float), dropped.astype(int))  # type: ignore[no-any-return]


def _refuse_overflow(values: Array, target: Format, chosen: Convention) -> None:
    suspects = values[np.abs(values) > target.largest]
    overflowed = suspects[np.isinf(codec.rounded(suspects, target, chosen, marks_overflow=True))]
    if len(overflowed):
        raise InputError(
            f"{overflowed[0]:g} overflows {target}, whose largest value is {target.largest:g}; "
            "stacks disagree on the result, so choose overflow 'saturate' or 'nonfinite'"
        )


def encode(x: Any, dtype: Any = None) -> Array:
    """The bits of each value, as unsigned integers. The format must hold the values exactly."""
    array = numbers(x)
    target = find_format(array.dtype if dtype is None else dtype)
    if array.dtype == target.dtype and target.dtype.name == target.name:
        mask = target.code_dtype.type(2**target.bits - 1)
        return array.view(target.code_dtype) & mask  # type: ignore[no-any-return]
    return codec.codes_of(exactly(array, target, "x"), target)


def decode(codes: Any, dtype: Any) -> Array:
    """The reverse of `encode`."""
    source, array = find_format(dtype), numbers(codes, "codes")
    top = 2 ** (32 if source.bits == 19 else source.bits) - 1
    if array.dtype.kind not in "iu" or array.min(initial=0) < 0 or array.max(initial=0) > top:
        raise InputError(f"codes of {source} are whole numbers from 0 to {top:,}")
    found = array.astype(source.code_dtype)
    return found.view(source.dtype) if source.has_dtype else codec.decoded(found, source)


def exactly(array: Array, target: Format, name: str) -> Array:
    """Values that the format holds, in its carrier type."""
    chosen = Convention("rint", "nonfinite" if target.has_nan else "saturate")
    values = codec.decoded(cast_to_codes(array, target, chosen, 1), target)
    given = array if array.dtype.kind in "iu" else codec.as_floats(array)
    differs = (values != given) & ((values == values) | (given == given))
    if differs.any():
        place = np.unravel_index(differs.argmax(), differs.shape)
        index = list(map(int, place))
        raise InputError(f"{name}{index} is {given[place]}, which {target} does not hold")
    return values
