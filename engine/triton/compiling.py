"""Asking Triton for a kernel's TTIR, as it would compile it for a Hopper GPU. No GPU is needed."""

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
from tilewright.datasets.errors import InputError, quote

_TARGET = GPUTarget("cuda", 90, 32)
_texts: "WeakKeyDictionary[Any, dict[str, str]]" = WeakKeyDictionary()


class Pointer:
    """An array, as much like a tensor as Triton needs it to be."""

    def __init__(self, given: Any, name: str) -> None:
        is_wrapped = isinstance(given, TensorWrapper)
        self.array: Array = as_array(given.base if is_wrapped else given, name)
        self.dtype = given.dtype if is_wrapped else self.array.dtype.name
        if not self.array.dtype.isnative:
            raise InputError(f"{name} is {self.array.dtype}; it needs this machine's byte order")

    def data_ptr(self) -> int:
        return 0


class Compiled(NamedTuple):
    text: str
    arguments: list[tuple[str, Any]]
    """For each parameter of the text: a number, a `Pointer`, or a descriptor with one as base."""
    named: dict[str, Any]
    """What a callable grid is given."""
    num_warps: int


def unwrapped(kernel: Any) -> Any:
    while isinstance(kernel, Autotuner | Heuristics):
        kernel = kernel.fn
    if triton.knobs.runtime.interpret:
        raise InputError("from_triton compiles the kernel, so unset TRITON_INTERPRET")
    if not isinstance(kernel, JITFunction):
        raise InputError(f"from_triton takes a @triton.jit function, not {quote(kernel)}")
    return kernel


def _configured(kernel: Any, args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """With what its decorators add. Of an autotuner's configs, the first that its pruning keeps."""
    while isinstance(kernel, Autotuner | Heuristics):
        positional = dict(zip(kernel.arg_names, args, strict=False))
        if isinstance(kernel, Heuristics):
            for name, heuristic in kernel.values.items():
                keywords[name] = heuristic(positional | keywords)
        else:
            (tuner := copy.copy(kernel)).nargs = positional
            config = tuner.prune_configs(keywords)[0]
            keywords |= config.all_kwargs()
            if config.pre_hook:
                config.pre_hook(positional | keywords)
        kernel = kernel.fn
    return keywords


def _presented(given: Any, name: str) -> Any:
    if isinstance(given, tuple):
        parts = [_presented(part, f"{name}.{i}") for i, part in enumerate(given)]
        return type(given)(*parts) if hasattr(given, "_fields") else tuple(parts)
    if isinstance(given, TensorDescriptor):
        (described := copy.copy(given)).base = Pointer(given.base, name)
        return described
    if isinstance(given, np.ndarray) or hasattr(given, "data_ptr"):
        return Pointer(given, name)
    return given.item() if isinstance(given, np.generic) else given


def _flattened(name: str, given: Any, kind: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(kind, tuple):
        for i, (part, part_kind) in enumerate(zip(given, kind, strict=True)):
            yield from _flattened(f"{name}.{i}", part, part_kind)
    elif kind != "constexpr":
        yield name, given
        for field in ("shape", "strides") if isinstance(given, TensorDescriptor) else ():
            yield from ((f"{name}.{field}.{i}", n) for i, n in enumerate(getattr(given, field)))


@cache
def _backend() -> Any:
    return make_backend(_TARGET)


def _text(source: Any, options: Any) -> str:
    backend, ir = _backend(), triton._C.libtriton.ir
    ir.load_dialects(context := ir.context())
    backend.load_dialects(context)
    code = backend.get_codegen_implementation(options), backend.get_module_map()
    module = source.make_ir(_TARGET, options, *code, context)
    return str(backend.make_ttir(module, {}, options, _TARGET.arch))


def compiled(kernel: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Compiled:
    """`tl.device_assert` is always compiled in. Triton's checks for overflow need `debug=True`."""
    function, backend = unwrapped(kernel), _backend()
    stated = _configured(kernel, args, dict(keywords))
    stated.setdefault("enable_fp_fusion", True)  # TTIR does not show it; unset, Triton 3.9 warns
    checks = {"debug": True, "sanitize_overflow": bool(stated.get("debug", function.debug))}
    names = function.arg_names
    try:
        given = [_presented(x, name) for x, name in zip(args, names, strict=False)]
        presented = checks | {n: _presented(x, n) for n, x in stated.items() if n != "debug"}
        binder = create_function_from_signature(function.signature, function.params, backend)
        bound, specialisation, extra = binder(*given, *args[len(given) :], **presented)
        options, signature, *rest = function._pack_args(
            backend, presented, bound, specialisation, extra
        )
    except (TypeError, KeyError, AssertionError) as error:
        problem = str(error).replace("dynamic_func() ", "")
        raise InputError(f"{function.__name__}: Triton refuses the arguments: {problem}") from None
    source, texts = ASTSource(function, signature, *rest), _texts.setdefault(function, {})
    used = [scope.get(name) for (name, _), (_, scope) in function.used_global_vals.items()]
    if (key := f"{source.hash()} {options} {used}") not in texts:
        texts[key] = _text(source, options)
    flat = [pair for name in names for pair in _flattened(name, bound[name], signature[name])]
    named = bound | dict(zip(names, args, strict=False)) | stated
    return Compiled(texts[key], flat, named, options.num_warps)
