"""Stands in for the torch operators that exist only for CUDA.

These are the matrix products that take an `out_dtype`, and a library's own operators, which it
registers through `torch.library`.
"""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from tilewright.emulation.placement import is_on_host, tensors_in
from tilewright.emulation.summary import Emulation, add_notice

_MATRIX_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm")
_DEVICE_KEYS = ("CPU", "CUDA")
_ANY_DEVICE_KEYS = ("", "CompositeExplicitAutograd", "CompositeImplicitAutograd")

Kernel = Callable[..., Any]


@contextlib.contextmanager
def products_with_out_dtype() -> Iterator[None]:
    """Give the products that take an `out_dtype` a CPU kernel, for the length of a block."""
    with torch.library._scoped_library("aten", "IMPL") as library:
        for name, overload in itertools.product(_MATRIX_PRODUCTS, ["dtype", "dtype_out"]):
            operator = getattr(getattr(torch.ops.aten, name), overload, None)
            if operator and not operator.has_kernel_for_dispatch_key("CPU"):
                library.impl(operator, partial(_multiply_in_out_dtype, getattr(torch, name)), "CPU")
        yield


def _multiply_in_out_dtype(product: Kernel, *args: Any, **kwargs: Any) -> Any:
    *operands, out_dtype = args
    return product(*[x.to(out_dtype) for x in operands], **kwargs)


def registering_for_the_cpu(
    register: Callable[..., None],
    in_mode: Callable[[Kernel], Kernel],
    current: Callable[[], Emulation],
) -> Callable[..., None]:
    """Return a `Library.impl` under which an operator's CUDA kernel serves emulated tensors.

    torch turns a function mode off inside an operator, so `in_mode` wraps each kernel.
    """
    device_kernels: dict[tuple[str, str], dict[str, Kernel]] = defaultdict(dict)

    def impl(
        library: Any, op_name: Any, fn: Kernel, dispatch_key: str = "", **options: Any
    ) -> None:
        key = dispatch_key or library.dispatch_key
        if (library.ns, key) == ("aten", "CUDA"):
            notice = "A library replaced CUDA kernels of torch's own operators. Those did not run."
            add_notice(current(), notice)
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
