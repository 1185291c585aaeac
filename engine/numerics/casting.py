"""The public `cast`, `encode` and `decode`, and the checks of the arrays that users pass in."""

import sys
from typing import Any

import numpy as np

from tilewright.core.literals import BadValue
from tilewright.datasets.arrays import Array, allocate
from tilewright.datasets.errors import InputError, warn
from tilewright.numerics import codec
from tilewright.numerics.chunks import for_each_chunk
from tilewright.numerics.conventions import Convention, Preset, preset_named, resolve_convention
from tilewright.numerics.formats import (
    FLOAT64,
    FORMATS,
    HIFLOAT8,
    INT8,
    TFLOAT32,
    Format,
    find_format,
)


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

    Subnormals and the sign of zero are kept wherever the format has them.

    Args:
        x: Real numbers of any NumPy or ml_dtypes type, or a torch tensor on the CPU.
        dtype: The target format, as a name or a type.
        rounding: "rint" (ties to even; the default), "round" (ties away from zero), "floor",
            "ceil", "trunc" or "odd". In HiFloat8 and E8M0, ties always go away from zero.
        overflow: "saturate" gives the largest finite value. "nonfinite" gives Inf, or NaN if the
            format has no Inf, and is the default for floats of 16 bits or more. Integers, FP6 and
            FP4 always saturate. FP8 has no default, because software stacks disagree on it.
        preset: The stack whose conventions fill in `rounding` and `overflow`: "numpy", "torch",
            "triton", "ascend" or "pypto".
        nan_to_zero: Whether NaN becomes 0, as it always does in a format that has no NaN.
        threads: The number of threads. The default is one for each core.

    Returns:
        An array of the target type in the shape of `x`. No array type exists for tf32 and
        HiFloat8, so their values come back as float32.

    Raises:
        InputError: An argument is invalid, or a value overflows FP8 and no overflow rule is set.
    """
    target = find_format(dtype)
    conventions = resolve_convention(target, rounding, overflow, preset, nan_to_zero)
    array = as_real_array(x)
    if preset:
        array = _as_preset_reads(array, target, preset_named(preset), rounding, overflow)
    codes = cast_to_codes(array, target, conventions, threads, name="x")
    return codec.decoded(codes, target) if target is HIFLOAT8 else codes.view(target.dtype)


def _as_preset_reads(
    array: Array, target: Format, preset: Preset, rounding: str | None, overflow: str | None
) -> Array:
    """Apply what a stack does besides rounding once, unless the caller has chosen otherwise."""
    if target.is_float:
        is_wide = array.itemsize > 4 or array.dtype.kind in "iu"
        is_two_steps = target.name in preset.via_float32
        with np.errstate(over="ignore"):
            return array.astype(np.float32) if is_wide and is_two_steps and not rounding else array
    if overflow or not preset.wraps_integers:
        return array
    if array.dtype.kind in "iu":
        return array.astype(target.dtype).astype(target.compute_dtype)
    values = np.trunc(codec.as_floats(array))
    is_undefined = ~((values >= target.lowest) & (values < target.largest + 1))
    if is_undefined.any():
        element = _describe_first("x", array, is_undefined)
        warn(f"{element}, whose cast to {target} that stack leaves undefined; it saturates here.")
    return array


def encode(x: Any, dtype: Any = None) -> Array:
    """Return the bit pattern of each value, without rounding.

    Args:
        x: Values that the format holds exactly.
        dtype: The format. The default is the type of `x`.

    Returns:
        Unsigned integers of the smallest width that holds a code. A tf32 code has the layout of a
        float32, and any other code that is narrower than its integer is in the low bits.

    Raises:
        InputError: The format is unknown, or does not hold one of the values.
    """
    array = as_real_array(x)
    target = format_of(array, "x") if dtype is None else find_format(dtype)
    if target.has_dtype and array.dtype == target.dtype:
        mask = target.code_dtype.type(2**target.bits - 1)
        return array.view(target.code_dtype) & mask  # type: ignore[no-any-return]
    return codec.codes_of(cast_exactly(array, target, "x"), target)


def decode(codes: Any, dtype: Any) -> Array:
    """Return the value of each bit pattern. This is the inverse of `encode`.

    Args:
        codes: Integers, as `encode` returns them.
        dtype: Their format.

    Returns:
        An array of that type, or of float32 for tf32 and HiFloat8.

    Raises:
        InputError: The format is unknown, or a code is not an integer within its range.
    """
    source = find_format(dtype)
    array = as_real_array(codes, "codes")
    if array.dtype.kind not in "iu":
        raise InputError(f"codes must hold integers, not {array.dtype}")
    code_bits = source.stored_bits if source is TFLOAT32 else source.bits
    check_code_range(array, "codes", f"a code of {source}", 2**code_bits - 1)

    array = array.astype(source.code_dtype)
    return array.view(source.dtype) if source.has_dtype else codec.decoded(array, source)


def cast_to_codes(
    array: Array, target: Format, conventions: Convention, threads: int | None, name: str = "values"
) -> Array:
    """Cast an array of real numbers, and return the codes. An error calls the array `name`."""
    flat = array.ravel()
    codes = allocate(array.size, target.code_dtype)

    def cast_chunk(chunk: slice) -> None:
        if flat.dtype.kind in "iu" and target.bits == 64:
            codes[chunk] = _integers_to_64_bits(flat[chunk], target, conventions).view(np.uint64)
            return
        values = codec.as_floats(flat[chunk])
        if conventions.overflow is None:
            overflows = _find_overflows(values, target, conventions)
            if len(overflows):
                element = _element_name(name, array.shape, chunk.start + overflows[0])
                raise _overflow_error(element, values[overflows[0]], target)
        codec.encode_into(values, codes[chunk], target, conventions)

    for_each_chunk(cast_chunk, flat.size, threads)
    return codes.reshape(array.shape)


def _integers_to_64_bits(integers: Array, target: Format, conventions: Convention) -> Array:
    """Cast integers to a 64-bit format without the kernels, whose float64 cannot hold them all."""
    if target is FLOAT64:
        return _integers_to_float64(integers, conventions)
    limits = np.iinfo(integers.dtype)
    lowest = max(target.lowest, limits.min)
    largest = min(target.largest, limits.max)
    return np.clip(integers, lowest, largest).astype(target.dtype)


def _integers_to_float64(integers: Array, conventions: Convention) -> Array:
    """Round integers to float64 in any rounding mode.

    Each magnitude is split into an even number of ULPs and a remainder below two ULPs. float64
    holds both parts exactly. The remainder, counted in ULPs, has the parity of the whole, so
    rounding it to an integer rounds the whole correctly.
    """
    signs = np.where(integers < 0, -1.0, 1.0)
    magnitudes = np.where(integers < 0, -integers.astype(np.uint64), integers.astype(np.uint64))
    excess = magnitudes >> (FLOAT64.fraction_bits + 1)
    _, ulp_exponents = np.frexp(excess.astype(np.float64))  # This is the bit length of the excess.

    remainder_bits = ulp_exponents.astype(np.uint64) + 1
    even_parts = (magnitudes >> remainder_bits) << remainder_bits
    remainders = np.ldexp(signs * (magnitudes - even_parts), -ulp_exponents)
    ulps = codec.rounded(remainders, INT8, conventions).astype(np.float64)
    return signs * even_parts + np.ldexp(ulps, ulp_exponents)  # type: ignore[no-any-return]


def _find_overflows(values: Array, target: Format, conventions: Convention) -> Array:
    """Return the positions of the values that are still too large after rounding."""
    candidates = np.flatnonzero(np.abs(values) > target.largest)
    results = codec.rounded(values[candidates], target, conventions, overflow_to_inf=True)
    return candidates[np.isinf(results)]


def _overflow_error(element: str, value: float, target: Format) -> InputError:
    return InputError(
        f"{element} is {value:g}, which overflows {target}, whose largest value is "
        f"{target.largest:g}; software stacks disagree on the result, so set overflow to "
        "'saturate' or 'nonfinite'"
    )


def as_real_array(x: Any, name: str = "x") -> Array:
    """Return the argument `name` as an array of real numbers in this machine's byte order."""
    try:
        array = _view_torch_tensor(x, name) if _is_torch_tensor(x) else np.asarray(x)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None

    dtype = array.dtype
    is_numpy_real = dtype.kind in "fiub" and dtype.itemsize <= 8
    is_ml_real = dtype.type.__module__ == "ml_dtypes" and "complex" not in dtype.name
    if not (is_numpy_real or is_ml_real):
        raise InputError(f"{name} must hold real numbers of at most 64 bits, not {dtype}")
    return array if dtype.isnative else array.astype(dtype.newbyteorder())


