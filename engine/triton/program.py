"""A TTIR module as a `Program`, which can be checked, run, counted and made into a golden."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from tilewright.cases.case_file import (
    ArgumentHint,
    CaseArgument,
    CaseFile,
    case_file_text,
    read_setting,
)
from tilewright.cases.data import GoldenData
from tilewright.cases.expected import ExpectedTensor
from tilewright.cases.golden import Golden
from tilewright.cases.program import InputSource, Program, refuse_options
from tilewright.cases.tensors import TensorSpec
from tilewright.core.text_layout import plural
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, unknown
from tilewright.ir.diagnostics import Diagnostics
from tilewright.numerics import codec
from tilewright.numerics.sums import tolerance_metadata
from tilewright.triton.arguments import ArgumentBinder, KernelParameter, LaunchArguments
from tilewright.triton.estimating import estimate_wide_outputs, read_expected
from tilewright.triton.launching import (
    DEFAULT_NUM_WARPS,
    LaunchOptions,
    TritonKernel,
    check_grid,
    check_options,
)
from tilewright.triton.memory import Memory
from tilewright.triton.op_counts import OpCounts
from tilewright.triton.translator import translate_module
from tilewright.triton.ttir_types import is_block_pointer

_GRID_SIZE_NAMES = ("grid_x", "grid_y", "grid_z")


class TritonProgram(Program):
    """The text of a TTIR module, with what its case and its caller state about the launch."""

    kind = "triton"

    def __init__(
        self, text: str, file: str, case: CaseFile, entry: str | None, sizes: Mapping[str, Any]
    ) -> None:
        self._text = text
        self._file = file
        self._case = case
        self._entry = entry or case.entry
        try:
            self._module = translate_module(text, file)
        except RecursionError:
            raise InputError(f"{file}: calls or regions are nested too deeply to read") from None
        self._settings = {name: read_setting(name, value) for name, value in sizes.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the text, which a worker translates again."""
        arguments = self._text, self._file, self._case, self._entry
        return TritonProgram, (*arguments, {}), {"_settings": self._settings}

    def check(self) -> Diagnostics:
        diagnostics = self._module.diagnostics
        if not diagnostics.errors:
            self._find_entry()  # This raises if the module has no kernel to run.
        return diagnostics

    @cached_property
    def kernel(self) -> TritonKernel:
        """The entry function. It is an `InputError` to ask for that of a faulty module."""
        errors = self._module.diagnostics.errors
        if errors:
            message = errors[0].headline
            if len(errors) > 1:
                message += f" ({len(errors) - 1} more: run `tilewright check`)"
            raise InputError(message)
        return TritonKernel(self._module.functions[self._find_entry()], self._file)

    @property
    def parameters(self) -> list[str]:
        return [parameter.name for parameter in self._parameters]

    @property
    def size_names(self) -> list[str]:
        """The integer parameters, the names that stated shapes use, and the axes of the grid."""
        names = [
            parameter.name
            for parameter in self._parameters
            if not parameter.type.pointee and not parameter.type.element.is_float
        ]
        for setting in self._settings.values():
            if isinstance(setting, ArgumentHint) and setting.shape:
                names += [extent for extent in setting.shape if isinstance(extent, str)]
        return list(dict.fromkeys([*names, *_GRID_SIZE_NAMES]))

    @property
    def sizes(self) -> dict[str, int]:
        values: dict[str, Any] = {p.name: p.case.value for p in self._parameters}
        values |= self._settings
        return {name: values[name] for name in self.size_names if isinstance(values.get(name), int)}

    def with_sizes(self, sizes: Mapping[str, int]) -> "TritonProgram":
        return self._with(_settings=self._settings | dict(sizes))

    def with_arguments(self, arguments: tuple[CaseArgument, ...]) -> "TritonProgram":
        """Return the program with other `args` in its case."""
        return self._with(_case=self._case._replace(arguments=arguments))

    def _with(self, **attributes: Any) -> "TritonProgram":
        changed = object.__new__(TritonProgram)  # `copy.copy` would translate the text again.
        vars(changed).update(vars(self), **attributes)
        vars(changed).pop("_parameters", None)
        return changed

    def cost(
        self,
        chip: str | os.PathLike[str] | None = None,
        cores: int = 1,
        args: Any = None,
        **launch: Any,
    ) -> OpCounts:
        """Run the kernel and count its work. Any input that is not given is made from seed 0."""
        if chip is not None or cores != 1:
            raise InputError(
                "a Triton kernel's counts do not depend on a chip, so leave out --chip and --cores"
            )
        options = self._launch_options(launch)
        source = self._input_source(args)
        arguments = self._bind(InputSource(source.arrays, source.label, seed=0))
        counts = OpCounts(self.kernel.function.name, math.prod(options.grid))
        with np.errstate(all="ignore"):
            result = self.kernel.run(arguments.buffers(), arguments.values, options, counts=counts)
        result.log.flush()
        return counts

    def files(self, golden: Golden) -> dict[str, str]:
        metadata = golden.metadata
        case = case_file_text(
            kernel=metadata["entry"],
            grid=metadata["launch"]["grid"],
            num_warps=metadata["launch"]["num_warps"],
            args=[_case_entry(parameter, golden) for parameter in self._parameters],
        )
        files = {"kernel.ttir": self._text, "case.json": case}
        if metadata["printed"]:
            files["stdout.txt"] = "".join(f"{line}\n" for line in metadata["printed"])
        return files

    def _run(self, input_source: InputSource, **launch: Any) -> dict[str, Array]:
        options = self._launch_options(launch)
        arguments = self._bind(input_source)
        result = self.kernel.run(arguments.buffers(), arguments.values, options)
        result.report()

        arrays = {}
        for buffer, spec in self._outputs(arguments, result.memory).items():
            values = spec.unpacked(result.memory.buffer_bytes(buffer))
            arrays[spec.name] = codec.to_user_dtype(values, spec.format)
        return arrays

    def _execute(self, input_source: InputSource, rule: str | None, **launch: Any) -> GoldenData:
        rule = rule or "drift"
        options = self._launch_options(launch)
        arguments = self._bind(input_source)
        result = self.kernel.run(arguments.buffers(), arguments.values, options, rule)
        warnings = result.report()

        outputs = self._outputs(arguments, result.memory)
        if not outputs:
            raise InputError(f"{self._file}: the kernel wrote nothing, so there is no golden")
        expected = read_expected(result.memory, outputs)
        estimated = {}
        if rule != "rigorous":
            estimated = estimate_wide_outputs(
                {buffer: expected[spec.name] for buffer, spec in outputs.items()},
                self.kernel.dataflow,
                partial(self.kernel.run_with_errors, result, arguments.values, options, rule),
            )
            expected |= estimated
        if self.kernel.has_sums and rule != "rigorous":
            rigorous = _RigorousRun(self, arguments, options, outputs)
            for name, output in expected.items():
                if output.bounds:
                    bounds = output.bounds._replace(rigorous=partial(rigorous.radius, name))
                    expected[name] = output._replace(bounds=bounds)

        metadata = {
            "entry": self.kernel.function.name,
            "launch": options._asdict(),
            "scalars": arguments.scalars,
            "steps": [
                "Each operation is rounded once to its type, ties to even; none is fused.",
                f"Products follow the rule {options.dot}.",
            ],
            "tolerance": tolerance_metadata(rule) | {"estimated": list(estimated)},
            "warnings": warnings,
            "printed": result.log.printed,
        }
        return GoldenData(arguments.tensors, expected, metadata)

    def _find_entry(self) -> str:
        """Return the name of the kernel: the stated entry, or else the only public function."""
        functions = self._module.functions
        if not functions:
            raise InputError(f"{self._file}: there is no tt.func with a body to run as the kernel")
        if self._entry is not None:
            if self._entry not in functions:
                raise InputError(f"{self._file}: {unknown('entry', self._entry, functions)}")
            return self._entry

        public = [name for name, function in functions.items() if function.is_public]
        if len(public) != 1:
            raise InputError(
                f"{self._file}: there are {len(public)} public functions, "
                "so name the kernel with --entry"
            )
        return public[0]

    @cached_property
    def _parameters(self) -> list[KernelParameter]:
        """The kernel's parameters, which a case's arguments match by position."""
        declared = self.kernel.function.parameters
        stated = self._case.arguments or [CaseArgument(p.name[1:]) for p in declared]
        if len(stated) != len(declared):
            raise InputError(
                f"{self._file}: the kernel has {plural(len(declared), 'parameter')}, "
                f"but its case.json lists {len(stated)}"
            )
        return [KernelParameter(case, p.type) for case, p in zip(stated, declared, strict=True)]

    def _launch_options(self, launch: Mapping[str, Any]) -> LaunchOptions:
        """Combine the caller's options with the case's. Sizes such as `grid_x` override both."""
        others = {name: x for name, x in launch.items() if name not in LaunchOptions._fields}
        refuse_options(others, "a Triton kernel")
        options: dict[str, Any] = {
            "grid": self._case.grid,
            "num_warps": self._case.num_warps or DEFAULT_NUM_WARPS,
            **launch,
        }

        if any(name in self._settings for name in _GRID_SIZE_NAMES):
            defaults = zip(_GRID_SIZE_NAMES, check_grid(options["grid"] or 1), strict=True)
            options["grid"] = [self._settings.get(name, size) for name, size in defaults]
        if options["grid"] is None:
            raise InputError(f"{self._file}: there is no grid; give one, as in --grid 8,1,1")
        return check_options(**options)

    def _bind(self, input_source: InputSource) -> LaunchArguments:
        input_source.check_names(self.parameters)
        valid_names = {*self.parameters, *self.size_names}
        for name in self._settings:
            if name not in valid_names:
                raise InputError(f"{self._file}: {unknown('parameter', name, self.parameters)}")
        binder = ArgumentBinder(self._file, input_source, self._settings, self.sizes)
        return binder.bind(self._parameters)

    def _outputs(self, arguments: LaunchArguments, memory: Memory) -> dict[int, TensorSpec]:
        """Return the tensors that were written or that the case marks as outputs, by buffer."""
        marked = {parameter.name for parameter in self._parameters if parameter.case.is_output}
        return {
            buffer: tensor.spec
            for buffer, (name, tensor) in enumerate(arguments.tensors.items(), start=1)
            if name in marked or buffer in memory.written_buffers
        }


