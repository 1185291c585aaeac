"""Does what `triton.autotune` and `triton.heuristics` do before a kernel's first launch.

No config is timed, so the first one that pruning keeps stands for the winner.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import TensorWrapper
from triton.tools.tensor_descriptor import TensorDescriptor

from tilewright.cases.tensors import StridedView, as_array
from tilewright.datasets.arrays import Array


def apply_decorators(kernel: Any, args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """Add to `keywords` each heuristic's value and the chosen config, and run the hooks."""
    while isinstance(kernel, Autotuner | Heuristics):
        positional = dict(zip(kernel.arg_names, args, strict=False))
        if isinstance(kernel, Heuristics):
            for name, heuristic in kernel.values.items():
                keywords[name] = heuristic(positional | keywords)
        else:
            _apply_autotuner(kernel, positional, keywords)
        kernel = kernel.fn
    return keywords


def _apply_autotuner(tuner: Any, positional: dict[str, Any], keywords: dict[str, Any]) -> None:
    configs = tuner.configs
    if len(configs) > 1:
        tuner = copy.copy(tuner)  # Pruning reads the arguments from the tuner itself.
        tuner.nargs = positional
        configs = tuner.prune_configs(keywords)
    keywords |= configs[0].all_kwargs()
    arguments = positional | keywords

    # Triton resets arguments only after it has timed several configs. `restore_value` undoes those
    # timed runs, so it needs nothing here.
    if len(configs) > 1 and tuner.user_defined_pre_hook:
        tuner.pre_hook(arguments, reset_only=True)
    elif len(configs) > 1:
        for array in host_arrays([arguments[name] for name in tuner.reset_to_zero]):
            array[...] = 0
    if configs[0].pre_hook:
        configs[0].pre_hook(arguments)


def has_hooks(kernel: Any) -> bool:
    """Return whether `apply_decorators` may change the kernel's arguments."""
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
            yield as_array(argument, "an argument")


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
