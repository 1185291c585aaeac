"""Stands in for the torch operators that exist only for CUDA.

These are the matrix products that take an `out_dtype`, and a library's own operators, which it
registers through `torch.library`.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch

from tilewright.emulation.placement import is_on_host, tensors_in

_MATRIX_PRODUCTS = {torch.mm: 2, torch.bmm: 2, torch.addmm: 3, torch.baddbmm: 3}
"""The number of tensors that each takes, before its optional `out_dtype`."""
_DEVICE_KEYS = ("CPU", "CUDA")
_ANY_DEVICE_KEYS = ("", "CompositeExplicitAutograd", "CompositeImplicitAutograd")

Kernel = Callable[..., Any]


def without_out_dtype(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
    """Return a call's arguments. A product's operands are converted to its `out_dtype`, if any."""
    count = _MATRIX_PRODUCTS.get(function)
    if count is None:
        return args, kwargs
    kwargs = kwargs.copy()
    dtype = args[count] if len(args) > count else kwargs.pop("out_dtype", None)
    if not isinstance(dtype, torch.dtype):
        return args, kwargs
    return [x.to(dtype) for x in args[:count]], kwargs


def registering_for_the_cpu(
    register: Callable[..., None], in_mode: Callable[[Kernel], Kernel]
) -> Callable[..., None]:
    """Return a `Library.impl` under which an operator's CUDA kernel serves emulated tensors.

    torch turns a function mode off inside an operator, so `in_mode` wraps each kernel.
    """
    device_kernels: dict[tuple[str, str], dict[str, Kernel]] = defaultdict(dict)

    def impl(
        library: Any, op_name: Any, fn: Kernel, dispatch_key: str = "", **options: Any
    ) -> None:
        key = dispatch_key or library.dispatch_key
        is_torchs_own = library.ns in ("aten", "prims") or fn is torch.library.fallthrough_kernel
        if is_torchs_own or key not in _DEVICE_KEYS + _ANY_DEVICE_KEYS:
            register(library, op_name, fn, dispatch_key, **options)
        elif key in _ANY_DEVICE_KEYS:
            register(library, op_name, in_mode(fn), dispatch_key, **options)
        else:
            kernels = device_kernels[library.ns, str(op_name).rpartition("::")[2]]
            kernels[key] = in_mode(fn)
            if len(kernels) == 1:
                register(library, op_name, _choosing_by_place(kernels), "CPU", **options)

    return impl


def _choosing_by_place(kernels: dict[str, Kernel]) -> Kernel:
    def run(*args: Any, **kwargs: Any) -> Any:
        is_host = all(map(is_on_host, tensors_in([*args, *kwargs.values()])))
        kernel = kernels.get("CPU" if is_host else "CUDA") or next(iter(kernels.values()))
        return kernel(*args, **kwargs)

    return run
