"""Asking Triton for the TTIR that it would compile for a Hopper GPU. No GPU is needed.

This follows the steps of a real launch, some of which are private to Triton. The TTIR of each
specialisation is kept in memory and in the compile cache.
"""

import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import triton
from triton._C import libtriton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import get_ptx_version_from_options
from triton.compiler import ASTSource, make_backend
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import (
    JITFunction,
    MockTensor,
    TensorWrapper,
    compute_cache_key,
    create_function_from_signature,
)
from triton.tools.tensor_descriptor import TensorDescriptor

from tilewright.cases.case_file import CaseArgument, CaseFile
from tilewright.datasets.errors import InputError, quote, warn
from tilewright.runtime.cache import load_or_build
from tilewright.triton import hopper
from tilewright.triton.host_memory import HostTensor, unwrap_pointer
from tilewright.triton.program import TritonProgram

TARGET = GPUTarget(backend="cuda", arch=90, warp_size=hopper.WARP_THREADS)
_PLAIN_TYPES = frozenset([int, float, bool, str, type(None)])
_SURELY_FITTING_SHARE = 0.75
"""A kernel fits if its operand tiles take under this share of shared memory, over all stages."""


class Specialisation:
    """A kernel with its constexprs, its types and its options fixed."""

    def __init__(self, function: Any, source: Any, options: Any, global_values: str) -> None:
        self.name: str = function.__name__
        self.options = options
        self.signature: dict[str, Any] = source.signature
        self._source = source
        self._identity = (
            f"triton {triton.__version__} {triton.__file__} {function.fn.__code__.co_filename} "
            f"{libtriton.get_cache_invalidating_env_vars()} {triton.knobs.language.knobs} "
            f"{source.hash()} {options} {global_values}"
        )
        self.text = load_or_build(f"TTIR {self._identity}", self._make_ttir).decode()
        self._programs: dict[tuple[str, ...], TritonProgram] = {}

    def program(self, parameter_names: tuple[str, ...]) -> TritonProgram:
        """Return the translated TTIR, whose parameters get these names."""
        if parameter_names not in self._programs:
            case = CaseFile(arguments=tuple(map(CaseArgument, parameter_names)))
            program = TritonProgram(self.text, f"{self.name}.ttir", case, entry=None, sizes={})
            self._programs[parameter_names] = program
        return self._programs[parameter_names]

    @cached_property
    def shared_bytes(self) -> int:
        """The shared memory that Triton allocates. This takes several times as long as the TTIR."""
        return int(load_or_build(f"shared memory {self._identity}", self._allocate_shared_memory))

    def _module(self) -> Any:
        backend = _backend()
        context = libtriton.ir.context()
        libtriton.ir.load_dialects(context)
        backend.load_dialects(context)
        codegen = backend.get_codegen_implementation(self.options)
        module = self._source.make_ir(
            TARGET, self.options, codegen, backend.get_module_map(), context
        )
        return backend.make_ttir(module, {}, self.options, TARGET.arch)

    def _make_ttir(self) -> bytes:
        return str(self._module()).encode()

    def _allocate_shared_memory(self) -> bytes:
        module = _backend().make_ttgir(self._module(), {}, self.options, TARGET.arch)
        ptx_version = get_ptx_version_from_options(self.options, TARGET.arch)
        passes = libtriton.ir.pass_manager(module.context)
        libtriton.passes.convert.add_scf_to_cf(passes)
        allocate = libtriton.nvidia.passes.ttgpuir.add_allocate_shared_memory_nv
        allocate(passes, TARGET.arch, ptx_version)
        passes.run(module, "allocate_shared_memory")
        return str(module.get_int_attr("ttg.shared")).encode()


class CompiledLaunch(NamedTuple):
    """The TTIR for one call of a kernel, and the arguments to run it with."""

    specialisation: Specialisation
    arguments: dict[str, Any]
    """For each parameter of the TTIR, a number, a `HostTensor`, or a descriptor based on one."""
    meta: dict[str, Any]
    """The arguments by name, constexprs included, as a callable grid takes them."""

    @property
    def program(self) -> TritonProgram:
        return self.specialisation.program(tuple(self.arguments))

    @property
    def tensors(self) -> dict[str, HostTensor]:
        """The tensor behind each argument that is not a number."""
        tensors = {}
        for name, argument in self.arguments.items():
            tensor = argument.base if isinstance(argument, TensorDescriptor) else argument
            if isinstance(tensor, HostTensor):
                tensors[name] = tensor
        return tensors

    def excess_shared_bytes(self) -> int | None:
        """Return the shared memory that the kernel needs, if that is more than a GPU has."""
        stages = max(self.specialisation.options.num_stages, 1)
        if (
            self.program.kernel.staged_bytes * stages
            < hopper.MAX_SHARED_BYTES * _SURELY_FITTING_SHARE
        ):
            return None
        needed = self.specialisation.shared_bytes
        return needed if needed > hopper.MAX_SHARED_BYTES else None