@dataclass
class _RigorousRun:
    """A second run under the rigorous rule, put off until a radius is needed. It can be pickled."""

    program: TritonProgram
    arguments: LaunchArguments
    options: LaunchOptions
    outputs: Mapping[int, TensorSpec]
    """The output tensors, by the number of their buffer."""

    def radius(self, name: str) -> Array:
        return self._expected[name].tolerance

    @cached_property
    def _expected(self) -> dict[str, ExpectedTensor]:
        kernel = self.program.kernel
        buffers = self.arguments.buffers()
        with np.errstate(all="ignore"):
            result = kernel.run(buffers, self.arguments.values, self.options, "rigorous")
            return read_expected(result.memory, self.outputs)


def _case_entry(parameter: KernelParameter, golden: Golden) -> dict[str, Any]:
    """Return a parameter's entry in the `args` of a `case.json`."""
    name = parameter.name
    if not parameter.type.pointee:
        value = golden.metadata["scalars"][name]
        dtype = parameter.type.element.name
        return {"name": name, "kind": "scalar", "dtype": dtype, "value": value}

    case = parameter.case
    entry: dict[str, Any] = {
        "name": name,
        "kind": "descriptor" if is_block_pointer(parameter.type) else "pointer",
    }
    if case.shares:
        entry |= {"shares": case.shares, "shape": case.shape}
    else:
        spec = golden.input_tensors[name].spec
        is_output = name in golden.output_tensors
        entry |= {"dtype": spec.format.name, "shape": spec.shape, "output": is_output}
    return entry | ({"byte_offset": case.byte_offset} if case.byte_offset else {})
