"""Does what `triton.autotune` and `triton.heuristics` do before a kernel's first launch.

No config is timed, so the first one that pruning keeps and that compiles stands for the winner.
"""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import TensorWrapper
from triton.tools.tensor_descriptor import TensorDescriptor

from tilewright.cases.tensors import StridedView, as_array
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.triton.host_memory import plain_tensors, unwrap_pointer

T = TypeVar("T")
UNUSABLE_CONFIG = (CompileTimeAssertionFailure, OutOfResources)
"""The errors for which Triton's autotuner skips a config."""


def call_through_decorators(
    kernel: Any, args: Sequence[Any], keywords: Mapping[str, Any], call: Callable[..., T]
) -> T:
    """Run the hooks, and return `call(function, args, keywords)` for the `@triton.jit` function.

    Its keywords include each heuristic's value and the chosen config.
    """
    if isinstance(kernel, Heuristics):
        keywords = dict(keywords)
        for name, heuristic in kernel.values.items():
            keywords[name] = heuristic(_by_name(kernel, args, keywords))
        return call_through_decorators(kernel.fn, args, keywords, call)
    if not isinstance(kernel, Autotuner):
        return call(kernel, args, keywords)

    configs = pruned_configs(kernel, args, keywords)

    def call_with(config: Any) -> T:
        configured = apply_config(kernel, config, args, keywords, is_tuning=len(configs) > 1)
        return call_through_decorators(kernel.fn, args, configured, call)

    return with_first_usable(configs, call_with)


def pruned_configs(tuner: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    """Return the configs that an autotuner would time."""
    if len(tuner.configs) == 1:
        return list(tuner.configs)
    tuner = copy.copy(tuner)  # Pruning reads the arguments from the tuner itself.
    tuner.nargs = _by_name(tuner, args, {})
    return list(tuner.prune_configs(dict(keywords)))


def with_first_usable(configs: Sequence[Any], call: Callable[[Any], T]) -> T:
    """Return `call(config)` for the first config that Triton's autotuner would not skip."""
    for config in configs[:-1]:
        with contextlib.suppress(*UNUSABLE_CONFIG):
            return call(config)
    return call(configs[-1])


def apply_config(
    tuner: Any, config: Any, args: Sequence[Any], keywords: Mapping[str, Any], is_tuning: bool
) -> dict[str, Any]:
    """Run the hooks that precede a launch, and return the keywords with the config's added.

    Triton resets arguments only in a launch that has timed several configs, which `is_tuning` says.
    `restore_value` undoes those timed runs, so it needs nothing here.
    """
    if conflicts := keywords.keys() & config.kwargs.keys():
        raise InputError(f"{', '.join(sorted(conflicts))} is set by both the call and a config")
    configured = {**keywords, **config.all_kwargs()}
    arguments = _by_name(tuner, args, configured)
    if is_tuning and tuner.user_defined_pre_hook:
        tuner.pre_hook(arguments, reset_only=True)
    elif is_tuning:
        for array in host_arrays([arguments[name] for name in tuner.reset_to_zero]):
            array[...] = 0
    if config.pre_hook:
        config.pre_hook(arguments)
    return configured


def _by_name(kernel: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {**dict(zip(kernel.arg_names, args, strict=False)), **keywords}


@contextlib.contextmanager
def saved_contents(arguments: Sequence[Any]) -> Iterator[Callable[[], None]]:
    """Yield a function that gives the tensors their present contents again. An error calls it."""
    saved = [(array, array.copy()) for array in host_arrays(arguments) if array.flags.writeable]

    def restore() -> None:
        for array, contents in saved:
            array[...] = contents

    try:
        yield restore
    except BaseException:
        restore()
        raise


def has_hooks(kernel: Any) -> bool:
    """Return whether `call_through_decorators` may change the kernel's arguments."""
    while isinstance(kernel, Autotuner | Heuristics):
        if isinstance(kernel, Autotuner):
            config_hooks = [config.pre_hook for config in kernel.configs]
            if kernel.reset_to_zero or kernel.user_defined_pre_hook or any(config_hooks):
                return True
        kernel = kernel.fn
    return False


def host_arrays(arguments: Sequence[Any]) -> Iterator[Array]:
    """Yield a view of the memory of each tensor among some arguments."""
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from host_arrays(argument)
        elif isinstance(argument, TensorDescriptor | TensorWrapper):
            yield from host_arrays([argument.base])
        elif isinstance(argument, np.ndarray) or hasattr(argument, "data_ptr"):
            with plain_tensors():
                array = as_array(unwrap_pointer(argument, "an argument"), "an argument")
            yield array


def copy_argument(argument: Any) -> Any:
    """Return an argument in which each tensor is replaced by a copy with the same strides."""
    if isinstance(argument, tuple):
        items = list(map(copy_argument, argument))
        return type(argument)(*items) if hasattr(argument, "_fields") else tuple(items)
    if isinstance(argument, TensorWrapper):
        return TensorWrapper(copy_argument(argument.base), argument.dtype)
    if isinstance(argument, TensorDescriptor):
        descriptor = copy.copy(argument)
        descriptor.base = copy_argument(argument.base)
        descriptor.block_shape = list(argument.block_shape)
        return descriptor
    if not isinstance(argument, np.ndarray) and not hasattr(argument, "data_ptr"):
        return argument

    array = as_array(argument, "an argument")
    if array.flags.c_contiguous or min(array.strides) < 0:
        return array.copy() if array is argument else argument.detach().clone()
    view = StridedView.of(array)
    if array is argument:
        memory = as_strided(array, [view.span], [array.itemsize]).copy()
        return as_strided(memory, array.shape, array.strides)
    return argument.detach().as_strided([view.span], [1]).clone().as_strided(*view)
