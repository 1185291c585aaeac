"""Asking Triton for the TTIR that it would compile for a Hopper GPU. No GPU is needed.

This module and `decorators` are the only ones that import Triton. They follow the steps of a real
launch, some of which are private to Triton.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import JITFunction, TensorWrapper, create_function_from_signature
from triton.tools.tensor_descriptor import TensorDescriptor

from tilewright.cases.tensors import as_array
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote, warn
from tilewright.triton.decorators import apply_decorators

_HOPPER = GPUTarget(backend="cuda", arch=90, warp_size=32)
_ttir_cache: "WeakKeyDictionary[Any, dict[str, str]]" = WeakKeyDictionary()
"""For each function, the TTIR of each of its specialisations."""


class HostTensor:
    """An array, with as much of a torch tensor's interface as Triton needs to specialise on it."""

    def __init__(self, tensor: Any, name: str) -> None:
        is_reinterpreted = isinstance(tensor, TensorWrapper)
        self.array: Array = as_array(tensor.base if is_reinterpreted else tensor, name)
        self.dtype = tensor.dtype if is_reinterpreted else self.array.dtype.name
        if not self.array.dtype.isnative:
            raise InputError(f"{name} is {self.array.dtype}, but needs this machine's byte order")

    def data_ptr(self) -> int:
        """Return an aligned address, so that the TTIR does not depend on where the array lies."""
        return 0


class CompiledLaunch(NamedTuple):
    """The TTIR for one call of a kernel, and the arguments to run it with."""

    text: str
    arguments: dict[str, Any]
    """For each parameter of the TTIR, a number, a `HostTensor`, or a descriptor based on one."""
    meta: dict[str, Any]
    """The arguments by name, constexprs included, as a callable grid takes them."""
    num_warps: int

    @property
    def arrays(self) -> dict[str, Array]:
        """The array behind each argument that is not a number."""
        arrays = {}
        for name, argument in self.arguments.items():
            tensor = argument.base if isinstance(argument, TensorDescriptor) else argument
            if isinstance(tensor, HostTensor):
                arrays[name] = tensor.array
        return arrays


def unwrap_kernel(kernel: Any) -> Any:
    """Return the `@triton.jit` function under any autotuner and heuristics."""
    while isinstance(kernel, Autotuner | Heuristics):
        kernel = kernel.fn
    if triton.knobs.runtime.interpret:
        raise InputError("from_triton compiles the kernel, so unset TRITON_INTERPRET")
    if not isinstance(kernel, JITFunction):
        raise InputError(f"from_triton takes a @triton.jit function, not {quote(kernel)}")
    return kernel


def compile_launch(kernel: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> CompiledLaunch:
    """Run a kernel's hooks on its arguments, specialise it on them, and compile it to TTIR.

    `tl.device_assert` is always compiled in. Triton's own checks for overflow need `debug=True`.
    """
    function = unwrap_kernel(kernel)
    names = function.arg_names
    keywords = apply_decorators(kernel, args, dict(keywords))
    # Fusion does not show in TTIR, but Triton 3.9 warns if the option is not set.
    keywords.setdefault("enable_fp_fusion", True)
    if not keywords.get("enable_reflect_ftz", True):
        warn("enable_reflect_ftz=False is not modelled, so libdevice still flushes subnormals.")
    checks_overflow = bool(keywords.get("debug", function.debug))

    backend = _backend()
    try:
        # Surplus arguments are passed on as they are, for Triton to refuse.
        triton_args = [*map(_to_triton, args, names), *args[len(names) :]]
        triton_keywords: dict[str, Any] = {"sanitize_overflow": checks_overflow}
        triton_keywords |= {name: _to_triton(x, name) for name, x in keywords.items()}
        triton_keywords["debug"] = True
        bind = create_function_from_signature(function.signature, function.params, backend)
        bound, specialisation, extra_options = bind(*triton_args, **triton_keywords)
        options, signature, *constexprs_and_attrs = function._pack_args(
            backend, triton_keywords, bound, specialisation, extra_options
        )
    except (TypeError, KeyError, AssertionError) as error:
        problem = str(error).replace("dynamic_func() ", "")
        raise InputError(f"{function.__name__}: Triton refuses the arguments: {problem}") from None

    text = _cached_ttir(function, ASTSource(function, signature, *constexprs_and_attrs), options)
    arguments: dict[str, Any] = {}
    for name in names:
        arguments.update(_flatten(name, bound[name], signature[name]))
    meta = bound | dict(zip(names, args, strict=False)) | keywords
    return CompiledLaunch(text, arguments, meta, options.num_warps)


def _to_triton(argument: Any, name: str) -> Any:
    """Return an argument in a form that Triton accepts, with a `HostTensor` for each array."""
    if isinstance(argument, tuple):
        items = [_to_triton(item, f"{name}.{i}") for i, item in enumerate(argument)]
        return type(argument)(*items) if hasattr(argument, "_fields") else tuple(items)
    if isinstance(argument, TensorDescriptor):
        descriptor = copy.copy(argument)
        descriptor.base = HostTensor(argument.base, name)
        return descriptor
    if isinstance(argument, np.ndarray) or hasattr(argument, "data_ptr"):
        return HostTensor(argument, name)
    return argument.item() if isinstance(argument, np.generic) else argument


def _flatten(name: str, argument: Any, triton_type: Any) -> Iterator[tuple[str, Any]]:
    """Yield the name and the value of each TTIR parameter that one Python argument becomes."""
    if isinstance(triton_type, tuple):
        for i, (item, item_type) in enumerate(zip(argument, triton_type, strict=True)):
            yield from _flatten(f"{name}.{i}", item, item_type)
    elif triton_type != "constexpr":
        yield name, argument
        if isinstance(argument, TensorDescriptor):
            for i, extent in enumerate(argument.shape):
                yield f"{name}.shape.{i}", extent
            for i, stride in enumerate(argument.strides):
                yield f"{name}.strides.{i}", stride


@cache
def _backend() -> Any:
    return make_backend(_HOPPER)


def _cached_ttir(function: Any, source: Any, options: Any) -> str:
    """Return a specialisation's TTIR, compiling it again if a global that it reads has changed."""
    texts = _ttir_cache.setdefault(function, {})
    global_values = [scope.get(name) for (name, _), (_, scope) in function.used_global_vals.items()]
    key = f"{source.hash()} {options} {global_values}"
    if key not in texts:
        texts[key] = _make_ttir(source, options)
    return texts[key]


def _make_ttir(source: Any, options: Any) -> str:
    backend = _backend()
    ir = triton._C.libtriton.ir
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    codegen = backend.get_codegen_implementation(options)
    module = source.make_ir(_HOPPER, options, codegen, backend.get_module_map(), context)
    return str(backend.make_ttir(module, {}, options, _HOPPER.arch))
