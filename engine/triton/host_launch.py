"""One call of a `@triton.jit` function on this process's tensors: its run, and its golden."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from triton.tools.tensor_descriptor import TensorDescriptor

from tilewright.cases.case_file import CaseArgument
from tilewright.cases.golden import Golden
from tilewright.cases.tensors import StridedView
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.numerics.products import check_warps
from tilewright.triton import hopper
from tilewright.triton.arguments import scalar_argument
from tilewright.triton.buffers import base_address
from tilewright.triton.compiling import CompiledLaunch
from tilewright.triton.effects import Launch
from tilewright.triton.host_memory import HostBuffers, find_pointed_to
from tilewright.triton.launching import LaunchOptions, check_grid
from tilewright.triton.ttir_types import NAN_PADDING, ZERO_PADDING, make_descriptor

_PADDINGS = {"zero": ZERO_PADDING, "nan": NAN_PADDING}


class HostLaunch:
    """A compiled launch with its grid. `bounds` is one of `host_memory.BOUNDS`."""

    def __init__(
        self, compiled: CompiledLaunch, grid: Any, options: LaunchOptions, bounds: str
    ) -> None:
        self.compiled = compiled
        self.kernel = compiled.program.kernel
        self.options = options._replace(
            grid=check_grid(grid(compiled.meta) if callable(grid) else grid),
            num_warps=check_warps(compiled.specialisation.options.num_warps),
        )
        self.tensors = compiled.tensors
        self._pointed_to = {}
        if self.kernel.dataflow.has_foreign_pointers:
            self._pointed_to = find_pointed_to(self.tensors.values(), compiled.arguments.values())
        self.host = HostBuffers(self.tensors | self._pointed_to, bounds)

        parameters = zip(compiled.arguments.items(), self.kernel.function.parameters, strict=True)
        self.values = [
            _pointer_argument(argument, self.host.addresses[name])
            if name in self.tensors
            else scalar_argument(argument, parameter.type.element, name)
            for (name, argument), parameter in parameters
        ]
        """The run-time value of each parameter."""

    def run(self, rule: str | None = None) -> Launch:
        """Run the kernel on the caller's own memory."""
        with np.errstate(all="ignore"):
            launch = self.kernel.run(self.host.buffers, self.values, self.options, rule)
        if "launch" not in self.options.ignore:
            for message in self._broken_limits():
                launch.log.find_in_launch(self.kernel.source, "launch", message)
        return launch

    def _broken_limits(self) -> list[str]:
        """Describe the limits that depend on how Triton compiles the kernel."""
        messages = []
        if shared_bytes := self.compiled.excess_shared_bytes():
            messages.append(
                f"the kernel needs {shared_bytes:,} bytes of shared memory, "
                f"and an H100 has {hopper.MAX_SHARED_BYTES:,}"
            )
        compiled_with = self.compiled.specialisation.options
        if compiled_with.num_ctas > hopper.MAX_CLUSTER_BLOCKS:
            messages.append(
                f"num_ctas is {compiled_with.num_ctas}, "
                f"and an H100's cluster has at most {hopper.MAX_CLUSTER_BLOCKS} blocks"
            )
        by_threads = hopper.MULTIPROCESSOR_THREADS // (self.options.num_warps * hopper.WARP_THREADS)
        resident = min(hopper.MAX_RESIDENT_PROGRAMS, hopper.MULTIPROCESSORS * by_threads)
        if compiled_with.launch_cooperative_grid and math.prod(self.options.grid) > resident:
            messages.append(
                f"the cooperative grid {self.options.grid} must run all at once, "
                f"and an H100 holds at most {resident:,} such program instances"
            )
        return messages

    def golden(self) -> Golden:
        """Return the launch's golden, and change no argument."""
        if self._pointed_to:
            raise InputError("a golden cannot hold a launch whose arguments hold addresses")
        host = HostBuffers(self.tensors, "tensor")
        inputs = dict(self.compiled.arguments)
        stated = {name: CaseArgument(name) for name in inputs}
        views = {}
        for number, buffer in enumerate(host.buffers, start=1):
            names = [name for name in self.tensors if host.numbers[name] == number]
            owner = self._owner(names, buffer.data.size)
            for name in names:
                offset = host.addresses[name] - base_address(number)
                stated[name] = self._case_argument(name, owner, offset, len(names) > 1)
                del inputs[name]

            array = self.tensors[owner].array
            if self._spans(owner, buffer.data.size) and array.flags.c_contiguous:
                inputs[owner] = array
                continue
            inputs[owner] = buffer.data.view(array.dtype)
            if self._spans(owner, buffer.data.size):
                views[owner] = StridedView.of(array)

        program = self.compiled.program.with_arguments(tuple(stated.values()))
        golden = program.golden(inputs, **self.options._asdict())
        outputs = {
            name: tensor._replace(spec=replace(tensor.spec, view=views.get(name)))
            for name, tensor in golden.output_tensors.items()
        }
        return replace(golden, output_tensors=outputs)

    def _spans(self, name: str, size_bytes: int) -> bool:
        extent = self.tensors[name].extent("tensor")
        return extent.high - extent.low == size_bytes

    def _owner(self, names: list[str], size_bytes: int) -> str:
        """Choose the argument after which a golden names a buffer that several may share."""
        parameters = list(self.compiled.arguments)
        written = [parameters[i] for i in self.kernel.dataflow.written_parameters or ()]

        def preference(name: str) -> tuple[bool, bool, bool]:
            fits = size_bytes % self.tensors[name].array.itemsize == 0
            return self._spans(name, size_bytes), fits, name in written

        return max(names, key=preference)

    def _case_argument(self, name: str, owner: str, offset: int, is_shared: bool) -> CaseArgument:
        array = self.tensors[name].array
        if any(stride < 0 for stride in array.strides):
            raise InputError(f"{name} is reversed; pass a copy to make a golden")
        argument = self.compiled.arguments[name]
        shape = None
        if isinstance(argument, TensorDescriptor):
            whole_array = make_descriptor(0, *StridedView.of(array))
            is_whole = np.array_equal(_pointer_argument(argument, 0), whole_array)
            if not (array.flags.c_contiguous and is_whole) or (is_shared and offset):
                raise InputError(
                    f"a golden needs {name} to describe a whole array, padded with zeros"
                )
            shape = array.shape
        shares = None if name == owner else owner
        return CaseArgument(name, shape=shape, shares=shares, byte_offset=offset)


def _pointer_argument(argument: Any, address: int) -> Array:
    """Return the run-time value of a pointer or of one of Triton's tensor descriptors."""
    if not isinstance(argument, TensorDescriptor):
        return np.array([address])
    if getattr(argument, "round_f32_to_tf32", False):
        raise InputError("a descriptor with round_f32_to_tf32 is not supported")
    return make_descriptor(address, argument.shape, argument.strides, _PADDINGS[argument.padding])