class _Specialiser:
    """The specialisations of one function that this process has used."""

    def __init__(self, function: Any) -> None:
        self.bind = create_function_from_signature(function.signature, function.params, _backend())
        self.keys: dict[Any, str] = {}
        self.specialisations: dict[tuple[str, str], Specialisation] = {}


_specialisers: "WeakKeyDictionary[Any, _Specialiser]" = WeakKeyDictionary()


def unwrap_kernel(kernel: Any) -> Any:
    """Return the `@triton.jit` function under any autotuner and heuristics."""
    while isinstance(kernel, Autotuner | Heuristics):
        kernel = kernel.fn
    if triton.knobs.runtime.interpret:
        raise InputError("tilewright compiles the kernel, so unset TRITON_INTERPRET")
    if not isinstance(kernel, JITFunction):
        raise InputError(f"from_triton takes a @triton.jit function, not {quote(kernel)}")
    return kernel


def compile_launch(
    function: Any, args: Sequence[Any], keywords: Mapping[str, Any]
) -> CompiledLaunch:
    """Specialise a `@triton.jit` function on its arguments, and compile it to TTIR.

    `tl.device_assert` is always compiled in. Triton's own checks for overflow need `debug=True`.
    """
    if function.is_gluon():
        raise InputError(f"{function.__name__} is written in Gluon, which is not supported")
    if not keywords.get("enable_reflect_ftz", True):
        warn("enable_reflect_ftz=False is not modelled, so libdevice still flushes subnormals.")

    triton_args = list(map(_to_triton, args, _positional_names(function)))
    triton_keywords: dict[str, Any] = {
        "enable_fp_fusion": True,  # Fusion does not show in TTIR, but Triton 3.9 warns without it.
        "sanitize_overflow": bool(keywords.get("debug", function.debug)),
        **{name: _to_triton(x, name) for name, x in keywords.items()},
        "debug": True,
    }
    bound, specialisation = _specialise(function, triton_args, triton_keywords)
    arguments: dict[str, Any] = {}
    for name, triton_type in specialisation.signature.items():
        arguments.update(_flatten(name, bound[name], triton_type))
    meta = bound | dict(zip(_positional_names(function), args, strict=False)) | dict(keywords)
    return CompiledLaunch(specialisation, arguments, meta)


def _positional_names(function: Any) -> Iterator[str]:
    """Yield a name for each positional argument, however many there are."""
    for name, parameter in function.signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            yield from (f"{name}.{i}" for i in itertools.count())
        yield name
    yield from itertools.repeat("a surplus argument")  # Triton will refuse it.


def _specialise(
    function: Any, args: Sequence[Any], keywords: dict[str, Any]
) -> tuple[dict[str, Any], Specialisation]:
    """Return the arguments by name and their specialisation, which a changed global renews."""
    specialiser = _specialisers.get(function)
    if specialiser is None:
        specialiser = _specialisers[function] = _Specialiser(function)
    try:
        bound, types, extra_options = specialiser.bind(*args, **keywords)
        # The lookup above hashed the function, which made Triton list the globals that it reads.
        scopes = function.used_global_vals.items()
        global_values = str([scope.get(name) for (name, _), (_, scope) in scopes])
        key = compute_cache_key(specialiser.keys, types, extra_options), global_values
        if key in specialiser.specialisations:
            return bound, specialiser.specialisations[key]
        options, *signature = function._pack_args(_backend(), keywords, bound, types, extra_options)
    except (TypeError, KeyError, AssertionError) as error:
        problem = str(error).replace("dynamic_func() ", "")
        raise InputError(f"{function.__name__}: Triton refuses the arguments: {problem}") from None

    source = ASTSource(function, *signature)
    specialiser.specialisations[key] = Specialisation(function, source, options, global_values)
    return bound, specialiser.specialisations[key]


def _to_triton(argument: Any, name: str) -> Any:
    """Return an argument in a form that Triton accepts, with a `HostTensor` for each array."""
    if type(argument) in _PLAIN_TYPES or isinstance(argument, MockTensor):
        return argument
    if isinstance(argument, tuple):
        items = [_to_triton(item, f"{name}.{i}") for i, item in enumerate(argument)]
        return type(argument)(*items) if hasattr(argument, "_fields") else tuple(items)
    if isinstance(argument, TensorDescriptor):
        descriptor = copy.copy(argument)
        descriptor.base = _to_triton(argument.base, name)
        return descriptor
    if isinstance(argument, TensorWrapper):
        return HostTensor(argument.base, name, argument.dtype)
    if isinstance(argument, np.ndarray):
        return HostTensor(argument, name)
    if hasattr(argument, "data_ptr"):
        return HostTensor(unwrap_pointer(argument, name), name, argument.dtype)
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
    return make_backend(TARGET)