def _is_torch_tensor(x: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def _view_torch_tensor(tensor: Any, name: str) -> Array:
    """Return a NumPy array that shares the memory of a torch tensor."""
    if tensor.device.type != "cpu":
        raise InputError(f"{name} is on {tensor.device}, not on the CPU; pass {name}.cpu()")
    element = FORMATS.get(str(tensor.dtype).removeprefix("torch."))
    tensor = tensor.detach()
    if element is None or element.is_numpy_native:
        return np.asarray(tensor.numpy())

    # torch cannot export a type that NumPy lacks, so the bits cross over as integers.
    torch = sys.modules["torch"]
    codes = tensor.view(torch.int16 if element.bits == 16 else torch.uint8)
    return np.asarray(codes.numpy().view(element.dtype))


def format_of(array: Array, name: str) -> Format:
    """Return the format of an array's own type. An error calls the array `name`."""
    try:
        return find_format(array.dtype)
    except BadValue as error:
        raise InputError(f"{name}: {error}") from None


def cast_exactly(array: Array, target: Format, name: str) -> Array:
    """Return an array in the format's compute dtype, or raise if that would change any value."""
    nearest = Convention("rint", "nonfinite" if target.has_nan else "saturate")
    values = codec.decoded(cast_to_codes(array, target, nearest, threads=1), target)
    original = array if array.dtype.kind in "iu" else codec.as_floats(array)

    are_both_nan = (values != values) & (original != original)
    is_changed = (values != original) & ~are_both_nan
    if is_changed.any():
        element = _describe_first(name, original, is_changed)
        raise InputError(f"{element}, which {target} does not hold exactly")
    return values


def check_code_range(codes: Array, name: str, what: str, max_code: int) -> None:
    """Raise if an integer is not from 0 to `max_code`. `what` says what one element stands for."""
    if codes.min(initial=0) < 0 or codes.max(initial=0) > max_code:
        is_invalid = (codes < 0) | (codes > max_code)
        check_elements(codes, is_invalid, name, f"{what} must be from 0 to {max_code:,}")


def check_elements(array: Array, is_invalid: Array, name: str, requirement: str) -> None:
    """Raise if any element is marked as invalid, naming the first and the requirement it fails."""
    if is_invalid.any():
        raise InputError(f"{_describe_first(name, array, is_invalid)}, but {requirement}")


def _describe_first(name: str, array: Array, mask: Array) -> str:
    """Return words such as "x[2, 0] is 0.3" for the first element where `mask` is true."""
    position = int(mask.argmax())
    return f"{_element_name(name, array.shape, position)} is {array.flat[position]}"


def _element_name(name: str, shape: tuple[int, ...], flat_position: int) -> str:
    index = [int(coordinate) for coordinate in np.unravel_index(flat_position, shape)]
    return f"{name}{index}" if index else name
