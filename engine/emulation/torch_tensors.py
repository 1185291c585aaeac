"""A torch function mode in which tensors can be made on "cuda", and say that they are there."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from tilewright.emulation.placement import is_on_host, record_place, recorded_place, tensors_in

CUDA = torch.device("cuda", 0)
_CPU = torch.device("cpu")
_Tensor: Any = torch.Tensor

_ANSWERS_ON_THE_GPU = {
    _Tensor.device.__get__: CUDA,
    _Tensor.is_cuda.__get__: True,
    _Tensor.is_cpu.__get__: False,
    _Tensor.get_device: 0,
}
_UNINITIALISED = {torch.empty, torch.empty_like, torch.empty_strided, _Tensor.new_empty}
_NAMING_DEVICES = {torch.device, torch._C._nn._parse_to}
"""The functions that take a device and put nothing on it."""
_NEEDLESS = {_Tensor.pin_memory, _Tensor.record_stream}


def is_cuda(device: Any) -> bool:
    """Return whether a device, in any of the forms that torch accepts, is a GPU."""
    if isinstance(device, torch.device):
        device = device.type
    return type(device) is int or (isinstance(device, str) and device.startswith("cuda"))


class CudaOnCpu(TorchFunctionMode):  # type: ignore[misc]
    """Puts every tensor on the CPU, and keeps a record of where the program meant it to be."""

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _ANSWERS_ON_THE_GPU:
            is_on_gpu = args[0].is_cpu and not is_on_host(args[0])
            return _ANSWERS_ON_THE_GPU[function] if is_on_gpu else function(*args)
        if function in _NAMING_DEVICES:
            return function(*args, **kwargs)
        if function in _MOVES:
            return _MOVES[function](*args, **kwargs)
        if function in _NEEDLESS:
            return args[0] if function is _Tensor.pin_memory else None

        is_factory = function in _device._device_constructors()
        device = kwargs.get("device")
        if device is None and is_factory:
            device = _device.CURRENT_DEVICE
        if is_cuda(device):
            kwargs = kwargs | {"device": _CPU}
        if kwargs.get("pin_memory"):
            kwargs = kwargs | {"pin_memory": False}

        result = function(*args, **kwargs)
        if isinstance(result, torch.Tensor | tuple | list):
            result = _placed(result, device, args, kwargs)
        if function in _UNINITIALISED and result.is_floating_point() and not is_on_host(result):
            _fill_with_nan(result)
        return result


def _placed(result: Any, device: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Record where a function's results are: on its `device`, or else where its operands are."""
    if device is not None:
        is_host = not is_cuda(device)
        if isinstance(result, torch.Tensor) and recorded_place(result) is (not is_host):
            result = result.clone()  # `as_tensor` and its kin copy between devices.
    else:
        is_host = all(map(is_on_host, tensors_in([*args, *kwargs.values()])))
    for tensor in tensors_in([result]):
        record_place(tensor, is_host)
    return result


def _fill_with_nan(tensor: torch.Tensor) -> None:
    """Make it show if a kernel reads memory that nothing has written."""
    if tensor.is_cpu and tensor.layout is torch.strided:
        tensor.untyped_storage().fill_(0xFF)  # These bits are a NaN in nearly every format.


def _move(tensor: torch.Tensor, converted: torch.Tensor, is_host: bool) -> torch.Tensor:
    """Finish a move between devices, which always copies. `converted` may be `tensor` itself."""
    if converted is tensor and recorded_place(tensor) is not is_host:
        converted = tensor.clone()
    record_place(converted, is_host)
    return converted


def _to(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    target = kwargs.get("device", args[0] if args else None)
    if isinstance(target, torch.Tensor):
        return _move(tensor, tensor.to(*args, **kwargs), is_on_host(target))
    if target is None or isinstance(target, torch.dtype):
        converted: torch.Tensor = tensor.to(*args, **kwargs)
        record_place(converted, is_on_host(tensor))
        return converted

    device = _CPU if is_cuda(target) else target
    if "device" in kwargs:
        kwargs["device"] = device
    else:
        args = (device, *args[1:])
    return _move(tensor, tensor.to(*args, **kwargs), not is_cuda(target))


def _cuda(
    tensor: torch.Tensor, device: Any = None, non_blocking: bool = False, **kwargs: Any
) -> torch.Tensor:
    return _to(tensor, CUDA, **kwargs)


def _cpu(tensor: torch.Tensor, **kwargs: Any) -> torch.Tensor:
    return _to(tensor, _CPU, **kwargs)


_MOVES: dict[Any, Callable[..., torch.Tensor]] = {
    _Tensor.to: _to,
    _Tensor.cuda: _cuda,
    _Tensor.cpu: _cpu,
    _Tensor.type_as: lambda tensor, other: _to(tensor, other),
}
